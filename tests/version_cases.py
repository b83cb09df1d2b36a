"""The experiments behind book/versions.md. What a caller prints is the cell of its row."""

from dataclasses import replace
from textwrap import dedent

from retrylab.grading.experiment import Experiment

WORKER_NAMES = """\
import time
from celery import Celery, chain, chord
from celery.exceptions import Ignore, Reject, TaskPredicate
from retrylab.crawler import SiteDown, mark_failed, site

URL = "https://example.com/a"
"""

CALLER_NAMES = """\
from contextlib import suppress
from celery.exceptions import TimeoutError
from celery.result import ResultSet
from retrylab.record.describe import describe
from retrylab.testing.lab import current_lab

def trace():
    settle()
    return current_lab().reader.read()

def stored(result):
    settle()
    fresh = app.AsyncResult(result.id)
    ended = fresh.state in ("SUCCESS", "FAILURE")
    return f"{fresh.state} {describe(fresh.result)}" if ended else fresh.state

def runs():
    count = len(trace().attempts)
    return f"{count} run{'s' * (count != 1)}"

def delays():
    return ", ".join(f"{retry.delay:g} s" for retry in trace().retries) or "no retry"

site.script(URL, "down", "ok")
"""

RESULT = "print(stored(crawl.delay()))"
RESULT_AND_RUNS = "print(stored(crawl.delay()), runs(), sep=', ')"
DELAYS = "crawl.delay(); print(delays())"


def case(*code, caller=RESULT, options=""):
    return Experiment(
        WORKER_NAMES + "".join(map(dedent, code)), CALLER_NAMES + dedent(caller), options
    )


def cold_shutdown(settings):
    return case(
        task("site.get(url)", settings),
        caller="""
        site.script(URL, "hold")
        result = crawl.delay()
        site.wait_until_held(URL)
        workers.signal("SIGQUIT")
        workers.wait_until_gone()
        print(result.state, "put back" if redis_client.llen("celery") else "lost", sep=", ")
        """,
    )


def task(body, settings=""):
    lines = dedent(body).strip("\n").splitlines()
    head = f"@app.task(bind=True, {settings})\ndef crawl(self, url=URL):\n"
    return head + "".join(f"    {line}\n" for line in lines)


def retrying(call):
    return task(f"""
        try:
            site.get(url)
        except SiteDown as err:
            self.{call}
        return "done"
    """)


def under_broad_handler(call="retry(countdown=0.1)", guard="()", handler='return "gave up"'):
    """`except ()` catches nothing, so by default there is no guard."""
    return task(
        f"""
        try:
            try:
                site.get(url)
            except SiteDown:
                self.{call}
            return "done"
        except {guard}:
            raise
        except Exception:
            {handler}
        """,
        "max_retries=2",
    )


def limited(settings):
    body = """
        try:
            time.sleep(15)
        except Exception:
            return "gave up"
    """
    return task(body, settings)


def waiting_for_child(arguments=""):
    child = "@app.task\ndef child():\n    return 'done'\n"
    return child + task(f"return child.delay().get({arguments})")


def on_one_thread(prefetch):
    """The six take under two seconds, or else about ten seconds each."""
    setting = f"app.conf.worker_prefetch_multiplier = {prefetch}\n"
    caller = """
        results = ResultSet([crawl.delay() for _ in range(6)], app=app)
        with suppress(TimeoutError):
            results.get(timeout=8)
        print("runs them" if results.ready() else "stalls")
    """
    code = task("time.sleep(0.2)", "acks_late=True")
    return replace(case(setting, code, caller=caller, options="--pool threads"), settles=False)


def slow_chord(setting):
    return case(
        f"app.conf.result_expires = 600\n{setting}",
        task("site.get(url)"),
        caller="""
            header = [crawl.s("header"), crawl.s("header").set(countdown=900)]
            state = stored(chord(header)(crawl.si("body")))
            assert site.requests("header") == 2
            print(state, "the body runs" if site.requests("body") else "no body runs", sep=", ")
        """,
        options="--skip-delays",
    )


def ignored_first_task(settings):
    return case(
        task("site.get(url)", f"ignore_result=True, {settings}"),
        "@app.task\ndef index(result): ...\n",
        caller="print(stored(chain(crawl.s(), index.s())()).partition(':')[0])",
    )


SWALLOWS = under_broad_handler()
RETURNS = task("return 'done'")
ALWAYS_DOWN = "site.script(URL, 'down'); "
HELD_STATE = """
    site.script(URL, "hold")
    result = crawl.delay()
    site.wait_until_held(URL)
    print(result.state)
    site.release(URL)
"""

