"""What the dev container definition asks of the image, under plain Docker."""

import json

from _docker import docker

from retrylab.learner.shipped import SHIPPED
from retrylab.learner.syllabus import read_syllabus


def test_its_user_gets_the_lessons_and_a_working_lab(image):
    folder = SHIPPED / ".devcontainer"
    definition = json.loads((folder / "devcontainer.json").read_text())
    assert (folder / definition["build"]["dockerfile"]).samefile(SHIPPED / "docker/Dockerfile")
    assert (folder / definition["build"]["context"]).samefile(SHIPPED)

    python = definition["customizations"]["vscode"]["settings"]["python.defaultInterpreterPath"]
    [opened] = definition["customizations"]["codespaces"]["openFiles"]
    script = [definition["postStartCommand"], f"cat {opened}", f"{python} -m ipykernel --version"]
    printed = docker(
        *("run", "--rm", "--network=none", f"--user={definition['remoteUser']}", image),
        *("sh", "-ec", "\n".join([*script, "retrylab doctor"])),
    )
    assert read_syllabus().lessons[0].path.name in printed
    assert "You are ready" in printed
