"""Three ways to call retry."""

import functools

from retrylab.course import _retry_checks as checks
from retrylab.course._explorer_code import GUARD, task_code
from retrylab.course._site import OTHER_URL, URL, Page
from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.crawler import story
from retrylab.grading import promises as must
from retrylab.grading.caller import Order, require
from retrylab.grading.exercise import Exercise
from retrylab.grading.experiment import Experiment, Run
from retrylab.trace import events as ev

lesson = Lesson(
    minutes=30,
    show_live=(
        "Show the `Retry in 180s` line, and then the parameters that explain it. Compare"
        " `retry(5)` with `retry(countdown=5)`. Later, run the four calls that never retry."
    ),
    wrong_predictions=(
        "Most expect an unknown keyword to be an error. When it is not, they expect it to do harm"
        " beside `countdown`. Those who have just learnt the guard expect it to save `retry(5)`."
    ),
    discuss="Which test of yours would notice a retry that waits 180 s instead of 5?",
    cut_when_late='"Where the timeout went", and `throw=False`.',
    symptoms={
        "The log says `Retry in 180s`, and you asked for another delay": (
            "The delay was passed as `timeout=` or `delay=`, but the parameter is `countdown`.",
            "The first release",
        ),
        "A task that should retry fails with `'int' object is not iterable`": (
            "The delay was passed by position, where `retry` expects the task's arguments.",
            "The second release",
        ),
        "A task never retries, and the log says `reject requeue=False`": (
            "`retry` could not send its message, as when `countdown` is a string or a `timedelta`.",
            "When retry cannot send",
        ),
        "Working links are recorded as broken when a site is busy": (
            "A broad handler caught the `TypeError` of a wrong call to `retry`, or the error that"
            " it raises when no retries are left.",
            "The second release",
        ),
    },
)

timeout_five = Question(
    "The site answers 429 once. What does `self.retry(timeout=5)` do?",
    [
        Choice(
            "It retries in 5 seconds.",
            "`timeout=5` reads like a delay, but this retry waited for the default, 3 minutes.",
            shows="retry in 5 s",
        ),
        Choice(
            "It retries in 3 minutes.",
            "Given only `timeout=5`, `retry` waits for its default of 180 seconds.",
            shows="retry in 180 s",
            right=True,
        ),
        Choice(
            "It retries at once, with a time limit of 5 seconds.",
            "The option that limits a run is `time_limit`. And a retry that is given no delay"
            " waits 3 minutes.",
            shows="retry at once",
        ),
        Choice(
            "It raises a `TypeError` for the unknown keyword.",
            "Most functions reject an unknown keyword, but `retry` accepts any. It found no delay,"
            " so it used its default.",
            shows="TypeError",
        ),
    ],
)

both_keywords = Question(
    "This call has both `countdown=30` and `timeout=5`. What happens?",
    [
        Choice(
            "The message expires after 5 seconds, so the retry never runs.",
            "A message can expire, but that option is called `expires`. `timeout` does not affect"
            " whether the retry runs.",
            shows=r"attempts: +1\n",
        ),
        Choice(
            "It raises a `TypeError`, because the two conflict.",
            "Both keywords look like delays, but only `countdown` is one, so `retry` finds no"
            " conflict.",
            shows="TypeError",
        ),
        Choice(
            "It retries in 30 seconds, and the retry runs as usual.",
            "`countdown` sets the delay, and `timeout` has no effect on it.",
            shows=r"(?s)retry in 30 s.*backend says: +SUCCESS 'alive'",
            right=True,
        ),
    ],
)

under_a_guard = Question(
    "The link works, but the site answers 429 once. What is the task's result?",
    [
        Choice(
            "`'alive'`, from a retry 5 seconds later.",
            "The guard would let a `Retry` through. But the 5 is taken as `args`, so `retry`"
            " raises a `TypeError` instead, and the bare `except:` catches it.",
            shows="SUCCESS 'alive'",
        ),
        Choice(
            "FAILURE, with a `TypeError` in the log.",
            "`retry(5)` does raise a `TypeError`. But it does so in the body of the outer `try`,"
            " so the bare `except:` catches it.",
            shows="FAILURE",
        ),
        Choice(
            "`'broken'`, and a retry runs afterwards.",
            "A swallowed retry would still run. But `retry(5)` raises a `TypeError` before it has"
            " sent any message.",
            shows=r"attempts: +2",
        ),
        Choice(
            "`'broken'`, and no retry runs at all.",
            "`retry(5)` raises a `TypeError` before it sends anything, and the bare `except:`"
            " treats that as a broken link.",
            shows=r"attempts: +1\n.*\nbackend says: +SUCCESS 'broken'",
            right=True,
        ),
    ],
    code="""\
try:
    try:
        site.get(url)
    except RateLimited:
        self.retry(5)
    mark_ok(url)
    return "alive"
except TaskPredicate:
    raise
except:
    mark_failed(url)
    return "broken"
""",
)


