"""Write one from nothing."""

from typing import Any

from celery import Task

from retrylab.cells.workers import workers
from retrylab.course._site import OTHER_URL, URL, Page
from retrylab.course.model import Choice, Lesson, Question
from retrylab.crawler import billing, site
from retrylab.draw.names import counted
from retrylab.grading import promises as must
from retrylab.grading.caller import BrokenPromise, Caller, Order, require
from retrylab.grading.exercise import Exercise, Situation
from retrylab.grading.steps import Step, situation

lesson = Lesson(
    minutes=30,
    show_live=(
        "Run the empty cell, write the three lines that keep promise 1, and run it again. Then"
        " leave the room to work down the list."
    ),
    wrong_predictions=(
        "After the lesson on delivery, the task id looks like the right key for everything. In the"
        " exercise, expect a stop at the wait that comes as text, and at the page that always"
        " kills."
    ),
    discuss="Which of the eight promises does your most important task keep? Which has a test?",
    cut_when_late="Promise 8. Open the solution, and read its delivery count together.",
    symptoms={
        "A customer was charged twice, though the charge has an idempotency key": (
            "The key was the task id, and `delay` was called twice for one order."
        ),
    },
)

delivered_twice = Question(
    "The same message is delivered twice, and both copies run. How often is the order charged?",
    [
        Choice(
            "Once.",
            "Both copies have the same task id, so the service knows the second for a repeat.",
            shows=r"charges: 1\b",
            right=True,
        ),
        Choice(
            "Twice.",
            "The task does ask twice. Look at the key that each copy sends.",
            shows=r"charges: 2\b",
        ),
    ],
)

clicked_twice = Question(
    "The customer clicks twice, so `delay` is called twice for one order. How often is it charged?",
    [
        Choice(
            "Once: Celery sees that the arguments are the same.",
            "Celery never compares one task's arguments with another's.",
            shows=r"tasks: +1\n",
        ),
        Choice(
            "Once: the service sees that the order is the same.",
            "One order may rightly have two charges, so the service goes by the key alone.",
            shows=r"tasks: +2\ncharges: 1\b",
        ),
        Choice(
            "Twice.",
            "Each call of `delay` makes a new task id, and so a new key.",
            shows=r"charges: 2\b",
            right=True,
        ),
    ],
)

# Each of the grader's situations assumes only the promises before it.
LINKS = ["/news", "/about"]
LIMITS = [30, 60, 120, 240, 480]  # of the wait before each retry
LONGEST_WAIT = 600
MOST_REQUESTS = len(LIMITS) + 1

# The waits are random, so these set how often a right answer fails. Three orders wait alike once
# in 10**18 gradings. One order's waits all stay within 150 s with a chance of at most
# 151/241 * 151/481, and those of fourteen about once in 8 * 10**9. Most take one order to show it.
ORDERS_ALIKE = 3
ORDERS_TO_GROW = 14
BEYOND_LINEAR = 150  # the last wait, were 30 s added each time


def _script(url: str, answers: str, **options: Any) -> str:
    return Page(url, answers, links=LINKS, **options).script()


def _new_name(caller: Caller) -> str:
    """Return the name of an order that the situation has not sent yet."""
    return f"order-{len(caller.sent_ids()) + 1}"


def _order(caller: Caller, answers: str, name: str = "", retry_after: Any = 120) -> Order:
    """Place an order for a page that answers like this, and wait for its end."""
    _script(URL, answers, retry_after=retry_after)
    return caller.wait_for(URL, caller["crawl"].delay(name or _new_name(caller), URL).id)


def _is_fetched(order: Order, when: str) -> None:
    require(
        (order.stored.state, order.stored.value) == ("SUCCESS", repr(LINKS)),
        f"{when}, the backend says {order.stored}, not SUCCESS with the page's links",
    )


def _fails_with(order: Order, error: str, when: str) -> None:
    reason = f"{when}, the backend says {order.stored}, not FAILURE {error}"
    require(must.is_failure(order.stored, error), reason)


def _is_requested(order: Order, times: int, when: str) -> None:
    asked = counted(len(order.answers), "time")
    require(len(order.answers) == times, f"{when}, the page was requested {asked}, not {times}")


def _is_retried(order: Order, times: int, when: str) -> None:
    require(order.waits, f"{when}, no retry was sent, and the backend says {order.stored}")
    _is_fetched(order, when)
    sent = len(order.waits)
    require(sent == times, f"{when}, the number of retries was {sent}, not {times}")


