"""Django's writes, commits and rollbacks, in a notebook that imports Django after the lab."""

from cells import rows
from django_project import make_project

TASKS = """\
from celery import shared_task
from django.db import connection, transaction

def insert():
    connection.cursor().execute("INSERT INTO orders_order DEFAULT VALUES")  # sends no signal

@shared_task(bind=True)
def place(self):
    with transaction.atomic():
        insert()
        with transaction.atomic():
            Order.objects.all()._raw_delete("default")
            transaction.set_rollback(True)
        if not self.request.retries:
            raise self.retry(countdown=0.1)
    insert()
"""
PENDING, UNDONE = "INSERT orders_order, in a transaction", "ROLLBACK undoes INSERT orders_order"
SAVED = "COMMIT saves INSERT orders_order"
SAVEPOINT = [
    "DELETE orders_order, in a transaction",
    "ROLLBACK to a savepoint undoes DELETE orders_order",
]


def test_tasks_and_the_caller_that_sends_them(open_notebook, tmp_path):
    notebook = open_notebook()
    notebook.run(f"%%worker\n{make_project(tmp_path)}{TASKS}")

    def story(code, *also):
        found = rows(notebook.run(f"{code}\ntimeline(result)"))
        return [row for row in found if "orders_" in row or "django_" in row or row in also]

    assert story("result = place.delay()", "retry in 0.1 s") == [
        *[PENDING, *SAVEPOINT, "retry in 0.1 s", UNDONE],
        *[PENDING, *SAVEPOINT, SAVED, "INSERT orders_order, committed at once"],
    ]
    assert notebook.run("timeline(result).problems") == "[]"

    block = "with transaction.atomic():\n    insert()\n    "
    too_early = block + "result = confirm.delay(); transaction.set_rollback(True)"
    assert story(too_early, "confirm()") == [PENDING, "confirm()", UNDONE]
    on_commit = block + "transaction.on_commit(lambda: globals().update(result=confirm.delay()))"
    assert story(on_commit, "confirm()") == [PENDING, SAVED, "confirm()"]
    assert story(block + "pass\nresult = confirm.delay()") == []

    in_a_test_case = "atomic = transaction.atomic(); atomic._from_testcase = True\n"
    assert story(in_a_test_case + too_early.replace("transaction.atomic()", "atomic")) == []
