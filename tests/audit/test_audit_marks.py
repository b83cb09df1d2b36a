from textwrap import indent

import pytest

SKIPS = "  # expect: mark-before-work"
SADD = 'if not redis_client.sadd("seen", url):\n    return "skipped"\n'
CHECK = 'if redis_client.sismember("seen", url):\n    return "skipped"\n'
ADD = "if not cache.add(url, 1, 3600):\n    return\n"
CLAIM = "redis_client.set(url, self.request.id, nx=True)"
HELPERS = """
def claim(link):
    return redis_client.sadd("seen", link) == 1

def claim_briefly(link):
    added = redis_client.setnx(link, 1)
    redis_client.expire(link, 2)
    return added

def already_seen(link):
    if redis_client.sismember("seen", link):
        return True
    redis_client.sadd("seen", link)
    return False

def give_back(link):
    redis_client.srem("seen", link)
"""


def task(body):
    return f"{HELPERS}\n@app.task(bind=True)\ndef crawl(self, url):\n{indent(body, '    ')}"


def work(expect="", before_retry="pass", after_work="pass", end=""):
    return (
        f"try:\n    site.get(url)\n    {after_work}\n"
        f"except Flaky:\n    {before_retry}\n    self.retry(countdown=5){expect}\n{end}"
    )


@pytest.mark.parametrize(
    "gate",
    [
        SADD,
        'added = redis_client.sadd("seen", url)\nif added == 0:\n    return\n',
        CHECK + 'redis_client.sadd("seen", url)\n',
        "if redis_client.exists(url):\n    return\nredis_client.set(url, 1)\n",
        "if redis_client.get(url) is not None:\n    return\nredis_client.set(url, 1)\n",
        "if not redis_client.setnx(url, 1):\n    raise Ignore()\n",
        f"if not {CLAIM}:\n    return\n",
        "if not cache.add(url, 1, 60 * 60):\n    return\n",
        'if dedupe and not redis_client.sadd("seen", url):\n    return\n',
        "if dedupe:\n" + indent(SADD, "    "),
        'if redis_client.sadd("seen", url) < 1:\n    return\n',
        "if not cache.add(key=url, value=1, timeout=3600):\n    return\n",
        SADD + 'redis_client.expire("seen", 24 * 3600)\n',
        "if not claim(url):\n    return\n",
        "if already_seen(url):\n    return\n",
    ],
)
def test_the_retry_skips_itself(check, gate):
    check(task(gate + work(SKIPS)))


@pytest.mark.parametrize(
    "body",
    [
        'if redis_client.sadd("seen", url):\n' + indent(work(SKIPS), "    "),
        'if not redis_client.sismember("seen", url):\n'
        + indent('redis_client.sadd("seen", url)\n' + work(SKIPS), "    "),
        f"try:\n{indent(SADD, '    ')}    site.get(url)\nexcept Flaky:\n    self.retry(){SKIPS}",
        SADD + work(SKIPS, after_work='redis_client.srem("seen", url)'),
        SADD + work(SKIPS, before_retry='redis_client.delete("other")'),
        f"{SADD}self.retry(args=[url]){SKIPS}",
        SADD + work(SKIPS, before_retry="lock.release()"),
    ],
)
def test_other_layouts_that_skip(check, body):
    check(task(body))


@pytest.mark.parametrize(
    "body",
    [
        CHECK + work(end='redis_client.sadd("seen", url)'),
        CHECK + work(after_work='redis_client.sadd("seen", url)'),
        'redis_client.sadd("seen", url)\n' + work(),
        CHECK + 'redis_client.sadd("started", url)\n' + work(),
        SADD + work(before_retry='redis_client.srem("seen", url)'),
        SADD + work(before_retry="give_back(url)"),
        f"{SADD}self.retry(args=[mirror_of(url)])",
        SADD + work(before_retry="unmark(url)"),
        f"if not {CLAIM} and not is_mine(url):\n    return\n" + work(),
        SADD + work(end='finally:\n    redis_client.srem("seen", url)'),
        "if self.request.retries == 0:\n" + indent(SADD, "    ") + work(),
        'if not self.request.retries and not redis_client.sadd("seen", url):\n    return\n'
        + work(),
        f"if not {CLAIM} and redis_client.get(url) != self.request.id:\n    return\n" + work(),
        f"{CLAIM}\nif redis_client.get(url).decode() != self.request.id:\n    return\n" + work(),
        f"if not {CLAIM}:\n    owner = redis_client.get(url)\n"
        "    if owner != self.request.id:\n        return\n" + work(),
        "if not redis_client.set(url, 1, nx=True, ex=2):\n    return\n" + work(),
        "if not redis_client.setnx(url, 1):\n    return\nredis_client.expire(url, 2)\n" + work(),
        "if not redis_client.set(url, 1, nx=True, exat=midnight):\n    return\n" + work(),
        "if not redis_client.set(url, 1, nx=True, px=2000):\n    return\n" + work(),
        "if not cache.add(url, 1):\n    return\nself.retry(countdown=600)",
        "if not claim_briefly(url):\n    return\n" + work(),
        ADD + work(before_retry="cache.delete(key=url)"),
        ADD + work(before_retry="cache.delete_many([url])"),
        "if not cache.add(url, 1):\n    self.retry(countdown=5)\nsite.get(url)",
        "import uuid\nif not cache.add(uuid.uuid4(), 1):\n    return\n" + work(),
        "key = f'{url}:{self.request.retries}'\nif not cache.add(key, 1):\n    return\n" + work(),
    ],
)
def test_the_retry_gets_through(check, body):
    check(task(body))


