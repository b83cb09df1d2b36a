"""ignored-setting, and the base class that an app gives its tasks."""

import pytest

IGNORED = "  # expect: ignored-setting"
AUTO = "autoretry_for=(OSError,)"


def task(options, body="work()", expect="", above="", between=""):
    return (
        f"from celery import Task, current_task, shared_task\n{above}\n"
        f"@shared_task({options}){expect}\n{between}def job(self):\n    {body}\n"
    )


@pytest.mark.parametrize(
    ("options", "body", "said"),
    [
        ("max_retries=5, default_retry_delay=10", "work()", "Nothing retries job"),
        ("max_retries=None", "other.delay()", "`max_retries` has no effect"),
        ("bind=True, max_retries=5", "work(self.request.id)", "Nothing retries job"),
        ("autoretry_for=(), retry_backoff=2", "work()", "Nothing retries job"),
        ("retry_kwargs={'max_retries': 5}", "work()", "Nothing retries job"),
        ("bind=True, max_retries=5, retry_backoff=True", "self.retry()", "`retry_backoff` has no"),
        (f"{AUTO}, retry_backoff=60 * 60", "work()", "3600 s is cut to 600 s"),
        (f"{AUTO}, retry_backoff=30, retry_backoff_max=10", "work()", "30 s is cut to 10 s"),
        (f"{AUTO}, retry_jitter=True", "work()", "need retry_backoff"),
        (f"{AUTO}, retry_backoff=2, retry_kwargs={{'countdown': 5}}", "work()", "`countdown` has"),
        (f"{AUTO}, retry_backoff=2, default_retry_delay=5", "work()", "`default_retry_delay` has"),
    ],
)
def test_ignored(check, options, body, said):
    [finding] = check(task(options, body, IGNORED))
    assert said in finding.message


@pytest.mark.parametrize(
    "source",
    [
        task("max_retries=0, retry_backoff=False"),
        task(f"{AUTO}, max_retries=5, retry_backoff=600, retry_jitter=True"),
        task(f"{AUTO}, retry_backoff=3600, retry_backoff_max=7200"),
        task(f"{AUTO}, retry_backoff=3600, retry_backoff_max=settings.CAP"),
        task(f"{AUTO}, retry_backoff=30, retry_backoff_max=settings.CAP or 10"),
        task(f"{AUTO}, retry_backoff=settings.BACKOFF, default_retry_delay=5"),
        task(f"{AUTO}, bind=True, retry_backoff=2, default_retry_delay=5", "self.retry()"),
        task("max_retries=5", "job.retry()"),
        task("max_retries=5", "pause(job)"),
        task("max_retries=5", "pause()", above="def pause(): current_task.retry()"),
        task("bind=True, max_retries=5", "pause(self)"),
        task("bind=True, max_retries=5", "Client(owner=self).send()", above="class Client: ..."),
        task("bind=True, max_retries=5", "a(self)", above="def a(t): b(t)\ndef b(t): t.retry()"),
        task("bind=True, max_retries=5", "work(self.max_retries)"),
        task("bind=True, retry_backoff=5", "self.retry(countdown=self.retry_backoff)"),
        task("max_retries=5", between="@unseen\n"),
        task("max_retries=5, base=Unseen"),
        task("max_retries=5, **unseen"),
        task("max_retries=5, base=Policy", above=f"class Policy(Task):\n    {AUTO}"),
        task("max_retries=5, base=B", above="class B(Task):\n    def failed(self): self.retry()"),
        task("max_retries=5", above="conf.task_annotations = {'*': {'autoretry_for': [OSError]}}"),
        task("max_retries=5", above="conf.task_retry_on_worker_lost = True"),
        "@unseen(bind=True, max_retries=5)\ndef job(self): ...",
        "import taskiq\nqueue = taskiq.Broker()\n@queue.task(max_retries=5)\ndef job(): ...",
    ],
)
def test_used_or_out_of_sight(check, source):
    check(source)


def test_a_helper_that_is_handed_the_task_and_never_retries(check):
    check(task("bind=True, max_retries=5", "note(self)", IGNORED, "def note(t): print(t.name)"))


def test_the_retry_of_a_task_with_a_longer_name_does_not_count(check):
    other = "@shared_task\ndef other_job(): other_job.retry()"
    check(task("max_retries=5", expect=IGNORED, above=other))


def test_a_retry_by_name_in_another_module(check):
    client = "from tasks import job\ndef work(): job.retry()"
    check({"tasks.py": task("max_retries=5"), "client.py": client})


@pytest.mark.parametrize(
    ("line", "expect"), [("pass", IGNORED), ("options.setdefault('autoretry_for', [OSError])", "")]
)
def test_a_projects_own_wrapper(check, line, expect):
    ours = f"def ours(**options):\n    {line}\n    return app.task(**options)\n"
    check(f"{ours}@ours(max_retries=5){expect}\ndef job(): work()")


