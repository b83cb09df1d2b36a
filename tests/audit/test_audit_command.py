"""The command as a user meets it: output, exit status, silencing and bad input."""

import ast
import codecs
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import retrylab.audit
from retrylab.audit import audit
from retrylab.audit.rules import RULES
from retrylab.audit.source.module import MAX_BYTES, MAX_NESTING

FAULTY = """\
@app.task(bind=True)
def crawl(self, url):
    try:
        self.retry(countdown=1)
    except Exception:
        pass
"""


def test_a_finding_reads_like_a_compilers(write, run):
    write({"shop/tasks.py": FAULTY})
    status, out, err = run("shop")
    first, *rest = out.splitlines()
    assert (status, err) == (1, "")
    assert first.startswith("shop/tasks.py:5: swallowed-retry: `except Exception` swallows")
    assert rest == [
        "    shop/tasks.py:4: crawl raises Retry",
        "    repair: Catch only the errors you expect, or put `except TaskPredicate: raise` first.",
        '    lesson: "The swallowed retry", notebooks/05-swallowed-retry.ipynb',
        "",
        "1 finding in 1 file. Recognised 1 task.",
    ]


def test_it_counts_the_tasks_of_the_audited_files_however_they_are_made(write):
    makers = """
        from celery import Celery, Task, shared_task
        app = Celery()
        job = app.task(bind=True)
        def queued(function):
            return shared_task(function)
        class Base(Task, object):
            pass
        @app.task
        def elsewhere(): ...
    """
    files = {
        "pyproject.toml": "",
        "makers.py": makers,
        "shop/plain.py": "from celery import shared_task\n@shared_task\ndef a(): ...\ndef b(): ...",
        "shop/alias.py": "from makers import job\n@job\ndef a(self): ...",
        "shop/wrapper.py": "from makers import queued\n@queued\ndef a(): ...",
        "shop/subclass.py": "from makers import Base\nclass A(Base):\n    def run(self): ...",
        "shop/foreign.py": "from huey import Huey\nhuey = Huey()\n@huey.task()\ndef a(): ...",
    }
    folder = write(files)
    assert [audit([path]).task_count for path in (folder, folder / "shop")] == [5, 4]


def test_json(write, run):
    write({"shop/tasks.py": FAULTY})
    status, out, _ = run("--format", "json", "./shop")
    [finding] = json.loads(out)
    assert status == 1
    assert list(finding) == ["path", "line", "rule", "message", "related"]
    assert (finding["path"], finding["line"]) == ("./shop/tasks.py", 5)
    assert finding["related"] == [
        {"path": "./shop/tasks.py", "line": 4, "message": "crawl raises Retry"}
    ]


def test_clean(write, run):
    write({"empty.py": ""})
    assert run(".") == (0, "0 findings in 1 file. Recognised 0 tasks.\n", "")
    assert run(".", "--format", "json") == (0, "[]\n", "")


def test_as_a_module_on_an_ascii_terminal_without_running_the_code(write):
    folder = write({"tâches.py": "open('ran', 'w')\n" + FAULTY})
    source = Path(retrylab.audit.__file__).parents[2]
    done = subprocess.run(
        [sys.executable, "-S", "-m", "retrylab.audit", "."],  # -S: the standard library only
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(source), "PYTHONIOENCODING": "ascii"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (1, "")
    assert "ches.py:6: swallowed-retry" in done.stdout
    assert not (folder / "ran").exists()


def test_the_audit_imports_none_of_the_lab():
    package = Path(retrylab.audit.__file__).parent
    for path in package.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                assert node.level <= len(path.relative_to(package).parts)
                assert node.level or node.module.split(".")[0] in sys.stdlib_module_names


def test_the_reference_page_covers_every_rule():
    page = (Path(__file__).parents[2] / "book" / "audit.md").read_text(encoding="utf-8")
    assert [r.name for r in RULES if f"`{r.name}`" not in page or r.notebook not in page] == []


@pytest.mark.parametrize(
    ("line", "count"),
    [
        ("except Exception:  # retrylab: ignore[swallowed-retry]", 0),
        ("except Exception:  # noqa: BLE001  # retrylab: ignore[double-retry, swallowed-retry]", 0),
        ("except (\n        Exception\n    ):  # retrylab: ignore[swallowed-retry]", 0),
        ("except Exception:  # retrylab: ignore[double-retry]", 1),
        ("except Exception:\n        # retrylab: ignore[swallowed-retry]", 1),
        ("except Exception:\n        '# retrylab: ignore[swallowed-retry]'", 1),
    ],
)
def test_silencing(write, line, count):
    folder = write({"tasks.py": FAULTY.replace("except Exception:", line)})
    assert [f.rule for f in audit([folder]).findings].count("swallowed-retry") == count


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("    ", "\t").encode(),
        lambda text: text.replace("#", "# coding: latin-1", 1).encode("latin-1"),
    ],
    ids=["bom", "crlf", "cr", "tabs", "coding line"],
)
def test_how_a_file_is_saved_changes_nothing(write, save):
    task = FAULTY.replace("self.retry(countdown=1)", "différer(self)")
    folder = write(
        {
            "délai.py": "def différer(tâche):\n    tâche.retry()\n",
            "tâches.py": save(f"#\nfrom délai import différer\n{task}"),
        }
    )
    report = audit([folder])
    assert ([f.line for f in report.findings], report.problems) == ([7], [])


