"""The project that runs those workflows, on a plain worker and in the lab alike.

It keeps its own notes in a file: which steps did their work, and what Sentry or OpenTelemetry saw.
"""

import json
import logging
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

from celery import Celery, chain, group, signals
from celery.exceptions import Ignore, Reject, Retry
from kombu import Queue

app = Celery("workflows", broker=f"{os.environ['REDIS']}/0", backend=f"{os.environ['REDIS']}/1")
app.conf.task_queues = [Queue("celery")]


def note(*words):
    with open(os.environ["NOTES"], "a") as notes:
        notes.write(json.dumps(words) + "\n")


def watch_with_sentry():
    import sentry_sdk

    def keep(event, _):
        if "exception" in event:
            crumbs = event["breadcrumbs"]["values"]
            commands = {c["message"].split()[0] for c in crumbs if c.get("type") == "redis"}
            error = event["exception"]["values"][-1]["type"]
            note("watcher", event.get("transaction"), error, *sorted(commands))

    # Nothing is sent, since `keep` returns None.
    quiet = {"send_client_reports": False, "auto_session_tracking": False}
    sentry_sdk.init("http://key@127.0.0.1:1/1", before_send=keep, **quiet)


def watch_with_opentelemetry():
    from opentelemetry import trace
    from opentelemetry.instrumentation.celery import CeleryInstrumentor
    from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

    class Keep(SpanProcessor):
        def on_end(self, span):
            if "idle" not in span.name:
                note("watcher", span.name, span.status.status_code.name, bool(span.parent))

    trace.set_tracer_provider(provider := TracerProvider())
    provider.add_span_processor(Keep())
    CeleryInstrumentor().instrument()


if watcher := os.environ["WATCHER"]:
    globals()[f"watch_with_{watcher}"]()


@app.task(bind=True, max_retries=1)
def step(self, name, fate):
    if not self.request.retries or fate == "runs out of retries":
        match fate:
            case "retries" | "runs out of retries":
                raise self.retry(countdown=0)
            case "has a retry that expires":
                raise self.retry(countdown=0, expires=-1)
            case "retries on a mistyped queue":
                raise self.retry(countdown=0, queue="celrey")
            case "uses a thread":
                with ThreadPoolExecutor(1) as pool:
                    pool.submit(int).result(timeout=20)
            case "is replaced":
                return self.replace(step.si(name=name, fate="returns"))
            case "logs a lot":
                for row in range(250):
                    logging.getLogger("import").warning("row %s", row)
            case "raises":
                raise ValueError(name)
            case "returns a set":
                return {1}
            case "is killed":
                os.kill(os.getpid(), signal.SIGKILL)
            case "raises Ignore":
                note("ignored", name)
                raise Ignore
            case "raises Reject":
                raise Reject(requeue=False)
            case "raises Retry by hand":
                raise Retry
            case "overruns":
                time.sleep(60)
    note("done", name)


@app.task(ignore_result=True)
async def coroutine(name, fate):
    note("done", name)


@app.task
def idle():
    pass


@signals.before_task_publish.connect
def _sent(headers, **_):
    note("sent", headers["task"])


def signature(workflow):
    [(kind, parts)] = workflow.items()
    if kind != "step":
        return {"chain": chain, "group": group}[kind]([signature(part) for part in parts])
    name, fate = parts
    task = {"is a coroutine": coroutine.name, "is not registered": "gone"}.get(fate, step.name)
    options = {
        "is pickled": {"serializer": "pickle"},
        "has expired": {"expires": -1},
        "overruns": {"soft_time_limit": 0.2},
    }
    arguments = {"name": name, "fate": fate}
    return app.signature(task, kwargs=arguments, immutable=True, **options.get(fate, {}))
