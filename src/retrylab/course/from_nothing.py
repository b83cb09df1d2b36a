"""Write one from nothing."""

from collections.abc import Sequence
from typing import Any

from celery import Task

from retrylab.cells.workers import workers
from retrylab.course._site import OTHER_URL, URL, Page
from retrylab.course.model import Choice, Lesson, Question
from retrylab.crawler import billing, site, story
from retrylab.grading import promises as must
from retrylab.grading.caller import BrokenPromise, Caller, Order, require
from retrylab.grading.exercise import Exercise, Situation
from retrylab.grading.steps import Step, situation

lesson = Lesson(
    minutes=50,
    show_live=(
        "Run the empty cell, write the three lines that keep promise 1, and run it again. Then"
        " leave the room to work down the list."
    ),
    wrong_predictions=(
        "Expect people to use the task id as the key for everything. In the exercise, expect"
        " them to get stuck on the `retry_after` that is text, and on the page that kills the"
        " process every time."
    ),
    discuss="Which of the eight promises does your most important task keep? Which has a test?",
    cut_when_late="Promise 8. Open the solution, and read its delivery count together.",
    symptoms={
        "A customer was charged twice, though the charge has an idempotency key": (
            "The key was the task id, and `delay` was called twice for one order.",
            "One new part: the payment service",
        ),
    },
)

delivered_twice = Question(
    "The same message is delivered twice. How often does the task run, and how often is the order"
    " charged?",
    [
        Choice(
            "One run, and one charge.",
            "Celery does not check whether a task id has already succeeded, so both copies run. It"
            " is the payment service that ignores the second charge.",
            shows=r"runs: +1\n",
        ),
        Choice(
            "Two runs, and one charge.",
            "Both copies have the same task id, so they send the same key, and the service"
            " ignores the second charge.",
            shows=r"runs: +2\ncharges: 1\b",
            right=True,
        ),
        Choice(
            "Two runs, and two charges.",
            "The task does call `charge` twice. But both calls send the same key, so the service"
            " ignores the second.",
            shows=r"charges: 2\b",
        ),
    ],
)

clicked_twice = Question(
    "The customer clicks twice, so `delay` is called twice for one order. How often is it charged?",
    [
        Choice(
            "Once: Celery merges the two calls.",
            "Celery never compares the arguments of two calls. Each `delay` creates a new task"
            " with a new id, and so a new key.",
            shows=r"tasks: +1\n",
        ),
        Choice(
            "Once: the service sees the same order.",
            "The service compares only keys, not orders. Each `delay`"
            " created a new task id, and so a new key.",
            shows=r"tasks: +2\ncharges: 1\b",
        ),
        Choice(
            "Twice: the service sees two charges.",
            "Each call of `delay` creates a new task id, so the two charges have different keys.",
            shows=r"charges: 2\b",
            right=True,
        ),
    ],
    code="""\
@app.task(bind=True)
def bill(self, order):
    billing.charge(order, key=self.request.id)""",
)

# Each of the grader's situations assumes only the promises before it.
LINKS = ["/news", "/about"]
LIMITS = [30, 60, 120, 240, 480]  # of the wait before each retry
LONGEST_WAIT = 600
MOST_REQUESTS = len(LIMITS) + 1

# The waits are random, so these set how often a right answer fails. Three orders wait alike once
# in 10**18 gradings. Each order has an even chance to show the range of each retry's wait, so
# thirty orders miss it about once in 10**8 gradings. Most answers show it within five.
ORDERS_ALIKE = 3
ORDERS_FOR_THE_RANGE = 30
MANY = 8  # more orders or copies than any limit on deliveries that promise 8 allows


def _script(url: str, answers: str, **options: Any) -> str:
    return Page(url, answers, links=LINKS, **options).script()


def _new_name(caller: Caller) -> str:
    """Return the name of an order that the situation has not sent yet."""
    return f"order-{len(caller.sent_ids()) + 1}"


def _order(caller: Caller, answers: str, name: str = "", retry_after: Any = 120) -> Order:
    """Place an order for a page that answers like this, and wait for its end."""
    _script(URL, answers, retry_after=retry_after)
    return caller.wait_for(URL, caller["crawl"].delay(name or _new_name(caller), URL).id)


def _is_fetched(order: Order, when: str = "") -> None:
    require(
        (order.stored.state, order.stored.value) == ("SUCCESS", repr(LINKS)),
        f"{when}the task should return the page's links, but the backend says {order.stored}",
    )


