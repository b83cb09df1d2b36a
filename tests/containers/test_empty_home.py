"""The image on the kind of home folder that Kubernetes mounts, under plain Docker."""

import secrets

import pytest
from _docker import docker
from volumes import make_like_kubernetes, mounted_as_home


@pytest.fixture
def volume():
    name = f"retrylab-home-{secrets.token_hex(4)}"
    yield name
    docker("volume", "rm", "--force", name)


def run_on(volume, image, script):
    options = ("--rm", "--network=none", "--cap-drop=ALL", mounted_as_home(volume))
    return docker("run", *options, image, "sh", "-ec", script).splitlines()


def test_starting_a_container_makes_nothing_in_the_home(image, volume):
    make_like_kubernetes(volume, image)
    assert run_on(volume, image, "ls -A /home/learner") == ["lost+found"]


@pytest.mark.parametrize("made_by_root", [[], ["lessons"]], ids=["new", "after a failed start"])
def test_the_learner_gets_lessons_of_their_own(image, volume, made_by_root):
    make_like_kubernetes(volume, image, *made_by_root)
    script = "hub-user.sh --version >&2; stat -c %U ~/lessons ~/lessons/01-first-result.ipynb"
    assert run_on(volume, image, script) == ["learner", "learner"]
