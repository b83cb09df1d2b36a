"""When the result backend goes away."""

import contextlib
import functools
from collections.abc import Iterator, Mapping

from retrylab.course._site import OTHER_URL, THIRD_URL, URL, Page
from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.crawler import site
from retrylab.draw.names import counted
from retrylab.errors import LabError
from retrylab.grading import promises as must
from retrylab.grading.caller import Caller, Order, require
from retrylab.grading.exercise import Exercise
from retrylab.grading.experiment import Experiment, Run
from retrylab.grading.steps import about, situation, step
from retrylab.record.describe import describe
from retrylab.testing.outage import outage
from retrylab.trace import events as ev

lesson = Lesson(
    minutes=25,
    show_live=(
        "Take a vote on the first run, and point to the acknowledgement after the failed write."
        " In the explorer, open the last row, and find where the worker waits."
    ),
    wrong_predictions=(
        "Most expect `acks_late` to run the task again. Nearly all expect an alert of some kind,"
        " since its code does not use the backend."
    ),
    discuss="Which of your pages and alerts stop working when the result backend does?",
    cut_when_late="The last prediction, on a backend that comes back empty.",
    symptoms={
        "After an outage, tasks stay PENDING although their work was done": (
            "The worker could not store their results, and acknowledged their messages anyway.",
            "A task that ends during the outage",
        ),
        "Tasks failed while Redis or the database was down, and no alert came": (
            "The worker sends `task_failure` only after it has stored the FAILURE.",
            "Why",
        ),
        "The log says `Exception raised outside body`, with a connection error": (
            "The task had ended, and the worker could not store its result.",
            "Why",
        ),
        "Workers take no tasks while the result backend is down": (
            "With `result_backend_always_retry`, each process waits until its write has worked.",
            "Make the worker wait",
        ),
        "`BackendStoreError`, although `result_backend_always_retry` is on": (
            "On SQLAlchemy, `result_backend_max_retries` is 3 unless you set it.",
            "Retrying the write",
        ),
        "Web requests hang in `.state` or `delay()` while Redis is down": (
            "`result_backend_always_retry` retries reads too, and `delay()` subscribes to the"
            " result.",
            "The caller",
        ),
        "Finished tasks are PENDING again after Redis restarted": (
            "It has no persistence, so it came back without their results.",
            "A Redis that loses data",
        ),
        "Results vanish before `result_expires`, and `evicted_keys` is rising": (
            "Redis has reached `maxmemory`, and its policy lets it evict results.",
            "Eviction",
        ),
        "A task stays in RETRY for ever after Redis restarted": (
            "Its waiting retry was a message in a broker that came back empty.",
            "A broker that comes back empty",
        ),
    },
)

state_afterwards = Question(
    "`crawl` returns while the backend is down. What is its state once the backend is back?",
    [
        Choice(
            "SUCCESS: the worker keeps trying to store it.",
            "A worker does keep trying its broker. By default, it gives up on the backend.",
            shows=r"(?s)attempts: +1\n.*backend says: +SUCCESS",
        ),
        Choice(
            "SUCCESS: `acks_late` makes the task run again.",
            "`acks_late` brings a message back if its worker dies. This worker lived, and"
            " acknowledged the message.",
            shows=r"attempts: +2\n",
        ),
        Choice(
            "FAILURE, with a `ConnectionError`.",
            "The worker does try to store that FAILURE, but in the same backend.",
            shows=r"backend says: +FAILURE",
        ),
        Choice(
            "PENDING, and it stays so.",
            "The worker could not store the result, and nothing tries again later.",
            shows=r"backend says: +PENDING",
            right=True,
        ),
    ],
    code="""\
@app.task(acks_late=True)
def crawl(url):
    ...
    return "done"
""",
)

which_alert = Question(
    "`crawl` raises `NotFound` while the backend is down. Which alert do you get?",
    [
        Choice(
            "One for `NotFound`.",
            "`alert` does not use the backend. But the worker stores the FAILURE before it sends"
            " the signal, and never got that far.",
            shows=r"alerts: \['NotFound'\]",
        ),
        Choice(
            "One for `ConnectionError`.",
            "The worker does treat that error as a failure. It tries to store that one first too,"
            " and fails again.",
            shows=r"alerts: \['ConnectionError'\]",
        ),
        Choice(
            "None.",
            "The worker sends `task_failure` only after it has stored the FAILURE.",
            shows=r"alerts: \[\]",
            right=True,
        ),
    ],
    code="""\
@task_failure.connect
def alert(exception, **details):
    redis_client.rpush("alerts", type(exception).__name__)
""",
)

