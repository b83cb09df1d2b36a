"""The experiment behind each row of book/stacks.md. What its caller prints is the cell.

Cases with no options share a worker and its settings. One with options has a worker to itself.
"""

from version_cases import (
    ALWAYS_DOWN,
    DELAYS,
    HELD_STATE,
    RESULT_AND_RUNS,
    RETURNS,
    SWALLOWS,
    case,
    limited,
    retrying,
    task,
    under_broad_handler,
    waiting_for_child,
)

ALONE = "--concurrency 1"
TWO_PROCESSES = "--concurrency 2"
SKIPPING = "--skip-delays"

FETCH = "site.get(url)\nreturn 'done'"
EARLY = task(FETCH)
LATE = task(FETCH, "acks_late=True")
VISIT = "@app.task\ndef visit(*results, url='next'):\n    site.get(url)\n"
HOLD = "site.script(URL, 'hold', 'ok'); result = crawl.delay(); site.wait_until_held(URL)\n"
ERROR = "print(stored(crawl.delay()).partition(':')[0])"
TAKEN = "result = crawl.apply_async(countdown={}); workers.wait_until_taken(result)\n"
# The lab skips time only where nothing else can happen, so what it skipped had to be waited for.
FATE = """
story = trace()
if result.state != "SUCCESS":
    print("lost,", result.state)
elif not story.skipped_seconds:
    print("runs at once")
elif story.skipped_seconds <= 60:
    print("runs on time")
else:
    print(f"runs after {round(story.skipped_seconds / 3600)} hour")
"""


def script(*parts):
    return "\n".join(parts)


def printing_or_error(expression):
    return script(
        "try:",
        f"    print({expression})",
        "except Exception as error:",
        "    print(type(error).__name__)",
    )


def past_visibility_timeout(start):
    """The time really passes. The scan is the one that a worker makes every 100 s."""
    setting = "app.conf.broker_transport_options['visibility_timeout'] = 1\n"
    caller = script(
        start,
        "time.sleep(2)",
        "with app.connection() as connection:",
        "    if qos := getattr(connection.default_channel, 'qos', None):",
        "        qos.restore_visible()",
        "site.release(URL)",
        "print('delivered again' if len(trace().deliveries) > 1 else 'delivered once')",
    )
    return case(setting, LATE, caller=caller, options=ALONE)


def deploy(signal, code, start):
    caller = script(
        start,
        f"workers.signal({signal!r})",
        "site.release(URL)" if signal == "SIGTERM" else "",
        "workers.wait_until_gone()",
        "workers.start('new')",
        FATE,
    )
    return case(code, caller=caller, options=SKIPPING)


def counting(expression):
    caller = f"""
        with app.producer_or_acquire() as producer:
            crawl.apply_async(queue="unread", producer=producer)
            print({expression})
    """
    return case(RETURNS, caller=caller, options=ALONE)


def killing_its_process(settings):
    caller = """
        site.script(URL, "kill", "ok")
        print(stored(crawl.delay()).split()[0], runs(), sep=", ")
    """
    return case(task(FETCH, settings), caller=caller, options=ALONE)


PREFETCHED = HOLD + "result = crawl.delay('b'); workers.wait_until_taken(result)"
RETRY_WAITS = """\
result = crawl.delay()
while result.state == "PENDING":  # get() or settle() would skip the countdown
    time.sleep(0.05)
workers.wait_until_taken(result)
"""
RETRIES_IN_A_MINUTE = retrying("retry(countdown=60)")

