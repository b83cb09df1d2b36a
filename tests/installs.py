"""Keep a test's own installs to the versions that this environment has."""

from importlib.metadata import distributions


def as_installed_here(folder):
    """Options for `uv pip install`. Unlike constraints.txt, they also hold under `CELERY=`."""
    others = (package for package in distributions() if package.name != "retrylab")
    pins = folder / "installed-here.txt"
    pins.write_text("".join(f"{package.name}=={package.version}\n" for package in others))
    return [f"--constraints={pins}"]
