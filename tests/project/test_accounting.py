"""`errors` and `problems` are both empty only if all the work ran to a good end."""

import asyncio
import contextlib
import logging
import threading
import time

import pytest
from celery import Celery, Task, chain, chord, group
from celery.exceptions import Ignore as CelerysIgnore
from celery.exceptions import Retry
from kombu import Queue

from retrylab import real_worker, timeline

app = Celery("accounts", broker="redis://localhost:1/0", backend="redis://localhost:1/1")
app.conf.task_queues = [Queue("celery"), Queue("retries")]
task = app.task(shared=False, bind=True)


def task_with(**options):
    return app.task(shared=False, bind=True, **options)


class Ignore(Exception):
    """A project's own, which means nothing to Celery."""


class Skip(CelerysIgnore):
    pass


@task
def fine(self, *_):
    return 1


@task
def raises(self, name):
    raise {"own Ignore": Ignore(), "Skip": Skip(), "eager": Retry(is_eager=True)}[name]


@task
def returns_a_set(self):
    return {1}


@task_with(ignore_result=True)
def returns_a_set_to_nobody(self):
    return {1}


@task
def retries_once(self, **options):
    if not self.request.retries:
        raise self.retry(countdown=60, **options)


@task_with(serializer="pickle")
def pickled(self):
    pass


@task_with(ignore_result=True)
async def is_async(self):
    pass


@task_with(ignore_result=True)
def yields(self):
    yield


@task_with(soft_time_limit=0.01)
def overruns(self):
    time.sleep(0.05)


@task
def naps(self):
    time.sleep(0.05)


@task
def is_replaced(self):
    return self.replace(group(fine.s(), fine.s()))


@task
def is_noisy(self):
    for row in range(600):
        logging.getLogger("import").warning("row %s", row)
        try:
            int("n/a")
        except ValueError:
            continue


@task_with(max_retries=0)
def has_no_retry(self):
    raise self.retry(exc=ConnectionError())


@task
def calls_as_a_function(self):
    retries_once(exc=ConnectionError())


@task
def retries_in_a_thread(self):
    def retry():
        with pytest.raises(ConnectionError):
            self.retry(exc=ConnectionError())

    thread = threading.Thread(target=retry)
    thread.start()
    thread.join()


@task
def retries_unsendably(self):
    raise self.retry(args=[{1}])


@task
def stores_its_own_failure(self):
    self.backend.mark_as_failure(self.request.id, KeyError("order"))
    raise CelerysIgnore


class Forgetful(Task):
    def after_return(self, *_):
        raise KeyError("receipt")


@task_with(base=Forgetful)
def has_a_broken_hook(self):
    pass


@task_with(ignore_result=True)
def swallows_its_replacement(self):
    with contextlib.suppress(Exception):
        self.replace(fine.si().set(ignore_result=True))


@task
def swallows_a_failed_retry(self):
    with contextlib.suppress(Exception):
        self.retry(countdown="5")


@task
def forgets_to_await(self):
    asyncio.sleep(0)


@task
def loses_a_thread(self):
    thread = threading.Thread(target=int, args=["n/a"])
    thread.start()
    thread.join()


@task
def retries_with_a_number(self):
    raise self.retry(max_retries="3")


@task
def prints_escapes(self):
    raise ValueError("a \x1b[2J b \udce9 c \r d")


@pytest.fixture(scope="module", autouse=True)
def worker():
    with real_worker(app):
        yield


def revoked():
    result = fine.apply_async(countdown=60)
    result.revoke()
    return result


def same_id_twice():
    timeline(raises.apply_async(["own Ignore"], task_id="twice", ignore_result=True))
    return raises.apply_async(["Skip"], task_id="twice", ignore_result=True)


SKIPS = raises.si("Skip")
PROBLEMS = {
    "no task has that name": lambda: app.send_task("mistyped"),
    "attempt 2 never ran. The worker gives the task up: expired": lambda: retries_once.apply_async(
        expires=30
    ),
    "never ran. The worker gives the task up: revoked": revoked,
    "never ran. The worker discards the message: ContentDisallowed": pickled.delay,
    "returned a coroutine": is_async.delay,
    "returned a generator": yields.delay,
    "the queue 'retyr', which is not in task_queues": lambda: retries_once.delay(queue="retyr"),
    "ran past its time limit of 0.01 s": overruns.delay,
    "ran past its time limit of 0.02 s": lambda: naps.apply_async(time_limit=0.02),
    "fine was never sent, because raises raised Ignore": lambda: chain(SKIPS, fine.s())(),
    "naps was never sent, because raises": lambda: chord([SKIPS, fine.s()])(naps.si()),
    "yields was never sent": lambda: chain(SKIPS, group(fine.s(), yields.si()))(),
    "naps was never sent, because raises raised Ignore.": lambda: SKIPS.apply_async(link=naps.si()),
    "sent a task in its place, and then returned None": swallows_its_replacement.delay,
    "returned None, though its retry() had sent nothing": swallows_a_failed_retry.delay,
    "the coroutine sleep() was never awaited": forgets_to_await.delay,
    "a thread raised ValueError": loses_a_thread.delay,
    "attempt 1a failed with Ignore": same_id_twice,
}


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("said", PROBLEMS)
def test_work_that_did_not_end_well_is_a_problem(said):
    story = timeline(PROBLEMS[said]())
    assert said in " ".join(story.problems), story
    assert said in repr(story)