BY_BROKER = {
    "A countdown longer than visibility_timeout": past_visibility_timeout(TAKEN.format(3600)),
    "An acks_late run longer than visibility_timeout": past_visibility_timeout(HOLD),
    "A killed child process, with acks_late": killing_its_process("acks_late=True"),
    "The same with reject_on_worker_lost": killing_its_process(
        "acks_late=True, reject_on_worker_lost=True"
    ),
    "A message after Reject(requeue=True)": case(
        "app.conf.worker_prefetch_multiplier = 1\n",
        task(
            """
            site.get(url)
            if url == URL and site.requests(URL) == 1:
                raise Reject(requeue=True)
            """,
            "acks_late=True",
        ),
        caller=script(
            HOLD,
            "crawl.delay('b'); site.release(URL)",
            "_, second, _ = trace().attempts",
            "print('front' if second.message.task_id == result.id else 'back', 'of the queue')",
        ),
        options=ALONE,
    ),
    "LLEN, with one message waiting": counting("redis_client.llen('unread')"),
    "The same, with kombu's queue_declare": counting(
        "producer.channel.queue_declare('unread', passive=True).message_count"
    ),
    "The same, once the queue is empty": case(
        RETURNS,
        caller=script(
            "crawl.apply_async(queue='emptied')",
            "channel = app.connection().channel()",
            "channel.queue_purge('emptied')",
            printing_or_error("channel.queue_declare('emptied', passive=True).message_count"),
        ),
        options=ALONE,
    ),
    "SIGTERM: a prefetched task": deploy("SIGTERM", EARLY, PREFETCHED),
    "SIGTERM: a waiting retry": deploy("SIGTERM", RETRIES_IN_A_MINUTE, RETRY_WAITS),
    "SIGQUIT: a running task": deploy("SIGQUIT", EARLY, HOLD),
    "SIGQUIT: a running acks_late task": deploy("SIGQUIT", LATE, HOLD),
    "SIGKILL: a running task": deploy("SIGKILL", EARLY, HOLD),
    "SIGKILL: a running acks_late task": deploy("SIGKILL", LATE, HOLD),
    "SIGKILL: a prefetched task": deploy("SIGKILL", EARLY, PREFETCHED),
    "SIGKILL: a waiting retry": deploy("SIGKILL", RETRIES_IN_A_MINUTE, RETRY_WAITS),
    "A lost connection, during an acks_late run": case(
        # Or the worker exits if it is back before RabbitMQ has freed its exclusive control queue.
        "app.conf.worker_enable_remote_control = False\n",
        LATE,
        caller=HOLD + "workers.disconnect(); site.release(URL); print(runs())",
        options=ALONE,
    ),
    "A task behind four countdowns, on one process": case(
        RETURNS,
        caller="""
            for _ in range(4):
                workers.wait_until_taken(crawl.apply_async(countdown=60))
            crawl.delay().get(timeout=120)
            print("waits for the first" if current_lab().namespace.skipped() else "runs at once")
        """,
        options=SKIPPING,
    ),
    "A countdown longer than consumer_timeout": case(
        "from kombu import Queue\n",
        "app.conf.task_queues = [Queue('celery', queue_arguments={'x-consumer-timeout': 300})]\n",
        RETURNS,
        caller=script(
            "result = crawl.apply_async(countdown=6)",
            "current_lab().settle(seconds=60)",
            "print('runs' if workers.running() else 'worker exits', result.state, sep=', ')",
        ),
        options=ALONE,
    ),
}

EXPIRES = "app.conf.result_expires = 1\n"
# Outside the lab, which would swap in a broker that works.
SEND_TO_NOWHERE = """\
import os, socket
from celery import Celery
from kombu.exceptions import OperationalError

closed = socket.socket()
closed.bind(("127.0.0.1", 0))  # the port is ours, and nothing listens on it
nowhere = f"127.0.0.1:{closed.getsockname()[1]}"
broker, backend = os.environ["ADDRESSES"].replace("localhost", nowhere).split()
if backend == "django-db":
    import django
    django.setup()
app = Celery(broker=broker, backend=backend)
app.conf.result_backend_transport_options = {"retry_policy": {"interval_max": 0.01}}
resends = []
policy = {"max_retries": 2, "errback": lambda error, wait: resends.append(error)}
try:
    app.signature("crawl").apply_async(retry=True, retry_policy=policy)
except (OperationalError, RuntimeError):
    print("used" if resends else "not used")
"""
# Or a CELERY_BROKER_URL would send it to a server that is not ours.
RUN_SEND_TO_NOWHERE = f"""\
import os, subprocess, sys
clean = {{name: value for name, value in os.environ.items() if not name.startswith("CELERY_")}}
backend = app.conf.result_backend
if backend.startswith("db+"):  # which is not on the broker's server, and stays up
    backend = "db+" + current_lab().namespace.postgres.url()
clean["ADDRESSES"] = f"{{app.conf.broker_url}} {{backend}}"
command = [sys.executable, "-c", {SEND_TO_NOWHERE!r}]
print(subprocess.check_output(command, env=clean, text=True, timeout=100))
"""


