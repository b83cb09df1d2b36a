"""When the retries run out."""

from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.crawler import story
from retrylab.draw.names import counted
from retrylab.grading import promises as must
from retrylab.grading.exercise import Exercise, Promise, Situation
from retrylab.grading.experiment import Experiment, Run

lesson = Lesson(
    minutes=25,
    show_live="The kill, which only `task_failure` hears of. Then the two `ConnectionError` rows.",
    wrong_predictions=(
        "Expect `on_failure` to be taken for a hook that runs after every failed attempt, and then"
        " for one that runs after every failed task."
    ),
    discuss="If one of your tasks failed for good last night, who knows, and could you replay it?",
    cut_when_late="The section on exceptions that cannot be pickled.",
    symptoms={
        "Every retry raises an alert, even for tasks that succeed in the end": (
            "The alert is in the `except` clause. `on_failure` and `task_failure` run only when"
            " the task fails for good."
        ),
        "A task failed with `WorkerLostError`, and `on_failure` never ran": (
            "The process that would have called it was killed. `task_failure` is still sent."
        ),
        "A task has `max_retries`, and never retries": (
            "That is only a limit. Nothing retries without `autoretry_for` or a call to `retry`."
        ),
        "`autoretry_for=(ConnectionError,)` does not retry a `ConnectionError`": (
            "The library raises a class of its own, with the same name as Python's."
        ),
        "`UnpickleableExceptionWrapper`, or an exception that arrives as its base class": (
            "Its `__init__` does not pass all its arguments on, so pickle cannot rebuild it."
        ),
        "`ValueError: Exception information must include the exception type`": (
            "The task stored FAILURE with `update_state`, and its `meta` is not an exception."
        ),
    },
)

how_many_alerts = Question(
    "The site stays down, and all three attempts meet `SiteDown`. How often does `on_failure` run?",
    [
        Choice(
            "Three times: once for each attempt.",
            "The first two attempts end in `Retry`, and to Celery that is not a failure.",
            shows=r"(?s)(in on_failure.*){3}",
        ),
        Choice(
            "Once, after the last attempt.",
            "It runs when the task fails, and a task fails only when it stops retrying.",
            shows=r"(?s)\A(?!(.*in on_failure){2}).*attempt 3.*in on_failure",
            right=True,
        ),
        Choice(
            "Never, because the `except` clause caught the error.",
            "It did, but with no retries left, `retry` raises that error again.",
            shows=r"(?s)\A(?!.*in on_failure)",
        ),
    ],
)

who_hears_of_a_kill = Question(
    "The task's process is killed, and the task ends in FAILURE. Which of the two hooks runs?",
    [
        Choice(
            "Both, as for any failure.",
            "The process that would call `on_failure` is dead.",
            shows=r"\['on_failure', 'task_failure'\]",
        ),
        Choice(
            "Neither.",
            "The worker's main process is still alive, and it announces the failure.",
            shows=r"\[\]",
        ),
        Choice(
            "Only `on_failure`.",
            "The main process stores the FAILURE, but it does not call the task's method.",
            shows=r"\['on_failure'\]",
        ),
        Choice(
            "Only `task_failure`.",
            "The main process sends the signal when it finds that its child has died.",
            shows=r"\['task_failure'\]",
            right=True,
        ),
    ],
)

hand_made_failure = Question(
    "The second page is gone, and the task stores FAILURE by hand. What does `result.state` give?",
    [
        Choice(
            "It raises an exception.",
            "Celery expects an exception in a FAILURE record, and cannot make one of this `meta`.",
            shows=r"state +raises",
            right=True,
        ),
        Choice(
            "`'FAILURE'`, with the `meta` in `result.info`.",
            "That holds for a state of your own. Celery reads a FAILURE record in another way.",
            shows=r"state +FAILURE",
        ),
        Choice(
            "`'PROGRESS'`, because `Ignore` stores nothing.",
            "`Ignore` stores nothing more, but `update_state` has already written the record.",
            shows=r"state +PROGRESS",
        ),
    ],
)

URL, OTHER = "https://example.com/a", "https://example.com/b"

_OPTIONS = {
    "`max_retries` alone": [],
    "`autoretry_for=(ConnectionError,)`": ["autoretry_for=(ConnectionError,)"],
    "`autoretry_for=(redis.ConnectionError,)`": ["autoretry_for=(redis.ConnectionError,)"],
    "`autoretry_for=(Exception,)`": ["autoretry_for=(Exception,)"],
    "The same, with `dont_autoretry_for=(NotFound,)`": [
        "autoretry_for=(Exception,)",
        "dont_autoretry_for=(NotFound,)",
    ],
}
_TROUBLES = {
    "The cache is down": 'redis.from_url("unix:///no/such").get(url)',
    "The page is gone": "site.get(url)",
}


