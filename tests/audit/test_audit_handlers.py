"""swallowed-retry and double-retry within one function."""

from textwrap import indent

import pytest

HEAD = """\
import contextlib
from celery import exceptions as errors
from celery.exceptions import Ignore, MaxRetriesExceededError, Retry, TaskPredicate
from celery.exceptions import Retry as Again

CONTROL_FLOW = (Ignore, Retry)

def back_off(task):
    task.retry(countdown=1)

def reraise_control_flow(error):
    if isinstance(error, TaskPredicate):
        raise error

def log_and_raise():
    log.exception("failed")
    raise

@app.task(bind=True)
def crawl(self, url):
"""
SWALLOWED = "  # expect: swallowed-retry"
DOUBLE = "  # expect: double-retry"
RETRY = "self.retry(countdown=1)"

PLACES = {
    "body": {"body": RETRY},
    "raised": {"body": f"raise {RETRY}"},
    "helper": {"body": "back_off(self)"},
    "nested": {"body": f"try:\n        site.get(url)\n    except Flaky:\n        {RETRY}"},
    "sibling": {"sibling": RETRY},
    "else": {"orelse": RETRY},
    "finally": {"final": RETRY},
    "outside": {"after": RETRY},
}
IN_THE_BODY = {"body", "raised", "helper", "nested"}


def task(body):
    return HEAD + indent(body, "    ")


def placed(place, handlers="", last=""):
    slots = dict.fromkeys(["body", "sibling", "orelse", "final"], "pass") | PLACES[place]
    return (
        f"try:\n    {slots['body']}\nexcept Limited:\n    {slots['sibling']}\n{handlers}"
        f"else:\n    {slots['orelse']}\nfinally:\n    {slots['final']}\n{last}"
    )


def after(place):
    return PLACES[place].get("after", "")


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("clause", ["except Exception:", "except:", "except BaseException:"])
@pytest.mark.parametrize("guard", [None, "Ignore", "Retry", "TaskPredicate"])
def test_broad_handler(check, place, clause, guard):
    swallowed = place in IN_THE_BODY and guard in (None, "Ignore")
    handlers = f"except {guard}:\n    raise\n" if guard else ""
    handlers += f"{clause}{SWALLOWED * swallowed}\n    mark_failed(url)\n"
    check(task(placed(place, handlers) + after(place)))


@pytest.mark.parametrize("place", PLACES)
def test_suppress_swallows_all_that_it_encloses(check, place):
    block = indent(placed(place, "except Retry:\n    raise\n"), "    ")
    header = f"with contextlib.suppress(Exception):{SWALLOWED * (place != 'outside')}\n"
    check(task(header + block + after(place)))


@pytest.mark.parametrize("place", PLACES)
def test_return_in_finally(check, place):
    last = f"    return 'gave up'{SWALLOWED * (place not in ('finally', 'outside'))}\n"
    check(task(placed(place, "except Retry:\n    raise\n", last) + after(place)))


@pytest.mark.parametrize(
    "handlers",
    [
        "except Exception:\n    log(url)\n    raise",
        "except Exception as e:\n    raise e",
        "except Exception as e:\n    raise e.with_traceback(None)",
        "except Exception:\n    log_and_raise()",
        "except Exception as e:\n    reraise_control_flow(e)\n    log(e)",
        "except Exception as e:\n    if isinstance(e, Retry):\n        raise\n    log(e)",
        "except Exception as e:\n    if not isinstance(e, Retry):\n        return\n    raise",
        "except Exception as e:\n    if isinstance(e, OSError):\n        self.retry()\n    raise",
        "except Exception as e:\n    if type(e) is Retry:\n        raise",
        "except Exception as e:\n    if '404' in str(e):\n        return\n    raise",
        "except Exception as e:\n    error = e\nfinally:\n    if error:\n        raise error",
        "except Exception:\n    for x in url:\n        break\n    raise",
        "except Exception as e:\n    match e:\n        case Retry():\n            raise",
        "except Again:\n    raise\nexcept Exception:\n    pass",
        "except errors.Retry as caught:\n    raise caught\nexcept Exception:\n    pass",
        "except CONTROL_FLOW:\n    raise\nexcept Exception:\n    self.retry()",
        "except (ValueError, MaxRetriesExceededError):\n    pass",
        "except self.MaxRetriesExceededError:\n    pass",
        "finally:\n    for x in url:\n        continue",
    ],
)
def test_handlers_that_let_the_retry_through(check, handlers):
    check(task(f"try:\n    {RETRY}\n{handlers}"))


@pytest.mark.parametrize(
    "handlers",
    [
        f"except Retry:{SWALLOWED}\n    pass",
        f"except errors.CeleryError:{SWALLOWED}\n    pass",
        f"except (OSError, Exception):{SWALLOWED}\n    return",
        f"except* Exception:{SWALLOWED}\n    pass",
        f"except Exception:{SWALLOWED}\n    pass\nexcept Retry:\n    raise",
        f"except Exception:{SWALLOWED}\n    if DEBUG:\n        raise",
        f"except Exception as e:{SWALLOWED}\n    if isinstance(e, Ignore):\n        raise",
        f"except Exception as e:{SWALLOWED}\n    raise CrawlError(url) from e",
        f"except Exception as e:{DOUBLE}\n    raise self.retry(exc=e)",
        f"except Exception:{DOUBLE}\n    back_off(self)",
        f"except Exception:{DOUBLE}\n    self.retry(throw=False)",
        f"except Exception:{DOUBLE}\n    if self.request.retries < 3:\n        {RETRY}\n    raise",
        f"except Exception as e:{DOUBLE}\n    try:\n        {RETRY}\n"
        "    except MaxRetriesExceededError:\n        raise e",
    ],
)
def test_handlers_that_stop_the_retry(check, handlers):
    check(task(f"try:\n    {RETRY}\n{handlers}"))