def _fails_with(order: Order, error: str, when: str) -> None:
    reason = f"{when}the task should fail with `{error}`, but the backend says {order.stored}"
    require(must.is_failure(order.stored, error), reason)


def _is_requested(order: Order, times: int, when: str) -> None:
    due, made = must.times(times), must.times(len(order.answers))
    require(due == made, f"{when}the page should be requested {due}, but it was requested {made}")


def _is_retried(order: Order, times: int, when: str) -> None:
    should = f"{when}the task should retry {must.times(times)} through the queue, but"
    require(order.waits, f"{should} it sent no retry, and the backend says {order.stored}")
    _is_fetched(order, when)
    require(len(order.waits) == times, f"{should} it retried {must.times(len(order.waits))}")


def _is_charged(name: str, times: int, when: str = "") -> None:
    charges = billing.charges(name)
    should = "be charged once" if times else "not be charged"
    was = f"charged {must.times(charges)}" if charges else "not charged"
    require(charges == times, f"{when}the order should {should}, but it was {was}")


def _backs_off(order: Order, when: str) -> None:
    for number, (wait, limit) in enumerate(zip(order.waits, LIMITS, strict=False), start=1):
        reason = f"{when}retry {number} should wait {limit} s at most, but it waited {wait:.0f} s"
        require(wait <= limit + must.ETA_LEEWAY, reason)


def _too_narrow(orders: Sequence[Sequence[float]]) -> str:
    """Return the reason if some retry's waits do not fill the range up to its limit."""
    for number, (limit, *waits) in enumerate(zip(LIMITS, *orders, strict=True), start=1):
        if max(waits) <= limit / 2 or min(waits) >= limit * 3 / 4:
            return (
                f"the wait of retry {number} should be drawn from 0 or {limit // 2} s up to"
                f" {limit} s, but {len(orders)} orders all waited between {min(waits):.0f} and"
                f" {max(waits):.0f} s"
            )
    return ""


def a_healthy_site(caller: Caller) -> None:
    for when in ("on a healthy site, ", "for a second order of the same URL, "):
        order = _order(caller, "ok")
        _is_fetched(order, when)
        _is_requested(order, 1, when)


def errors_that_last(caller: Caller) -> None:
    for answer, error in {"gone": "NotFound", "garbled": "ValueError"}.items():
        when = f"when a page is {answer}, "
        order = _order(caller, f"{answer} ok")
        _is_requested(order, 1, when)
        _fails_with(order, error, when)


def an_outage(caller: Caller) -> None:
    when = "with the site down once, "
    _is_retried(order := _order(caller, "down ok"), 1, when)
    _backs_off(order, when)
    when = "with the site down five times, "
    seen: list[tuple[int, ...]] = []
    for _ in range(ORDERS_FOR_THE_RANGE):
        _is_retried(order := _order(caller, "down " * len(LIMITS) + "ok"), len(LIMITS), when)
        _backs_off(order, when)
        seen.append(tuple(round(wait) for wait in order.waits))
        differ = len(set(seen)) > 1
        waits = ", ".join(map(str, seen[0]))
        reason = f"each wait should be drawn at random, but {len(seen)} orders all waited {waits} s"
        require(differ or len(seen) < ORDERS_ALIKE, reason)
        if differ and not _too_narrow(seen):
            return
    raise BrokenPromise(_too_narrow(seen))


def a_busy_site(caller: Caller) -> None:
    asks: list[tuple[float | str, str]] = [
        *((asked, "busy") for asked in (120, "120", 7200, "7200")),
        (45, "busy down down busy busy"),  # by then, the backoff is longer than the site asks
    ]
    for asked, errors in asks:
        when, due = f"with a `retry_after` of {asked!r}, ", min(int(asked), LONGEST_WAIT)
        order = _order(caller, f"{errors} ok", retry_after=asked)
        _is_retried(order, len(errors.split()), when)
        for number, (error, wait) in enumerate(zip(errors.split(), order.waits, strict=True), 1):
            reason = f"{when}retry {number} should wait {due} s, but it waited {wait:.0f} s"
            is_backoff = due <= wait <= LIMITS[number - 1] + must.ETA_LEEWAY
            require(error != "busy" or must.is_as_asked(wait, due) or is_backoff, reason)


