"""A small Django project, with Celery laid out as its guide says."""

import subprocess
import sys

FILES = {
    "shopsite/__init__.py": "from .celery import app as celery_app\n",
    "shopsite/celery.py": """\
import os
from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "shopsite.settings")
app = Celery("shopsite")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
""",
    "shopsite/settings.py": """\
from pathlib import Path

INSTALLED_APPS = ["orders", "django_celery_results"]
DATABASES = {
    "default": {"ENGINE": "django.db.backends.sqlite3", "NAME": Path(__file__).with_name("db")}
}
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
CELERY_BROKER_URL = "redis://localhost:6379/4"
CELERY_RESULT_BACKEND = "django-db"
""",
    "orders/__init__.py": "",
    "orders/apps.py": """\
from django.apps import AppConfig

class Orders(AppConfig):
    name = "orders"

    def ready(self):
        from orders import signals
""",
    "orders/models.py": "from django.db import models\n\nclass Order(models.Model):\n    pass\n",
    "orders/signals.py": """\
from django.db.models.signals import post_save
from django.dispatch import receiver
from orders.models import Order
from orders.tasks import confirm

@receiver(post_save, sender=Order)
def send_confirmation(instance, **_):
    instance.confirmation = confirm.delay()
""",
    "orders/tasks.py": """\
from celery import shared_task

@shared_task
def confirm():
    return "confirmed"

@shared_task(bind=True)
def charge(self):
    try:
        if not self.request.retries:
            raise self.retry(countdown=0.1)
    except Exception:
        return "gave up"
    return "charged"
""",
}


def make_project(folder):
    """Write it, and return the lines with which a cell loads it."""
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    migrate = ["migrate", "--run-syncdb", "--settings=shopsite.settings", "--verbosity=0"]
    subprocess.run([sys.executable, "-m", "django", *migrate], cwd=folder, check=True)
    return (
        f"import sys\nsys.path.insert(0, {str(folder)!r})\nimport django, shopsite\n"
        "django.setup()\nfrom orders.models import Order\n"
        "from orders.tasks import charge, confirm\n"
    )