def test_a_comment_anywhere_in_the_decorator_silences_it(check):
    check(task("\n    max_retries=5,  # retrylab: ignore[ignored-setting]\n"), rename=False)


QUIET = """
from celery import Task
class Quiet(Task):
    def __call__(self, *args):
        try:
            return self.run(*args)
        except Exception:  {}
            pass
"""
SWALLOWING = QUIET.format("# expect: swallowed-retry")
RETRIES = "def job(self):\n    self.retry()"


def project(app, tasks, base=SWALLOWING):
    return {
        "shop/__init__.py": "",
        "shop/bases.py": base,
        "shop/setup.py": f"from celery import Celery\nfrom .bases import Quiet\n{app}",
        "orders/tasks.py": f"from celery import shared_task\nfrom shop.setup import app\n{tasks}",
    }


@pytest.mark.parametrize("decorator", ["app.task", "shared_task"])
@pytest.mark.parametrize(
    "app",
    [
        "app = Celery(task_cls=Quiet)",
        "app = Celery(task_cls='shop.bases:Quiet')",
        "app = Celery(task_cls='shop.bases.Quiet')",
        "app = Celery()\napp.Task = Quiet",
        "class Ours(Celery):\n    task_cls = Quiet\napp = Ours()",
        "def make():\n    made = Celery()\n    made.Task = Quiet\n    return made\napp = make()",
    ],
)
def test_the_app_names_the_base(check, app, decorator):
    check(project(app, f"@{decorator}(bind=True)\n{RETRIES}"))


@pytest.mark.parametrize(
    ("app", "options"),
    [
        ("app = Celery()\nother = Celery(task_cls=Quiet)", ""),
        ("app = Celery(task_cls=Quiet)", "base=Task"),
    ],
)
def test_the_task_has_another_base(check, app, options):
    check(project(app, f"@app.task(bind=True, {options})\n{RETRIES}", QUIET.format("")))


def test_a_script_keeps_its_base_to_itself(check):
    script = QUIET.format("") + "app = Celery(task_cls=Quiet)\n@app.task\ndef add(): ..."
    check({"script.py": script, "other.py": task("bind=True", "self.retry()")})


def test_the_base_swallows_an_automatic_retry_and_does_not_defeat_it(check):
    [finding] = check(project("app = Celery(task_cls=Quiet)", task(AUTO)))
    assert finding.related[-1].message == "autoretry_for raises Retry"


@pytest.mark.parametrize(
    ("member", "call", "rule"),
    [
        (AUTO, "work()", "autoretry-defeated"),
        ("def pause(self): self.retry()", "self.pause()", "swallowed-retry"),
    ],
)
def test_a_task_inherits_from_the_apps_base(check, member, call, rule):
    body = f"try:\n        {call}\n    except Exception:  # expect: {rule}\n        pass"
    base = f"from celery import Task\nclass Quiet(Task):\n    {member}"
    check(project("app = Celery(task_cls=Quiet)", task("bind=True, max_retries=5", body), base))


@pytest.mark.parametrize(
    ("receiver", "expect"),
    [
        ("@task_failure.connect\ndef heard(sender, **_): sender.retry(throw=False)", ""),
        ("@task_failure.connect(weak=False)\ndef heard(sender, **_): again(sender)", ""),
        ("task_failure.connect(again)", ""),
        ("@task_failure.connect\ndef heard(sender, **_): print(sender.name)", IGNORED),
    ],
)
def test_a_retry_in_a_signals_receiver(check, receiver, expect):
    head = "from celery.signals import task_failure\ndef again(sender, **_): sender.retry()\n"
    check({"signals.py": head + receiver, "tasks.py": task("max_retries=5", expect=expect)})


HARD = "from celery.exceptions import SoftTimeLimitExceeded, TimeLimitExceeded"
LISTS_HARD = "autoretry_for=(OSError, TimeLimitExceeded)"


@pytest.mark.parametrize(
    "source",
    [
        task(LISTS_HARD, expect=IGNORED, above=HARD),
        task(
            "autoretry_for=[e.WorkerLostError]",
            expect=IGNORED,
            above="import billiard.exceptions as e",
        ),
        task("base=B", above=f"{HARD}\nclass B(Task):\n    {LISTS_HARD}{IGNORED}"),
        task("autoretry_for=(SoftTimeLimitExceeded,)", above=HARD),
        task(LISTS_HARD, above="from judge import TimeLimitExceeded"),
        task(LISTS_HARD, "check()", above=f"{HARD}\ndef check():\n    raise TimeLimitExceeded"),
        task(LISTS_HARD, "with allow_join_result(): other.delay().get()", above=HARD),
    ],
)
def test_autoretry_for_an_error_that_only_the_main_process_raises(check, source):
    check(source)
