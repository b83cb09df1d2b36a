"""The way from a retry to its handler, through helpers, methods, decorators and imports."""

import pytest

HELPER = "def back_off(job):\n    job.retry()\n"


def caller(imports, call, expect=True):
    return f"""
from celery import shared_task
{imports}

@shared_task(bind=True)
def crawl(self, url):
    try:
        {call}
    except Exception:  {"# expect: swallowed-retry" * expect}
        pass
"""


@pytest.mark.parametrize(
    ("imports", "call"),
    [
        ("from shop.net.pace import back_off", "back_off(self)"),
        ("from shop.net.pace import back_off as pause", "pause(job=self)"),
        ("from shop.net.pace import (\n    other,\n    back_off,\n)", "back_off(self)"),
        ("from shop.net.pace import other, \\\n    back_off", "back_off(self)"),
        ("from .net.pace import (  # (for now)\n    back_off,\n)", "back_off(self)"),
        ("try: from .net.pace import back_off\nexcept ImportError: pass", "back_off(self)"),
        ("from .net.pace import back_off", "back_off(self)"),
        ("from .net.pace import *", "back_off(self)"),
        ("from .net import pace", "pace.back_off(self)"),
        ("from .net import pace as p", "p.back_off(self)"),
        ("from .net import back_off", "back_off(self)"),
        ("from . import net", "net.back_off(self)"),
        ("import shop.net.pace", "shop.net.pace.back_off(self)"),
        ("import os, shop.net.pace as p", "p.back_off(self)"),
        ("from .net import pace\npause = pace.back_off", "pause(self)"),
        ("", "from shop.net.pace import back_off; back_off(self)"),
    ],
)
@pytest.mark.parametrize("root", ["", "src/"])
def test_import_forms(check, root, imports, call):
    check(
        {
            f"{root}shop/__init__.py": "",
            f"{root}shop/celery.py": "",
            f"{root}shop/net/__init__.py": "from .pace import back_off",
            f"{root}shop/net/pace.py": HELPER,
            f"{root}shop/tasks.py": caller(imports, call),
        }
    )


def test_the_call_path_runs_from_handler_to_retry(check):
    [finding] = check(
        {
            "tasks.py": caller("from fetch import fetch", "fetch(self, url)"),
            "fetch.py": "from limits import obey\ndef fetch(t, url):\n    obey(url, t)\n",
            "limits.py": "import pace\ndef obey(url, t):\n    pace.back_off(t)\n",
            "pace.py": HELPER,
        }
    )
    assert [(note.line, note.message) for note in finding.related] == [
        (8, "crawl calls fetch()"),
        (3, "fetch calls obey()"),
        (3, "obey calls pace.back_off()"),
        (2, "back_off raises Retry"),
    ]


def test_a_function_that_only_shares_the_name(check):
    check(
        {
            "pace.py": HELPER,
            "other.py": "def back_off(job):\n    pass\n",
            "real.py": caller("from pace import back_off", "back_off(self)"),
            "tasks.py": caller("from other import back_off", "back_off(self)", expect=False),
        }
    )


def test_each_copy_of_a_package_uses_its_own_helper(check):
    files = {}
    for copy, helper in {"old": HELPER, "new": "def back_off(job): ..."}.items():
        files[f"{copy}/shop/__init__.py"] = ""
        files[f"{copy}/shop/pace.py"] = helper
        files[f"{copy}/jobs/tasks.py"] = caller(
            "from shop.pace import back_off", "back_off(self)", expect=copy == "old"
        )
    check(files)


CLIENT = """
class Client:
    def __init__(self, task=None):
        self.task = task

    def fetch(self):
        self._pause()

    def _pause(self):
        self.task.retry(countdown=1)

    @staticmethod
    def wait(task):
        task.retry()

class Polite(Client):
    pass

def connect(task):
    return Client(task)

async def connect_later(task):
    return Client(task)

shared = Client()
"""


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("Client", "Client(self).fetch()"),
        ("Client", "client = Client(self); client.fetch()"),
        ("Client", "Client.wait(self)"),
        ("Polite", "Polite(self).fetch()"),
        ("connect", "connect(self).fetch()"),
        ("connect_later", "(await connect_later(self)).fetch()"),
        ("shared", "shared.wait(self)"),
    ],
)
def test_methods(check, name, call):
    check({"client.py": CLIENT, "tasks.py": caller(f"from client import {name}", call)})


def test_a_base_class_handler_around_a_subclass_retry(check):
    check(
        {
            "base.py": """
                import celery
                class Step(celery.Task):
                    def run(self):
                        try:
                            self.execute()
                        except Exception:  # expect: swallowed-retry
                            pass
            """,
            "poll.py": """
                from base import Step
                class Poll(Step):
                    def execute(self):
                        self.retry()
            """,
        }
    )


def test_a_base_class_call_method(check):
    check("""
        class Quiet(app.Task):
            def __call__(self, *args):
                try:
                    return super().__call__(*args)
                except Exception:  # expect: swallowed-retry
                    pass

        @app.task(base=Quiet, bind=True)
        def crawl(self):
            self.retry()
    """)


def test_closures_and_callbacks(check):
    check("""
        def attempt(action):
            try:
                action()
            except Exception:  # expect: swallowed-retry
                pass

        @app.task(bind=True)
        def crawl(self):
            def pause():
                self.retry()
            attempt(lambda: self.retry())
            try:
                pause()
            except Exception:  # expect: swallowed-retry
                pass
    """)


def decorator(handler):
    return f"""
def careful(function):
    def wrapper(*args, **kwargs):
        try:
            return function(*args, **kwargs)
        {handler}
    return wrapper
"""


