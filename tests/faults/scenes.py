"""Short directed runs. Each stages one fault on a deployment, and returns what came of the order.

`patience` is how many seconds a scene waits for something that, without a safeguard, never comes.
"""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest

from faults.deployment import Refused

ORDER = "order-1"
PREFETCH = 8  # Celery's default for two pool processes


def _ending(run):
    run.finish()
    return _outcome(run)


def _outcome(run):
    [charges], is_alerted = run.ask("charges", ORDER), ORDER in run.alerted()
    if charges:
        charged = "charged once" if charges == 1 else f"charged {charges} times"
        return f"{charged}, with a false alert" if is_alerted else charged
    return "reported as failed" if is_alerted else "lost"


def _is_settled(run):
    return run.is_charged(ORDER) or ORDER in run.alerted()


def _outcome_or_stuck(run, patience):
    return _outcome(run) if run.within(patience, lambda: _is_settled(run)) else "stuck"


def _send(run, answers, order=ORDER, retry_after=1, **options):
    run.ask("script", order, *answers.split(), retry_after=retry_after)
    return run.ask("send", order, **options)


def _logged(run, text, times=1):
    return len(re.findall(text, run.workers.log())) >= times


def _wait_for_log(run, text, times=1):
    run.wait(lambda: _logged(run, text, times), f"{text!r} in the log")


def _wait_for_request(run, order=ORDER, times=1):
    run.wait(lambda: run.ask("requests", order) >= times, f"a request for {order}")


def _ending_or_endless(run, answers, requests):
    _send(run, answers)
    run.wait(lambda: _is_settled(run) or run.ask("requests", ORDER) >= requests, "an end")
    return _outcome(run) if _is_settled(run) else "never gives up"


def worker_killed(run, patience):
    _send(run, "hang ok", timeout=None)
    _wait_for_request(run)
    for other in ("order-2", "order-3"):  # by their end, any early acknowledgement has been sent
        _wait_for_log(run, rf"{_send(run, 'ok', other)}\] succeeded")
    run.workers.running[0].kill()
    return _ending(run)


def child_killed(run, patience):
    _send(run, "kill ok")
    run.wait(lambda: _is_settled(run), "an end")
    return _ending(run)


def always_killed(run, patience):
    return _ending_or_endless(run, "kill", requests=5)


def always_down(run, patience):
    return _ending_or_endless(run, "down", requests=8)


def healthy(run, patience):
    _send(run, "ok")
    return _outcome_or_stuck(run, patience)


def page_gone(run, patience):
    _send(run, "gone")
    return _ending(run)


def renamed(run, patience):
    run.ask("send_as", "model_task.old_name", ORDER)
    _wait_for_log(run, "unregistered task")
    return _ending(run)


def retry_expires(run, patience):
    _send(run, "down ok", expires=14)  # the first backoff is at least 15 s
    _wait_for_log(run, "Discarding revoked task")
    return _ending(run)


def sent_twice(run, patience):
    _send(run, "ok")
    _send(run, "ok")
    return _ending(run)


def delivered_four_times(run, patience):
    for number in range(1, 5):
        _send(run, "ok", task_id="one-message")
        _wait_for_log(run, r"\] (succeeded|raised)", number)
    return _ending(run)


def counter_after_a_failure(run, patience):
    page_gone(run, patience)
    [key] = run.redis.client.keys("deliveries:*")
    return "the counter expires" if run.redis.client.ttl(key) > 0 else "the counter stays"


def request_hangs(run, patience):
    _send(run, "hang ok", timeout=0.2)
    run.wait(lambda: _is_settled(run), "an end")
    return _ending(run)


def soft_limit_swallowed(run, patience):
    _send(run, "hang", timeout=None)
    _wait_for_log(run, "Soft time limit")
    return _outcome_or_stuck(run, patience)


def hang_with_backend_down(run, patience):
    run.links["backend"].is_down = True
    _send(run, "hang", timeout=None)
    _wait_for_log(run, "time limit")
    return _ending(run)


def gone_with_backend_down(run, patience):
    run.links["backend"].is_down = True
    return page_gone(run, patience)


def backend_down(run, patience):
    return _backend_down_until(run, lambda: _logged(run, "Failed operation", 6) or run.alerted())


def backend_down_past_the_limits(run, patience):
    return _backend_down_until(run, lambda: _logged(run, r"MainProcess\] Failed operation"))


def _backend_down_until(run, condition):
    run.links["backend"].is_down = True
    run.links["backend"].cut()
    _send(run, "ok")
    run.wait(condition, "the write to fail")
    run.links["backend"].is_down = False
    return _ending(run)


def state_with_backend_down(run, patience):
    run.workers.stop(grace=30)
    run.redis.kill()
    with ThreadPoolExecutor() as threads:
        reading = threads.submit(run.ask, "state", "any-id")
        has_ended = run.within(patience, reading.done)
        run.redis.start()
    return "raises an error" if has_ended and reading.exception() else "blocks"


def counter_down(run, patience):
    run.links["counter"].is_down = True
    _send(run, "ok")
    return _ending(run)


def counter_silent(run, patience):
    run.links["counter"].is_silent = True
    _send(run, "ok")
    _wait_for_log(run, "received")
    return _outcome_or_stuck(run, patience)