def chord_of(header, *code, before="", meanwhile=(), options=""):
    caller = f"""
        {before}
        try:
            chord([{header}])(visit.s())
        except NotImplementedError:
            print("no chords")
        else:
            {"; ".join([*meanwhile, "settle()"])}
            print("runs" if site.requests("next") else "never runs")
    """
    return case(*code, VISIT, caller=caller, options=options)


RELEASE_IN_ORDER = [
    "site.release(URL)",
    # This needs that attempt's process, so it starts once the attempt has reported.
    "site.script('after', 'hold')",
    "visit.delay(url='after')",
    "site.wait_until_held('after')",
    "site.release('after')",
    "site.release('slow')",
]
CLEANUP = "A result after result_expires"
BY_BACKEND = {
    "A result, read by another app": case(
        RETURNS,
        caller="""
            web = Celery(broker=app.conf.broker_url, backend=app.conf.result_backend)
            result = crawl.delay()
            settle()
            print(web.AsyncResult(result.id).state)
        """,
    ),
    "A new handle, after get()": case(
        RETURNS, caller="result = crawl.delay(); result.get(); print(stored(result).split()[0])"
    ),
    "A revoked task, during its countdown": case(
        RETURNS,
        caller="""
            result = crawl.apply_async(countdown=60)
            settle()
            assert app.control.revoke(result.id, reply=True, limit=1, timeout=30)
            print(stored(result))
        """,
    ),
    CLEANUP: case(
        EXPIRES,
        RETURNS,
        caller="""
            result = crawl.delay()
            settle()
            time.sleep(2.5)
            if stored(result) == "PENDING":
                print("gone")
            else:
                app.send_task("celery.backend_cleanup")
                print("kept until cleanup" if stored(result) == "PENDING" else "kept")
        """,
        options=ALONE,
    ),
    "A result after forget()": case(
        RETURNS,
        caller=script(
            "result = crawl.delay(); settle(); result.forget()",
            "print('gone' if stored(result) == 'PENDING' else 'kept')",
        ),
    ),
    "A swallowed retry, read with get()": case(
        SWALLOWS, caller="result = crawl.delay(); settle(); print(repr(result.get()))"
    ),
    "The same, read with .result": case(
        SWALLOWS, caller="result = crawl.delay(); settle(); print(repr(result.result))"
    ),
    "With get(), if the retry ends first": case(
        under_broad_handler(handler="site.get('alert'); return 'gave up'"),
        caller="""
            site.script("alert", "hold")
            result = crawl.delay()
            settle()
            site.release("alert")
            settle()
            print(repr(result.get()))
        """,
        options=TWO_PROCESSES,
    ),
    "retry_policy, with the broker down": case(RETURNS, caller=RUN_SEND_TO_NOWHERE),
    "A SUCCESS, and then a duplicate fails": case(
        EARLY,
        caller="""
            site.script(URL, "ok", "down")
            result = crawl.delay()
            settle()
            print(stored(crawl.apply_async(task_id=result.id)).split()[0])
        """,
    ),
    "A chord's body": chord_of("crawl.s()", RETURNS),
    "The same, if the chord outlasts result_expires": chord_of(
        "crawl.s('quick'), crawl.s()",
        EXPIRES,
        EARLY,
        before="site.script(URL, 'hold')",
        meanwhile=["site.wait_until_held(URL)", "time.sleep(2)", "site.release(URL)"],
        options=ALONE,
    ),
    "The same, if a swallowed retry ends before another header task": chord_of(
        "visit.s(url='slow'), crawl.s()",
        SWALLOWS,
        before="site.script('slow', 'hold'); site.script(URL, 'down', 'hold')",
        meanwhile=[
            "site.wait_until_held('slow')",
            "site.wait_until_held(URL)",
            *RELEASE_IN_ORDER,
        ],
        options=TWO_PROCESSES,
    ),
    "The same, if a header task is redelivered and ends twice before another": chord_of(
        "visit.s(url='slow'), crawl.s()",
        LATE,
        before="site.script('slow', 'hold'); site.script(URL, 'hold', 'hold')",
        meanwhile=[
            "site.wait_until_held('slow')",
            "site.wait_until_held(URL)",
            "workers.disconnect()",
            "site.release(URL)",
            "site.wait_until_held(URL)",
            *RELEASE_IN_ORDER,
            "assert len(trace().attempts) >= 4 and site.requests(URL) == 2",
            """warned = "Can't find ChordCounter" in str(trace().events)""",
            "assert warned == (app.conf.result_backend == 'django-db')",
        ],
        options=TWO_PROCESSES,
    ),
}

