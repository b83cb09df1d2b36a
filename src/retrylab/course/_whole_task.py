"""The scenarios of "Write one from nothing". Each assumes only the promises before its own."""

from retrylab.cells.workers import workers
from retrylab.course._customer import LINKS, OTHER_URL, URL, Broken, Customer, Order, require
from retrylab.crawler import site
from retrylab.draw.names import counted

LIMITS = [30, 60, 120, 240, 480]  # of the wait before each retry
LONGEST_WAIT = 600
MOST_REQUESTS = len(LIMITS) + 1
_LEEWAY = 0.5  # seconds between working out an `eta` and sending it

# The waits are random, so these set how often a right answer fails. Three orders wait alike once
# in 10**18 gradings. One order's waits all stay within 150 s with a chance of at most
# 151/241 * 151/481, and those of fourteen about once in 8 * 10**9. Most take one order to show it.
ORDERS_ALIKE = 3
ORDERS_TO_GROW = 14
BEYOND_LINEAR = 150  # the last wait, were 30 s added each time


def _is_fetched(order: Order, when: str) -> None:
    stored = order.stored
    require(
        (stored.state, stored.value) == ("SUCCESS", repr(LINKS)),
        f"{when}, the backend says {stored}, not SUCCESS with the page's links",
    )


def _fails_with(order: Order, error: str, when: str) -> None:
    stored = order.stored
    require(
        (stored.state, stored.value.partition(":")[0]) == ("FAILURE", error),
        f"{when}, the backend says {stored}, not FAILURE {error}",
    )


def _is_requested(order: Order, times: int, when: str) -> None:
    asked = counted(len(order.answers), "time")
    require(len(order.answers) == times, f"{when}, the page was requested {asked}, not {times}")


def _is_retried(order: Order, times: int, when: str) -> None:
    require(order.waits, f"{when}, no retry was sent, and the backend says {order.stored}")
    _is_fetched(order, when)
    sent = len(order.waits)
    require(sent == times, f"{when}, the number of retries was {sent}, not {times}")


def _is_charged(order: Order, times: int, when: str) -> None:
    charged = counted(order.charges, "time")
    require(order.charges == times, f"{when}, the order was charged {charged}, not {times}")


def _backs_off(order: Order, when: str) -> None:
    for number, (wait, limit) in enumerate(zip(order.waits, LIMITS, strict=False), start=1):
        require(
            wait <= limit + _LEEWAY,
            f"{when}, retry {number} waits {wait:.0f} s, and its limit is {limit} s",
        )


def a_healthy_site(customer: Customer) -> None:
    for when in ("on a healthy site", "for a second order of the same URL"):
        order = customer.order("ok")
        _is_fetched(order, when)
        _is_requested(order, 1, when)


def errors_that_last(customer: Customer) -> None:
    for answer, error in {"gone": "NotFound", "garbled": "ValueError"}.items():
        when = f"for a page that is {answer}"
        order = customer.order(f"{answer} ok")
        _is_requested(order, 1, when)
        _fails_with(order, error, when)


def an_outage(customer: Customer) -> None:
    when = "with the site down once"
    _is_retried(order := customer.order("down ok"), 1, when)
    _backs_off(order, when)
    when = "with the site down five times"
    seen: list[tuple[float, ...]] = []
    for _ in range(ORDERS_TO_GROW):
        _is_retried(order := customer.order("down " * len(LIMITS) + "ok"), len(LIMITS), when)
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
    raise Broken(f"in {len(seen)} orders no wait was over {BEYOND_LINEAR} s: double the limit")


def a_busy_site(customer: Customer) -> None:
    asks: list[float | str] = [120, 45, "300", "7200"]
    for asked in asks:
        when = f"with a `retry_after` of {asked!r}"
        _is_retried(order := customer.order("busy ok", retry_after=asked), 1, when)
        [wait], due = order.waits, min(int(asked), LONGEST_WAIT)
        require(
            due - _LEEWAY <= wait <= 1.25 * due + 5,
            f"{when}, the retry waits {wait:.0f} s, not {due} s",
        )