def _is_charged(name: str, times: int, when: str) -> None:
    charges = billing.charges(name)
    charged = counted(charges, "time")
    require(charges == times, f"{when}, the order was charged {charged}, not {times}")


def _backs_off(order: Order, when: str) -> None:
    for number, (wait, limit) in enumerate(zip(order.waits, LIMITS, strict=False), start=1):
        require(
            wait <= limit + must.ETA_LEEWAY,
            f"{when}, retry {number} waits {wait:.0f} s, and its limit is {limit} s",
        )


def a_healthy_site(caller: Caller) -> None:
    for when in ("on a healthy site", "for a second order of the same URL"):
        order = _order(caller, "ok")
        _is_fetched(order, when)
        _is_requested(order, 1, when)


def errors_that_last(caller: Caller) -> None:
    for answer, error in {"gone": "NotFound", "garbled": "ValueError"}.items():
        when = f"for a page that is {answer}"
        order = _order(caller, f"{answer} ok")
        _is_requested(order, 1, when)
        _fails_with(order, error, when)


def an_outage(caller: Caller) -> None:
    when = "with the site down once"
    _is_retried(order := _order(caller, "down ok"), 1, when)
    _backs_off(order, when)
    when = "with the site down five times"
    seen: list[tuple[float, ...]] = []
    for _ in range(ORDERS_TO_GROW):
        _is_retried(order := _order(caller, "down " * len(LIMITS) + "ok"), len(LIMITS), when)
        _backs_off(order, when)
        seen.append(tuple(round(wait) for wait in order.waits))
        differ = len(set(seen)) > 1
        waits = ", ".join(map(str, seen[0]))
        require(
            differ or len(seen) < ORDERS_ALIKE,
            f"{len(seen)} orders all waited {waits} s: without jitter they come back together",
        )
        if differ and max(map(max, seen)) > BEYOND_LINEAR:
            return
    raise BrokenPromise(
        f"in {len(seen)} orders no wait was over {BEYOND_LINEAR} s: double the limit"
    )


def a_busy_site(caller: Caller) -> None:
    asks: list[float | str] = [120, 45, "300", "7200"]
    for asked in asks:
        when = f"with a `retry_after` of {asked!r}"
        _is_retried(order := _order(caller, "busy ok", retry_after=asked), 1, when)
        [wait], due = order.waits, min(int(asked), LONGEST_WAIT)
        require(must.is_as_asked(wait, due), f"{when}, the retry waits {wait:.0f} s, not {due} s")


def a_site_that_hangs(caller: Caller) -> None:
    # A slow page comes first, since a request with no timeout would never return from a hang.
    for answer, timeout in {"slow": 0.1, "hang": 0.2}.items():
        when = f"with `timeout={timeout}`"
        _script(URL, f"{answer} ok", seconds=0.15)
        sent = caller["crawl"].delay(_new_name(caller), URL, timeout=timeout)
        order = caller.wait_for(URL, sent.id)
        require(
            "slow" not in order.answers,
            f"{when}, the request waited for a slower page: pass `timeout` on to `site.get`",
        )
        _is_retried(order, 1, f"{when} and no answer")
        _backs_off(order, f"{when} and no answer")


def retries_that_run_out(caller: Caller) -> None:
    for answers, error, when in [
        ("down", "SiteDown", "with a site that stays down"),
        ("busy", "RateLimited", "with a site that stays busy"),
        ("busy down busy down", "SiteDown", "with a site that is busy and down by turns"),
    ]:
        order = _order(caller, answers)
        _is_requested(order, MOST_REQUESTS, when)
        _fails_with(order, error, when)
    _is_retried(_order(caller, "down ok"), 1, "for a later order of the same URL")


def a_chain(caller: Caller) -> None:
    for answers, runs in {"down ok": 1, "gone": 0}.items():
        when = f"after a `crawl` whose page was {answers.replace(' ', ', then ')}"
        crawl, name = caller["crawl"], _new_name(caller)
        head = crawl.si(name, _script(URL, answers))
        tail = (head | crawl.si(f"{name}b", _script(OTHER_URL, "ok"))).delay()
        caller.settle()
        ran = site.requests(OTHER_URL)
        require(ran == runs, f"{when}, the next task ran {counted(ran, 'time')}, not {runs}")
        state = "SUCCESS" if runs else "FAILURE"
        require(tail.state == state, f"{when}, the chain's state is {tail.state}, not {state}")


