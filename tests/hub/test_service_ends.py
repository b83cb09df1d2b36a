import sys

import requests
from _jupyter import running, wait_for

from retrylab.hub import INBOX
from retrylab.servers.process import free_ports


def test_the_service_frees_the_inbox_when_what_started_it_is_killed(tmp_path):
    page, inbox = (f"http://127.0.0.1:{port}/" for port in free_ports(2))
    settings = {INBOX: inbox, "JUPYTERHUB_SERVICE_URL": page, "JUPYTERHUB_SERVICE_PREFIX": "/"}

    def answers():
        try:
            return requests.get(inbox).status_code == 405
        except requests.ConnectionError:
            return False

    command = ["sh", "-c", '"$0" -m retrylab.hub.service; exit', sys.executable]
    with running(command, tmp_path, settings) as parent:
        wait_for(answers)
        parent.process.kill()
        assert wait_for(lambda: not answers())
