"""An ordinary app, as a project has. Nothing listens where its settings point."""

import os
import signal
import time

from celery import Celery, Task

app = Celery("shop", broker="redis://localhost:1/0", backend="redis://localhost:1/1")
app.conf.task_always_eager = True


def route(name, *_, **__):
    return {"queue": "slow"} if "report" in name else None


app.conf.task_routes = [route]


def gateway(order):
    raise ConnectionError("no network")


@app.task(bind=True, max_retries=5)
def charge(self, order):
    try:
        return gateway(order)
    except ConnectionError as error:
        raise self.retry(exc=error, countdown=60 * 2**self.request.retries) from error


@app.task(bind=True)
def swallow(self):
    try:
        if not self.request.retries:
            raise self.retry(countdown=180)
    except Exception:
        return "gave up"
    return "done"


@app.task
def add(x, y):
    return x + y


@app.task
def total(numbers):
    return sum(numbers)


@app.task
def report():
    return add.apply_async((1, 2), queue="made up").id


@app.task
def waits():
    return add.delay(1, 2).get(timeout=1)


@app.task(time_limit=0.3)
def hang():
    while True:
        time.sleep(0.01)


@app.task(soft_time_limit=25, time_limit=30)
def limited():
    return os.getpid()


@app.task
def nap(seconds):
    time.sleep(seconds)


@app.task
def die():
    os.kill(os.getpid(), signal.SIGKILL)


class Wrapping(Task):
    def __call__(self, *args, **kwargs):
        return super().__call__(*args, **kwargs)


@app.task(base=Wrapping, bind=True)
def wrapped(self):
    if not self.request.retries:
        raise self.retry()
    return "done"
