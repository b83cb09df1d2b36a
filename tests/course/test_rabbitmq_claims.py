"""What "On RabbitMQ" and "Moving to quorum queues" say with no output beside it."""

import base64
import contextlib
import http.client
import json
import re
import shlex
import uuid
from urllib.parse import parse_qs, urlsplit

import celery
import pytest
from kernels import Kernel
from lessons import ROOT, Notebook
from plain_worker.scene import Scene, play

from retrylab.servers.rabbitmq import private
from retrylab.servers.rabbitmq.admin import RABBITMQ_VARIABLE
from retrylab.team.cells import output_text

pytestmark = pytest.mark.skipif(celery.VERSION < (5, 7), reason="Earlier releases differ")


def quoted(notebook, pattern):
    text = "\n".join(cell.source for cell in Notebook(ROOT / "notebooks" / notebook).cells)
    [found] = re.findall(pattern, text, re.DOTALL)
    return found


SETTINGS = quoted("19-rabbitmq.ipynb", r"app\.conf\.update\(.*?\n\)\n")
POLICY = quoted("rabbitmq-quorum-queues.ipynb", r"rabbitmqctl set_policy (dead-letters.*?)```")
ROUTE = "app.conf.task_routes = {'tasks.fetch': {'queue': 'pages'}}\n"
TASKS = """
@app.task
def fetch():
    return "done"

@app.task(bind=True)
def retry_once(self, wait):
    if not self.request.retries:
        raise self.retry(countdown=wait)
"""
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
def rabbitmq():
    """A server that refuses transient queues unless they are exclusive, as 4.3 does."""
    refusal = "deprecated_features.permit.transient_nonexcl_queues = false\n"
    processes = private.PrivateRabbitMQ()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(private, "SETTINGS", private.SETTINGS + refusal)
        server = processes.start()
    yield server
    processes.stop()


@pytest.fixture
def on_rabbitmq(rabbitmq):
    """Make a scene on a virtual host of its own, which gets the page's dead-letter policy."""

    def scene(settings, caller, policy=False):
        rabbitmq.add(virtual_host := uuid.uuid4().hex)
        if policy:
            set_policy(rabbitmq, virtual_host)
        broker = f"app.conf.broker_url = {rabbitmq.address_of(virtual_host)!r}\n"
        return Scene(broker + settings + TASKS, caller)

    return scene


def set_policy(server, virtual_host):
    name, pattern, definition, _, kind = shlex.split(POLICY.replace("\\\n", ""))
    body = json.dumps({"pattern": pattern, "definition": json.loads(definition), "apply-to": kind})
    parts = urlsplit(server.url)
    login = base64.b64encode(f"{parts.username}:{parts.password}".encode()).decode()
    headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
    [port] = parse_qs(parts.query)["admin"]
    with contextlib.closing(http.client.HTTPConnection(parts.hostname, int(port))) as api:
        api.request("PUT", f"/api/policies/{virtual_host}/{name}", body, headers)
        assert api.getresponse().status == http.HTTPStatus.CREATED


@pytest.fixture(scope="module")
def run(tmp_path_factory, rabbitmq):
    kernel = Kernel(tmp_path_factory.mktemp("lesson"), **{RABBITMQ_VARIABLE: rabbitmq.url})
    with contextlib.closing(kernel):

        def run(source):
            outputs = kernel.outputs(source)
            assert all(output.output_type != "error" for output in outputs), outputs
            return output_text(outputs)

        run("%load_ext retrylab\nfrom retrylab import timeline, workers")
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


def test_the_message_stops_the_next_worker_since_a_queue_keeps_its_timeout(run):
    run(f"%%worker\n{with_timeout(500)}")
    run("result = fetch.apply_async(['a'], countdown=60); timeline(result, wait=60)")
    run(f"workers.start('new', code={with_timeout(10_800_000)!r})")
    story = run("timeline(result, wait=60)")
    assert story.count("Timeout value used: 500 ms") == 2


FOUR_WAIT = """\
start_worker("--queues", "pages", {})
fetch.delay().get(timeout=SECONDS)
for _ in range(4):
    fetch.apply_async(countdown=600)
fifth = fetch.delay()

def count():
    [held] = app.control.inspect(limit=1, timeout=SECONDS).scheduled().values()
    return len(held)
"""
RUNS = "print(fifth.get(timeout=SECONDS), count())"
STALLS = """\
wait_until(lambda: count() == 4)
with app.connection() as connection:
    ready = lambda: connection.channel().queue_declare("pages", passive=True).message_count
    wait_until(lambda: ready() == 1)
print(state_of(fifth), count())
"""


