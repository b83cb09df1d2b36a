"""Outages with the worker in a container, and the notebook on this machine."""

import contextlib

from _jupyter import wait_for
from kernels import Kernel

from retrylab.learner.containers import container_lab

TASK = """%%worker
from retrylab.crawler import site
app.conf.update(broker_url="{}", result_backend="redis://results", result_backend_always_retry=True)

@app.task
def fetch(url):
    return site.get(url).url
"""
THROUGH = """
site.script("u", "hold")
result = fetch.delay("u")
site.wait_until_held("u")
with outage("{}"):
    site.release("u")
print(result.get(timeout=30), fetch.delay("next").get(timeout=30), timeline(result))
"""


def test_a_worker_in_a_container_meets_an_outage_and_no_server_is_left(tmp_path):
    with container_lab(tmp_path) as lab:

        def servers():
            return lab.compose("exec", "-T", "outages", "ls", "/tmp").count("retrylab-redis-")

        with contextlib.closing(Kernel(tmp_path, RETRYLAB_REDIS_URL=lab.url)) as notebook:
            notebook.run("%load_ext retrylab\nfrom retrylab import outage, timeline")
            notebook.run(TASK.format("redis://broker"))
            story = notebook.run(THROUGH.format("backend"))
            assert story.startswith("u next") and "not stored, the backend is down" in story
            assert "Redis is back" in notebook.run(THROUGH.format("broker"))
            assert servers() == 2
            notebook.run(TASK.format("amqp://"))
            assert "RabbitMQ is cut off" in notebook.run(THROUGH.format("broker"))
        wait_for(lambda: not servers())