reading_the_state = Question(
    "What does `.state` give while the backend is down?",
    [
        Choice(
            "SUCCESS.",
            "A handle remembers a final state that it has read, but this one is new, as it would"
            " be in a view.",
            shows="state: SUCCESS",
        ),
        Choice(
            "PENDING.",
            "PENDING means that the backend answered, and had no entry. Here it did not answer.",
            shows="state: PENDING",
        ),
        Choice(
            "It raises an error.",
            "Reading a state is a request to the backend, and the client's error reaches you.",
            shows="raises ConnectionError",
            right=True,
        ),
    ],
    code='print("state:", app.AsyncResult(result.id).state)\n',
)

comes_back_empty = Question(
    "The backend comes back empty. What are the two states, once the countdown is over?",
    [
        Choice(
            "Both are PENDING.",
            "Both entries were lost. But the retry itself was a message in the broker, so it ran"
            " and stored a new result.",
            shows=r"finished: PENDING\nwaiting: +PENDING",
        ),
        Choice(
            "The finished order is PENDING, and the waiting one is SUCCESS.",
            "The stored result is gone. The retry was a message in the broker, so it still ran.",
            shows=r"finished: PENDING\nwaiting: +SUCCESS",
            right=True,
        ),
        Choice(
            "The finished order is SUCCESS, and the waiting one is PENDING.",
            "It is the other way round. A result lives in the backend, and a waiting retry in the"
            " broker.",
            shows=r"finished: SUCCESS\nwaiting: +PENDING",
        ),
    ],
)

BACKEND = "redis://results"  # a server of its own, so that the broker stays up

_SETTINGS = {
    "The defaults": "",
    "Alert on task_internal_error too": "",
    "ignore_result": "app.conf.task_ignore_result = True\n",
    "Retry the write": (
        "app.conf.result_backend_always_retry = True\n"
        'app.conf.result_backend_max_retries = float("inf")\n'
    ),
}
_LINK_ANSWERS = {"Returns": "ok", "Raises": "gone"}


def _ends_in_an_outage(configuration: str, ending: str) -> Experiment:
    signals = ["task_failure"]
    if "task_internal_error" in configuration:
        signals.append("task_internal_error")
    connections = "".join(f"@{signal}.connect\n" for signal in signals)
    code = f"""\
from celery.signals import {", ".join(signals)}
from retrylab.crawler import site

app.conf.result_backend = "{BACKEND}"
{_SETTINGS[configuration]}
{connections}def alert(exception, **details):
    redis_client.rpush("alerts", type(exception).__name__)

@app.task(acks_late=True)
def crawl(url):
    for link in site.get(url).links:
        site.get(link)
    return "done"
"""
    caller = f"""\
url, link = "{URL}", "{OTHER_URL}"
site.script(url, "hold", links=[link])
site.script(link, "{_LINK_ANSWERS[ending]}")

crawl.delay(url)
site.wait_until_held(url)
with outage("backend"):
    site.release(url)
"""
    return Experiment(code, caller)


def _state_and_alert(run: Run) -> Outcome:
    (stored,) = run.trace.backend.values()
    alerted = any("alerts" in command.words for command in run.trace.of(ev.Command))
    text = f"{stored.state}, {'alert' if alerted else 'no alert'}"
    if stored.state != "PENDING":
        return Outcome(text, "good")
    is_lost = any(write.error for write in run.trace.of(ev.Wrote))
    return Outcome(text, "bad" if is_lost and not alerted else "plain")


what_survives = Explorer(
    toggles={"Configuration": list(_SETTINGS), "The task": list(_LINK_ANSWERS)},
    experiment=_ends_in_an_outage,
    outcome=_state_and_alert,
)

# The error that ends an order, by the answer for the page that its own page links to.
_ERRORS = {"ok": None, "gone": "NotFound", "garbled": "ValueError", "kill": "WorkerLostError"}


