"""The pieces of source that a generated task is made of. `task_source` fills each $name.

The task is called `self` in helpers too, so that any piece fits in any place.
"""

from typing import NamedTuple


class Handler(NamedTuple):
    source: str
    stops_retry_at: str | None = None


class Form(NamedTuple):
    source: str
    options: tuple[str, ...] = ()
    on_every_attempt: bool = False


class Placement(NamedTuple):
    body: str
    above: str = ""
    guarded: str = "$form"  # what the handler is put around
    elsewhere: str = ""  # a module outside the project's folder
    decorator: str = ""
    base: str = ""


def _trying(*clauses):
    return "\n".join(["try:", "    $guarded", *clauses])


_BROAD, _GIVE_UP = "except Exception:", '    return "gave up"'

HANDLERS = {
    "no_handler": Handler("$guarded"),
    "broad": Handler(_trying(_BROAD, _GIVE_UP), _BROAD),
    "bare_except": Handler(_trying("except:", _GIVE_UP), "except:"),
    "guard": Handler(_trying("except Retry:", "    raise", _BROAD, _GIVE_UP)),
    "reraises": Handler(_trying(_BROAD, "    raise")),
    "finally_return": Handler(_trying("finally:", _GIVE_UP), _GIVE_UP.strip()),
    "suppress": Handler("with suppress(Exception):\n    $guarded", "with suppress(Exception):"),
    "retries_again": Handler(_trying(_BROAD, "    raise self.retry(countdown=0.2)"), _BROAD),
    "raises_another": Handler(_trying(_BROAD, '    raise ValueError("another error")'), _BROAD),
}

FORMS = {
    "raise_retry": Form("raise self.retry(countdown=0.1)"),
    "bare_retry": Form("self.retry(countdown=0)"),
    "throw_false": Form("self.retry(countdown=0.1, throw=False)"),
    "autoretry": Form(
        'raise ConnectionError("site is down")',
        ("autoretry_for=(ConnectionError,)", "default_retry_delay=0.1"),
    ),
    "exhausted": Form("raise self.retry(countdown=0.1)", ("max_retries=1",), True),
    "exhausted_with_exc": Form(
        'raise self.retry(countdown=0.1, exc=ConnectionError("site is down"))',
        ("max_retries=1",),
        True,
    ),
    "unsendable": Form('raise self.retry(countdown="5")'),
    "by_hand": Form("raise Retry()"),
}

_WORK = """\
def work(self):
    $handler
    return "went on"
"""

PLACEMENTS = {
    "body": Placement('$handler\nreturn "went on"'),
    "helper": Placement("return work(self)", above=_WORK),
    "decorator": Placement(
        '$form\nreturn "went on"',
        above="""\
def careful(function):
    @functools.wraps(function)
    def wrapper(self):
        $handler
        return "suppressed"
    return wrapper
""",
        guarded="return function(self)",
        decorator="@careful",
    ),
    "contextmanager": Placement(
        'with careful(self):\n    $form\nreturn "went on"',
        above="""\
@contextmanager
def careful(self):
    $handler
""",
        guarded="yield",
    ),
    "other_folder": Placement(
        "return work(self)",
        above="""\
sys.path.append(os.path.abspath("../elsewhere"))
from $library import work
""",
        elsewhere=_WORK,
    ),
    "base_call": Placement(
        '$form\nreturn "went on"',
        above="""\
class Careful(Task):
    def __call__(self, *args, **kwargs):
        $handler
        return "suppressed"
""",
        guarded="return super().__call__(*args, **kwargs)",
        base="Careful",
    ),
    "thread": Placement(
        "with ThreadPoolExecutor(1) as thread:\n    return thread.submit(work, self).result()",
        above=_WORK,
    ),
}

REGISTRATIONS = {
    "app_task": """\
@app.task($arguments)
$decorator
def job(self):
    $body
""",
    "shared_task": """\
@shared_task($arguments)
$decorator
def job(self):
    $body
""",
    "base_option": """\
class Base($base):
    abstract = True
    $attributes
@app.task(bind=True, base=Base)
$decorator
def job(self):
    $body
""",
    "register_task": """\
class Job($base):
    $attributes
    $decorator
    def run(self):
        $body
job = app.register_task(Job())
""",
}

_APP = 'from celery import Celery\napp = Celery("shop", broker="$redis/0", backend="{}")\n'

BACKENDS = {
    "redis": _APP.format("$redis/1"),
    "redis_subclass": _APP.format("shouting:ShoutingBackend+$redis/1"),
    "sqlalchemy": _APP.format("db+sqlite:///sqlalchemy.sqlite"),
    "django_db": """\
import os
import django
os.environ["DJANGO_SETTINGS_MODULE"] = "shop_settings"
django.setup()
"""
    + _APP.format("django-db"),
    "rpc": _APP.format("rpc://"),
}
