"""Write constraints.txt. Arguments go to `uv pip compile`, as in `--upgrade-package celery`.

uv resolves once for each supported Python and machine, from wheels alone. Its `--universal` mode
does not check that a wheel exists for each of them.
"""

import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[1]
CONSTRAINTS = ROOT / "constraints.txt"
HEADER = """\
# The tested version of every dependency. `make constraints` writes this file.
# A package has a second line where its tested version has no wheel.
"""
# onetimepass, which the hub needs, is pure Python and has no wheel.
WHEELS_ONLY = ("--only-binary=:all:", "--no-binary=onetimepass")


class Target(NamedTuple):
    """A Python on a machine. The fields are named after environment markers."""

    sys_platform: str
    platform_machine: str
    python_version: str


PYTHONS = ("3.11", "3.12", "3.13", "3.14", "3.15")
MACHINES = {
    ("linux", "x86_64"): "x86_64-manylinux_2_28",
    ("linux", "aarch64"): "aarch64-manylinux_2_28",
    ("darwin", "arm64"): "aarch64-apple-darwin",
    ("darwin", "x86_64"): "x86_64-apple-darwin",
}
TARGETS = [Target(*machine, python) for machine in MACHINES for python in PYTHONS]


def pins_for(target: Target) -> dict[str, str]:
    """The version of each package that constraints.txt gives this target."""
    lines = (line for line in CONSTRAINTS.read_text().splitlines() if not line.startswith("#"))
    return {
        pin.name: str(pin.specifier).removeprefix("==")
        for pin in map(Requirement, lines)
        if not pin.marker or pin.marker.evaluate(target._asdict())
    }


def resolve(target: Target, preferred: dict[str, str], options: Sequence[str]) -> dict[str, str]:
    """The version of every dependency on this target: the preferred one, wherever that fits."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "pins.txt")  # uv prefers the versions that its output already holds
        output.write_text("".join(f"{name}=={version}\n" for name, version in preferred.items()))
        command = [
            *(sys.executable, "-m", "uv", "pip", "compile", "pyproject.toml", "--all-extras"),
            *("--group=installers", "--quiet", "--no-header", "--no-annotate", *WHEELS_ONLY),
            f"--python-platform={MACHINES[target[:2]]}",
            f"--python-version={target.python_version}",
            f"--output-file={output}",
        ]
        subprocess.run([*command, *options], cwd=ROOT, check=True)
        return dict(line.split("==") for line in output.read_text().splitlines())


def resolve_everywhere(
    preferred: Callable[[Target], dict[str, str]],
) -> dict[Target, dict[str, str]]:
    """Resolve for each target. The index is asked only where uv's cache cannot keep every pin."""

    def from_cache_or_index(target: Target) -> dict[str, str]:
        wanted = preferred(target)
        with suppress(subprocess.CalledProcessError):
            cached = resolve(target, wanted, ["--offline", "--quiet"])
            if cached.items() <= wanted.items():
                return cached
        return resolve(target, wanted, ())

    return {target: from_cache_or_index(target) for target in TARGETS}


def by_fewest_markers(versions: dict[Target, str]) -> dict[tuple[tuple[str, str], ...], str]:
    """Key each version by only those markers that are needed to tell the versions apart."""
    for count in range(len(Target._fields) + 1):
        for markers in combinations(Target._fields, count):
            pairs = [
                (tuple((marker, getattr(target, marker)) for marker in markers), version)
                for target, version in versions.items()
            ]
            if len(set(pairs)) == len(dict(pairs)):
                return dict(pairs)
    raise AssertionError("Each target has one version, so all the markers are enough.")


def lines_for(name: str, versions: dict[Target, str]) -> list[str]:
    """Pin the first target's version everywhere, except on the targets that have another."""
    usual = next(iter(versions.values()))
    others = [item for item in by_fewest_markers(versions).items() if item[1] != usual]
    if not others:
        return [f"{name}=={usual}"]

    def marker(values: tuple[tuple[str, str], ...], operator: str, joiner: str) -> str:
        return joiner.join(f"{key} {operator} '{value}'" for key, value in values)

    elsewhere = " and ".join(f"({marker(values, '!=', ' or ')})" for values, _ in others)
    exceptions = (f"{name}=={version}; {marker(on, '==', ' and ')}" for on, version in others)
    return [f"{name}=={usual}; {elsewhere}", *exceptions]


def main(options: Sequence[str]) -> None:
    tested = resolve(TARGETS[0], pins_for(TARGETS[0]), options)

    def preferred(target: Target) -> dict[str, str]:
        return tested if options else pins_for(target) | tested

    versions: dict[str, dict[Target, str]] = defaultdict(dict)
    for target, pins in resolve_everywhere(preferred).items():
        for name, version in pins.items():
            versions[name][target] = version
    lines = [line for name in sorted(versions) for line in lines_for(name, versions[name])]
    CONSTRAINTS.write_text(HEADER + "".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    main(sys.argv[1:])