def test_which_settings_let_a_worker_run_a_task_behind_four_countdowns(on_rabbitmq, tmp_path):
    runs, stalls = FOUR_WAIT.format("") + RUNS, FOUR_WAIT.format("") + STALLS
    sheet = (ROOT / "book/cheat-sheet.md").read_text()
    [from_the_cheat_sheet] = re.findall(r"## On RabbitMQ.*\n\n```python\n(.*)", sheet)
    only_the_default_queue = re.sub(".*create_missing.*", "", SETTINGS)
    classic_on_a_topic = re.sub(".*create_missing_queue_type.*", "", SETTINGS)
    cases = [
        (Scene(ROUTE + TASKS, runs), "done 4"),
        (on_rabbitmq(ROUTE + SETTINGS, runs), "done 0"),
        (on_rabbitmq(ROUTE + classic_on_a_topic, runs), "done 0"),
        (on_rabbitmq(ROUTE + only_the_default_queue, stalls), "PENDING 4"),
        (on_rabbitmq(ROUTE + from_the_cheat_sheet, runs), "done 4"),
        (on_rabbitmq(ROUTE, FOUR_WAIT.format("'--prefetch-multiplier=0'") + STALLS), "PENDING 4"),
    ]
    scenes, expected = zip(*cases, strict=True)
    assert tuple(map(str.strip, play(scenes, tmp_path))) == expected


WRONG_ORDER = """\
try:
    retry_once.apply_async([0], countdown=1)
except Exception as error:
    print(type(error).__name__, "no exchange 'celery_delayed_27'" in str(error))
start_worker()
refused = retry_once.delay(0.5)
print("must be a positive number" in str(refused.get(SECONDS, propagate=False)), refused.state)
early = fetch.apply_async(countdown=1)
retry_once.apply_async([0], countdown=3).get(timeout=SECONDS)  # so the first is over
start_worker("--queues", "pages")
wait_for_workers(2)
fetch.apply_async(countdown=1).get(timeout=SECONDS)
print(state_of(early))
"""


def test_a_countdown_is_refused_or_lost_if_too_short_or_sent_too_soon(on_rabbitmq, tmp_path):
    [printed] = play([on_rabbitmq(ROUTE + SETTINGS, WRONG_ORDER)], tmp_path)
    assert printed == "NotFound True\nTrue FAILURE\nPENDING\n"


# A killed worker is a channel that closes, and these close far sooner than a worker starts.
CRASH_LOOP = """\
with app.connection() as connection:
    connection.channel().queue_declare("dead", durable=True, auto_delete=False)
    count = lambda queue: connection.channel().queue_declare(queue, passive=True).message_count
    fetch.delay()
    for _ in range(21):
        with connection.channel() as channel:
            wait_until(lambda: channel.basic_get("crawl"))
    wait_until(lambda: count("dead") == {})
    fetch.apply_async(task_id="later")
    with connection.channel() as channel:
        print(channel.basic_get("crawl").headers["id"])
"""


@pytest.mark.parametrize("policy", [False, True])
def test_the_21st_return_drops_a_message_or_dead_letters_it(on_rabbitmq, tmp_path, policy):
    scene = on_rabbitmq(SETTINGS, CRASH_LOOP.format(int(policy)), policy)
    assert play([scene], tmp_path) == ["later\n"]


OLD_QUEUE = """\
Celery(broker=app.conf.broker_url).send_task("tasks.fetch")
start_worker("--queues", "celery").wait(SECONDS)
print("PRECONDITION_FAILED - inequivalent arg" in open("worker1.log").read())
"""
NEVER_READY = """\
start_worker()
wait_until(lambda: "transient_nonexcl_queues" in open("worker1.log").read())
print(" ready." not in open("worker1.log").read())
"""


def test_a_worker_cannot_start_on_an_old_queue_or_with_a_refused_one(on_rabbitmq, tmp_path):
    as_before_5_7 = "app.conf.control_queue_exclusive = False"
    scenes = [on_rabbitmq(SETTINGS, OLD_QUEUE), on_rabbitmq(as_before_5_7, NEVER_READY)]
    assert play(scenes, tmp_path) == ["True\n", "True\n"]