@pytest.mark.parametrize(
    "body",
    [
        f"try:\n    site.get(url)\nexcept Exception:\n    {RETRY}",
        "try:\n    self.retry(throw=False)\nexcept Exception:\n    pass",
        f"with contextlib.suppress(OSError):\n    {RETRY}",
        f"try:\n    def later():\n        {RETRY}\nexcept Exception:\n    pass\nlater()",
    ],
)
def test_no_retry_reaches_the_handler(check, body):
    check(task(body))


def test_one_finding_for_a_handler_names_every_retry(check):
    body = f"try:\n    {RETRY}\n    back_off(self)\nexcept Exception:{SWALLOWED}\n    pass"
    [finding] = check(task(body))
    assert {note.message for note in finding.related} == {
        "crawl raises Retry",
        "crawl calls back_off()",
        "back_off raises Retry",
    }


def test_only_the_first_handler_on_the_way_out_is_blamed(check):
    inner = f"try:\n    {RETRY}\nexcept Exception:{SWALLOWED}\n    pass"
    check(task(f"try:\n{indent(inner, '    ')}\nexcept Exception:\n    pass"))


DEAD = "  # expect: dead-handler"
SPENT = "MaxRetriesExceededError"


def out_of_retries(body, clause=SPENT, expect="", outer="OSError"):
    inner = f"try:\n{indent(body, '    ')}\nexcept {clause}:{expect}\n    mark_failed(url)"
    return task(f"try:\n    site.get(url)\nexcept {outer} as err:\n{indent(inner, '    ')}")


@pytest.mark.parametrize(
    "source",
    [
        out_of_retries("self.retry(exc=err)", expect=DEAD),
        out_of_retries("raise self.retry(exc=err)", f"self.{SPENT}", DEAD, outer="Exception"),
        out_of_retries("self.retry(exc=KeyError(url))", f"(errors.{SPENT},)", DEAD),
        out_of_retries("again(self, err)", expect=DEAD) + "\ndef again(t, e): t.retry(exc=e)",
        out_of_retries("self.retry(None, None, err)", expect=DEAD),
        out_of_retries("self.retry(exc=GaveUp())") + f"\nclass GaveUp({SPENT}): pass",
        out_of_retries("self.retry(exc=err)", outer="CeleryError").replace(
            "site.get(url)", "self.retry(throw=False)"
        ),
        out_of_retries("self.retry(countdown=1)"),
        out_of_retries("self.retry(exc=None)"),
        out_of_retries("self.retry(exc=err if url else None)"),
        out_of_retries(f"self.retry(exc={SPENT}(url))"),
        out_of_retries("self.retry(exc=err)", outer=SPENT),
        out_of_retries("self.retry(exc=err)", f"({SPENT}, OSError)"),
        out_of_retries("if url:\n    self.retry(exc=err)\nback_off(self)"),
        out_of_retries(f"if url:\n    self.retry(exc=err)\nraise {SPENT}"),
        out_of_retries("again(self)") + "\ndef again(t, e=None): t.retry(exc=e)",
    ],
)
def test_a_handler_for_retries_that_run_out(check, source):
    check(source)


COROUTINES = """\
import asyncio

async def fetch(task):
    raise task.retry()

@app.task(bind=True)
def crawl(self):
    asyncio.run(fetch_all(self))

async def fetch_all(task):
"""
KEPT = "return_exceptions=True)"
GROUP = "async with asyncio.TaskGroup() as group:{}\n    group.create_task(fetch(task))"


@pytest.mark.parametrize(
    "body",
    [
        f"await asyncio.gather(fetch(task), {KEPT}{SWALLOWED}",
        f"await asyncio.gather(*(fetch(task) for _ in 'ab'), {KEPT}{SWALLOWED}",
        f"jobs = [asyncio.create_task(fetch(task))]\nawait asyncio.gather(*jobs, {KEPT}{SWALLOWED}",
        f"jobs = []\njobs.append(fetch(task))\nawait asyncio.gather(*jobs, {KEPT}{SWALLOWED}",
        f"if any(await asyncio.gather(fetch(task), {KEPT}):{SWALLOWED}\n    raise KeyError()",
        GROUP.format(SWALLOWED),
        "await asyncio.gather(fetch(task))",
        "await asyncio.gather(fetch(task), return_exceptions=False)",
        f"await asyncio.gather(store(await fetch(task)), {KEPT}",
        f"for page in await asyncio.gather(fetch(task), {KEPT}:\n    if page:\n        raise page",
        f"pages = await asyncio.gather(fetch(task), {KEPT}\nraise [p for p in pages if p][0]",
        f"await fetch(task)\n{GROUP.format('').replace('fetch(task)', 'store()')}",
        f"try:\n{indent(GROUP.format(''), '    ')}\n"
        "except* Exception as e:\n    raise e.exceptions[0]",
    ],
)
def test_a_retry_in_a_coroutine(check, body):
    check(COROUTINES + indent(body, "    "))