_CALLS = ["5", "timeout=5", "countdown=5", "err", "delay=5", '"5"', '["new"]']
_GIVE_UP = '    mark_failed(url)\n    return "broken"\n'
_HANDLERS = {
    "no handler": "",
    "bare `except:`": f"except:\n{_GIVE_UP}",
    "guarded `except Exception`": f"{GUARD}except Exception:\n{_GIVE_UP}",
}


def _call_retry(call: str, handler: str) -> Experiment:
    body = f"""\
try:
    site.get(url)
except RateLimited as err:
    self.{call.strip("`")}
mark_ok(url)
return "alive"
"""
    code = task_code("@app.task(bind=True)\ndef check(self, url):", body, _HANDLERS[handler])
    caller = f'url = "{URL}"\nsite.script(url, "busy", "ok")\ncheck.delay(url)\n'
    return Experiment(code, caller, awaited_delay=0)


def _what_was_sent(run: Run) -> Outcome:
    trace = run.trace
    if not trace.retries:
        raised = trace.of(ev.Raised)[-1].exception
        return Outcome(
            "broken, no retry" if story.marks(trace, URL) else f"{raised}, no retry", "bad"
        )
    first, retry = trace.attempts[0].message, trace.retries[0]
    faults = []
    if retry.arguments != first.arguments:
        faults.append(f"as check({retry.arguments})")
    if trace.swallowed_retries:
        faults.append("swallowed")
    text = ", ".join([f"in {retry.delay:g} s", *faults])
    return Outcome(text, "good" if retry.delay == 5 and not faults else "bad")


explorer = Explorer(
    toggles={
        "The call": [f"`retry({arguments})`" for arguments in _CALLS],
        "The handler around it": list(_HANDLERS),
    },
    experiment=_call_retry,
    outcome=_what_was_sent,
    share_workers=True,
)


_ONLY_GONE = "only a link that is gone should be marked failed, but"


def _check_link(order: Order, page: Page) -> None:
    if "gone" in page.answers:
        must.not_mark_failed_while_retrying(order)
    else:
        reason = f"{_ONLY_GONE} a working link was marked failed"
        require("failed" not in order.marks, reason)
    checks.retries_if_worth_it(order, page)
    checks.waits_as_asked(order, page)
    checks.waits_at_most(order, 5, after=["down"])
    checks.retries_at_most_twice(order)
    match checks.last_answer(order):
        case "ok":
            must.succeed(order, "alive")
        case "gone":
            must.request(order, at_most=len(page.answers.split()))
            must.mark(order, "failed")
            if not must.is_failure(order.stored):
                must.end_in(order, "SUCCESS", "'broken'")
        case _:
            marks = " and ".join(order.marks)
            reason = f"the link should get no mark when the retries run out, but it got {marks}"
            require(not marks, reason)
            must.fail(order)


def _check_unexpected_error(order: Order, page: Page) -> None:
    reason = f"{_ONLY_GONE} one that raised `ValueError` was marked failed"
    require("failed" not in order.marks, reason)
    checks.not_left_ok(order)
    decided = str(order.stored) in ("SUCCESS 'alive'", "SUCCESS 'broken'")
    reason = "a `ValueError` should not count as alive or broken, but the task returned"
    require(not decided, f"{reason} {order.stored.value}")
    checks.retries_at_most_twice(order)


_links = functools.partial(checks.each_page, "check", _check_link)

name_the_delay = Exercise(
    situations=[
        _links("A working link", Page(URL)),
        _links("A rate limit", Page(URL, "busy ok", retry_after=30)),
        _links("An outage", Page(URL, "down ok"), Page(OTHER_URL, "down busy ok")),
        _links(
            "A broken link, at once or after an outage",
            Page(URL, "gone"),
            Page(OTHER_URL, "down gone"),
            Page(URL),
        ),
        _links(
            "A site that stays busy or down",
            Page(URL, "busy"),
            Page(OTHER_URL, "down"),
            Page(URL, "busy down busy", retry_after=60),
        ),
        checks.each_page(
            "check", _check_unexpected_error, "An unexpected error", Page(URL, "garbled")
        ),
    ],
)
