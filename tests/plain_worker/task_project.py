"""The folder that a sample runs in, as the notebook's folder and as the plain worker's."""

import os
import subprocess
import sys
from pathlib import Path

from task_source import app_source, library_name, library_source, task_source

# It changes what is stored, so that a lab which put another backend in its place would show.
SHOUTING_BACKEND = """\
from celery.backends.redis import RedisBackend
class ShoutingBackend(RedisBackend):
    def encode_result(self, result, state):
        return super().encode_result(result.upper() if state == "SUCCESS" else result, state)
"""

DJANGO_SETTINGS = """\
SECRET_KEY = "for a test"
INSTALLED_APPS = ["django_celery_results"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "django.sqlite"}}
TIME_ZONE = "UTC"
"""


class Project:
    def __init__(self, root, cases, redis_url):
        self.cases, self.redis_url = cases, redis_url
        self.folder, elsewhere = root / "project", root / "elsewhere"
        self.folder.mkdir()
        elsewhere.mkdir()
        self._write("shouting", SHOUTING_BACKEND)
        self._write("shop_settings", DJANGO_SETTINGS)
        for case in cases:
            app = self.app_module(case.backend)
            self._write(app, app_source(case.backend, redis_url))
            self._write(case.module, f"from {app} import app\n{task_source(case)}")
            if library := library_source(case):
                (elsewhere / f"{library_name(case)}.py").write_text(library)
        subprocess.run(
            [sys.executable, "-m", "django", "migrate", "--settings=shop_settings", "-v0"],
            cwd=self.folder,
            env=self.environment(),
            check=True,
        )

    def app_module(self, backend):
        return f"app_on_{backend}"

    def cell(self, case):
        """The lab swaps the addresses for its own, so its tasks never meet the plain worker's."""
        options = " ".join(case.worker_options)
        return f"%%worker {options}\n{app_source(case.backend, self.redis_url)}{task_source(case)}"

    def environment(self):
        """For the plain side, without any variable that would send it somewhere else."""
        kept = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("CELERY_", "DJANGO_"))
        }
        return kept | {
            "PYTHONPATH": str(Path(__file__).parent),
            "LEDGER_URL": f"{self.redis_url}/2",
            "TMPDIR": str(self.folder),  # a killed pool never removes its temporary folder
        }

    def _write(self, module, source):
        (self.folder / f"{module}.py").write_text(source)