@pytest.mark.parametrize("folder", [".git", "build", "dist", "node_modules", "myenv", "conda"])
def test_generated_folders_are_skipped_unless_named(write, run, folder):
    write({"ok.py": "", "myenv/pyvenv.cfg": "", "conda/conda-meta/history": ""})
    write({f"{folder}/tasks.py": FAULTY})
    assert (run(".")[0], run(folder)[0]) == (0, 1)


def test_a_package_named_build_is_source(write, run):
    write({"build/__init__.py": FAULTY})
    assert run(".")[0] == 1


@pytest.mark.parametrize("pattern", ["old", "shop/old", "*/task?.py"])
def test_exclude(write, run, pattern):
    folder = write({"ok.py": "", "shop/old/tasks.py": FAULTY})
    assert run(".", "--exclude", pattern)[0] == 0
    assert run(str(folder), "--exclude", pattern)[0] == 0


def test_links_and_repeats_give_each_finding_once(write, run):
    folder = write({"shop/tasks.py": FAULTY})
    (folder / "shop/loop").symlink_to(folder)
    (folder / "alias").symlink_to(folder / "shop")
    (folder / "knot").symlink_to(folder / "knot")
    status, out, _ = run(".", "shop", "shop/tasks.py", "--format", "json")
    assert (status, [finding["path"] for finding in json.loads(out)]) == (1, ["./shop/tasks.py"])


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (f"{FAULTY}def (".encode(), "cannot parse line 7"),
        (f"{FAULTY}x = $".encode(), "newer than Python"),
        (FAULTY.encode("utf-16"), "cannot decode"),
        (FAULTY.encode("utf-16-le"), "null bytes"),
        (f"{FAULTY}# é".encode("latin-1"), "cannot decode"),
        (f"# coding: nonsense\n{FAULTY}".encode(), "cannot decode"),
        (b"#" * (MAX_BYTES + 1), "larger than"),
        (f"{FAULTY}x = 1{' + 1' * MAX_NESTING}".encode(), "nested"),
        (f"{FAULTY}x = {'-' * 100_000}1".encode(), "nested"),
        (f"{FAULTY}x = {'(' * 1000}{')' * 1000}".encode(), "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_and_the_rest_is_audited(write, run, content, reason):
    write({"bad.py": content, "tasks.py": FAULTY})
    status, out, err = run(".")
    [line] = err.splitlines()
    assert status == 2
    assert line.startswith("./bad.py: error: ") and reason in line
    assert "./tasks.py:5: swallowed-retry" in out and "Incomplete" in out


def test_nesting_within_the_limit_is_audited(write):
    branches = "".join(f"        elif url == {n}: pass\n" for n in range(MAX_NESTING - 10))
    folder = write({"tasks.py": FAULTY.replace("pass\n", f"if url: pass\n{branches}")})
    report = audit([folder])
    assert ([f.line for f in report.findings], report.problems) == ([5], [])


@pytest.mark.parametrize(
    "link",
    [
        "x{next} = x{this}\n",
        "class x{next}(x{this}): ...\n",
        "def x{next}(): return x{this}()\n",
        "def x{next}():\n    if a: pass\n" + "    elif a: pass\n" * 150 + "    else: x{this}()\n",
    ],
    ids=["aliases", "subclasses", "returns", "branches"],
)
def test_long_chains_end(write, run, link):
    length = 10 if "elif" in link else 2000
    chain = "".join(link.format(this=n, next=n + 1) for n in range(length))
    write({"tasks.py": FAULTY.replace("pass", f"x{length}().retry()") + chain})
    assert run(".")[::2] == (1, "")


def test_files_that_cannot_be_read(write, run):
    folder = write({"tasks.py": FAULTY})
    (folder / "gone.py").symlink_to(folder / "nowhere.py")
    os.mkfifo(folder / "pipe.py")
    status, _, err = run(".")
    assert status == 2
    assert "gone.py: error: cannot read" in err and "pipe.py: error: not a regular file" in err


def test_a_broken_file_matters_only_if_needed_or_named(write, run):
    write({"legacy.py": "print 'hello'"})
    assert (run(".")[0], run("legacy.py")[0]) == (0, 2)
    write({"pace.py": "def pause(t): t.retry(countdown=1)", "user.py": "from pace import pause\n("})
    assert run(".")[2].startswith("./user.py: error: cannot parse")


@pytest.mark.parametrize(
    ("path", "reason"),
    [("missing", "no such file"), ("docs", "no Python"), ("docs/notes.md", "no Python")],
)
def test_nothing_to_audit_is_an_error(write, run, path, reason):
    write({"docs/notes.md": "", "ok.py": ""})
    status, _, err = run("ok.py", path)
    assert status == 2
    assert err.startswith(f"{path}: error: {reason}")


@pytest.mark.skipif(sys.version_info < (3, 14), reason="needs the newer syntax")
def test_newer_syntax(check):
    check("""
        type Pages = list[str]

        @app.task(bind=True)
        def crawl[T](self, url: T):
            try:
                self.retry(kwargs={"url": t"{url}"})
            except OSError, Exception:  # expect: swallowed-retry
                pass
    """)