ERRORS = {
    "a result that cannot be stored": (returns_a_set.delay, "EncodeError"),
    "a result that cannot be passed on": (
        lambda: chain(returns_a_set_to_nobody.s(), fine.s())(),
        "EncodeError",
    ),
    "an exception that is only called Ignore": (lambda: raises.delay("own Ignore"), "Ignore"),
    "a FAILURE that the task stored": (stores_its_own_failure.delay, "KeyError"),
    "a Retry that is only for apply()": (lambda: raises.delay("eager"), "Retry"),
}


@pytest.mark.parametrize(("send", "error"), ERRORS.values(), ids=ERRORS)
def test_a_failure_is_an_error_wherever_it_comes_from(send, error):
    assert [each.partition(":")[0] for each in timeline(send()).errors] == [error]


def test_a_hook_that_raises_is_reported_whatever_celery_makes_of_it():
    story = timeline(has_a_broken_hook.delay())
    assert "KeyError: 'receipt'" in " ".join(story.errors + story.problems)


HEALTHY = {
    "a retry on a declared queue": lambda: retries_once.delay(queue="retries"),
    "a subclass of Ignore": lambda: raises.delay("Skip"),
    "more logs and exceptions than are recorded": is_noisy.delay,
    "a limit that is kept": lambda: fine.apply_async(time_limit=60),
    "a task that is replaced in a chain": lambda: chain(is_replaced.s(), fine.s())(),
    "a task that is replaced, with a callback": lambda: is_replaced.apply_async(link=fine.s()),
    "nested workflows": lambda: chain(
        fine.s(), group(fine.s(), fine.s() | fine.s()), fine.s(), chord([fine.s()], fine.s())
    )(),
    "the first member of a chord": lambda: chord([fine.s(), fine.s()])(fine.s()).parent[0].id,
}


@pytest.mark.parametrize("send", HEALTHY.values(), ids=HEALTHY)
def test_healthy_work_has_neither(send):
    story = timeline(send())
    assert (story.errors, story.problems) == ([], []), story


def test_a_message_that_has_yet_to_run_is_a_problem_until_it_has():
    result = fine.apply_async(countdown=600)
    [problem] = timeline(result, wait=0).problems
    assert problem.startswith("fine, attempt 1 is ")
    assert timeline(result).problems == []


@pytest.mark.parametrize(
    ("sender", "why"),
    [
        (has_no_retry, "max_retries is 0, and no retry is left"),
        (calls_as_a_function, "retries_once was called as a function"),
        (retries_in_a_thread, "retries_in_a_thread has no request here"),
        (retries_unsendably, "its message could not be sent"),
        (retries_with_a_number, "it failed with TypeError"),
    ],
)
def test_a_retry_that_sends_nothing_says_why(sender, why):
    assert f"retry() sends nothing: {why}" in repr(timeline(sender.delay()))


def test_a_retry_that_is_sent_does_not_say_so():
    assert "sends nothing" not in repr(timeline(retries_once.delay()))


def test_an_exception_that_is_handled_over_and_over_has_one_row():
    story = repr(timeline(is_noisy.delay()))
    assert story.count("ValueError: ") == 1
    assert "and 499 more like it, all caught" in story
    assert "stops recording after 500 steps, and leaves out 100 more" in story


def test_a_message_cannot_command_the_terminal(monkeypatch):
    # pytest would capture Celery's own line, which xdist cannot encode.
    monkeypatch.setattr(logging.getLogger("celery"), "propagate", False)
    story = timeline(prints_escapes.apply_async(task_id="\x1b[2J"))
    assert story.errors == [r"ValueError: a \x1b[2J b \udce9 c  (and 1 more line)"]
    assert all(line.isprintable() for line in f"{story}\n{story.log}".split("\n"))