def publish_lost(run, patience):
    _send(run, "ok", "order-2")  # opens the connection
    run.callers_link.lose_once(ORDER)
    _send(run, "ok")
    return _ending(run)


def retry_unsent(run, patience):
    run.links["broker"].loses = lambda data, is_reply: not is_reply and ORDER.encode() in data
    _send(run, "down ok")
    run.wait(lambda: _is_settled(run), "an end")
    return _ending(run)


def retries_waiting(run, patience):
    for number in range(PREFETCH):
        _send(run, "busy", f"order-busy{number}", retry_after=600)
    _wait_for_log(run, "Retry in", PREFETCH)
    return healthy(run, patience)


def reconnects(run, patience):
    blockers = ["order-2", "order-3"]  # keep both pool processes busy
    for order in blockers:
        _send(run, "hang ok", order, timeout=None)
        _wait_for_request(run, order)
    task_id = _send(run, "ok")
    for delivery in range(1, 22):
        _wait_for_log(run, rf"{task_id}\] received", delivery)
        run.links["broker"].cut()
    run.workers.running[0].kill()
    return _ending(run)


def _waits(run, answer, orders=1, **options):
    for number in range(orders):
        _send(run, f"{answer} ok", f"order-{number + 1}", **options)
    _wait_for_log(run, r"Retry in|ALERT|\] reject", orders)
    return [float(wait) for wait in re.findall(r"retry: Retry in ([\d.]+)s", run.workers.log())]


def _wait_among(run, ranges, answer="busy", **options):
    """Return the range, among the backoff's and these, that holds the first wait."""
    for wait in _waits(run, answer, **options)[:1]:
        for name, (low, high) in ({"15 to 30": (15, 30)} | ranges).items():
            if low <= wait <= high:
                return f"waits {name} s"
        return f"waits {wait:g} s"
    return _outcome(run)


def asks_for(header):
    return lambda run, patience: _wait_among(run, {}, retry_after=header)


def asks_for_a_date(run, patience):
    date = formatdate(time.time() + 500, usegmt=True)
    return _wait_among(run, {"up to 500": (31, 500)}, retry_after=date)


def fourth_retry(run, patience):
    return _wait_among(run, {"120 to 240": (120, 240)}, "down", retries=3)


def ten_retries(run, patience):
    return "all wait alike" if len(set(_waits(run, "down", 10))) == 1 else "their waits differ"


def forty_short_retries(run, patience):
    _waits(run, "down", 40)
    return (
        "some retries raise `ValueError`" if _logged(run, "ValueError") else "every retry is sent"
    )


def redis_restarts_under_a_worker(run, patience):
    def is_exiting():
        return _logged(run, "Unrecoverable error: AttributeError")

    run.workers.are_supervised = False
    # It does not exit every time, so repeat the outage.
    for outage in range(1, 21):
        task_id = _send(run, "ok", f"order-later{outage}", countdown=600)
        run.wait(lambda held=task_id: is_exiting() or _logged(run, held), "the worker to hold it")
        run.redis.kill()
        run.within(3, is_exiting)
        run.redis.start()
        if is_exiting():
            run.wait(lambda: run.workers.crashes, "the worker to exit")
            break
    _send(run, "ok")
    before = _outcome_or_stuck(run, 1)
    run.start()
    return before, _outcome_or_stuck(run, patience)


def redis_restarts_with_an_order_queued(run, patience):
    def restart(empty):
        run.workers.stop(grace=30)
        _send(run, "ok")
        run.redis.kill()
        run.redis.start(empty)
        run.start()
        return _ending(run)

    return restart(empty=True), restart(empty=False)


def _accepted(run, *answers):
    run.ask("script", ORDER, *answers, retry_after=600)
    run.ask("accept", ORDER)


def _before_and_after_a_sweep(run):
    before = _ending(run)
    run.start()
    run.ask("sweep")
    return before, _ending(run)


def redis_comes_back_empty(run, patience):
    _accepted(run, "busy", "ok")
    _wait_for_log(run, "Retry in")
    _wait_for_log(run, "received", 2)
    run.redis.kill()
    run.workers.stop(grace=0)
    run.redis.start(empty=True)
    run.start()
    return _before_and_after_a_sweep(run)


def handover_cut(run, patience):
    run.links["broker"].lose_once(ORDER, is_reply=True)
    _accepted(run, "ok")
    outcomes = _before_and_after_a_sweep(run)
    assert len(run.redis.dropped_in_handover()) == 1  # which the seeded runs rely on
    return outcomes


def sweep_with_backend_down(run, patience):
    run.ask("script", ORDER, "ok")
    run.ask("record", ORDER, sends=1)
    run.redis.kill()
    run.ask("sweep")
    run.redis.start()
    run.wait(lambda: _is_settled(run), "an end")
    return _ending(run)


def sweep_with_broker_down(run, patience):
    run.ask("record", "order-0", sends=1)
    run.ask("record", ORDER, sends=2)
    run.callers_link.is_down = True
    with pytest.raises(Refused, match="OperationalError"):
        run.ask("sweep")
    is_alerted = f"ALERT {ORDER!r}" in (run.folder / "caller.log").read_text()
    return "reported as failed" if is_alerted else "lost"
