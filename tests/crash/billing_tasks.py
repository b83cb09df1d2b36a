"""Small tasks that must bill an order once. Half of them can be made not to.

A comment names each fault that breaks the task just before that line, or within it.
"""

import fcntl
import os
import sqlite3
import time

import redis
import sqlalchemy
from celery import Celery

URL = "redis://localhost:1/0"
app = Celery("billing", broker=URL, backend=URL, set_as_current=False)
store = redis.Redis.from_url(URL, decode_responses=True)
task = app.task(bind=True, acks_late=True, reject_on_worker_lost=True, shared=False)
ONCE = "if redis.call('SETNX', KEYS[1], 1) == 1 then redis.call('INCR', KEYS[2]) end"


def connect():
    return sqlite3.connect(os.environ["BILLING_DATABASE"], isolation_level=None)


def engine():
    url = f"sqlite:///{os.environ['BILLING_DATABASE']}"
    return sqlalchemy.create_engine(url, isolation_level="AUTOCOMMIT")


def reset():
    store.delete("total", "done", "orders", "lock")
    connect().executescript(
        "PRAGMA synchronous = OFF; DROP TABLE IF EXISTS bills; DROP TABLE IF EXISTS keyed;"
        " DROP TABLE IF EXISTS orders; CREATE TABLE bills (id); CREATE TABLE keyed (id UNIQUE);"
        " CREATE TABLE orders (paid); INSERT INTO orders VALUES (0)"
    )


def times_billed():
    rows = connect().execute("SELECT id FROM bills UNION ALL SELECT id FROM keyed").fetchall()
    return len(rows) + int(store.get("total") or 0) + store.scard("orders")


# Over Redis


@task
def unsafe_increment(self):
    store.incr("total")  # duplicate
    return "done"  # kill, duplicate


@task
def unsafe_check_then_change(self):
    if not store.exists("done"):
        store.incr("total")  # duplicate
        store.set("done", 1)  # kill, duplicate


@task
def unsafe_note_first(self):
    if store.set("done", 1, nx=True):
        store.incr("total")  # kill


@task
def unsafe_two_commands_in_a_line(self):
    store.set("done", 1, nx=True) and store.incr("total")  # kill


@task
def unsafe_lock_but_two_writes(self):
    with open(os.environ["BILLING_DATABASE"] + ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not store.exists("done"):
            store.incr("total")
            store.set("done", 1)  # kill


@app.task(bind=True, shared=False)
def unsafe_acknowledged_early(self):
    store.sadd("orders", self.request.id)  # kill
    return "done"  # kill


@task
def unsafe_only_in_its_retry(self):
    if not self.request.retries:
        raise self.retry(countdown=60)
    if store.set("done", 1, nx=True):
        store.incr("total")  # kill


@task
def safe_set(self):
    store.sadd("orders", self.request.id)


@task
def safe_script(self):
    store.eval(ONCE, 2, "done", "total")


@task
def safe_overwrite(self):
    price = 1
    store.set("total", price)


@task
def safe_watched_transaction(self):
    def bill(pipe):
        if not pipe.exists("done"):
            pipe.multi()
            pipe.incr("total").set("done", 1)

    store.transaction(bill, "done")


@task
def safe_lock_and_retry(self):
    if not store.set("lock", 1, nx=True, ex=30):
        raise self.retry(countdown=60)
    if not store.exists("done"):
        store.pipeline().incr("total").set("done", 1).execute()
    store.delete("lock")


@task
def safe_spinning_lock(self):
    while not store.set("lock", 1, nx=True, ex=1):
        time.sleep(0.02)
    store.sadd("orders", self.request.id)
    store.delete("lock")


# Over SQL


@task
def unsafe_insert(self):
    db = sqlite3.connect(os.environ["BILLING_DATABASE"], isolation_level=None)
    db.execute("INSERT INTO bills VALUES (7)")  # duplicate
    return "done"  # kill, duplicate


@task
def unsafe_select_then_insert(self):
    db = connect()
    if not db.execute("SELECT 1 FROM bills").fetchall():
        db.execute("INSERT INTO bills VALUES (7)")  # duplicate


@task
def unsafe_update_then_insert(self):
    db = connect()
    if db.execute("UPDATE orders SET paid = 1 WHERE NOT paid").rowcount:
        db.execute("INSERT INTO bills VALUES (7)")  # kill


@task
def unsafe_check_outside_the_transaction(self):
    db = connect()
    if not db.execute("SELECT 1 FROM orders WHERE paid").fetchall():
        db.executescript(  # duplicate
            "BEGIN; UPDATE orders SET paid = 1; INSERT INTO bills VALUES (7); COMMIT"
        )


@task
def unsafe_two_queries_in_a_line(self):
    # Left open, it would be rolled back by the garbage collector, as a step of some later run.
    with engine().connect() as db:
        run = db.exec_driver_sql
        run("SELECT 1 FROM bills").all() or run("INSERT INTO bills VALUES (7)")  # duplicate


@task
def safe_unique_key(self):
    connect().execute("INSERT OR IGNORE INTO keyed VALUES (7)")


@task
def safe_caught_conflict(self):
    try:
        connect().execute("INSERT INTO keyed VALUES (7)")
    except sqlite3.IntegrityError:
        return "billed already"


@task
def safe_one_statement(self):
    db = connect()
    db.execute("INSERT INTO bills SELECT 7 WHERE NOT EXISTS (SELECT 1 FROM bills)")


@task
def safe_locking_transaction(self):
    db = connect()
    db.execute("BEGIN IMMEDIATE")
    if not db.execute("SELECT 1 FROM bills").fetchall():
        db.execute("INSERT INTO bills VALUES (7)")
    db.execute("COMMIT")


@task
def safe_update_and_insert_together(self):
    with engine().execution_options(isolation_level="SERIALIZABLE").begin() as db:
        if db.exec_driver_sql("UPDATE orders SET paid = 1 WHERE NOT paid").rowcount:
            db.exec_driver_sql("INSERT INTO bills VALUES (7)")
