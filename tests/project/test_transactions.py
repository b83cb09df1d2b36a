"""SQLAlchemy's writes, commits and rollbacks, as a timeline shows them."""

import contextlib
import subprocess
import sys

import pytest
import sqlalchemy as sa
from celery import Celery
from sqlalchemy.orm import Session

from retrylab import real_worker, timeline
from retrylab.trace import events as ev

app = Celery("shop", broker="redis://localhost:1/0", backend="redis://localhost:1/1")
INSERT = sa.text("INSERT INTO orders (note) VALUES (:note)").bindparams(note="private")
UPDATE = sa.text("UPDATE orders SET note = 'private' WHERE id = 1")
TWO_COLUMNS = sa.text("UPDATE orders SET note = 'a, private=1', parent = NULL")
engines = []


def commits(engine):
    with Session(engine) as session, session.begin():
        session.execute(UPDATE)
        session.execute(TWO_COLUMNS)


def forgets_to_commit(engine):
    with Session(engine) as session:
        session.execute(INSERT)


def only_reads(engine):
    with engine.begin() as db:
        db.execute(sa.text("SELECT * FROM orders"))
    with Session(engine) as session:
        session.execute(sa.text("SELECT * FROM orders"))


def undoes_a_part(engine):
    with engine.begin() as db:
        db.execute(INSERT)
        with contextlib.suppress(KeyError), db.begin_nested():
            db.execute(UPDATE)
            raise KeyError


def fails_to_commit(engine):
    with contextlib.suppress(sa.exc.IntegrityError), engine.connect() as db:
        db.execute(sa.text("PRAGMA foreign_keys = ON"))
        db.execute(sa.text("UPDATE orders SET parent = 404"))
        db.commit()


def autocommits(engine):
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as db:
        db.execute(INSERT)
        db.execute(sa.text("DELETE FROM orders WHERE id = 404"))


def writes_a_thousand(engine):
    with engine.begin() as db:
        for _ in range(1000):
            db.execute(INSERT)


def comments_and_quotes(engine):
    with engine.begin() as db:
        db.execute(sa.text('CREATE TABLE "old orders" (id)'))
        db.execute(sa.text('-- why\n/* who */ INSERT INTO "old orders" VALUES (1)'))


CASES = {
    comments_and_quotes: ["INSERT old orders, in a transaction", "COMMIT saves INSERT old orders"],
    commits: [
        "UPDATE orders.note, in a transaction",
        "UPDATE orders, in a transaction",
        "COMMIT saves UPDATE orders.note, UPDATE orders",
    ],
    forgets_to_commit: ["INSERT orders, in a transaction", "ROLLBACK undoes INSERT orders"],
    only_reads: [],
    undoes_a_part: [
        "INSERT orders, in a transaction",
        "UPDATE orders.note, in a transaction",
        "ROLLBACK to a savepoint undoes UPDATE orders.note",
        "COMMIT saves INSERT orders",
    ],
    fails_to_commit: [
        "UPDATE orders.parent, in a transaction",
        "ROLLBACK undoes UPDATE orders.parent",
    ],
    autocommits: ["INSERT orders, committed at once", "DELETE orders changes no row"],
    writes_a_thousand: [
        "INSERT orders, in a transaction (1,000 times in this attempt)",
        "COMMIT saves INSERT orders",
    ],
}


@app.task(shared=False)
def run(name):
    if name:
        globals()[name](engines[-1])


@pytest.fixture
def engine(tmp_path):
    engines.append(sa.create_engine(f"sqlite:///{tmp_path}/db", poolclass=sa.NullPool))
    with engines[-1].begin() as db:
        parent = "parent REFERENCES orders DEFERRABLE INITIALLY DEFERRED"
        db.execute(sa.text(f"CREATE TABLE orders (id INTEGER PRIMARY KEY, note, {parent})"))
        db.execute(INSERT)
    with real_worker(app):
        yield engines[-1]
    engines.pop().dispose()


def changes(story):
    lines = (line.partition("-> database")[2] for line in repr(story).splitlines())
    return [line.strip() for line in lines if line]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_a_tasks_changes_are_drawn_without_their_values(engine, case):
    story = timeline(run.delay(case.__name__))
    assert changes(story) == CASES[case]
    assert story.errors == story.problems == []
    recorded = story.trace.of(ev.DatabaseChange)
    assert len(recorded) <= len(CASES[case]) + 1
    assert "private" not in repr(recorded)


def test_the_callers_transaction_is_drawn_only_with_the_tasks_that_it_sent(engine):
    commits(engine)
    with engine.connect() as db:
        db.execute(INSERT)
        inside = [run.delay(""), run.delay("")]
        db.rollback()
    after = run.delay("")
    for story in (*map(timeline, inside), timeline()):
        assert changes(story) == CASES[forgets_to_commit]
    assert changes(timeline(after)) == []


def test_watching_imports_neither_library_and_leaves_no_finder():
    code = (
        "import sys; from retrylab.record.watch import watch_caller\n"
        "with watch_caller(): import wave\n"
        "assert 'retrylab' not in repr(sys.meta_path)\n"
        "assert not {'django.db', 'sqlalchemy'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
