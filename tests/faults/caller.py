"""The process that sends a run's orders. It answers each JSON request on stdin with one line."""

import json
import os
import sqlite3
import sys
import traceback

import django
import orders
from model_task import billing, crawl, site

if "DJANGO_SETTINGS_MODULE" in os.environ:
    django.setup()
db = sqlite3.connect("orders.sqlite3")
db.execute(orders.TABLE)


def record(order, sends):
    """Write an overdue order's row, and send nothing."""
    with db:
        db.execute("INSERT INTO orders VALUES (?, ?, 0, ?)", (order, order, sends))


COMMANDS = {
    "script": site.script,
    "requests": site.requests,
    "charges": lambda *names: [billing.charges(name) for name in names],
    "send": lambda order, timeout=10, **options: (
        crawl.apply_async([order, order, timeout], **options).id
    ),
    "send_as": lambda name, order: crawl.app.send_task(name, [order, order]).id,
    "record": record,
    "accept": lambda order: orders.accept(db, order, order).id,
    "sweep": lambda: orders.sweep(db, overdue=0),
    "state": lambda task_id: crawl.AsyncResult(task_id).state,
}

for line in sys.stdin:
    name, args, kwargs = json.loads(line)
    try:
        reply = {"value": COMMANDS[name](*args, **kwargs)}
    except Exception:
        reply = {"error": traceback.format_exc()}
    print(json.dumps(reply), flush=True)
