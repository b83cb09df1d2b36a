"""The rows of book/versions.md that need plain workers. What a caller prints is the cell."""

from plain_worker.scene import Scene


def crawl(settings=""):
    return f"@app.task({settings})\ndef crawl():\n    site.get(URL)\n"


def revoked_while_running(workers):
    caller = f"""
        for _ in range({workers}):
            start_worker()
        site.script(URL, "hold")
        result = crawl.delay()
        site.wait_until_held(URL)
        revoke(result, {workers})
        at_once = state_of(result)
        site.release(URL)
        wait_until_ended(result)
        print(at_once, state_of(result), sep=", then ")
    """
    return Scene(crawl(), caller)


def revoked_before_a_restart(*options):
    caller = f"""
        first = start_worker(*{options})
        result = crawl.apply_async(countdown=600)
        wait_until(lambda: redis_client.exists("unacked"))
        revoke(result)
        first.terminate()
        assert first.wait(SECONDS) == 0
        assert (site.requests(URL), redis_client.llen("celery")) == (0, 1)
        skip(600)
        start_worker(*{options})
        wait_until_ended(result)
        print("runs" if site.requests(URL) else "does not run", state_of(result), sep=", ")
    """
    return Scene(crawl(), caller)


KILLED_ON_GEVENT = """
    site.script(URL, "kill", "ok")
    result = crawl.delay()
    assert start_worker("--pool", "gevent").wait(SECONDS) == -9
    skip(3600)  # the visibility timeout
    start_worker()  # prefork always scans as it starts, and gevent only by chance
    wait_until_ended(result)
    print(f"{state_of(result)}, {site.requests(URL)} runs")
"""

RETRIES_WHEN_LOST = """
    @app.task(retry_on_worker_lost=True)
    def early():
        site.get("early")

    @app.task(retry_on_worker_lost=True, acks_late=True)
    def late():
        site.get("late")
"""

KILLED_WHOLE = """
    import contextlib
    import psutil

    site.script("early", "hold")
    site.script("late", "hold", "ok")
    results = early.delay(), late.delay()
    main = psutil.Process(start_worker("--concurrency", "2").pid)
    site.wait_until_held("early")
    site.wait_until_held("late")
    wait_until(lambda: redis_client.hlen("unacked") == 1)
    for process in main, *main.children():
        with contextlib.suppress(psutil.NoSuchProcess):  # a child may end with its parent
            process.kill()
    skip(3600)  # the visibility timeout
    start_worker()
    wait_until_ended(results[1])
    wait_until(lambda: not redis_client.exists("unacked", "celery"))
    assert (site.requests("early"), site.requests("late")) == (1, 2)
    print(*map(state_of, results), sep=", and ")
"""

SCENES = {
    "A running task that is revoked: its state at once, and at the end": revoked_while_running(1),
    "The same with a second worker": revoked_while_running(2),
    "A revoked countdown, after a clean restart of the only worker": revoked_before_a_restart(),
    "The same with --statedb": revoked_before_a_restart("--statedb", "revoked"),
    "A kill on gevent with acks_late alone, and a prefork worker started an hour later": Scene(
        crawl("acks_late=True"), KILLED_ON_GEVENT
    ),
    "A whole worker is killed: a task with retry_on_worker_lost, and one with acks_late too": Scene(
        RETRIES_WHEN_LOST, KILLED_WHOLE
    ),
}