def a_site_that_hangs(caller: Caller) -> None:
    # Slow pages come first, since a request with no timeout would never return from a hang.
    for errors, args, kwargs in [
        ("slow slow", [], {"timeout": 0.05}),
        ("slow slow", [0.05], {}),
        ("hang", [], {"timeout": 0.05}),
    ]:
        _script(URL, f"{errors} ok", seconds=0.1)
        sent = caller["crawl"].delay(_new_name(caller), URL, *args, **kwargs)
        order = caller.wait_for(URL, sent.id)
        require(
            "slow" not in order.answers,
            f"every request should give up after `timeout` seconds, but request"
            f" {len(order.answers)} waited for a slower page. Pass `timeout` to `site.get`, and"
            " keep it in each retry",
        )
        _is_retried(order, len(errors.split()), when := "when a request times out, ")
        _backs_off(order, when)

    # The site decides at once whether a request will time out, so there is no need to wait for it.
    sent = caller["crawl"].delay(_new_name(caller), _script(OTHER_URL, "slow", seconds=11))

    def answers() -> list[str]:
        return story.answers(caller.lab.reader.read([sent.id]), OTHER_URL)

    caller.lab.wait(lambda states: bool(answers()) or states.settled(None, caller.lab.awaited()))
    workers.reset()
    reason = "a request should give up after 10 s by default, but it kept waiting for a slower page"
    require("slow" not in answers(), reason, [sent.id])


def retries_that_run_out(caller: Caller) -> None:
    for answers, error, when in [
        ("down", "SiteDown", "with a site that stays down, "),
        ("busy", "RateLimited", "with a site that stays busy, "),
        ("busy down busy down", "SiteDown", "with a site that is busy and down by turns, "),
        ("down busy slow", "TimedOut", "with a site that is down, busy and then too slow, "),
    ]:
        url = _script(URL, answers, seconds=0.1)
        order = caller.wait_for(url, caller["crawl"].delay(_new_name(caller), url, timeout=0.05).id)
        _is_requested(order, MOST_REQUESTS, when)
        _fails_with(order, error, when)
    when = "when a page is down and then gone, "
    _is_requested(order := _order(caller, "down gone ok"), 2, when)
    _fails_with(order, "NotFound", when)
    _is_retried(_order(caller, "down ok"), 1, "for a later order of the same URL, ")
    _at_once(caller, [f"rush-{number}" for number in range(MANY)], "orders for one URL")


def _at_once(caller: Caller, names: Sequence[str], what: str) -> None:
    """Send these orders together, for a page that refuses each of them once."""
    _script(URL, "busy " * len(names) + "ok")
    for sent in [caller["crawl"].delay(name, URL) for name in names]:
        _is_fetched(caller.wait_for(URL, sent.id), f"with {len(names)} {what} at once, ")


def a_chain(caller: Caller) -> None:
    for answers, runs in {"down ok": 1, "gone": 0, "down": 0}.items():
        when = f"after a `crawl` whose page was {answers.replace(' ', ', then ')}, "
        crawl, name = caller["crawl"], _new_name(caller)
        head = crawl.si(name, _script(URL, answers))
        tail = (head | crawl.si(f"{name}b", _script(OTHER_URL, "ok"))).delay()
        caller.settle()
        ran, should = site.requests(OTHER_URL), "run once" if runs else "not run"
        require(ran == runs, f"{when}the next task should {should}, but it ran {must.times(ran)}")
        due, state = "SUCCESS" if runs else "FAILURE", tail.state
        require(state == due, f"{when}the chain should end in {due}, but its state is {state}")


