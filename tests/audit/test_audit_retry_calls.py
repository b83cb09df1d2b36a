"""Which calls are Celery's retry, and whether their arguments are right."""

import pytest

BAD = "retry(timeout=5)  # expect: unknown-keyword"
FOREIGN = "retry(timeout=5)"


@pytest.mark.parametrize(
    "source",
    [
        f"@app.task(bind=True)\ndef f(job): job.{BAD}",
        f"from celery import shared_task as job\n@job\ndef f(): f.{BAD}",
        f"import celery\napp = celery.Celery()\n@app.task\nasync def f(): f.{BAD}",
        f"from celery import current_task as me\ndef f(): me.{BAD}",
        f"def f(): app.current_task.{BAD}",
        f"from celery import Task\nclass T(Task):\n    def run(self): self.{BAD}",
        f"from celery import Task\nclass T(Task):\n    def retry(self): super().{BAD}",
        f"from celery import Task\ndef f(job: Task | None): job.{BAD}",
        f"def f(job): job.{BAD}\nregistered = app.task(bind=True)(f)",
        f"def ours(f): return app.task(f)\n@ours\ndef g(): g.{BAD}",
        f"def ours(**options): return app.task(bind=True, **options)\n@ours()\ndef g(t): t.{BAD}",
        f"ours = partial(app.task, bind=True)\n@ours()\ndef g(t): t.{BAD}",
        f"from elsewhere import ours\n@ours(bind=True)\ndef g(t): t.{BAD}",
        f"def f(job):\n    if job.request.retries: job.{BAD}",
        "@app.task(bind=True)\ndef f(t):\n    again = t.retry\n    again(delay=5)"
        "  # expect: unknown-keyword",
    ],
)
def test_ways_to_reach_the_task(check, source):
    check(source)


@pytest.mark.parametrize(
    "source",
    [
        f"import tenacity\ndef f(): tenacity.{FOREIGN}",
        f"def f(job): job.{FOREIGN}",
        f"@app.task(bind=True)\ndef f(self, payment): payment.{FOREIGN}",
        f"@app.task\ndef f(payment): payment.{FOREIGN}",
        f"@app.task(bind=True)\ndef f(self): self.client.{FOREIGN}",
        f"from luigi import Task\nclass T(Task):\n    def run(self): self.{FOREIGN}",
        f"from huey import RedisHuey\nhuey = RedisHuey()\n@huey.task()\ndef f(): f.{FOREIGN}",
        "class C:\n    def retry(self, **k): ...\n    def f(self): self.retry(5, countdown=1)",
        "from queues import Job\ndef f(): Job().retry(5, countdown=1)",
        "from celery import Task\nclass T(Task):\n    def retry(self, delay): ...\n"
        "    def run(self): self.retry(delay=5); self.retry(5)",
    ],
)
def test_other_things_called_retry(check, source):
    check(source)


def retrying(arguments, rule=""):
    return f"""
        PAUSE = 5 * 60
        OPTIONS = {{"delay": 5}}

        @app.task(bind=True)
        def crawl(self, url, batch, **options):
            try:
                site.get(url)
            except Limited as problem:
                self.retry({arguments})  {rule and "# expect: " + rule}
    """


@pytest.mark.parametrize(
    ("arguments", "meant"),
    [
        ("5", "countdown"),
        ("0.5, max_retries=2", "countdown"),
        ("PAUSE", "countdown"),
        ("2 ** self.request.retries", "countdown"),
        ("60 * self.request.retries", "countdown"),
        ("problem.retry_after", "countdown"),
        ("int(problem.header)", "countdown"),
        ("args=5", "countdown"),
        ("problem", "exc"),
        ("problem, countdown=5", "exc"),
        ("ValueError(url)", "exc"),
    ],
)
def test_positional_argument(check, arguments, meant):
    [finding] = check(retrying(arguments, "positional-argument"))
    assert f"retry({meant}=" in finding.repair


def test_a_number_that_a_caller_passes(check):
    check("""
        def pause(task, n):
            task.retry(n)  # expect: positional-argument

        @app.task(bind=True)
        def crawl(self):
            pause(self, 30)
    """)


@pytest.mark.parametrize(
    ("arguments", "repair"),
    [
        ("timeout=5", "Use `countdown=`"),
        ("delay=5", "Use `countdown=`"),
        ("**OPTIONS", "Use `countdown=`"),
        ("retry_backoff=5", "Use `countdown=`"),
        ("coutdown=5", "Use `countdown=`"),
        ("ex=problem", "Use `exc=`"),
        ("retries=3", "Use `max_retries=`"),
        ("countdown=5, timeout=5", "Remove `timeout=`"),
        ("url=url", "kwargs="),
    ],
)
def test_unknown_keyword(check, arguments, repair):
    [finding] = check(retrying(arguments, "unknown-keyword"))
    assert repair in finding.repair


@pytest.mark.parametrize(
    ("arguments", "rule", "may_be_text"),
    [
        ("timeout=problem.headers['Retry-After']", "unknown-keyword", True),
        ("timeout='120'", "unknown-keyword", True),
        ("timeout=120", "unknown-keyword", False),
        ("tries=batch", "unknown-keyword", False),
        ("problem.retry_after", "positional-argument", True),
        ("120", "positional-argument", False),
        ("problem", "positional-argument", False),
    ],
)
def test_a_delay_that_may_be_text_is_told_to_become_a_number(check, arguments, rule, may_be_text):
    [finding] = check(retrying(arguments, rule))
    assert ("int(" in finding.repair) == may_be_text


