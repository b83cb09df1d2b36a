"""Flask's application factory and FastAPI's test client, as their guides lay them out."""

from unittest.mock import Mock

from celery import Celery, Task
from fastapi import FastAPI
from fastapi.testclient import TestClient
from flask import Flask, current_app

from retrylab import real_worker, timeline


def create_app():
    web = Flask(__name__)
    web.config["GREETING"] = "hello"

    class InContext(Task):
        def __call__(self, *args, **kwargs):
            with web.app_context():
                return self.run(*args, **kwargs)

    app = web.extensions["celery"] = Celery(web.name, task_cls=InContext, set_as_current=False)
    app.config_from_object({"broker_url": "redis://localhost:1", "task_ignore_result": True})

    @app.task(bind=True, shared=False)
    def greet(self):
        if not self.request.retries:
            raise self.retry(countdown=300)
        return current_app.config["GREETING"]

    web.add_url_rule("/", view_func=lambda: greet.delay().id)
    return web


def test_a_flask_view_sends_a_task_that_runs_in_the_apps_context():
    web = create_app()
    for pool in (None, "prefork"):
        with real_worker(web.extensions["celery"], pool=pool):
            story = timeline(web.test_client().get("/").text)
        assert (story.delays, story.problems) == ([300], [])
        assert "returns 'hello'" in repr(story)


def test_fastapi_views_send_from_threads_of_their_own():
    app = Celery(broker="redis://localhost:1", backend="redis://localhost:1", set_as_current=False)
    web, work = FastAPI(), Mock(side_effect=[OSError, "a", OSError, "b"])

    @app.task(autoretry_for=[OSError], shared=False)
    def job():
        return work()

    @web.post("/waits")
    def waits():
        return job.delay().get(timeout=20)

    @web.post("/sends")
    async def sends():
        return job.delay().id

    with real_worker(app), TestClient(web) as client:
        assert client.post("/waits").json() == "a"
        assert timeline(client.post("/sends").json()).delays == [180]
    assert work.call_count == 4
