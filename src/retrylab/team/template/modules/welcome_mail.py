"""What notebooks/welcome-mail.ipynb asks, explores and grades.

The notebook calls `how_many` by the name "welcome-mail/how-many", and so on.
"""

from retrylab import (
    Choice,
    Exercise,
    Experiment,
    Explorer,
    Lesson,
    Outcome,
    Question,
    Run,
    Situation,
    timeline,
)

lesson = Lesson(
    minutes=10,
    show_live="The first timeline: find the mail in each attempt.",
    discuss="Which of our tasks does two things, of which only one can be done twice?",
    symptoms={"A customer gets one mail several times": "A retry ran the whole task again."},
)

# `shows` is a regular expression for what the next cell would print, were that choice right.
how_many = Question(
    "The CRM fails twice, and then answers. How many welcome mails are sent?",
    [
        Choice("None.", "A failure later in the task takes nothing back.", shows="mails: 0"),
        Choice("One.", "A retry does not go on from the line that failed.", shows="mails: 1"),
        Choice("Three.", "Each attempt starts at the top.", shows="mails: 3", right=True),
    ],
)

TASK = """\
from services import Crm, Mail

crm = Crm(redis_client)
mail = Mail(redis_client)


@app.task(
    autoretry_for=[ConnectionError],
    default_retry_delay=60,
)
def sign_up(address):
    {}(address)
    {}(address)
"""

# The numbers and texts that a caller leaves in its variables become `run.names`.
CALLER = """\
from services import Crm, Mail

address = "new@example.com"
crm = Crm(redis_client)
mail = Mail(redis_client)

crm.fail(calls={})
sign_up.delay(address)
settle()
mails = mail.count(address)
in_crm = crm.has(address)
"""

ORDERS = {"Mail first": ("mail.send", "crm.add"), "CRM first": ("crm.add", "mail.send")}
OUTAGES = {"Answers": 0, "Fails twice": 2, "Stays down": 1000}


def experiment(order: str, outage: str) -> Experiment:
    return Experiment(TASK.format(*ORDERS[order]), CALLER.format(OUTAGES[outage]), "--skip-delays")


def outcome(run: Run) -> Outcome:
    mails = run.names["mails"]
    return Outcome("1 mail", "good") if mails == 1 else Outcome(f"{mails} mails", "bad")


either_order = Explorer({"The task": list(ORDERS), "The CRM": list(OUTAGES)}, experiment, outcome)


# A promise returns None if it was kept, and otherwise says what should happen and what did.
def mailed_once(run: Run) -> str | None:
    mails = run.names["mails"]
    return None if mails == 1 else f"one mail should be sent, but {mails} mails were sent"


def in_the_crm(run: Run) -> str | None:
    reason = "the address should be saved, but it never reached the CRM"
    return None if run.names["in_crm"] else reason


def failure_is_seen(run: Run) -> str | None:
    reason = "a task should fail, but none did, so nobody would know"
    return None if timeline(run).errors else reason


one_mail = Exercise(
    [
        Situation("The CRM answers", CALLER.format(0), [mailed_once, in_the_crm]),
        Situation("The CRM fails twice", CALLER.format(2), [mailed_once, in_the_crm]),
        Situation("The CRM stays down", CALLER.format(1000), [mailed_once, failure_is_seen]),
    ]
)
