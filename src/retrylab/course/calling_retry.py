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
    minutes=20,
    show_live=(
        "The `Retry in 180s` line, and then the parameters that explain it. Later, the four calls"
        " that send nothing."
    ),
    wrong_predictions=(
        "Most expect an unknown keyword to be an error, and then expect it to do more harm than it"
        " does. Those who have just learnt the guard expect it to save `retry(5)`."
    ),
    discuss="Which test of yours would notice a retry that waits 180 s instead of 5?",
    cut_when_late='"Where the timeout went", and `throw=False`.',
    symptoms={
        "The log says `Retry in 180s`, and you asked for another delay": (
            "The delay was passed as `timeout=` or `delay=`. Its name is `countdown`."
        ),
        "A task that should retry fails with `'int' object is not iterable`": (
            "The delay was passed by position, where `retry` expects the task's arguments."
        ),
        "A task never retries, and the log says `reject requeue=False`": (
            "`retry` could not send its message, as when `countdown` is a string or a `timedelta`."
        ),
        "Working links are recorded as broken when a site is busy": (
            "A broad handler caught the `TypeError` of a wrong call to `retry`, or the error that"
            " it raises when no retries are left."
        ),
    },
)

timeout_five = Question(
    "The site answers 429 once. What does `self.retry(timeout=5)` do?",
    [
        Choice(
            "It retries in 5 seconds.",
            "That is how it reads, but `retry` has another name for its delay.",
            shows="retry in 5 s",
        ),
        Choice(
            "It retries at once, and gives the next attempt 5 seconds to run.",
            "A limit on running is called `time_limit`. And a retry that names no delay does not"
            " go at once.",
            shows="retry at once",
        ),
        Choice(
            "It raises a `TypeError` for the unknown keyword.",
            "That would help, but `retry` does not check the names of its keywords.",
            shows="TypeError",
        ),
        Choice(
            "It retries in 3 minutes.",
            "No error, no warning, and the 5 has no part in the delay.",
            shows="retry in 180 s",
            right=True,
        ),
    ],
)

both_keywords = Question(
    "This call has `countdown=30`, and `timeout=5` has been left in. What happens?",
    [
        Choice(
            "The message expires after 5 seconds, so the retry never runs.",
            "There is an option that does that, but its name is `expires`.",
            shows=r"attempts: +1\n",
        ),
        Choice(
            "It retries in 30 seconds, and succeeds.",
            "The stray keyword does no harm here. Open the result to see who receives it.",
            shows=r"(?s)retry in 30 s.*backend says: +SUCCESS 'alive'",
            right=True,
        ),
        Choice(
            "It retries in 5 seconds, the shorter of the two.",
            "Only `countdown` and `eta` have a say in the delay.",
            shows="retry in 5 s",
        ),
    ],
)

under_a_guard = Question(
    "The link works, but the site answers 429 once. What is recorded?",
    [
        Choice(
            "`'alive'`, 5 seconds later: the guard lets the retry through.",
            "It would, if there were a `Retry` to let through. Where does the 5 go?",
            shows="SUCCESS 'alive'",
        ),
        Choice(
            "FAILURE, with a `TypeError` in the log.",
            "The `TypeError` is raised in the body of the `try`, so it never gets that far.",
            shows="FAILURE",
        ),
        Choice(
            "`'broken'`, and then a retry corrects the mark.",
            "That is a swallowed retry. This call fails before it has sent anything.",
            shows=r"attempts: +2",
        ),
        Choice(
            "`'broken'`, for good.",
            "The handler takes a mistake in the task for a fault of the link.",
            shows=r"attempts: +1\n.*\nbackend says: +SUCCESS 'broken'",
            right=True,
        ),
    ],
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


def _check_link(order: Order, page: Page) -> None:
    if "gone" in page.answers:
        must.not_mark_failed_while_retrying(order)
    else:
        require("failed" not in order.marks, "a working link was marked failed")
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
            require(not marks, f"the link was marked {marks}, though the site never said so")
            must.fail(order)


def _check_unexpected_error(order: Order, page: Page) -> None:
    reason = "the request raised a ValueError, not NotFound, and the link was marked failed"
    require("failed" not in order.marks, reason)
    checks.not_left_ok(order)
    decided = str(order.stored) in ("SUCCESS 'alive'", "SUCCESS 'broken'")
    require(not decided, f"the request raised a ValueError, and the result is {order.stored.value}")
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
