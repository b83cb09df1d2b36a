"""Binder's install steps, in a container as an ordinary user. Binder itself is not reached."""

import json
import subprocess

from retrylab.learner.syllabus import read_syllabus

# An empty environment stands in for Binder's, and the image's Redis for the one that it installs.
SCRIPT = """
test "$(id -u)" != 0
tar -x
python3 -m venv /tmp/environment
export PATH=/tmp/environment/bin:$PATH REPO_DIR=$PWD
.binder/postBuild >&2
test "$(command -v retrylab)" = /tmp/environment/bin/retrylab
.binder/start retrylab doctor
.binder/start jupyter labextension list 2>&1
.binder/start sh -c 'ls "$JUPYTER_CONFIG_PATH"/labconfig'
echo LESSON
cat "my-lessons/$1"
"""


def test_they_leave_a_working_lab_and_a_copy_with_no_outputs(image, checkout):
    lesson = read_syllabus().lessons[0].path.name
    files = subprocess.check_output(["tar", "-c", "."], cwd=checkout)
    run = ["docker", "run", "--rm", "--interactive", "--network=host", image]
    command = [*run, "sh", "-ec", SCRIPT, "sh", lesson]
    report, notebook = subprocess.check_output(command, input=files).decode().split("LESSON\n")
    assert "You are ready" in report
    assert "retrylab v" in report
    assert "default_setting_overrides.json" in report
    code = [cell for cell in json.loads(notebook)["cells"] if cell["cell_type"] == "code"]
    assert code
    assert not any(cell["outputs"] for cell in code)
