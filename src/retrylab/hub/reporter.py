"""Runs beside a learner's server, and reports on the copy in its argument every few seconds.

The hub does not fetch the files, because a token that could would open every learner's server,
and would be sent to each of them.
"""

import os
import sys
import time
from http.client import HTTPException
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from retrylab.hub import INBOX
from retrylab.hub.report import SECONDS_BETWEEN_REPORTS, gather_report


def keep_reporting(copy: Path) -> None:
    direct = build_opener(ProxyHandler({}))  # the token must not go to a company's web proxy
    headers = {"Authorization": f"token {os.environ['JUPYTERHUB_API_TOKEN']}"}
    last_problem = ""
    while True:
        request = Request(os.environ[INBOX], gather_report(copy).encode(), headers, method="PUT")
        try:
            direct.open(request, timeout=10).close()
            last_problem = ""
        except (OSError, HTTPException) as error:
            if str(error) != last_problem:
                print(f"Cannot report progress to {request.full_url}: {error}", file=sys.stderr)
            last_problem = str(error)
        time.sleep(SECONDS_BETWEEN_REPORTS)


if __name__ == "__main__":
    keep_reporting(Path(sys.argv[1]))
