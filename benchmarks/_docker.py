"""Look at containers from outside. The container tests use this too."""

import json
import subprocess
from typing import Any


def docker(*arguments: str) -> str:
    done = subprocess.run(["docker", *arguments], check=True, stdout=subprocess.PIPE, text=True)
    return done.stdout.strip()


def inspect(container: str) -> Any:
    return json.loads(docker("container", "inspect", container))[0]


def leftovers(project: str) -> list[str]:
    """The containers, networks and volumes of a Compose project."""
    only = f"--filter=label=com.docker.compose.project={project}"
    listings = [("container", "ls", "--all"), ("network", "ls"), ("volume", "ls")]
    return [name for listing in listings for name in docker(*listing, "--quiet", only).split()]
