"""Every test belongs to a tier, and CI runs every tier."""

import re
import subprocess
import sys
import tomllib
from fnmatch import filter as matching

import pytest
import tiers
from lessons import ROOT


@pytest.mark.parametrize(
    "pattern",
    [*tiers.QUICK, *tiers.BROWSER, *tiers.SLOW, *tiers.LONGEST, *tiers.APART, tiers.BY_LESSON],
)
def test_each_pattern_names_something(pattern):
    path, _, test = pattern.partition("::")
    found = list(ROOT.glob(path))
    assert found, "tests/tiers.py names a file that has moved"
    assert not test or matching(re.findall(r"(?m)^def (\w+)", found[0].read_text()), test)


def test_new_tests_run_exactly_once_with_no_entry(tmp_path):
    (tmp_path / "test_new.py").write_text("def test_plain(): ...\ndef test_page(browser): ...")

    def collected(tier):
        command = [sys.executable, "-m", "pytest", "-ptiers", f"--tier={tier}", "--collect-only"]
        settings = {"PYTHONPATH": str(ROOT / "tests"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        done = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True)
        assert done.returncode in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
        return re.findall(r"<Function (\w+)>", done.stdout)

    found = {tier: tests for tier in ("test", "browser", "slow") if (tests := collected(tier))}
    assert found == {"test": ["test_plain"], "browser": ["test_page"]}


def test_make_test_keeps_the_lessons_and_the_graders():
    lessons = [f"notebooks/{path.name}::Cell 0" for path in ROOT.glob("notebooks/*.ipynb")]
    for name in [*lessons, "tests/course/test_exercises.py", "tests/project/test_real_worker.py"]:
        assert "test" in tiers.tiers_of(name)


def test_only_the_containers_and_the_repairs_are_left_out_of_collection():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["pytest"]
    left_out = settings["ini_options"]["norecursedirs"]
    assert left_out == [".*", "tests/containers", "repairs"]


@pytest.mark.parametrize("file", [".ci/run", ".github/workflows/ci.yml"])
def test_ci_runs_each_target_once(file):
    lines = re.findall(r"(?:^ *step make|targets:) ([a-z -]+)", (ROOT / file).read_text(), re.M)
    run = [target for target in " ".join(lines).split() if target.startswith("test")]
    others = ["browser", "docker", "matrix", "slow", "spawn", "twice"]
    if file == ".ci/run":  # in two parts, which the next test checks
        run.remove("test-docker")
    assert sorted(run) == ["test", *(f"test-{name}" for name in others)]


def test_ci_runs_some_container_tests_alone_and_then_leaves_none_out():
    script = (ROOT / ".ci/run").read_text()
    chosen = re.findall(r'step make test-docker .*ARGS="-k (.*)"', script)
    assert chosen == ["'not $LESSONS_IN_A_CONTAINER'", "'$LESSONS_IN_A_CONTAINER'"]
    [name] = re.findall(r'^LESSONS_IN_A_CONTAINER="\((\w+) or test_hub\)"$', script, re.M)
    assert f"def {name}(" in (ROOT / "tests/containers/test_containerised_worker.py").read_text()
