import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import requests
from _jupyter import running
from terminals import assert_the_terminal_has_the_course

from retrylab.cli import main
from retrylab.learner.progress import progress_file
from retrylab.learner.syllabus import read_syllabus
from retrylab.servers.process import free_ports

RETRYLAB = Path(sys.executable).with_name("retrylab")


def retrylab(*arguments, cwd, **environment):
    return subprocess.run(
        [RETRYLAB, *arguments],
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )


def only_complaint(done):
    assert done.returncode == 1
    [line] = done.stderr.splitlines()
    return line


def test_start_serves_the_lessons_from_an_awkward_folder(tmp_path):
    folder = tmp_path / ("a long name with spaces " * 6) / "it's $HOME; ünï"
    folder.mkdir(parents=True)
    (folder / "mine.py").write_text("ANSWER = 42")
    with running([RETRYLAB, "start", folder, "--no-browser"], tmp_path) as start:
        jupyter = start.jupyter()
        listed = {item["name"] for item in jupyter.call("GET", "contents")["content"]}
        assert listed > {lesson.path.name for lesson in read_syllabus().lessons}
        settings = requests.get(
            f"{jupyter.url}/lab/api/settings/@jupyterlab/notebook-extension:tracker",
            params={"token": jupyter.token},
        ).json()
        assert settings["schema"]["properties"]["codeCellConfig"]["default"]["lineNumbers"]

        notebook = jupyter.open_notebook()
        assert notebook.first_result() == "5"
        notebook.run("%%worker\nimport mine\n@app.task\ndef ask():\n    return mine.ANSWER")
        assert notebook.run("ask.delay().get(timeout=30)") == "42"

        assert requests.get(f"{jupyter.url}/api/contents").status_code == 403
        server = psutil.Process(start.process.pid)
        processes = [server, *server.children(recursive=True)]
        sockets = [each for process in processes for each in process.net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}

        assert start.press_ctrl_c() == 0
        assert psutil.wait_procs(processes, timeout=30)[1] == []


def test_the_terminal_has_the_course_when_start_has_no_terminal_itself(tmp_path):
    (tmp_path / ".profile").write_text("PATH=/usr/bin:/bin")  # as Debian's /etc/profile does
    settings = {"HOME": str(tmp_path), "SHELL": "/bin/sh"}
    # With the lab named, a new HOME does not make start fetch Redis again. No cell is run.
    settings["RETRYLAB_REDIS_URL"] = f"redis://127.0.0.1:{free_ports(1)[0]}"
    with running([RETRYLAB, "start", "--no-browser"], tmp_path, settings) as start:
        assert_the_terminal_has_the_course(start.jupyter(), RETRYLAB.parent)


def test_starting_twice_beside_a_busy_port_keeps_edits(tmp_path):
    command = [RETRYLAB, "start", "--no-browser"]
    lesson = tmp_path / "my-lessons" / read_syllabus().lessons[0].path.name
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        (tmp_path / "jupyter_server_config.py").write_text(f"c.ServerApp.port = {port}")
        settings = {"JUPYTER_CONFIG_DIR": str(tmp_path)}
        with running(command, tmp_path, settings) as first:
            first_url = first.jupyter().url
            lesson.write_text("mine")
            with running(command, tmp_path, settings) as second:
                assert len({f"http://127.0.0.1:{port}", first_url, second.jupyter().url}) == 3
                assert second.jupyter().open_notebook().first_result() == "5"
    assert lesson.read_text() == "mine"


def test_doctor_names_the_worker_and_leaves_nothing(tmp_path):
    done = retrylab("doctor", cwd=tmp_path)
    assert done.returncode == 0
    assert "private process" in done.stdout
    assert list(tmp_path.iterdir()) == []


def test_doctor_reports_a_lab_that_does_not_answer(tmp_path):
    url = f"redis://:secret@127.0.0.1:{free_ports(1)[0]}"
    complaint = only_complaint(retrylab("doctor", cwd=tmp_path, RETRYLAB_REDIS_URL=url))
    assert "Redis is not answering" in complaint
    assert "secret" not in complaint


