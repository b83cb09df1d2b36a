"""A message is called missing only when it is, however slow the worker is to pass it on."""

import pytest
from cells import rows

# The main process stalls with Celery's requeue still put off, and wakes when the caller asks it
# for a sign of life. From then on it loses the processor after each word to Redis.
STALLS = """\
%%worker --skip-delays
import os, time, redis
from celery.signals import worker_before_create_process

@app.task(bind=True, acks_late=True, reject_on_worker_lost=True)
def dies_once(self):
    if redis_client.incr("runs") == 1:
        os.kill(os.getpid(), 9)
    if not self.request.retries:
        raise self.retry(countdown=600)
    return "done"

def slowly(*args, execute=redis.Redis.execute_command, main=os.getpid(), **options):
    reply = execute(*args, **options)
    time.sleep(0.1 if os.getpid() == main else 0)
    return reply

@worker_before_create_process.connect(weak=False)
def stall(**_):
    if redis_client.exists("runs"):
        with redis_client.pubsub() as orders:
            orders.psubscribe("retrylab:*:control")
            next(order for order in orders.listen() if "answer" in str(order["data"]))
        redis.Redis.execute_command = slowly
"""


def test_a_message_that_a_stalled_worker_has_yet_to_put_back_is_waited_for(notebook):
    notebook.run(STALLS)
    story = notebook.run("result = dies_once.delay(); timeline(result)")
    assert "is on no queue" not in story
    assert "backend says:     SUCCESS 'done'" in story


@pytest.mark.parametrize("pool", ["prefork", "threads", "solo", "gevent"])
def test_a_purged_message_is_not_waited_for(notebook, pool):
    notebook.run(f"%%worker --pool {pool}\n@app.task\ndef say():\n    return 'a'")
    story = notebook.run(
        "from retrylab import workers\n"
        "workers.stop(); result = say.delay(); app.control.purge()\n"
        "workers.start('new'); timeline(result)"
    )
    assert rows(story)[-1].startswith("say, attempt 1 is on no queue that a worker reads")
    assert "cut short" not in story
    assert "queue:" not in notebook.run("timeline(result).replay()").partition("It stops here")[2]
