"""Write one from nothing."""

from retrylab.course._from_nothing_grader import whole_task
from retrylab.course.model import Choice, Lesson, Question

__all__ = ["whole_task"]

lesson = Lesson(
    minutes=30,
    show_live=(
        "Run the empty cell, write the three lines that keep promise 1, and run it again. Then"
        " leave the room to work down the list."
    ),
    wrong_predictions=(
        "After the lesson on delivery, the task id looks like the right key for everything. In the"
        " exercise, expect a stop at the wait that comes as text, and at the page that always"
        " kills."
    ),
    discuss="Which of the eight promises does your most important task keep? Which has a test?",
    cut_when_late="Promise 8. Open the solution, and read its delivery count together.",
    symptoms={
        "A customer was charged twice, though the charge has an idempotency key": (
            "The key was the task id, and `delay` was called twice for one order."
        ),
    },
)

delivered_twice = Question(
    "The same message is delivered twice, and both copies run. How often is the order charged?",
    [
        Choice(
            "Once.",
            "Both copies have the same task id, so the service knows the second for a repeat.",
            shows=r"charges: 1\b",
            right=True,
        ),
        Choice(
            "Twice.",
            "The task does ask twice. Look at the key that each copy sends.",
            shows=r"charges: 2\b",
        ),
    ],
)

clicked_twice = Question(
    "The customer clicks twice, so `delay` is called twice for one order. How often is it charged?",
    [
        Choice(
            "Once: Celery sees that the arguments are the same.",
            "Celery never compares one task's arguments with another's.",
            shows=r"tasks: +1\n",
        ),
        Choice(
            "Once: the service sees that the order is the same.",
            "One order may rightly have two charges, so the service goes by the key alone.",
            shows=r"tasks: +2\ncharges: 1\b",
        ),
        Choice(
            "Twice.",
            "Each call of `delay` makes a new task id, and so a new key.",
            shows=r"charges: 2\b",
            right=True,
        ),
    ],
)