DIFFERENCES = {
    # First, so that the other cases run while it waits.
    "Six short acks_late tasks on one thread, with worker_prefetch_multiplier=1": on_one_thread(1),
    "The same with worker_prefetch_multiplier=0": on_one_thread(0),
    "retry(5), in a task called with keyword arguments": case(
        retrying("retry(5)"),
        caller="print(stored(crawl.delay(url=URL)).removeprefix('FAILURE TypeError: '))",
    ),
    "State after Reject(requeue=False)": case(
        task("raise Reject('no', requeue=False)", "acks_late=True"),
        caller="print(stored(crawl.delay()).split()[0])",
    ),
    'State after retry(countdown="5"), which cannot be sent': case(
        retrying("retry(countdown='5')"),
        caller="print(stored(crawl.delay()).split()[0], delays(), sep=', ')",
    ),
    "A task that is always killed, with retry_on_worker_lost and max_retries=2": case(
        task("site.get(url)", "retry_on_worker_lost=True, max_retries=2"),
        caller="""
            site.script(URL, "kill")
            print(stored(crawl.delay()).split()[0], runs(), sep=", ")
        """,
        options="--skip-delays",
    ),
    "Result of a swallowed retry, on the SQLite backend": case(
        "app.conf.result_backend = 'db+sqlite:///results.db'\n",
        SWALLOWS,
        caller="print(stored(crawl.delay()).removeprefix('SUCCESS '))",
    ),
    "A chord's body, when one header task swallows a retry and another is still running": case(
        SWALLOWS,
        "@app.task\ndef sibling():\n    site.get('slow')\n",
        "@app.task\ndef body(results):\n    site.get('body')\n",
        caller="""
            site.script("slow", "hold")
            chord([sibling.s(), crawl.s()])(body.s())
            settle()
            print("starts early" if site.requests("body") else "waits")
            site.release("slow")
        """,
        options="--concurrency 2",
    ),
    "Delays with retry_backoff=0.1 and no jitter": case(
        task(
            "site.get(url)",
            "autoretry_for=[SiteDown], max_retries=2, retry_backoff=0.1, retry_jitter=False",
        ),
        caller=ALWAYS_DOWN + DELAYS,
    ),
    "State of a revoked task whose countdown has not run out": case(
        RETURNS,
        caller="""
            result = crawl.apply_async(countdown=60)
            settle()
            assert app.control.revoke(result.id, reply=True, limit=1, timeout=15)
            print(stored(result))
        """,
    ),
    "Result with task_ignore_result set on the worker only": case(
        "app.conf.task_ignore_result = True\n",
        RETURNS,
        caller="""
            web = Celery(broker=app.conf.broker_url, backend=app.conf.result_backend)

            @web.task(name=crawl.name, shared=False)
            def same_task(): ...

            print("not stored" if stored(same_task.delay()) == "PENDING" else "stored")
        """,
    ),
}