@pytest.mark.parametrize(
    ("arguments", "effect"),
    [
        ("error=problem", "raises Reject and queues nothing"),
        ("exc=problem, error=problem", "raises Reject and queues nothing"),
        ("error=str(problem)", "It never reaches the task"),
        ("url=url", "can lose the retry"),
        ("timeout=5", "180 s"),
    ],
)
def test_what_an_unknown_keyword_is_said_to_do(check, arguments, effect):
    [finding] = check(retrying(arguments, "unknown-keyword"))
    assert effect in finding.message


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "[url]",
        "(url, 5), {'a': 1}",
        "[url] * 2",
        "[url, 5][:1]",
        "batch",
        "None, None, problem",
        "*batch, **options",
        "self.request.args",
        "exc=problem, countdown=5, max_retries=None, throw=False",
        "queue='slow', time_limit=5, retry=True, retry_policy={}, priority=1, expires=9",
    ],
)
def test_valid_arguments(check, arguments):
    check(retrying(arguments))


def test_a_call_that_queues_nothing_has_no_retry_to_swallow(check):
    [finding] = check("""
        @app.task(bind=True)
        def crawl(self):
            try:
                self.retry(5)  # expect: positional-argument
            except:
                pass
    """)
    assert [note.line for note in finding.related] == [6]


def typed(arguments, before="pass", rule=""):
    return f"""
        import os
        from datetime import datetime, timedelta

        @app.task(bind=True)
        def crawl(self, response, wait):
            {before}
            self.retry({arguments})  {rule and "# expect: " + rule}
    """


@pytest.mark.parametrize(
    ("arguments", "before", "repair"),
    [
        ("countdown=response.headers['A']", "", "countdown=int(response.headers['A'])"),
        ("countdown=pause", "pause = response.headers.get('A')", "countdown=int(pause or 180)"),
        ("countdown=pause", "pause = response.headers.get('A') or 60", "countdown=int(pause)"),
        ("countdown=h.get('A', 60)", "h = response.headers", "countdown=int(h.get('A', 60))"),
        ("countdown=request.headers['A']", "request = wait", "countdown=int(request.headers['A'])"),
        ("countdown='0.5'", "", "countdown=float('0.5')"),
        ("countdown=2 * timedelta(1)", "", "countdown=(2 * timedelta(1)).total_seconds()"),
        ("countdown=t", "t = timedelta(1) + timedelta(2)", "countdown=t.total_seconds()"),
        ("**o", "o = {'countdown': '5'}; o['queue'] = wait", "countdown=int('5')"),
        ("countdown=when", "when = datetime.now() + timedelta(1)", "eta=when"),
        ("eta=60", "", "countdown=60"),
        ("eta=at", "import time; at = time.time() + 60", "eta=datetime.fromtimestamp(at, UTC)"),
        ("max_retries=os.environ['N']", "", "max_retries=int(os.environ['N'])"),
        ("exc=f'no {wait}'", "", "exc=RuntimeError(f'no {wait}')"),
    ],
)
def test_wrong_type(check, arguments, before, repair):
    [finding] = check(typed(arguments, before, "wrong-type"))
    assert f"`{repair}`" in finding.repair


@pytest.mark.parametrize(
    ("arguments", "before"),
    [
        ("countdown=wait, exc=response, max_retries=wait", ""),
        ("countdown=int(response.headers['A'])", ""),
        ("countdown=pause", "pause = response.headers['A']; pause = int(pause)"),
        ("countdown=self.request.headers['pause']", ""),
        ("countdown=context.headers['pause']", "context = self.request"),
        ("countdown=response.json()['pause']", ""),
        ("countdown=timedelta(1).total_seconds()", ""),
        ("countdown=(response.reset - datetime.now()).seconds", ""),
        ("countdown=timedelta(1) / timedelta(2)", ""),
        ("eta=wait + 2 * response.step", ""),
        ("eta=datetime.now() + timedelta(1), exc=ValueError('no')", ""),
    ],
)
def test_right_or_unknown_type(check, arguments, before):
    check(typed(arguments, before))


@pytest.mark.parametrize(
    "before",
    [
        "o = {'timeout': 5}; o['countdown'] = o.pop('timeout')",
        "o = dict(timeout=5); del o['timeout']",
        "o = {'timeout': 5}; o.pop(wait, None)",
        "o = {'countdown': '5'}; o['countdown'] = int(o['countdown'])",
        "o = {'countdown': '5'}; o.update(countdown=5)",
        "o = {'countdown': '5'}; o.update({'countdown': 5})",
    ],
)
def test_an_option_that_is_taken_out_or_replaced(check, before):
    check(typed("**o", before))


@pytest.mark.parametrize("change", ["o.pop('queue')", "o.get('timeout')", "o.update(wait)"])
def test_an_option_that_stays(check, change):
    check(typed("**o", f"o = dict(timeout=5, queue='slow'); {change}", "unknown-keyword"))


def test_text_that_a_caller_passes(check):
    check("""
        def pause(task, seconds):
            task.retry(countdown=seconds)  # expect: wrong-type

        @app.task(bind=True)
        def crawl(self, response):
            try:
                pause(self, response.headers["Retry-After"])
            except Exception:
                pass
    """)


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ("response.headers['A']", "is text, so"),
        ("response.headers.get('A', 60)", "is text whenever it is set, and then"),
        ("os.getenv('A') or 60", "is text whenever it is set, and then"),
    ],
)
def test_a_value_with_a_default_is_not_said_to_be_always_text(check, value, said):
    [finding] = check(typed(f"countdown={value}", rule="wrong-type"))
    assert said in finding.message