DATABASE = """
    import sqlite3, uuid

    def new_database():
        path = f"{uuid.uuid4()}.db"
        db = sqlite3.connect(path)
        db.execute("CREATE TABLE pages (id)")
        return path, db

    def rows_in(path):
        return len(sqlite3.connect(path).execute("SELECT * FROM pages").fetchall())
"""


def failing_in_an_outage(*settings):
    code = """
        from celery.signals import task_failure

        if app.conf.result_backend.startswith("redis"):  # or the broker would stop too
            app.conf.result_backend = "redis://results"

        @task_failure.connect
        def alert(**details):
            site.get("alert")
    """
    caller = """
        site.script(URL, "hold")
        result = crawl.delay(); site.wait_until_held(URL)
        with outage("backend"):
            site.release(URL)
        state = stored(result).split()[0]
        print(state, "alert" if site.requests("alert") else "no alert", sep=", ")
    """
    crawl = task("site.get(url)\nraise SiteDown", "acks_late=True")
    return case(code, *settings, crawl, caller=caller, options=ALONE)


ALWAYS_RETRY = "app.conf.result_backend_always_retry = True\n"
NO_LIMIT = "app.conf.result_backend_max_retries = float('inf')\n"

IN_AN_OUTAGE = {
    "A task that raises during the outage": failing_in_an_outage(),
    "The same with result_backend_always_retry": failing_in_an_outage(ALWAYS_RETRY),
    "The same with no limit on result_backend_max_retries": failing_in_an_outage(
        ALWAYS_RETRY, NO_LIMIT
    ),
}