def test_the_retry_is_in_a_helper(check):
    [finding] = check(f"def pause(t):\n    t.retry(){SKIPS}\n" + task(SADD + "pause(self)"))
    assert finding.related[0].message == "the mark is set here"


def test_the_mark_is_set_in_another_module(check):
    gate = "if already_seen(url):\n    return\n"
    source = task(gate + work(SKIPS)).replace(HELPERS, "from marks import already_seen")
    check({"marks.py": HELPERS, "tasks.py": source})


def test_a_swallowed_retry_skips_itself_too(check):
    handler = "except Exception:  # expect: swallowed-retry\n    pass"
    check(task(f"{SADD}try:\n    self.retry(){SKIPS}\n{handler}"))


@pytest.mark.parametrize(
    ("body", "expect"),
    [(SADD + "site.get(url)", SKIPS), (f"site.get(url)\n{SADD}store(url)", "")],
)
def test_an_automatic_retry(check, body, expect):
    check(f"@app.task(autoretry_for=(Flaky,)){expect}\ndef crawl(url):\n{indent(body, '    ')}")


@pytest.mark.parametrize(
    ("options", "lifetime", "expect"),
    [
        ("", 3600, SKIPS),
        ("", 60, ""),
        ("retry_backoff=True", 60, SKIPS),
        ("retry_backoff=False", 60, ""),
        ("retry_kwargs={'countdown': 5}", 60, SKIPS),
        ("default_retry_delay=7200", 3600, ""),
    ],
)
def test_an_automatic_retry_and_a_mark_that_expires(check, options, lifetime, expect):
    body = f"    if not cache.add(url, 1, {lifetime}):\n        return\n    site.get(url)"
    check(f"@app.task(autoretry_for=(Flaky,), {options}){expect}\ndef crawl(url):\n{body}")


def test_an_empty_autoretry_for_retries_nothing(check):
    check(f"@app.task(autoretry_for=())\ndef crawl(url):\n{indent(SADD, '    ')}    site.get(url)")


@pytest.mark.parametrize(
    ("method", "does", "expect"),
    [
        ("on_retry", 'redis_client.srem("seen", args[2][0])', ""),
        ("on_retry", "give_back(args[2][0])", ""),
        ("retry", "give_back(self.request.args[0]); return super().retry(**kwargs)", ""),
        ("__call__", "try: return self.run(*args)\n        finally: give_back(args[0])", ""),
        ("on_retry", "print(args)", SKIPS),
        ("on_failure", "give_back(args[2][0])", SKIPS),
        ("after_return", "give_back(args[3][0])", SKIPS),  # which Celery skips for a retry
    ],
)
def test_a_base_class_may_clear_the_mark(check, method, does, expect):
    base = f"class Base(celery.Task):\n    def {method}(self, *args, **kwargs):\n        {does}\n"
    start = f"import celery\n{HELPERS}{base}"
    body = indent(SADD + work(expect), "    ")
    check(f"{start}@app.task(bind=True, base=Base)\ndef crawl(self, url):\n{body}")
    check(
        f"{start}def visit(self, url):\n{body}"
        "@app.task(bind=True, base=Base)\ndef crawl(self, url):\n    visit(self, url)"
    )
    check(
        f"{start}@app.task(base=Base, autoretry_for=(Flaky,)){expect}\n"
        f"def crawl(url):\n{indent(SADD, '    ')}    site.get(url)"
    )


@pytest.mark.parametrize(
    ("key", "expect"), [("f'{url}:{self.request.retries}'", ""), ("f'{url}:seen'", SKIPS)]
)
def test_a_key_that_is_new_for_each_attempt_stays_so_in_a_helper(check, key, expect):
    first = "def first(key):\n    return cache.add(key, 1, 3600)\n"
    other = "def other(job):\n    return first(job.request.retries)\n"
    check(first + other + task(f"if not first({key}):\n    return\n" + work(expect)))
    body = indent(ADD.replace("url", "key") + work(expect), "    ")
    check(f"def visit(self, url, key):\n{body}" + task(f"visit(self, url, {key})"))
