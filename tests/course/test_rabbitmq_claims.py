"""What "On RabbitMQ" says with no output beside it: it is slow, or needs a newer Celery."""

import contextlib
import re

import celery
import pytest
from kernels import Kernel
from lessons import ROOT, Notebook

from retrylab.team.cells import output_text

LESSON = Notebook(ROOT / "notebooks/19-rabbitmq.ipynb")
CODE = """\
from celery import Celery
from kombu import Queue
from retrylab.crawler import site

app = Celery(broker="amqp://localhost", backend="redis://localhost")
{settings}

@app.task
def fetch(url):
    return site.get(url).url

@app.task(acks_late=True)
def careful_fetch(url):
    return site.get(url).url
"""
UNTIL_IT_TIMES_OUT = """\
import time
deadline = time.monotonic() + 60
while "consumer timeout" not in str(timeline(result, wait=0)) and time.monotonic() < deadline:
    time.sleep(0.05)
site.release("a")
print(timeline(result))
"""


def with_timeout(milliseconds):
    queue = f"Queue('celery', queue_arguments={{'x-consumer-timeout': {milliseconds}}})"
    return CODE.format(settings=f"app.conf.task_queues = [{queue}]")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with contextlib.closing(Kernel(tmp_path_factory.mktemp("lesson"))) as kernel:

        def run(source):
            outputs = kernel.outputs(source)
            assert all(output.output_type != "error" for output in outputs), outputs
            return output_text(outputs)

        run(LESSON.code_cells[0].source)
        yield run


@pytest.mark.parametrize(
    "send",
    [
        "result = careful_fetch.delay('a'); site.wait_until_held('a')",
        "fetch.delay('a'); site.wait_until_held('a'); result = fetch.delay('b')",
    ],
    ids=["a run with acks_late", "a wait for a free process"],
)
def test_the_timeout_counts_more_than_countdowns(run, send):
    run(f"%%worker\n{with_timeout(3000)}")
    story = run(f"site.script('a', 'hold')\n{send}\n{UNTIL_IT_TIMES_OUT}")
    assert "dies of PreconditionFailed" in story


def test_a_queue_that_exists_keeps_its_timeout(run):
    run(f"%%worker\n{with_timeout(500)}")
    run(f"workers.stop(); workers.start('new', code={with_timeout(10_800_000)!r})")
    story = run("timeline(fetch.apply_async(['a'], countdown=60), wait=60)")
    assert "Timeout value used: 500 ms" in story


@pytest.mark.skipif(celery.VERSION < (5, 5), reason="Native delayed delivery came with Celery 5.5")
@pytest.mark.parametrize("exchange", ["topic", "direct"])
def test_the_settings_for_native_delayed_delivery_need_their_topic_exchange(run, exchange):
    prose = "\n".join(cell.source for cell in LESSON.cells)
    [settings] = re.findall(r"```python\n(app\.conf\.update.*?)```", prose, re.DOTALL)
    run("%%worker\n" + CODE.format(settings=settings.replace('"topic"', repr(exchange))))
    story = run("site.script('a', 'ok'); timeline(fetch.apply_async(['a'], countdown=3))")
    assert "SUCCESS 'a': stored" in story
    assert ("and holds it" in story) == (exchange == "direct")