def repeats(caller: Caller) -> None:
    for answers, charges, when in [
        ("ok", 1, "on a healthy site, "),
        ("busy ok", 1, "for a second order of the same URL, "),
        *((error, 0, "when its page is never fetched, ") for error in ("gone", "garbled", "down")),
    ]:
        _order(caller, answers, name := _new_name(caller))
        _is_charged(name, charges, when)

    first = _order(caller, "ok", name := _new_name(caller))
    when = "when `delay` is called for it again 50 minutes later, "
    order = caller.wait_for(URL, caller["crawl"].apply_async([name, URL], countdown=3000).id)
    _is_charged(name, 1, when)
    _is_fetched(order, when)
    for delivery in range(2, MANY + 1):
        when = f"when its message is delivered {must.times(delivery)}, "
        caller["crawl"].apply_async([name, URL], task_id=first.task_id)
        attempts = caller.wait_for(URL, first.task_id).trace.attempts
        _is_charged(name, 1, when)
        # Redis keeps the first SUCCESS, so the backend cannot show how a later copy ended.
        end = [each.ending for each in attempts if each.message.task_id == first.task_id][-1]
        did = f"{end.how} {end.value}" if end else "did not end"
        reason = f"{when}each copy should return the page's links, but the last one {did}"
        require(did == f"returned {LINKS!r}", reason)

    _at_once(caller, [name := _new_name(caller)] * MANY, "copies of one order")
    _is_charged(name, 1, f"when it is sent {MANY} times at once, ")

    _order(caller, "gone ok", name := _new_name(caller))
    when = "when a failed order is resent, "
    _is_fetched(caller.wait_for(URL, caller["crawl"].delay(name, URL).id), when)
    _is_charged(name, 1, when)


def one_order(caller: Caller) -> None:
    """Check one healthy order. The reason follows a crash test's account of what it did."""
    _is_fetched(_order(caller, "ok", name := _new_name(caller)))
    _is_charged(name, 1)


def kills(caller: Caller) -> None:
    for answers, when in [
        ("kill kill ok", "when its process is killed twice, "),
        (f"kill {'down ' * len(LIMITS)}kill ok", "with two kills and five retries, "),
    ]:
        _is_fetched(_order(caller, answers, name := _new_name(caller)), when)
        _is_charged(name, 1, when)

    # The page answers in the end, so that a task which would loop for ever does not.
    when = f"when a page kills the process {MOST_REQUESTS} times in a row, "
    order = _order(caller, "kill " * MOST_REQUESTS + "ok", name := _new_name(caller))
    require(
        len(order.answers) <= MOST_REQUESTS,
        f"{when}it should be requested {MOST_REQUESTS} times at most, but the task came back again."
        " Count its deliveries",
    )
    reason = f"{when}the task should fail, but the backend says {order.stored}"
    require(order.stored.state == "FAILURE", reason)
    _is_charged(name, 0, when)
    _is_fetched(_order(caller, "ok", name), when := "when a failed order is resent, ")
    _is_charged(name, 1, when)


def a_deploy(caller: Caller) -> None:
    waiting = caller["crawl"].delay("order-1", _script(URL, "busy ok"))
    running = caller["crawl"].delay("order-2", _script(OTHER_URL, "hold kill ok"))
    site.wait_until_held(OTHER_URL)
    workers.signal("SIGKILL")
    workers.wait_until_gone()
    workers.start("new")
    for name, url, sent, doing in [
        ("order-1", URL, waiting, "waiting to retry"),
        ("order-2", OTHER_URL, running, "running"),
    ]:
        when = f"for an order that was {doing} when its worker was killed, "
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
    require(
        isinstance(caller.names.get("crawl"), Task),
        "this is checked once there is a task named `crawl`",
    )


def _situation(name: str, check: Step, first: Step = _needs_the_task, **options: Any) -> Situation:
    promises = [must.not_swallow_a_retry, must.send_one_retry_at_a_time]
    options.setdefault("most_attempts", Situation.most_attempts)
    return situation(name, first, check, promises=promises, expects_a_task=False, **options)


whole_task = Exercise(
    situations=[
        _situation("1. The result", a_healthy_site, _says_how_to_begin),
        _situation("2. Narrow errors", errors_that_last),
        _situation("3. Backoff with jitter", an_outage, most_attempts=10 * ORDERS_FOR_THE_RANGE),
        _situation("4. Retry-After", a_busy_site, most_attempts=32),
        _situation("5. A request timeout", a_site_that_hangs, most_attempts=16),
        _situation("6. A real FAILURE", retries_that_run_out, most_attempts=72),
        _situation("6. In a chain", a_chain, most_attempts=24),
        _situation("7. One bill", repeats, most_attempts=80),
        _situation(
            "7. A second copy at every step",
            one_order,
            faults=("duplicate", "rival"),
            most_attempts=40,
        ),
        _situation("8. A killed process", kills, most_attempts=40),
        _situation("8. A deploy", a_deploy, most_attempts=24, options="--hostname old"),
        _situation("8. A kill at every step", one_order, faults=("kill",), most_attempts=24),
    ],
)
