"""Each line of the model task: how to take it away, and the scene that shows the difference."""

from collections.abc import Callable
from dataclasses import dataclass

from faults import scenes
from faults.deployment import DEADLINE, SHORT_WAITS, Deployment, edited

PATIENCE = 6  # seconds. Load can make a run look stuck, so this is only for runs that should be

Edit = tuple[str, str]


@dataclass(frozen=True)
class Line:
    scene: Callable
    stack: str
    removal: list[Edit]
    setup: tuple[Edit, ...] = ()  # made with and without the line
    options: tuple[str, ...] = ()  # the worker's


def play(line, folder, servers, is_removed):
    """Run the line's scene, and return its outcomes."""
    source = edited(*line.setup, *(line.removal if is_removed else ()))
    with Deployment(folder, line.stack, servers[line.stack], source) as run:
        run.workers.options = line.options
        run.start()
        outcome = line.scene(run, PATIENCE if is_removed else DEADLINE)
    return outcome if isinstance(outcome, tuple) else (outcome,)


def _setting(name):
    return [(f"app.conf.{name} =", "_ =")]


def _added(code):
    return ("@app.task(", f"{code}\n@app.task(")


def _unguarded(comment):
    return [(f"with suppress(RedisError):{comment}", f"if True:{comment}")]


SOFT_LIMIT = ("time_limit = 60", "time_limit = 2")
HARD_LIMIT = ("time_limit = 90", "time_limit = 4")
SWALLOWS_EVERYTHING = _added("""
def get(*args, get=site.get, **options):
    while True:
        with suppress(Exception):
            return get(*args, **options)
site.get = get""")
ROUTED = _added('app.conf.task_routes = {"model_task.crawl": {"queue": "other"}}')
IN_A_CALLER = _added("""
import sys
if sys.argv[0].endswith("caller.py"):
    app.conf.result_backend_always_retry = False""")
NO_HEADER = "with suppress(TypeError, ValueError):\n        return float"

