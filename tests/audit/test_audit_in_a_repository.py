"""The audit among a team's things: git, pyproject.toml, GitHub Actions and pre-commit."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from retrylab.audit import audit, findings

ROOT = Path(__file__).parents[2]
CLIENT = "def fetch(task):\n    task.retry(countdown=1)\n"
TASKS = """\
from app.client import fetch

@app.task(bind=True)
def crawl(self):
    try:
        fetch(self)
    except Exception:
        pass
"""
APP = {"app/client.py": CLIENT, "app/tasks.py": TASKS}
TYPO = "@app.task(bind=True)\ndef poll(self):\n    self.retry(timeout=5)\n"
SWALLOWED = ("app/tasks.py", "swallowed-retry")


@pytest.fixture(autouse=True)
def plain_git(monkeypatch):
    """None of the developer's own settings, and no repository of a hook that runs these tests."""
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


def git(folder, *arguments, check=True):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=check)


def tracked(folder):
    git(folder, "init")
    git(folder, "add", ".")
    return folder


@pytest.fixture
def found(run):
    def paths_and_rules(*arguments):
        _, out, err = run("--format", "json", *arguments)
        assert err == ""
        return [(os.path.normpath(each["path"]), each["rule"]) for each in json.loads(out)]

    return paths_and_rules


@pytest.mark.parametrize("named", [[], ["app"], ["app/tasks.py"], ["app/client.py"]])
def test_calls_are_followed_through_the_whole_project(write, found, named):
    write(APP)
    assert found(*named) == [SWALLOWED]


@pytest.mark.parametrize("marker", [".git/HEAD", "pyproject.toml"])
def test_the_project_is_found_from_anywhere(write, marker):
    folder = write({marker: "", "lib/app/client.py": CLIENT, "jobs/daily/tasks.py": TASKS})
    report = audit([folder / "jobs/daily/tasks.py"])
    assert ([f.line for f in report.findings], report.file_count) == ([7], 1)


def test_a_home_folder_is_not_a_project(write, monkeypatch):
    home = write({".git/HEAD": "", "app/client.py": CLIENT, "tasks.py": TASKS})
    assert audit([home / "tasks.py"]).findings
    monkeypatch.setenv("HOME", str(home))
    assert not audit([home / "tasks.py"]).findings


def test_the_rest_of_the_project_is_not_reported(write, run):
    write({**APP, "ok.py": "", "broken.py": TYPO + "(", "old.py": "# retrylab: ignore[x]"})
    assert run("ok.py") == (0, "0 findings in 1 file. Recognised 0 tasks.\n", "")


def test_a_broken_file_that_is_imported_is_reported(write, run):
    silenced = TASKS.replace("Exception:", "Exception:  # retrylab: ignore[swallowed-retry]")
    write({"app/client.py": CLIENT + "(", "app/tasks.py": silenced})
    status, out, err = run("app/tasks.py")
    assert (status, "unused-ignore" in out) == (2, False)
    assert "app/client.py: error: cannot parse" in err


def test_a_broken_file_is_reported_however_it_is_imported_and_not_for_its_name(write, run):
    write({"app/client.py": CLIENT + "(", "lib/client.py": ""})
    write({"a.py": "from app import (\n    client,\n)", "b.py": "from lib import client"})
    assert (run("a.py")[0], run("b.py")[0]) == (2, 0)


def test_dropping_the_trees_to_save_memory_changes_nothing(write, monkeypatch):
    second = TASKS.replace("fetch(self)", "fetch(self); self.retry()")
    folder = write({**APP, "app/tasks.py": second, "poll.py": TYPO})
    whole = audit([folder])
    monkeypatch.setattr(findings, "MAX_PARSED_CHARACTERS", 0)
    assert [len(finding.related) for finding in whole.findings] == [3, 0]
    assert audit([folder]) == whole


