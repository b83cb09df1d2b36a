"""retrylab-slim, built from this working tree and installed into a project that has only Celery."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import pytest
from installs import as_installed_here

ROOT = Path(__file__).parents[1]
UV = (sys.executable, "-m", "uv", "--quiet")
PIP = (sys.executable, "-m", "pip", "--quiet")

UNWANTED = ("jupyter", "ipy", "nbformat", "notebook", "flask", "gevent", "pytest")
REMEDY = ("needs the full course", "`pip uninstall retrylab-slim` first", "clone", "git+URL")

SWALLOWED_RETRY = """\
from celery import shared_task

@shared_task(bind=True)
def fetch(self):
    try:
        raise self.retry()
    except Exception:
        return "gave up"
"""


def run(*command, cwd, **environment):
    own = {"PYTHONPATH": "", "RETRYLAB_REDIS_URL": ""} | environment
    return subprocess.run(
        command, cwd=cwd, env=os.environ | own, capture_output=True, text=True, timeout=300
    )


def output(*command, cwd, **environment):
    done = run(*command, cwd=cwd, **environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def package_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = (name for name in archive.namelist() if name.startswith("retrylab/"))
        return {name: archive.read(name) for name in names}


def package_under(folder):
    files = (path for path in folder.glob("retrylab/**/*") if "__pycache__" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files if path.is_file()}


def assert_says_what_to_install(line, what):
    assert f"`{what}`" in line
    assert [part for part in REMEDY if part not in line] == []


@dataclass
class Slim:
    wheel: Path
    python: Path
    retrylab: Path
    site_packages: Path
    added: set[str]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of this working tree, uncommitted changes included."""
    folder = tmp_path_factory.mktemp("repository")
    listing = output("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT)
    for name in filter(None, listing.split("\0")):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com")
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=test"]):
        output(*git, *arguments, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def slim(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("slim")
    python = folder / "env/bin/python"

    def install(requirement):
        pins = as_installed_here(folder)
        output(*UV, "pip", "install", f"--python={python}", *pins, requirement, cwd=folder)
        listing = output(*UV, "pip", "list", f"--python={python}", "--format=json", cwd=folder)
        return {package["name"] for package in json.loads(listing)}

    # This builds the sdist, and then the wheel from the sdist.
    output(*UV, "build", "slim", f"--out-dir={folder}/dist", cwd=repository)
    [wheel] = folder.glob("dist/*.whl")
    output(*UV, "venv", f"--python={sys.executable}", "env", cwd=folder)
    before = install(f"celery=={version('celery')}")
    added = install(wheel) - before
    [site_packages] = folder.glob("env/lib/*/site-packages")
    return Slim(wheel, python, python.with_name("retrylab"), site_packages, added)


def test_a_task_is_traced_and_tested_there(slim, tmp_path):
    shutil.copy(ROOT / "tests/project/shop.py", tmp_path)
    printed = output(slim.retrylab, "trace", "-A", "shop", "shop.charge", "-a", "[7]", cwd=tmp_path)
    assert "attempts:         6" in printed
    script = (
        "import shop\nfrom retrylab import real_worker, timeline\n"
        "with real_worker(shop.app):\n    print(timeline(shop.wrapped.delay()).delays)"
    )
    assert output(slim.python, "-c", script, cwd=tmp_path) == "[180]\n"


def test_it_adds_at_most_ten_packages(slim):
    assert "retrylab-slim" in slim.added
    assert len(slim.added) <= 10, slim.added
    assert [name for name in slim.added if name.startswith(UNWANTED)] == []


def test_it_is_the_same_source_without_the_course(slim):
    shipped, source = package_in(slim.wheel), package_under(ROOT / "src")
    assert [name for name in shipped if shipped[name] != source.get(name)] == []
    parts = {name.split("/")[1] for name in shipped}
    folders = {"audit", "draw", "record", "servers", "testing", "trace", "worker"}
    assert parts == {*folders, "__init__.py", "cli.py", "errors.py", "limits.py", "notices.py"}
    assert not parts & {name.split("/")[1] for name in source.keys() - shipped.keys()}


def test_its_version_and_requirements_are_the_main_ones():
    main, slim = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (ROOT, ROOT / "slim")
    )
    for key in ("version", "requires-python", "scripts"):
        assert slim[key] == main[key]
    assert set(slim["dependencies"]) < set(main["dependencies"])


def test_each_install_names_itself(slim, tmp_path):
    full, number = Path(sys.executable).with_name("retrylab"), version("retrylab")
    assert output(slim.retrylab, "--version", cwd=tmp_path) == f"retrylab-slim {number}\n"
    assert output(full, "--version", cwd=tmp_path) == f"retrylab {number}\n"


@pytest.mark.parametrize("path", [os.environ["PATH"], "/nowhere"], ids=["as-is", "no-redis"])
def test_doctor_sends_a_task_through_a_worker(slim, tmp_path, path):
    # With an empty cache, a machine that has no Redis must fetch one.
    said = output(slim.retrylab, "doctor", cwd=tmp_path, PATH=path, XDG_CACHE_HOME=str(tmp_path))
    assert "A task went through the worker and came back" in said


def test_doctor_gives_a_remedy_that_needs_no_clone(slim, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "from celery.backends.base import Backend\n"
        "from celery.backends.redis import RedisBackend\n"
        "RedisBackend.store_result = Backend.store_result\n"
    )
    done = run(slim.retrylab, "doctor", cwd=tmp_path, PYTHONPATH=str(tmp_path))
    assert done.returncode == 1
    assert "`pip install celery==…`" in done.stderr


def test_the_audit_finds_a_swallowed_retry(slim, tmp_path):
    (tmp_path / "tasks.py").write_text(SWALLOWED_RETRY)
    for command in ([slim.retrylab, "audit"], [slim.python, "-m", "retrylab.audit"]):
        done = run(*command, "tasks.py", cwd=tmp_path)
        assert done.returncode == 1
        assert "tasks.py:7" in done.stdout
        assert "swallowed-retry" in done.stdout


def test_every_module_imports(slim, tmp_path):
    modules = {
        name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        for name in package_in(slim.wheel)
        if name.endswith(".py")
    }
    # Importing these runs them, which the tests of the audit, doctor and Django do.
    modules.remove("retrylab.testing.django_settings")
    modules.remove("retrylab.audit.__main__")
    modules.remove("retrylab.worker.pool_child")
    modules.remove("retrylab.testing.pytest_plugin")  # which only pytest imports
    output(slim.python, "-c", f"import {', '.join(sorted(modules))}", cwd=tmp_path)


def test_the_names_that_need_no_course_are_there(slim, tmp_path):
    code = "from retrylab import *; print(timeline.__name__, plot({'a': {1: 2}}, x='n', y='ms'))"
    assert output(slim.python, "-c", code, cwd=tmp_path).startswith("timeline ms, by n")


@pytest.mark.parametrize(
    ("arguments", "what"),
    [
        ("start", "start"),
        ("start --docker", "start"),
        ("copy", "copy"),
        ("fresh", "fresh"),
        ("fresh 5", "fresh"),
        ("route", "route"),
        ("progress", "progress"),
        ("doctor --docker", "doctor --docker"),
    ],
)
def test_a_course_command_says_what_to_install(slim, tmp_path, arguments, what):
    done = run(slim.retrylab, *arguments.split(), cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    [line] = done.stderr.splitlines()
    assert_says_what_to_install(line, f"retrylab {what}")


@pytest.mark.parametrize("name", ["predict", "explore"])
def test_a_course_name_is_an_import_error_that_says_what_to_install(slim, tmp_path, name):
    code = f"try:\n from retrylab import {name}\nexcept ImportError as error:\n print(error)"
    assert_says_what_to_install(output(slim.python, "-c", code, cwd=tmp_path), name)


def test_load_ext_says_what_to_install(slim, tmp_path):
    # This environment's IPython, with the slim package ahead of the full one.
    ipython = (sys.executable, "-m", "IPython", "-c", "%load_ext retrylab")
    done = run(*ipython, cwd=tmp_path, PYTHONPATH=str(slim.site_packages), IPYTHONDIR=str(tmp_path))
    [line] = done.stdout.splitlines()
    assert_says_what_to_install(line, "%load_ext retrylab")


@pytest.mark.parametrize("installer", [PIP, (*UV, "pip")], ids=["pip", "uv"])
def test_a_git_url_installs_the_same_files(slim, repository, tmp_path, installer):
    # Older releases of pip refuse a URL that has no host.
    url = repository.as_uri().replace("file://", "file://localhost")
    requirement = f"retrylab-slim @ git+{url}#subdirectory=slim"
    python = f"--python={sys.executable}"
    options = ("install", python) if "uv" in installer else ("install",)
    output(*installer, *options, "--no-deps", "--target=.", requirement, cwd=tmp_path)
    assert package_under(tmp_path) == package_in(slim.wheel)


def test_pip_builds_the_same_wheel(slim, repository, tmp_path):
    output(*PIP, "wheel", "--no-deps", f"--wheel-dir={tmp_path}", "./slim", cwd=repository)
    assert package_in(tmp_path / slim.wheel.name) == package_in(slim.wheel)


def test_the_default_install_stays_whole(repository, tmp_path):
    output(*UV, "build", f"--out-dir={tmp_path}", cwd=repository)
    [wheel] = tmp_path.glob("*.whl")
    assert package_under(repository / "src").keys() - package_in(wheel).keys() == set()