def repeats(caller: Caller) -> None:
    for answers, charges, when in [
        ("ok", 1, "on a healthy site"),
        ("busy ok", 1, "for a second order of the same URL"),
        *((error, 0, "for a page that was never fetched") for error in ("gone", "garbled", "down")),
    ]:
        _order(caller, answers, name := _new_name(caller))
        _is_charged(name, charges, when)

    first = _order(caller, "ok", name := _new_name(caller))
    for task_id, when in [
        (first.task_id, "when its message was delivered again, 50 minutes later"),
        (None, "when `delay` was called for it again, 50 minutes later"),
    ]:
        again = caller["crawl"].apply_async([name, URL], task_id=task_id, countdown=3000)
        order = caller.wait_for(URL, again.id)
        _is_charged(name, 1, when)
        _is_fetched(order, when)

    _order(caller, "gone ok", name := _new_name(caller))
    when = "when a failed order was replayed"
    _is_fetched(caller.wait_for(URL, caller["crawl"].delay(name, URL).id), when)
    _is_charged(name, 1, when)


def one_order(caller: Caller) -> None:
    """Check one healthy order. The reason follows a crash test's account of what it did."""
    _is_fetched(_order(caller, "ok", name := _new_name(caller)), "in the end")
    _is_charged(name, 1, "in the end")


def kills(caller: Caller) -> None:
    when = "when its process was killed twice"
    _is_fetched(_order(caller, "kill kill ok", name := _new_name(caller)), when)
    _is_charged(name, 1, when)

    # The page answers in the end, so that a task which would loop for ever does not.
    when = "for a page that kills every time"
    order = _order(caller, "kill " * MOST_REQUESTS + "ok", name := _new_name(caller))
    require(
        len(order.answers) <= MOST_REQUESTS,
        f"{when}, the task was still coming back after {MOST_REQUESTS} kills: count its deliveries",
    )
    require(
        order.stored.state == "FAILURE", f"{when}, the backend says {order.stored}, not FAILURE"
    )
    _is_charged(name, 0, when)
    _is_fetched(_order(caller, "ok"), "for a later order of the same URL")


def a_deploy(caller: Caller) -> None:
    waiting = caller["crawl"].delay("order-1", _script(URL, "busy ok"))
    running = caller["crawl"].delay("order-2", _script(OTHER_URL, "hold ok"))
    site.wait_until_held(OTHER_URL)
    workers.signal("SIGKILL")
    workers.wait_until_gone()
    workers.start("new")
    for name, url, sent, doing in [
        ("order-1", URL, waiting, "waiting to retry"),
        ("order-2", OTHER_URL, running, "running"),
    ]:
        when = f"for an order that was {doing} when its worker was killed"
        _is_fetched(caller.wait_for(url, sent.id), when)
        _is_charged(name, 1, when)


def _says_how_to_begin(caller: Caller) -> None:
    require(
        "crawl" in caller.names,
        "there is no task named `crawl` yet. Begin with one that calls `site.get(url)` and"
        " returns the page's `links`",
    )
    is_task = isinstance(caller["crawl"], Task)
    require(is_task, "`crawl` is not a task yet: put `@app.task` above it")


def _needs_the_task(caller: Caller) -> None:
    require(isinstance(caller.names.get("crawl"), Task), "these come after promise 1")


def _situation(name: str, check: Step, first: Step = _needs_the_task, **options: Any) -> Situation:
    promises = [must.not_swallow_a_retry, must.send_one_retry_at_a_time]
    options.setdefault("most_attempts", Situation.most_attempts)
    return situation(name, first, check, promises=promises, expects_a_task=False, **options)


whole_task = Exercise(
    situations=[
        _situation("1. The result", a_healthy_site, _says_how_to_begin),
        _situation("2. Narrow errors", errors_that_last),
        _situation("3. Backoff with jitter", an_outage, most_attempts=100),
        _situation("4. Retry-After", a_busy_site, most_attempts=16),
        _situation("5. A request timeout", a_site_that_hangs),
        _situation("6. A real FAILURE", retries_that_run_out, most_attempts=24),
        _situation("6. In a chain", a_chain, most_attempts=16),
        _situation("7. One bill", repeats, most_attempts=32),
        _situation(
            "7. A second copy at every step",
            one_order,
            faults=("duplicate", "rival"),
            most_attempts=40,
        ),
        _situation("8. A killed process", kills, most_attempts=32),
        _situation("8. A deploy", a_deploy, most_attempts=24),
        _situation("8. A kill at every step", one_order, faults=("kill",), most_attempts=24),
    ],
)
