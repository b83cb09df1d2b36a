"""Take the package's files from the course's source, which is outside this folder.

A link to ../src would not do: hatch visits a folder once, so the course's own sdist would lose it.
"""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class SharedSource(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        here = Path(self.root)
        # An sdist carries the files at its top, where a wheel has them.
        package = (
            here / "retrylab" if (here / "PKG-INFO").exists() else here.parent / "src/retrylab"
        )
        for part in self.config["parts"]:
            build_data["force_include"][str(package / part)] = f"retrylab/{part}"
