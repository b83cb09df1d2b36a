"""The README's `docker compose` command, for someone with Docker and no Python."""

import os
import secrets
from importlib.metadata import version

import pytest
import requests
from _docker import docker, inspect
from _jupyter import CellFailed, running
from example_lesson import assert_its_exercise_is_graded
from terminals import assert_the_terminal_has_the_course

from retrylab.learner.syllabus import read_syllabus
from retrylab.servers.process import free_ports
from retrylab.team.new import new_edition

ON_POSTGRES = """%%worker
app.conf.result_backend = "db+postgresql://"

@app.task
def five():
    return 5
"""


def test_one_command_gives_a_course_whose_files_are_the_learners(checkout):
    owner = os.getuid() or 4321
    if os.getuid() == 0:
        os.chown(checkout / "docker", owner, owner)
    project = f"retrylab-{secrets.token_hex(4)}"
    compose = ["compose", f"--file={checkout}/docker/compose.yaml", f"--project-name={project}"]
    settings = {
        "RETRYLAB_PORT": str(free_ports(1)[0]),
        "RETRYLAB_IMAGE": project,
        "CELERY": version("celery"),
    }
    try:
        with running(["docker", *compose, "up", "--build"], checkout, settings) as up:
            jupyter = up.jupyter()
            assert requests.get(f"{jupyter.url}/api/contents").status_code == 403
            ports = inspect(f"{project}-jupyter-1")["NetworkSettings"]["Ports"].values()
            assert {binding["HostIp"] for bindings in ports for binding in bindings} == {
                "127.0.0.1"
            }

            assert_the_terminal_has_the_course(jupyter, "/opt/retrylab/bin")
            notebook = jupyter.open_notebook()
            assert notebook.first_result() == "5"
            notebook.run("%%worker\n@app.task\ndef save():\n    open('saved', 'w').close()")
            notebook.run("save.delay().get(timeout=30)")
            with pytest.raises(CellFailed, match="up --wait postgres"):
                notebook.run(ON_POSTGRES)
            docker(*compose, "up", "--wait", "--no-deps", "postgres")
            notebook.run(ON_POSTGRES)
            assert notebook.run("five.delay().get(timeout=30)") == "5"
            assert not (checkout / "my-lessons/welcome-mail.ipynb").exists()
            up.press_ctrl_c()

        new_edition(checkout.parent / "our course")
        settings["RETRYLAB_COURSE"] = str(checkout.parent / "our course")
        with running(["docker", *compose, "up"], checkout, settings) as up:
            assert_its_exercise_is_graded(up.jupyter().open_notebook())
    finally:
        docker(*compose, "--profile=*", "down", "--volumes")
        docker("image", "rm", "--force", project)

    lessons = checkout / "my-lessons"
    assert (lessons / "saved").exists()
    assert (lessons / read_syllabus().lessons[0].path.name).exists()
    assert {path.stat().st_uid for path in [lessons, *lessons.rglob("*")]} == {owner}