def _one_failure(options: str, trouble: str) -> Experiment:
    lines = "".join(f"    {option},\n" for option in ["max_retries=2", *_OPTIONS[options]])
    code = f"""\
import redis
from retrylab.crawler import NotFound, site

@app.task(
{lines})
def fetch(url):
    {_TROUBLES[trouble]}
"""
    caller = f'url = "{URL}"\nsite.script(url, "gone")\nfetch.delay(url)'
    return Experiment(code, caller, "--skip-delays")


def _was_it_retried(run: Run) -> Outcome:
    worth_retrying = "gone" not in story.answers(run.trace, URL)
    attempts = len(run.trace.attempts)
    text = f"{attempts} attempts" if attempts > 1 else "No retry"
    return Outcome(text, "good" if worth_retrying == (attempts > 1) else "bad")


does_it_retry = Explorer(
    toggles={"The task has": list(_OPTIONS), "What goes wrong": list(_TROUBLES)},
    experiment=_one_failure,
    outcome=_was_it_retried,
)


def _order(answers: str, url: str = URL, by_keyword: bool = False) -> str:
    argument = f"url={url!r}" if by_keyword else repr(url)
    script = f"site.script({url!r}, *{answers.split()!r})"
    return f"{script}\nresult = crawl.delay({argument})\nsettle()\n"


def _replay(answer: str, note: str) -> str:
    """Afterwards, the name `note` says how often each URL was requested."""
    scripts = "".join(f"site.script({url!r}, {answer!r})\n" for url in (URL, OTHER))
    counts = f"site.requests({URL!r}), site.requests({OTHER!r})"
    return f"{scripts}replay()\nsettle()\n{note}_a, {note}_b = {counts}\n"


def _situation(name: str, caller: str, *promises: Promise) -> Situation:
    counted_alerts = f'{caller}alerts = redis_client.llen("alerts")'
    always = [must.no_retry_swallowed, must.one_retry_at_a_time]
    return Situation(name, counted_alerts, [*always, *promises], most_attempts=48)


def _alerts(due: int) -> Promise:
    def promise(run: Run) -> str | None:
        raised = run.names["alerts"]
        return None if raised == due else f"it raised {counted(raised, 'alert')}, not {due}"

    return promise


def _not_retried(run: Run) -> str | None:
    return "it retried, which cannot help" if run.trace.retries else None


def _fails_with(error: str) -> Promise:
    def promise(run: Run) -> str | None:
        stored = run.trace.result
        if (stored.state, stored.value.partition(":")[0]) == ("FAILURE", error):
            return None
        if not stored.state:
            return f"the result {stored}"
        return f"the backend says {stored}, not FAILURE {error}"

    return promise


def _replayed(note: str, a: int, b: int, when: str) -> Promise:
    def promise(run: Run) -> str | None:
        for page, due in {"a": a, "b": b}.items():
            if (asked := run.names[f"{note}_{page}"]) != due:
                return (
                    f"{when}, example.com/{page} was requested {counted(asked, 'time')}, not {due}"
                )
        return None

    return promise


_DELIVER_AGAIN = f"crawl.apply_async([{URL!r}], task_id=result.id)\nsettle()\n"

alert_and_replay = Exercise(
    situations=[
        _situation(
            "A site that is back for the last attempt",
            _order("down busy ok") + _replay("ok", "first"),
            must.retried,
            must.result_is("SUCCESS", repr(f"The page at {URL}")),
            _alerts(0),
            _replayed("first", 0, 0, "in a replay with nothing to do"),
        ),
        _situation(
            "A site that stays down",
            _order("down"),
            must.requested(URL, 3, 3),
            _fails_with("SiteDown"),
            _alerts(1),
        ),
        _situation(
            "A page that is gone, in a message that is delivered twice",
            _order("gone") + _DELIVER_AGAIN,
            _not_retried,
            must.requested(URL, 1, 2),
            _fails_with("NotFound"),
            _alerts(1),
        ),
        _situation(
            "A killed process",
            _order("kill ok") + _replay("ok", "first"),
            _alerts(1),
            _replayed("first", 1, 0, "in the replay"),
        ),
        _situation(
            "Three failed orders for two pages, replayed three times",
            _order("garbled") * 2
            + _order("down", OTHER, by_keyword=True)
            + _replay("down", "first")
            + _replay("ok", "second")
            + _replay("ok", "third"),
            _replayed("first", 6, 3, "in a replay with the site still down"),
            _replayed("second", 2, 1, "in the next replay"),
            _replayed("third", 0, 0, "in a replay after all had succeeded"),
            _alerts(6),
        ),
    ],
)