@pytest.mark.parametrize("command", ["doctor", "start"])
def test_no_way_to_get_redis(tmp_path, command):
    (tmp_path / "cache").write_text("A file, so nothing can be fetched into it.")
    cache = str(tmp_path / "cache")
    done = retrylab(command, cwd=tmp_path, PATH=str(tmp_path), XDG_CACHE_HOME=cache, HOME=cache)
    assert "install Redis" in only_complaint(done)


@pytest.mark.parametrize("command", ["doctor", "start"])
def test_no_docker(tmp_path, command):
    done = retrylab(command, "--docker", cwd=tmp_path, PATH=str(tmp_path))
    assert "Docker is not installed; install it, or" in only_complaint(done)


@pytest.mark.skipif(not shutil.which("docker"), reason="needs the docker command, but no engine")
@pytest.mark.parametrize("command", ["doctor", "start"])
def test_a_stopped_engine(tmp_path, command):
    done = retrylab(
        command, "--docker", cwd=tmp_path, DOCKER_HOST=f"tcp://127.0.0.1:{free_ports(1)[0]}"
    )
    assert "The Docker engine does not answer" in only_complaint(done)


def test_progress_without_a_copy_says_how_to_make_one(tmp_path):
    assert "retrylab start" in only_complaint(retrylab("progress", cwd=tmp_path))
    assert list(tmp_path.iterdir()) == []


def test_copy_fresh_and_progress_work_on_the_real_lessons(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    first = read_syllabus().lessons[0]
    assert [main(words) for words in (["copy"], ["fresh", first.path.stem], ["progress"])] == [
        0
    ] * 3
    printed = capsys.readouterr().out
    assert f"Your old one is now {first.path.stem}.old-1.ipynb" in printed
    assert all(lesson.title in printed for lesson in read_syllabus().lessons)
    assert f"Next: {first.path.name}" in printed


def test_damaged_progress_is_reported_and_does_not_stop_the_course(tmp_path):
    retrylab("copy", cwd=tmp_path)
    progress_file(tmp_path / "my-lessons").write_text("{")
    assert "damaged" in only_complaint(retrylab("progress", cwd=tmp_path))
    with running([RETRYLAB, "start", "--no-browser"], tmp_path) as start:
        assert start.printed("progress.json is damaged")
        assert start.jupyter().call("GET", "contents")["content"]
    assert progress_file(tmp_path / "my-lessons").read_text() == "{"


def test_the_audit_loads_none_of_the_lab(tmp_path):
    (tmp_path / "tasks.py").write_text("x = 1")
    done = retrylab("audit", "tasks.py", cwd=tmp_path, PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "retrylab.audit.command" in imported
    assert not imported & {"retrylab.servers", "retrylab.learner", "celery", "redis", "IPython"}


@pytest.mark.parametrize("command", ["doctor", "start"])
def test_native_windows_is_pointed_elsewhere(monkeypatch, capsys, command):
    with monkeypatch.context() as windows:
        windows.setattr(sys, "platform", "win32")
        assert main([command]) == 1
    assert "WSL, or wholly in Docker Compose" in capsys.readouterr().err


def test_commands_print_and_save_in_an_ascii_locale(tmp_path):
    course = 'title = "Café"\n[[parts]]\ntitle = "A"\nlessons = ["states"]'
    (tmp_path / "course.toml").write_text(course, "utf-8")
    tasks = "@app.task(bind=True)\ndef tâche(self):\n    self.retry(délai=1)"
    (tmp_path / "tasks.py").write_text(tasks, "utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for arguments, said in [
        (["copy", "mine", "--course", "."], r"Caf\xe9"),
        (["audit", "tasks.py"], r"d\xe9lai"),
    ]:
        done = retrylab(*arguments, cwd=tmp_path, **ascii_only)
        assert (done.stderr, said in done.stdout) == ("", True)
    assert "# Café" in (tmp_path / "mine/00-contents.md").read_text("utf-8")