def a_site_that_hangs(customer: Customer) -> None:
    # A slow page comes first, since a request with no timeout would never return from a hang.
    for answer, timeout in {"slow": 0.1, "hang": 0.2}.items():
        when = f"with `timeout={timeout}`"
        customer.script(f"{answer} ok", seconds=0.15)
        name = customer.new_order()
        order = customer.outcome(name, customer.crawl.delay(name, URL, timeout=timeout))
        require(
            "slow" not in order.answers,
            f"{when}, the request waited for a slower page: pass `timeout` on to `site.get`",
        )
        _is_retried(order, 1, f"{when} and no answer")
        _backs_off(order, f"{when} and no answer")


def retries_that_run_out(customer: Customer) -> None:
    for answers, error, when in [
        ("down", "SiteDown", "with a site that stays down"),
        ("busy", "RateLimited", "with a site that stays busy"),
        ("busy down busy down", "SiteDown", "with a site that is busy and down by turns"),
    ]:
        order = customer.order(answers)
        _is_requested(order, MOST_REQUESTS, when)
        _fails_with(order, error, when)
    _is_retried(customer.order("down ok"), 1, "for a later order of the same URL")


def a_chain(customer: Customer) -> None:
    for answers, runs in {"down ok": 1, "gone": 0}.items():
        when = f"after a `crawl` whose page was {answers.replace(' ', ', then ')}"
        customer.script(answers)
        customer.script("ok", OTHER_URL)
        first = customer.crawl.si(customer.new_order(), URL)
        tail = (first | customer.crawl.si(customer.new_order(), OTHER_URL)).delay()
        customer.settle()
        ran = site.requests(OTHER_URL)
        require(ran == runs, f"{when}, the next task ran {counted(ran, 'time')}, not {runs}")
        state = "SUCCESS" if runs else "FAILURE"
        require(tail.state == state, f"{when}, the chain's state is {tail.state}, not {state}")


def repeats(customer: Customer) -> None:
    _is_charged(customer.order("ok"), 1, "on a healthy site")
    _is_charged(customer.order("busy ok"), 1, "for a second order of the same URL")
    for answer in ("gone", "garbled", "down"):
        _is_charged(customer.order(answer), 0, "for a page that was never fetched")

    name = customer.new_order()
    customer.script("ok")
    customer.outcome(name, first := customer.crawl.delay(name, URL))
    for task_id, when in [
        (first.id, "when its message was delivered again, 50 minutes later"),
        (None, "when `delay` was called for it again, 50 minutes later"),
    ]:
        again = customer.crawl.apply_async([name, URL], task_id=task_id, countdown=3000)
        _is_charged(order := customer.outcome(name, again), 1, when)
        _is_fetched(order, when)

    name = customer.new_order()
    customer.script("gone ok")
    for _ in range(2):
        order = customer.outcome(name, customer.crawl.delay(name, URL))
    _is_fetched(order, "when a failed order was replayed")
    _is_charged(order, 1, "when a failed order was replayed")


def one_order(customer: Customer) -> None:
    """For a crash test, which says what it did to the order."""
    order = customer.order("ok")
    _is_fetched(order, "in the end")
    _is_charged(order, 1, "in the end")


def kills(customer: Customer) -> None:
    when = "when its process was killed twice"
    _is_fetched(order := customer.order("kill kill ok"), when)
    _is_charged(order, 1, when)

    # The page relents in the end, so that a task which would loop for ever does not.
    when = "for a page that kills every time"
    order = customer.order("kill " * MOST_REQUESTS + "ok")
    require(
        len(order.answers) <= MOST_REQUESTS,
        f"{when}, the task was still coming back after {MOST_REQUESTS} kills: count its deliveries",
    )
    require(
        order.stored.state == "FAILURE", f"{when}, the backend says {order.stored}, not FAILURE"
    )
    _is_charged(order, 0, when)
    _is_fetched(customer.order("ok"), "for a later order of the same URL")


def a_deploy(customer: Customer) -> None:
    customer.script("busy ok", retry_after=120)
    customer.script("hold ok", OTHER_URL)
    waiting, running = customer.new_order(), customer.new_order()
    orders = [
        (waiting, customer.crawl.delay(waiting, URL), URL, "waiting to retry"),
        (running, customer.crawl.delay(running, OTHER_URL), OTHER_URL, "running"),
    ]
    site.wait_until_held(OTHER_URL)
    workers.signal("SIGKILL")
    workers.wait_until_gone()
    workers.start("new")
    for name, result, url, doing in orders:
        when = f"for an order that was {doing} when its worker was killed"
        _is_fetched(order := customer.outcome(name, result, url), when)
        _is_charged(order, 1, when)
