"""Where the files that come with the course are."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries these files inside the package. A checkout has them at its top.
SHIPPED = PACKAGE / "shipped" if (PACKAGE / "shipped").is_dir() else PACKAGE.parents[1]
NOTEBOOKS = SHIPPED / "notebooks"
# As in pyproject.toml, which puts the same into a wheel.
SHIPPED_FOLDERS = ("book", "docker", "notebooks", "repairs")
SHIPPED_FILES = (
    *("_config.yml", "_toc.yml", "course.toml"),
    *("constraints.txt", "pyproject.toml", "README.md"),
)