PITFALLS = {
    "State of an id that was never sent": case(
        RETURNS, caller="print(app.AsyncResult('mistyped').state)"
    ),
    "State of a running task": case(task("site.get(url)"), caller=HELD_STATE),
    "State of a running task, with track_started": case(
        task("site.get(url)", "track_started=True"), caller=HELD_STATE
    ),
    "get() inside a task": case(
        waiting_for_child("timeout=15"), caller="print(stored(crawl.delay()).partition(':')[0])"
    ),
    "The same with disable_sync_subtasks=False, and one process": case(
        waiting_for_child("timeout=1, disable_sync_subtasks=False")
    ),
    "get() on an ignored result, and then its state": case(
        task("return 'done'", "ignore_result=True"),
        caller="result = crawl.delay(); print(result.get(timeout=15), stored(result), sep=', ')",
    ),
    "How long a result is kept": case(
        RETURNS,
        caller="""
            key = f"celery-task-meta-{crawl.delay().id}"
            settle()
            print(round(redis_client.ttl(key) / 3600), "hours")
        """,
    ),
    "A retry under except Exception": case(SWALLOWS, caller=RESULT_AND_RUNS),
    "The same with the guard": case(
        under_broad_handler(guard="TaskPredicate"), caller=RESULT_AND_RUNS
    ),
    "A retry in an except clause beside the broad one": case(
        task("""
            try:
                site.get(url)
                return "done"
            except SiteDown:
                self.retry(countdown=0.1)
            except Exception:
                return "gave up"
        """),
        caller=RESULT_AND_RUNS,
    ),
    "retry(5)": case(
        retrying("retry(5)"),
        caller="print(stored(crawl.delay(URL)).partition(':')[0], delays(), sep=', ')",
    ),
    "Delay of retry(timeout=5)": case(retrying("retry(timeout=5)"), caller=DELAYS),
    "SADD before the work, and then a retry": case(
        task("""
            if not redis_client.sadd("seen", url):
                return "skipped"
            try:
                site.get(url)
            except SiteDown:
                self.retry(countdown=0.1)
            return "fetched"
        """)
    ),
    "autoretry_for around a broad handler": case(
        task(
            """
            try:
                site.get(url)
            except Exception:
                return "gave up"
            """,
            "autoretry_for=[SiteDown]",
        ),
        caller=RESULT_AND_RUNS,
    ),
    "Delay of autoretry_for with no countdown": case(
        task("site.get(url)", "autoretry_for=[SiteDown]"), caller=DELAYS
    ),
    "A soft time limit under except Exception, on prefork": case(limited("soft_time_limit=1")),
    "A hard time limit under except Exception, on gevent": case(
        limited("time_limit=1"), options="--pool gevent"
    ),
    "Retries run out, with exc=": case(
        retrying("retry(exc=err, countdown=0.1)"),
        caller=ALWAYS_DOWN + "print(stored(crawl.delay()).partition(':')[0])",
    ),
    "Retries run out, without exc=": case(
        retrying("retry(countdown=0.1)"), caller=ALWAYS_DOWN + RESULT
    ),
    "A handler that retries a caught Retry, with max_retries=2": case(
        under_broad_handler(handler="self.retry(countdown=0.1)"),
        caller=ALWAYS_DOWN + "crawl.delay(); print(runs())",
    ),
    "The task after a swallowed retry in a chain": case(
        SWALLOWS,
        "@app.task\ndef index(result):\n    site.get('index')\n",
        caller="chain(crawl.s(), index.s())(); settle(); print(site.requests('index'), 'runs')",
    ),
    "A chord whose header outlasts result_expires": slow_chord(""),
    "A chord that outlasts result_expires, but not result_chord_expires": slow_chord(
        "app.conf.result_chord_expires = 3600\n"
    ),
    "A chain whose first task is ignored, and raises": ignored_first_task(""),
    "The same with store_errors_even_if_ignored": ignored_first_task(
        "store_errors_even_if_ignored=True"
    ),
    "State of such a task, after a retry that succeeds": case(
        task(
            "site.get(url)",
            "ignore_result=True, store_errors_even_if_ignored=True, autoretry_for=[SiteDown]",
        ),
        caller=RESULT_AND_RUNS,
        options="--skip-delays",
    ),
    "A chain whose first task raises Ignore": case(
        task("raise Ignore()"), caller="print(stored(chain(crawl.s(), crawl.si())()))"
    ),
    "A running task after a cold shutdown": cold_shutdown(""),
    "The same with acks_late": cold_shutdown("acks_late=True"),
    "Calls of on_failure, and of task_failure, at a hard time limit": case(
        """
        from celery.signals import task_failure

        @task_failure.connect
        def hear(**details):
            redis_client.incr("signals")

        def on_failure(*details):
            redis_client.incr("hooks")
        """,
        task("time.sleep(60)", "time_limit=0.5, on_failure=on_failure"),
        caller="""
        crawl.delay(); settle(); workers.stop()
        print(*(redis_client.get(key) or 0 for key in ("hooks", "signals")), sep=", ")
        """,
    ),
    "An error callback, at a hard time limit": case(
        limited("time_limit=1"),
        "@app.task\ndef alert(request, exc, traceback):\n    redis_client.rpush('alerts', 1)\n",
        caller="""
            crawl.apply_async(link_error=alert.s())
            # The pool has one place, so this ends only when the killed process has been replaced.
            alert.delay(None, None, None).get(timeout=15)
            print(redis_client.llen("alerts") - 1, "runs")
        """,
    ),
    # apply() is what eager mode calls. The setting itself would forbid get() in every thread.
    "retry(timeout=5), run eagerly": case(
        retrying("retry(timeout=5)"), caller="print(repr(crawl.apply().result))"
    ),
    "A task that overruns its time limit, run eagerly": case(
        task("time.sleep(0.5)\nreturn 'done'", "soft_time_limit=0.1, time_limit=0.2"),
        caller="print(repr(crawl.apply().result))",
    ),
    "An unregistered task": case(RETURNS, caller="print(stored(app.send_task('missing')))"),
}

CASES = DIFFERENCES | PITFALLS