# Each key is the first cell of a row of book/production-settings.md.
LINES = {
    "task_acks_late": Line(scenes.worker_killed, "redis", _setting("task_acks_late")),
    "task_reject_on_worker_lost": Line(
        scenes.child_killed, "redis", _setting("task_reject_on_worker_lost")
    ),
    "task_soft_time_limit": Line(
        scenes.hang_with_backend_down,
        "django-db",
        [*_setting("task_soft_time_limit"), HARD_LIMIT],
        (SOFT_LIMIT,),
    ),
    "task_time_limit": Line(
        scenes.soft_limit_swallowed,
        "redis",
        _setting("task_time_limit"),
        (SOFT_LIMIT, HARD_LIMIT, SWALLOWS_EVERYTHING),
    ),
    "result_backend_always_retry": Line(
        scenes.backend_down, "redis", _setting("result_backend_always_retry")
    ),
    "False, in a caller": Line(
        scenes.state_with_backend_down, "redis", [("retry = False", "retry = True")], (IN_A_CALLER,)
    ),
    "result_backend_max_retries": Line(
        scenes.backend_down, "sqlalchemy", _setting("result_backend_max_retries")
    ),
    "confirm_publish": Line(scenes.publish_lost, "classic", _setting("broker_transport_options")),
    "worker_prefetch_multiplier": Line(
        scenes.retries_waiting, "classic", _setting("worker_prefetch_multiplier")
    ),
    "x-queue-type": Line(scenes.retries_waiting, "quorum", [("queue_arguments=quorum", "")]),
    'type="topic"': Line(scenes.retries_waiting, "quorum", [(', type="topic"', "")]),
    "x-delivery-limit": Line(scenes.reconnects, "quorum", [(', "x-delivery-limit": -1', "")]),
    "task_default_queue": Line(scenes.healthy, "quorum", _setting("task_default_queue")),
    "task_create_missing_queue_exchange_type": Line(
        scenes.retries_waiting,
        "quorum",
        _setting("task_create_missing_queue_exchange_type"),
        (ROUTED,),
        ("-Q", "other"),
    ),
    "key=order": Line(scenes.sent_twice, "redis", [(", key=order", "")]),
    "timeout=timeout": Line(
        scenes.request_hangs, "redis", [(", timeout=timeout", ""), SOFT_LIMIT], (SHORT_WAITS,)
    ),
    "max_retries=5": Line(
        scenes.always_down, "redis", [("max_retries=5", "max_retries=None")], (SHORT_WAITS,)
    ),
    "requeue=True": Line(
        scenes.retry_unsent,
        "classic",
        [("raise Reject(unsent.reason, requeue=True)", "raise unsent")],
    ),
    "incr(deliveries) > 3": Line(
        scenes.always_killed, "redis", [("redis_client.incr(deliveries) > 3", "False")]
    ),
    "ex=86400": Line(scenes.counter_after_a_failure, "redis", [(", ex=86400", "")]),
    "delete(deliveries)": Line(
        scenes.delivered_four_times, "redis", [("redis_client.delete(deliveries)", "pass")]
    ),
    "suppress(RedisError), first": Line(scenes.counter_down, "redis", _unguarded("  # an")),
    "suppress(RedisError), second": Line(scenes.counter_down, "redis", _unguarded("\n")),
    "socket_timeout=2": Line(
        scenes.counter_silent, "redis", [("socket_timeout=2", "socket_timeout=None")]
    ),
    "2**self.request.retries": Line(
        scenes.fourth_retry, "redis", [(" * 2**self.request.retries", "")]
    ),
    "random.uniform": Line(
        scenes.ten_retries, "redis", [("random.uniform(limit / 2, limit)", "limit")]
    ),
    "limit / 2": Line(
        scenes.forty_short_retries,
        "quorum",
        [("limit / 2", "0")],
        (("FIRST_BACKOFF = 30", "FIRST_BACKOFF = 2"),),
    ),
    "max(backoff, …)": Line(
        scenes.asks_for("0"), "redis", [("max(backoff, retry_after(err))", "retry_after(err)")]
    ),
    "LONGEST_WAIT": Line(
        scenes.asks_for("7200"), "redis", [("LONGEST_WAIT = 600", "LONGEST_WAIT = 10**9")]
    ),
    "float(header)": Line(scenes.asks_for("90.5"), "redis", [("return float(header)", "pass")]),
    "parsedate_tz(header)": Line(
        scenes.asks_for_a_date, "redis", [("return mktime_tz(", "mktime_tz(")]
    ),
    "suppress(TypeError, ValueError)": Line(
        scenes.asks_for(None), "redis", [(NO_HEADER, "if True:\n        return float")]
    ),
    "OverflowError": Line(
        scenes.asks_for("Mon, 01 Jan 99999999999 00:00:00 GMT"), "redis", [(", OverflowError", "")]
    ),
    "task_revoked": Line(scenes.retry_expires, "redis", [("@task_revoked.connect", "")]),
    "task_unknown": Line(scenes.renamed, "redis", [("@task_unknown.connect", "")]),
    "task_failure": Line(scenes.page_gone, "redis", [("@task_failure.connect", "")]),
    "task_internal_error": Line(
        scenes.gone_with_backend_down, "django-db", [("@task_internal_error.connect", "")]
    ),
}

# The rows of "What no setting can prevent", which take nothing away.
LIMITS = {
    "Redis restarts, and a busy Celery 5.7.0 worker may exit with AttributeError": Line(
        scenes.redis_restarts_under_a_worker, "redis", []
    ),
    "Redis restarts while an order is queued": Line(
        scenes.redis_restarts_with_an_order_queued, "redis", []
    ),
    "Redis comes back empty, and the worker that held a waiting retry is killed": Line(
        scenes.redis_comes_back_empty, "redis", []
    ),
    "A connection is cut as Redis hands a message to a worker": Line(
        scenes.handover_cut, "redis", []
    ),
    "The Redis backend is down as a sweep resends an order to RabbitMQ": Line(
        scenes.sweep_with_backend_down, "classic", []
    ),
    "The broker is down, and a sweep has one order to resend and one to report": Line(
        scenes.sweep_with_broker_down, "redis", []
    ),
    "PostgreSQL is unreachable as a task ends, on django-db": Line(
        scenes.backend_down, "django-db", []
    ),
    "The backend stays down for longer than the task's time limits": Line(
        scenes.backend_down_past_the_limits, "redis", [], (SOFT_LIMIT, HARD_LIMIT)
    ),
}
