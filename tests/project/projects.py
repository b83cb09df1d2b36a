"""Small projects on disk, and commands run in them as their developer would."""

import os
import re
import subprocess
import sys
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "book/your-project.md").read_text()
# Each snippet on that page begins with its file's name.
SNIPPETS = dict(re.findall(r"```python\n# (\S+\.py)\n(.*?)```", PAGE, re.DOTALL))
UNUSED_PLUGINS = "-p no:hypothesispytest -p no:nbval"  # which take seconds to load
SPAWN = {"RETRYLAB_START_METHOD": "spawn"}

DJANGO = {
    "mysite/__init__.py": "from .celery import app as celery_app\n",
    "mysite/celery.py": """\
import os
from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "mysite.settings")
app = Celery("mysite")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
""",
    "mysite/settings.py": """\
import os

INSTALLED_APPS = ["orders", "django_celery_results"]
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": "dev.sqlite3",
        "TEST": {"NAME": os.environ.get("TEST_DATABASE")},
    }
}
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
CELERY_BROKER_URL = "amqp://localhost:1//"
CELERY_RESULT_BACKEND = "django-db"
CELERY_TASK_ALWAYS_EAGER = True
""",
    "orders/__init__.py": "",
    "orders/gateway.py": "def charge(order):\n    return 'from the real gateway'\n",
    "orders/models.py": """\
from django.db import models

class Order(models.Model):
    receipt = models.TextField(default="")
""",
    "orders/tasks.py": SNIPPETS["orders/tasks.py"],
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def run(folder, command, **environment):
    """Its exit status, and all that it printed."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST")}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command,
        shell=True,
        cwd=folder,
        env=inherited | {"PATH": path, "PYTEST_ADDOPTS": UNUSED_PLUGINS} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=180,
    )
    return done.returncode, done.stdout


def passes(folder, command, **environment):
    status, printed = run(folder, command, **environment)
    assert status == 0, printed
    return printed


def make_django_project(folder):
    """With one order in the developer's own database."""
    write(folder, DJANGO)
    script = (
        "import django, mysite; django.setup()\n"
        "from django.core.management import call_command\n"
        "call_command('migrate', run_syncdb=True, verbosity=0)\n"
        "from orders.models import Order; Order.objects.create()"
    )
    subprocess.run([sys.executable, "-c", script], cwd=folder, check=True)