def test_a_project_large_enough_for_two_processes_loses_nothing(write):
    names = [f"jobs/{number:03}.py" for number in range(findings.STARTS_WORTH_A_FORK)]
    folder = write({**APP, **dict.fromkeys(names, TYPO), "zz.py": TYPO + "("})
    command = [sys.executable, "-m", "retrylab.audit", "--format", "json"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert [each["path"][2:] for each in json.loads(done.stdout)] == ["app/tasks.py", *names]
    assert (done.returncode, done.stderr.count("zz.py: error: cannot parse")) == (2, 1)


def test_git_decides_what_is_source(write, found):
    kept = [".ci/jobs.py", "src/build/new.py", "src/build/tasks.py", "tâches.py"]
    folder = tracked(write({name: TYPO for name in kept if "new" not in name}))
    write({".gitignore": "out/\n*_pb2.py\ntasks.py\n", "env/pyvenv.cfg": ""})
    write(dict.fromkeys(["src/build/new.py", "out/a.py", "a_pb2.py", "env/a.py", ".x/a.py"], TYPO))
    assert [path for path, _ in found()] == kept
    assert [path for path, _ in found("src")] == kept[1:3]
    assert [path for path, _ in found("out", "a_pb2.py")] == ["a_pb2.py", "out/a.py"]

    write({"inner/.gitignore": "b.py", "inner/a.py": TYPO, "inner/b.py": TYPO})
    git(folder / "inner", "init")
    assert [path for path, _ in found() if "inner" in path] == ["inner/a.py"]


def test_without_git_every_file_is_read(write, found, monkeypatch):
    tracked(write({".gitignore": "a.py", "a.py": TYPO}))
    monkeypatch.setenv("PATH", "")
    assert found() == [("a.py", "unknown-keyword")]


def test_git_runs_no_program_of_the_audited_repository(write, found):
    folder = tracked(write(APP))
    git(folder, "config", "core.fsmonitor", "touch ran")
    assert found() == [SWALLOWED]
    assert not (folder / "ran").exists()


@pytest.mark.parametrize(
    ("table", "paths"),
    [
        ("", ["app/tasks.py", "old/poll.py"]),
        ('select = ["unknown-keyword"]', ["old/poll.py"]),
        ('ignore = ["unknown-keyword"]', ["app/tasks.py"]),
        ('select = ["unknown-keyword"]\nignore = ["unknown-keyword"]', []),
        ('exclude = ["old/"]', ["app/tasks.py"]),
        ('exclude = ["/old"]', ["app/tasks.py"]),
        ('exclude = ["/poll.py"]', ["app/tasks.py", "old/poll.py"]),
        ('exclude = ["**/old/**"]', ["app/tasks.py"]),
        ('exclude = ["old/p*.py"]', ["app/tasks.py"]),
    ],
)
def test_settings(write, found, monkeypatch, table, paths):
    folder = write({**APP, "old/poll.py": TYPO, "pyproject.toml": f"[tool.retrylab]\n{table}"})
    assert [path for path, _ in found()] == paths
    monkeypatch.chdir(folder / "app")
    assert [path.removeprefix("../") for path, _ in found("..")] == paths


def test_the_nearest_table_governs_a_file(write, found):
    write({f"{name}/poll.py": TYPO for name in "abc"})
    write({"pyproject.toml": "[tool.retrylab]\nselect = []", "a/pyproject.toml": "[tool.retrylab]"})
    write({"b/pyproject.toml": "[tool.ruff]", "c/pyproject.toml": "not ours, and not TOML"})
    assert found() == [("a/poll.py", "unknown-keyword")]


def test_an_excluded_file_is_read_if_named_unless_that_is_forced(write, run):
    write({"old/jobs/poll.py": TYPO, "pyproject.toml": '[tool.retrylab]\nexclude = ["old"]'})
    assert run("old/jobs/poll.py")[0] == 1
    assert run("--force-exclude", "old/jobs/poll.py") == (
        0,
        "0 findings in 0 files. Recognised 0 tasks.\n",
        "",
    )


def test_a_folder_whose_files_are_all_excluded_is_not_called_empty(write, run):
    write({"old/jobs/poll.py": TYPO, "pyproject.toml": '[tool.retrylab]\nexclude = ["old/*"]'})
    status, _, errors = run("old")
    assert (status, errors) == (2, "old: error: every Python file in it is excluded\n")
    assert run("--force-exclude", "old") == (0, "0 findings in 0 files. Recognised 0 tasks.\n", "")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("[tool.retrylab]\nselekt = []", "no key 'selekt'; its keys are select, ignore, exclude"),
        ('[tool.retrylab]\nexclude = "old"', "tool.retrylab.exclude must be a list of strings"),
        ('[tool.retrylab]\nignore = ["swallowed"]', "ignore: 'swallowed' is none of the rules"),
        ("[tool]\nretrylab = 1", "must be a table"),
        ("[tool.retrylab\n", "line 1"),
        ("[tool.retrylab]".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_mistake_in_the_settings_is_named(write, run, text, reason):
    write({**APP, "pyproject.toml": text})
    status, out, err = run()
    assert (status, "swallowed-retry" in out) == (2, True)
    assert err.startswith("pyproject.toml: error: ") and reason in err


@pytest.mark.parametrize(
    ("comment", "silenced", "said"),
    [
        ("retrylab: ignore[swalowed-retry]", False, "Write `swallowed-retry`."),
        ("retrylab: ignore[double-retry]", False, "`double-retry` finds nothing here"),
        ("retrylab: ignore[swallowed-retry, double-retry]", True, "Remove `double-retry`"),
        ("retrylab: ignore", False, "cannot be read"),
        ("retrylab: ignore[]", False, "cannot be read"),
        ("retrylab: ignore[swallowed-retry", False, "cannot be read"),
        ("retrylab: ingore[swallowed-retry]", False, "cannot be read"),
        ("retrylab ignore[swallowed-retry]", False, "cannot be read"),
        ("RetryLab: disable=swallowed-retry", False, "cannot be read"),
    ],
)
def test_a_comment_that_silences_nothing(write, run, comment, silenced, said):
    write({**APP, "app/tasks.py": TASKS.replace("Exception:", f"Exception:  # {comment}")})
    status, out, _ = run()
    assert (status, "tasks.py:7: swallowed-retry" in out) == (1, not silenced)
    assert "tasks.py:7: unused-ignore" in out and said in out


def test_a_comment_is_judged_in_a_file_with_no_task_and_whatever_is_selected(write, found):
    used = TASKS.replace("Exception:", "Exception:  # retrylab: ignore[swallowed-retry]")
    write({**APP, "app/tasks.py": used, "a.py": "x = 1  # retrylab: ignore[get-in-task]"})
    write({"b.py": "# retrylab finds these\nx = '# retrylab: ignore[get-in-task]'"})
    write({"pyproject.toml": '[tool.retrylab]\nselect = ["unused-ignore"]'})
    assert found() == [("a.py", "unused-ignore")]


def test_github_annotations_keep_a_files_name_as_text(write, run):
    folder = write({"a,b:100%\n::x.py": TYPO}).resolve()
    status, out, err = run("--format", "github", ".", "gone")
    [line] = out.splitlines()
    assert status == 2
    assert line.startswith(
        f"::error title=retrylab (unknown-keyword),file={folder}/a%2Cb%3A100%25%0A%3A%3Ax.py,"
        "line=3::./a,b:100%25%0A::x.py:3: unknown-keyword: `timeout=` is not"
    )
    assert "%0A    repair: Use `countdown=`" in line
    assert err.startswith(f"::error title=retrylab,file={folder}/gone::gone: error: no such")


@pytest.mark.parametrize(("count", "warnings"), [(10, 0), (11, 1)])
def test_a_warning_counts_the_findings_that_github_would_hide(write, run, count, warnings):
    write({f"tasks{number}.py": TYPO for number in range(count)})
    lines = run("--format", "github")[1].splitlines()
    assert [line.split()[0] for line in lines] == ["::error"] * count + ["::warning"] * warnings
    assert all("only 10 of these 11 errors" in line for line in lines[count:])


def test_a_reader_that_has_gone_causes_no_traceback(write):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "retrylab.audit", write(APP)]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_the_hook_stops_a_commit_with_nothing_installed(write, tmp_path_factory, monkeypatch):
    # pre-commit clones what is committed, so commit this checkout's files somewhere else.
    hooks, store, path = (tmp_path_factory.mktemp(name) for name in ("hooks", "store", "bin"))
    shutil.copytree(ROOT / "src", hooks / "src", ignore=shutil.ignore_patterns("__pycache__"))
    (hooks / "tools").mkdir()
    for name in (".pre-commit-hooks.yaml", "tools/audit_hook.py"):
        shutil.copy(ROOT / name, hooks / name)
    git(tracked(hooks), "commit", "-m", "hooks")
    revision = git(hooks, "rev-parse", "HEAD").stdout.strip()
    (path / "python3").write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')  # no packages
    (path / "python3").chmod(0o755)
    monkeypatch.setenv("PATH", f"{path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PRE_COMMIT_HOME", str(store))
    monkeypatch.delenv("PYTHONPATH", raising=False)

    config = {"repos": [{"repo": str(hooks), "rev": revision, "hooks": [{"id": "retrylab-audit"}]}]}
    write({".pre-commit-config.yaml": json.dumps(config), "app/client.py": CLIENT, "a.py": TYPO})
    team = tracked(write({"pyproject.toml": '[tool.retrylab]\nexclude = ["old"]'}))
    git(team, "commit", "-m", "before the hook")
    subprocess.run([sys.executable, "-m", "pre_commit", "install"], cwd=team, check=True)

    tracked(write({"app/tasks.py": TASKS, "old/poll.py": TYPO}))
    refused = git(team, "commit", "-m", "swallow", check=False)
    assert refused.returncode == 1
    assert "app/tasks.py:7: swallowed-retry" in refused.stderr
    assert "1 finding in 1 file." in refused.stderr

    tracked(write({"app/tasks.py": TASKS.replace("pass", "raise")}))
    assert "Passed" in git(team, "commit", "-m", "let it through").stderr
    assert not list(store.rglob("py_env*"))
