"""constraints.txt pins every dependency, and the documented installs are safe."""

import re
import tomllib

import pytest
from lessons import ROOT
from make_venv import NEWEST_PYTHON, OLDEST_PYTHON
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from pin import CONSTRAINTS, PYTHONS, TARGETS, lines_for, pins_for, resolve_everywhere

REMEDY = "run `make constraints`"


def declared():
    main, slim = (
        tomllib.loads((folder / "pyproject.toml").read_text()) for folder in (ROOT, ROOT / "slim")
    )
    lists = [
        *(file["project"]["dependencies"] for file in (main, slim)),
        *(file["build-system"]["requires"] for file in (main, slim)),
        *main["project"]["optional-dependencies"].values(),
        *main["dependency-groups"].values(),
    ]
    return [Requirement(line) for lines in lists for line in lines]


@pytest.mark.parametrize("target", TARGETS, ids="-".join)
def test_each_declared_dependency_has_a_pin_that_fits(target):
    pins = pins_for(target)
    for needed in declared():
        if (name := canonicalize_name(needed.name)) != "retrylab":
            assert name in pins, REMEDY
            assert pins[name] in needed.specifier, REMEDY


def test_the_pins_are_complete_and_have_wheels_on_every_python_and_machine():
    for target, resolved in resolve_everywhere(pins_for).items():
        assert resolved.items() - pins_for(target).items() == set(), f"{target}: {REMEDY}"


def test_the_file_holds_only_names_versions_and_markers():
    pin = re.compile(r"[a-z0-9-]+==[\w.]+(; [\w '.!=()]+)?|#[^/]*")
    assert [line for line in CONSTRAINTS.read_text().splitlines() if not pin.fullmatch(line)] == []


def test_each_target_gets_exactly_its_own_version():
    versions = dict.fromkeys(TARGETS, "3") | {TARGETS[4]: "2", TARGETS[-1]: "1"}
    pins = [Requirement(line) for line in lines_for("package", versions)]
    for target, version in versions.items():
        matching = [str(pin.specifier) for pin in pins if pin.marker.evaluate(target._asdict())]
        assert matching == [f"=={version}"]


def test_make_accepts_the_pythons_that_have_pins():
    minors = range(OLDEST_PYTHON[1], NEWEST_PYTHON[1] + 1)
    assert tuple(f"3.{minor}" for minor in minors) == PYTHONS


@pytest.mark.parametrize("page", ["audit", "hub", "setup"])
def test_a_recipe_installs_into_an_environment_that_it_has_just_made(page):
    text = (ROOT / f"book/{page}.md").read_text()
    recipes = [block for block in re.findall(r"(?s)```sh\n(.*?)```", text) if "pip inst" in block]
    assert recipes
    for recipe in recipes:
        assert re.findall(r"(\S*)pip install", recipe) == [
            f"{folder}/bin/" for folder in re.findall(r"-m venv (\S+)", recipe)
        ]