def _link_of(url: str) -> str:
    return f"{url}/more"


def _start(caller: Caller, url: str, link_answer: str) -> str:
    """Place an order, and return its id once it is waiting for its first page."""
    backend = caller["crawl"].app.conf.result_backend
    require(backend == BACKEND, f"the result backend should stay at {BACKEND}, but it has moved")
    Page(_link_of(url), link_answer).script()
    Page(url, "hold ok", links=[_link_of(url)]).script()
    task_id: str = caller["crawl"].delay(url).id
    site.wait_until_held(url)
    return task_id


@contextlib.contextmanager
def _expecting_alerts(caller: Caller, due: int) -> Iterator[None]:
    caller["redis_client"].delete("alerts")
    yield
    raised = caller["redis_client"].llen("alerts")
    subject = "a failed order should raise one" if due else "an order that succeeds should raise no"
    require(raised == due, f"{subject} alert, but it raised {counted(raised, 'alert')}")


def _has_ended(order: Order, link_answer: str) -> None:
    must.request(order, 1, 1)
    must.request(order.for_url(_link_of(order.url)), 1, 1)
    if error := _ERRORS[link_answer]:
        reason = f"the task should end in FAILURE {error}, but the backend says {order.stored}"
        require(must.is_failure(order.stored, error), reason)
    else:
        must.end_in(order, "SUCCESS", "'done'")


def _progress(caller: Caller, url: str, task_id: str, due: str | None, when: str) -> None:
    promise = f"{when}, `progress` should return {due!r}"
    answer, error = None, None
    try:
        answer = caller.call("progress", url, task_id)
    except Exception as raised:
        error = raised
    # The lab ends a call that would wait for ever with an error, which `progress` may have caught.
    waited = any(each.strand == ev.CALLER for each in caller.lab.reader.read().of(ev.Stalled))
    require(not waited, f"{promise} at once, but it would wait for the backend", [task_id])
    if isinstance(error, LabError):
        raise error
    require(not error, f"{promise}, but it raised `{type(error).__name__}`", [task_id])
    require(answer == due, f"{promise}, but it returned {describe(answer)}", [task_id])


def _mark_for(link_answer: str) -> str:
    return "failed" if _ERRORS[link_answer] else "ok"


def _place(caller: Caller, url: str, link_answer: str, in_an_outage: bool = False) -> str:
    with _expecting_alerts(caller, 1 if _ERRORS[link_answer] else 0):
        task_id = _start(caller, url, link_answer)
        _progress(caller, url, task_id, None, "while the order is running")
        with outage("backend") if in_an_outage else contextlib.nullcontext():
            site.release(url)
        _has_ended(caller.wait_for(url, task_id), link_answer)
    _progress(caller, url, task_id, _mark_for(link_answer), "once the order has ended")
    return task_id


@step
def _ends(caller: Caller, url: str, link_answer: str, in_an_outage: bool = False) -> None:
    _place(caller, url, link_answer, in_an_outage)


@step
def _read_later(caller: Caller, link_answers: Mapping[str, str]) -> None:
    """Finish these orders, and read their progress during an outage that loses their results."""
    ids = {url: _place(caller, url, answer) for url, answer in link_answers.items()}

    def read_each(when: str) -> None:
        for url, answer in link_answers.items():
            _progress(caller, url, ids[url], _mark_for(answer), when)

    with outage("backend", loses_data=True):
        read_each("while the backend is down")
    read_each("after the backend has lost its data")


# A held request and an outage both count towards a time limit.
_situation = functools.partial(situation, time_limit=None)

outlast_it = Exercise(
    situations=[
        _situation(
            "No outage",
            _ends(URL, "ok"),
            about("a link that is gone", _ends(OTHER_URL, "gone")),
            about("a killed process", _ends(THIRD_URL, "kill")),
        ),
        _situation("A success during an outage", _ends(URL, "ok", in_an_outage=True)),
        _situation(
            "Failures during an outage",
            _ends(URL, "gone", in_an_outage=True),
            about("a link that is garbled", _ends(OTHER_URL, "garbled", in_an_outage=True)),
        ),
        _situation(
            "A status page during an outage",
            _read_later({URL: "ok", OTHER_URL: "gone"}),
        ),
    ],
)