@pytest.mark.parametrize(
    "handler",
    [
        "except Exception: pass  # expect: swallowed-retry",
        "except Exception: args[0].retry()  # expect: double-retry",
        "except OSError: args[0].retry()",
        "except Exception: raise",
    ],
)
def test_a_decorator_in_another_module(check, handler):
    task = "from care import careful\n@app.task(bind=True)\n@careful\ndef f(self): self.retry()"
    check({"care.py": decorator(handler), "tasks.py": task})


def test_a_decorator_above_the_task_decorator_is_not_in_the_way(check):
    task = "@careful\n@app.task(bind=True)\ndef f(self): self.retry()"
    check(decorator("except Exception: pass") + task)


@pytest.mark.parametrize(
    ("order", "expect"),
    [("@careful\n@paced", "# expect: swallowed-retry"), ("@paced\n@careful", "")],
)
def test_a_retry_in_one_decorator_meets_only_those_above_it(check, order, expect):
    paced = "def paced(f):\n    def wrapper(task):\n        task.retry()\n    return wrapper\n"
    task = f"@app.task(bind=True)\n{order}\ndef crawl(self): pass"
    check(decorator(f"except Exception: pass  {expect}") + paced + task)


@pytest.mark.parametrize(
    ("arguments", "expect"),
    [("", "# expect: double-retry"), ("on=(OSError,)", ""), ("**OPTIONS", "")],
)
def test_a_decorator_whose_handler_is_a_parameter(check, arguments, expect):
    check(f"""
        from celery import current_task

        def again(on=(Exception,)):
            def decorate(function):
                def wrapper():
                    try:
                        function()
                    except on:  {expect}
                        current_task.retry()
                return wrapper
            return decorate

        @app.task
        @again({arguments})
        def crawl():
            crawl.retry()
    """)


def test_decorators_that_are_classes(check):
    check("""
        class Bare:
            def __init__(self, function):
                self.function = function
            def __call__(self, task):
                try:
                    self.function(task)
                except Exception:  # expect: swallowed-retry
                    pass

        class Configured:
            def __init__(self, errors):
                self.errors = errors
            def __call__(self, function):
                def wrapper(task):
                    try:
                        function(task)
                    except self.errors:  # expect: swallowed-retry
                        pass
                return wrapper

        @app.task(bind=True)
        @Bare
        def crawl(self):
            self.retry()

        @app.task(bind=True)
        @Configured(Exception)
        def index(self):
            self.retry()
    """)


def test_context_managers(check):
    check("""
        from contextlib import contextmanager

        @contextmanager
        def quiet():
            try:
                yield
            except Exception:  # expect: swallowed-retry
                pass

        @contextmanager
        def paced(task):
            try:
                yield
            except OSError:
                task.retry()

        class Mute:
            def __exit__(self, kind, error, traceback):
                return True

        class Broad:
            def __exit__(self, kind, error, traceback):
                return isinstance(error, Exception)

        class Picky:
            def __exit__(self, kind, error, traceback):
                if isinstance(error, OSError):
                    return True

        @app.task(bind=True)
        def crawl(self):
            with quiet():
                self.retry()
            with Mute():  # expect: swallowed-retry
                self.retry()
            with Broad():  # expect: swallowed-retry
                self.retry()
            with Picky():
                self.retry()
            try:
                with paced(self):
                    pass
            except Exception:  # expect: swallowed-retry
                pass
    """)


def test_an_asynchronous_context_manager(check):
    check("""
        class Mute:
            async def __aexit__(self, kind, error, traceback):
                return True

        class Paced:
            async def __aexit__(self, kind, error, traceback):
                crawl.retry()

        async def fetch(job):
            async with Mute():  # expect: swallowed-retry
                job.retry()
            try:
                async with Paced():
                    pass
            except Exception:  # expect: swallowed-retry
                pass

        @app.task(bind=True)
        def crawl(self):
            asyncio.run(fetch(self))
    """)


def test_a_caller_that_passes_no_task(check):
    check("""
        def fetch(url, task=None):
            if task:
                task.retry(countdown=1)

        def view(url):
            try:
                fetch(url)
            except Exception:
                pass
    """)


def test_a_task_that_is_called_directly_queues_no_retry(check):
    other = "@shared_task(bind=True)\ndef other(self):\n    self.retry()"
    check(caller(other, "other()", expect=False))


def test_recursion_and_import_cycles_end(check):
    check(
        {
            "a.py": "from b import *\ndef ping(t):\n    pong(t)\n    ping(t)\n    t.retry()\n",
            "b.py": "from a import *\ndef pong(t): ping(t)\nclass A(B): ...\nclass B(A): ...",
            "tasks.py": caller("from b import pong, A", "pong(self); A().retry()"),
        }
    )


def test_a_long_chain_of_helpers(check):
    chain = "".join(f"def f{n}(t):\n    f{n + 1}(t)\n" for n in range(1000))
    check(caller(chain + "def f1000(t):\n    t.retry(countdown=1)", "f0(self)"))


def test_a_method_of_the_tasks_base_or_mixin(check):
    base = """
        import celery
        class Pacing:
            def pause(self):
                self.retry()
        class Polite(Pacing, celery.Task): ...
    """
    task = caller("from base import Polite", "self.pause()")
    check({"base.py": base, "tasks.py": task.replace("bind=True", "bind=True, base=Polite")})


def test_a_handler_raises_again_two_helpers_down(check):
    source = caller("from errors import give_up", "self.retry()", expect=False)
    errors = "def give_up():\n    let_out()\ndef let_out():\n    raise"
    check({"errors.py": errors, "tasks.py": source.replace("pass", "give_up()")})