EVERYWHERE = {
    "State of an id that was never sent": case(
        RETURNS, caller="print(app.AsyncResult('mistyped').state)"
    ),
    "State of a running task": case(EARLY, caller=HELD_STATE),
    "get() inside a task": case(waiting_for_child("timeout=15"), caller=ERROR),
    "A chain's tail, when its head fails": case(
        EARLY, VISIT, caller="print(stored(chain(crawl.s(), visit.s())()).split()[0])"
    ),
    "The same, if the head has ignore_result": case(
        task(FETCH, "ignore_result=True"),
        VISIT,
        caller="print(stored(chain(crawl.s(), visit.s())()))",
    ),
    "A handler turns Retry into a FAILURE, and the retry succeeds": case(
        under_broad_handler(handler="raise RuntimeError"),
        caller="print(stored(crawl.delay()).split()[0])",
    ),
    "Delay of retry(timeout=5)": case(retrying("retry(timeout=5)"), caller=DELAYS),
    "retry with a string as its countdown": case(
        retrying("retry(countdown='5')"),
        caller="print(stored(crawl.delay()).split()[0], delays(), sep=', ')",
    ),
    "A dedupe mark before the work, and then a retry": case(
        task("""
            if not redis_client.sadd("seen", url):
                return "skipped"
            try:
                site.get(url)
            except SiteDown:
                self.retry(countdown=0.1)
        """)
    ),
    "autoretry_for around a broad handler": case(
        task(
            "try:\n    site.get(url)\nexcept Exception:\n    return 'gave up'",
            "autoretry_for=[SiteDown]",
        ),
        caller=RESULT_AND_RUNS,
    ),
    "A soft time limit under except Exception": case(limited("soft_time_limit=1")),
    "A retry in a helper, under its caller's broad handler": case(
        """
        def download(task, url):
            try:
                site.get(url)
            except SiteDown:
                task.retry(countdown=0.1)
        """,
        task("try:\n    download(self, url)\nexcept Exception:\n    mark_failed(url)"),
        caller="crawl.delay(); print(runs(), f'marked {status(URL)}', sep=', ')",
    ),
    "except MaxRetriesExceededError, with exc=": case(
        task(
            """
            try:
                site.get(url)
            except SiteDown as err:
                try:
                    self.retry(exc=err, countdown=0.1)
                except self.MaxRetriesExceededError:
                    return "gave up"
            """,
            "max_retries=1",
        ),
        caller=ALWAYS_DOWN + ERROR,
    ),
    "A handler that retries a caught Retry, with max_retries=2": case(
        under_broad_handler(handler="self.retry(countdown=0.1)"),
        caller=ALWAYS_DOWN + "crawl.delay(); print(runs())",
    ),
    "The task after a swallowed retry in a chain": case(
        SWALLOWS,
        VISIT,
        caller="chain(crawl.s(), visit.s())(); settle(); print(site.requests('next'), 'runs')",
    ),
    "A result that JSON cannot hold": case(task("return {url}"), caller=ERROR),
    "A task that is sent before the commit": case(
        DATABASE,
        task("return rows_in(url)"),
        caller="""
            path, db = new_database()
            with db:
                db.execute("INSERT INTO pages VALUES (1)")
                result = crawl.delay(path)
                settle()
            print(f"finds {result.result} of {rows_in(path)} rows")
        """,
    ),
    "An old message for a renamed task": case(
        RETURNS, caller="print(stored(app.send_task('old_name')).partition(':')[0])"
    ),
    "A message with an argument too many": case(
        RETURNS, caller="print(stored(app.send_task(crawl.name, [URL, 2])).partition(':')[0])"
    ),
    "A write and then a retry, in one transaction": case(
        DATABASE,
        task("""
            if not self.request.retries:
                with sqlite3.connect(url) as db:
                    db.execute("INSERT INTO pages VALUES (1)")
                    self.retry(countdown=0.1)
            return "kept" if rows_in(url) else "rolled back"
        """),
        caller="result = crawl.delay(new_database()[0]); settle(); print(result.result)",
    ),
    "An object as an argument": case(RETURNS, caller=printing_or_error("crawl.delay(object())")),
    "max_retries, with nothing that retries": case(
        task(FETCH, "max_retries=5"), caller="crawl.delay(); print(runs())"
    ),
    "on_failure, when three attempts fail": case(
        "def alert(*_):\n    site.get('alert')\n",
        task(
            FETCH,
            "autoretry_for=[SiteDown], max_retries=2, default_retry_delay=0.1, on_failure=alert",
        ),
        caller=ALWAYS_DOWN
        + "crawl.delay(); print(runs(), f'{site.requests(\"alert\")} alert', sep=', ')",
    ),
    "Reading a hand-made FAILURE": case(
        "from celery.exceptions import Ignore\n",
        task("self.update_state(state='FAILURE', meta={'why': 'mine'})\nraise Ignore"),
        caller=script("result = crawl.delay(); settle()", printing_or_error("result.state")),
    ),
    "Narrow errors, a request timeout and a retry, when the site hangs once": case(
        task(
            "site.get(url, timeout=0.1)\nreturn 'done'",
            "autoretry_for=[SiteDown], default_retry_delay=0.1",
        ),
        caller="site.script(URL, 'hang', 'ok'); " + RESULT_AND_RUNS,
    ),
}
