"""Type into a terminal of a running JupyterLab, through the socket that its page uses."""

import json
import re
from contextlib import closing

import websocket

COMMANDS = ("retrylab", "celery", "pytest", "python")


def typed(jupyter, line):
    """The lines that a new terminal prints in answer to one."""
    name = jupyter.call("POST", "terminals")["name"]
    address = f"ws{jupyter.url.removeprefix('http')}/terminals/websocket/{name}"
    header = {"Authorization": f"token {jupyter.token}"}
    with closing(websocket.create_connection(address, 120, header=header)) as terminal:
        # The quotes keep the echo of what was typed from matching.
        terminal.send(json.dumps(["stdin", f"echo BE''GIN; {line}; echo E''ND\r"]))
        screen = ""
        while not (answer := re.search(r"BEGIN\r\n(.*)END\r\n", screen, re.DOTALL)):
            kind, content = json.loads(terminal.recv())
            assert kind != "disconnect", screen
            if kind == "stdout":
                screen += content
    jupyter.call("DELETE", f"terminals/{name}")
    return answer[1].splitlines()


def assert_the_terminal_has_the_course(jupyter, scripts):
    found = typed(jupyter, "; ".join(f"command -v {command}" for command in COMMANDS))
    assert found == [f"{scripts}/{command}" for command in COMMANDS]
    assert "Next: 01-first-result.ipynb" in "\n".join(typed(jupyter, "retrylab progress"))
