"""In a Django project. The project is `notebooks/djangocrawler`."""

from retrylab.course._django_database import empty_database, use_the_labs_database
from retrylab.course._django_grader import keep_the_count
from retrylab.course.model import Choice, Lesson, Question

__all__ = ["empty_database", "keep_the_count", "use_the_labs_database"]

lesson = Lesson(
    minutes=25,
    show_live="Run the retry inside `atomic`, and set its timeline beside the row that it left.",
    wrong_predictions=(
        "Expect 'a handle' for `delay_on_commit`, since it looks like `delay`. Those who know that"
        " an exception rolls a transaction back may think that it takes the retry back too."
    ),
    discuss="Who reads your task results? Could they read a row of your own instead?",
    cut_when_late="The section on model instances, and the question about the rollback.",
    symptoms={
        "A task raises `DoesNotExist: Page matching query does not exist.` for a row that exists": (
            "It was sent with `delay()` inside a transaction, and ran before the commit."
        ),
        "`'NoneType' object has no attribute 'id'`, after `delay_on_commit`": (
            "Nothing has been sent yet, so it returns None. Choose the task's id yourself."
        ),
        "`EncodeError: Object of type Page is not JSON serializable`": (
            "A model instance was passed as an argument. Pass its primary key."
        ),
        "An edit to a row is undone a moment later": (
            "A task saved a copy of the row that was made before the edit."
        ),
        "A Django task retries, but what it saved before the retry is missing": (
            "`Retry` was raised inside `transaction.atomic`, which rolled the writes back."
        ),
        "On `django-db`, a result that was SUCCESS changes later": (
            "A broad handler swallowed `Retry`, and the retry's result replaced the first."
        ),
        "The table `django_celery_results_taskresult` grows without end": (
            "Nothing runs `celery.backend_cleanup`, which is what deletes expired rows."
        ),
    },
)

what_on_commit_returns = Question(
    "The view wants to give the browser the task's id. What does `delay_on_commit` return?",
    [
        Choice(
            "A handle, as `delay()` does. Its state is PENDING until the commit.",
            "A handle comes from `delay()`, and that has not been called yet.",
            shows="returned: <AsyncResult",
        ),
        Choice(
            "The id, as a string.",
            "Celery makes up an id as it sends the task, which it has not done yet.",
            shows="returned: '",
        ),
        Choice(
            "`None`.",
            "All that it does is ask Django to call `delay()` later.",
            shows="returned: None",
            right=True,
        ),
    ],
)

after_a_rollback = Question(
    "The first request is rolled back, and the second commits. Which tasks run?",
    [
        Choice(
            "Only the second request's.",
            "The code is fine: a rollback discards the calls that were waiting for the commit.",
            shows=r"tasks run: 1\nfetched: +\['https://example.com/b'\]",
            right=True,
        ),
        Choice(
            "Both. The first is sent when its block ends, and finds no row.",
            "The end of the block is not enough. The call waits for a commit, and none came.",
            shows="tasks run: 2",
        ),
        Choice(
            "Both. The first is kept, and goes out with the second request's commit.",
            "The waiting calls belong to one transaction, and end with it.",
            shows="tasks run: 2",
        ),
    ],
)

retry_in_atomic = Question(
    "The site is down for two requests, and then answers. What is in the row at the end?",
    [
        Choice(
            "The text, and 2 failures.",
            "That is what the author meant. But `save()` is not a commit, and `Retry` is an"
            " exception that leaves the `atomic` block.",
            shows="'The page at .*'failures': 2",
        ),
        Choice(
            "The text, and 0 failures.",
            "Each retry was sent, and each count was rolled back.",
            shows="'The page at .*'failures': 0",
            right=True,
        ),
        Choice(
            "No text, and 0 failures: the rollback cancels the retry too.",
            "The retry's message is in the broker, which is no part of the transaction.",
            shows="'text': '', 'failures': 0",
        ),
    ],
)

swallowed_on_django_db = Question(
    "The site is down once. What is the result at first, and what is it after the retry?",
    [
        Choice(
            "`'gave up'` both times.",
            "That is what Redis does. Each backend decides for itself whether to keep a SUCCESS.",
            shows="at first: 'gave up'\nlater: +'gave up'",
        ),
        Choice(
            "`'gave up'`, and then `'done'`.",
            "`django-db` writes over the row, whatever it held.",
            shows="at first: 'gave up'\nlater: +'done'",
            right=True,
        ),
        Choice(
            "`'done'` both times.",
            "The handler still swallows `Retry`, so attempt 1 still ends as a SUCCESS.",
            shows="at first: 'done'",
        ),
    ],
)
