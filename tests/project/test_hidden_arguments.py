"""What `argsrepr` and `kwargsrepr` hide appears in no text or file of ours."""

import contextlib
import json
import logging
import time
from dataclasses import dataclass
from urllib.parse import quote

import pytest
from celery import Celery, chord, signals
from celery.app import trace
from celery.exceptions import MaxRetriesExceededError
from celery.utils.saferepr import saferepr
from kernels import Kernel

from retrylab import crash_test, real_worker, timeline
from retrylab.record.masking import MASK, Masker
from retrylab.record.recorder import Recorder, recording

SECRET = "hunter2"
HIDE = {"argsrepr": "(<password>,)"}
POOLS = [{}, {"concurrency": 3}, {"pool": "prefork", "concurrency": 2}]

log = logging.getLogger(__name__)
app = Celery("vault", broker="redis://localhost:1/0", backend="redis://localhost:1/1")
app.conf.accept_content = ["json", "pickle"]
task = app.task(bind=True, max_retries=1, shared=False)


@dataclass
class Login:
    user: str
    password: str


@task
def give_up(self, *args, **kwargs):
    raise self.retry(countdown=60)


@task
def report_giving_up(self, value):
    try:
        raise self.retry(countdown=60)
    except MaxRetriesExceededError as error:
        print(error)
        return repr(error)


@task
def echo(self, value, *_):
    print("got", value)
    log.warning("got %s", json.dumps(value, default=vars))
    return value


@task
def fail(self, value):
    raise ValueError(f"{value} is wrong")


@task
def last_word(self, header):
    return header.split()[-1]


@task
def pass_on(self, value):
    last_word.delay(f"Bearer {value}")
    raise self.replace(echo.s([value]))


@task
def hide_for_another(self):
    raise self.replace(echo.s("2retnuh"[::-1]).set(**HIDE))


@app.task(shared=False)
def on_error(request, error, traceback, *more):
    print(request.args, error, more)


def everything(story, folder):
    """Every text and file that a timeline gives."""
    story.save(folder / "ticket.html")
    figures = [story, story.replay(), story.tree(), story.states()]
    texts = [story.log, story.errors, story.problems, story.trace, *figures]
    pages = [figure._repr_html_() for figure in figures]
    return "\n".join([*map(repr, texts), *pages, (folder / "ticket.html").read_text()])


@contextlib.contextmanager
def unwatched():
    """Send as another program would, with nothing of the lab's in the message."""

    def unstamp(headers, **_):
        del headers["retrylab"]

    with recording(Recorder(Nowhere())), receiving(unstamp):
        yield


class Nowhere:
    def write(self, scope, events):
        pass


@contextlib.contextmanager
def receiving(receiver):
    signals.before_task_publish.connect(receiver)
    try:
        yield
    finally:
        signals.before_task_publish.disconnect(receiver)


def from_an_unwatched_sender(secret):
    with unwatched():
        result = give_up.apply_async([secret], **HIDE)
    result.get(timeout=20, propagate=False)
    return result


def hidden_by_a_receiver(secret):
    with receiving(lambda headers, **_: headers.update(HIDE)):
        return echo.delay(secret)


SENDERS = {
    "retries run out": lambda s: give_up.apply_async([s], **HIDE),
    "by keyword": lambda s: give_up.apply_async([], {"password": s}, kwargsrepr="<password>"),
    "caught": lambda s: report_giving_up.apply_async([s], **HIDE),
    "printed, logged and returned": lambda s: echo.apply_async([{"keys": [s]}], **HIDE),
    "escaped": lambda s: echo.apply_async([f"é'\"\n{s}\\"], **HIDE),
    "truncated": lambda s: echo.apply_async([f"{s}-" * 400], **HIDE),
    "in an object": lambda s: echo.apply_async(
        [Login("ann", s)], serializer="pickle", ignore_result=True, **HIDE
    ),
    "raised": lambda s: fail.apply_async([s], link_error=on_error.s(), **HIDE),
    "an error callback's own": lambda s: fail.apply_async(
        [1], link_error=on_error.s(s).set(**HIDE)
    ),
    "passed on": lambda s: pass_on.apply_async([s], **HIDE),
    "in a chain": lambda s: (echo.s(s).set(**HIDE) | echo.s() | fail.s()).delay(),
    "in a chord": lambda s: chord([echo.s(1), echo.s(s).set(**HIDE)])(echo.s()),
    "unregistered": lambda s: app.send_task("nowhere", [s], **HIDE),
    "unwatched sender": from_an_unwatched_sender,
    "hidden by a receiver": hidden_by_a_receiver,
}


@pytest.mark.parametrize("options", POOLS, ids=str)
def test_no_text_or_file_has_a_hidden_value(options, tmp_path, monkeypatch):
    monkeypatch.setattr(trace, "LOG_RECEIVED", "received %(args)s")  # in the main process
    # Each has a value of its own, so that none is masked only because another hid it.
    secrets = {name: f"sesame{index}x" for index, name in enumerate(SENDERS)}
    with real_worker(app, **options):
        results = {name: send(secrets[name]) for name, send in SENDERS.items()}
        stories = {name: timeline(result) for name, result in results.items()}
        assert results["printed, logged and returned"].get(timeout=20) == {"keys": ["sesame3x"]}
        assert "sesame" not in everything(timeline(), tmp_path)
    assert [name for name, story in stories.items() if not story.trace.deliveries] == []
    assert f"FAILURE ValueError: {MASK} is wrong" in repr(stories["in a chain"])
    assert repr(stories["unwatched sender"]).startswith("give_up(<password>)")
    assert "sesame" not in everything(timeline(*results.values()), tmp_path)  # after the block


@pytest.mark.parametrize("reader", ["timeline", "get", "state"])
def test_the_caller_masks_what_only_a_task_hid(reader, tmp_path):
    with real_worker(app, pool="prefork"):
        result = hide_for_another.delay()
        if reader == "get":
            assert result.get(timeout=20) == SECRET
        while reader == "state" and result.state != "SUCCESS":
            time.sleep(0.01)
        story = timeline(result)
    assert str(story.trace.result) == f"SUCCESS '{MASK}'"
    assert SECRET not in everything(story, tmp_path)


@task
def wait_for_the_other(self):
    while not self.backend.client.zcard(self.backend.get_key_for_group(self.request.group, ".j")):
        time.sleep(0.01)


def test_a_chords_body_masks_what_was_hidden_while_its_last_task_ran(tmp_path):
    with real_worker(app, pool="prefork", concurrency=2):
        header = [wait_for_the_other.s(), hide_for_another.s()]
        story = timeline(chord(header)(echo.s()))
    assert f"echo([None, '{MASK}'])" in repr(story)
    assert SECRET not in everything(story, tmp_path)


@pytest.mark.parametrize("protocol", [1, 2])
def test_celerys_own_lines_lose_even_a_short_value(protocol, monkeypatch, caplog):
    monkeypatch.setattr(trace, "LOG_RECEIVED", "Task %(name)s received %(args)s")
    caplog.set_level(logging.DEBUG, "celery.pool")
    other = Celery("other", broker=app.conf.broker_url, task_protocol=protocol)
    short = other.task(bind=True, max_retries=1, shared=False)(give_up.__wrapped__.__func__)
    with real_worker(other):
        story = timeline(short.apply_async(["§"], **HIDE))
    assert story.attempts == 2
    assert story.log.count("received (<password>,)") == 2
    assert "TaskPool: Apply" in story.log
    assert f'] {MASK}")' in story.log
    assert "§" not in repr(story.trace)


def test_what_is_not_hidden_is_shown_and_one_block_does_not_change_the_next():
    with real_worker(app):
        hidden = timeline(
            echo.apply_async([["ann@example.com", SECRET]], argsrepr="ann@example.com")
        )
    assert f"returns ['ann@example.com', '{MASK}']" in repr(hidden)
    with real_worker(app):
        assert f"args:('{SECRET}',) kwargs:{{}}" in timeline(give_up.delay(SECRET)).log
        with unwatched():
            result = echo.delay((1, (2, 3)), "long " * 400)
        result.get(timeout=20)
        assert MASK not in repr(timeline(result).trace)


def test_an_argsrepr_that_shortens_10_000_ids_is_quick_and_leaves_task_ids_whole():
    task_id = "12345678-1234-4321-8765-123456789012"
    with real_worker(app):
        began = time.process_time()
        result = echo.apply_async([[*range(10_000)]], argsrepr="<ids>", task_id=task_id)
        story = timeline(result)
        assert time.process_time() - began < 2
    assert f"echo[{task_id}] succeeded" in story.log


def test_the_note_on_a_failing_test_and_a_crash_report_have_no_hidden_value():
    def check():
        assert echo.apply_async(["hunter2"], **HIDE).get(timeout=20) == "open"

    with pytest.raises(ZeroDivisionError) as failure, real_worker(app, pool="prefork"):
        report = crash_test(check, ["kill"])
        timeline(fail.apply_async([SECRET], **HIDE))
        raise ZeroDivisionError
    assert f"`assert '{MASK}' == 'open'` failed" in repr(report)
    assert f"{MASK} is wrong" in failure.value.__notes__[0]
    assert SECRET not in f"{report!r} {report._repr_html_()} {failure.value.__notes__}"


@task
def claim(self, value):
    return self.backend.client.setnx("claimed", value) and value


def test_a_crash_tests_rival_hides_what_the_first_task_hid(tmp_path):
    def check():
        app.backend.client.delete("claimed")
        assert claim.apply_async([SECRET], **HIDE).get(timeout=20)

    with real_worker(app, pool="prefork", concurrency=2):
        [failure, *_] = crash_test(check, ["rival"]).failures
    assert repr(failure.timeline).count("claim(<password>)") == 3  # the title, and each message
    assert SECRET not in everything(failure.timeline, tmp_path)


CELL = """\
%%worker --pool gevent --concurrency 2
from retrylab.crawler import billing, mark_ok, site

@app.task(bind=True, max_retries=0)
def fetch(self, token):
    redis_client.set(f"token:{token}", token)
    site.get(url := f"https://example.com/?token={token}")
    billing.charge(token)
    mark_ok(url)
    raise self.retry()
"""
CALLER = """\
urls = [f"https://example.com/?token={token}" for token in ("sesame1", "sesame2")]
results = []
for url in urls:
    site.script(url, "hold")
    results.append(fetch.apply_async([url[-7:]], argsrepr="<token>"))
    site.wait_until_held(url)
site.release(urls[0])
results[0].get(timeout=20, propagate=False)
assert timeline(results[1], wait=0).trace.paused, "the two URLs read alike, but are not the same"
site.release(urls[1])
story = timeline(*results)
print(story, story.trace, story._repr_html_(), story.replay()._repr_html_())
"""


def test_a_notebook_masks_urls_and_redis_commands(tmp_path):
    with contextlib.closing(Kernel(tmp_path)) as notebook:
        notebook.run("%load_ext retrylab\nfrom retrylab import timeline")
        notebook.run(CELL)
        shown = notebook.run(CALLER)
    assert f"GET example.com/?token={MASK}" in shown
    assert f"SET: 'token:{MASK}' is set to '{MASK}'" in shown
    assert "sesame" not in shown


KEY = "-----BEGIN KEY-----\nMIIEvQIBADANBg\nkqhkiG9w0BAQEF\n-----END KEY-----"


@pytest.mark.parametrize(
    ("value", "text", "masked"),
    [
        ("123", "123 1234 a123 pin_123 '\\n123'", "# 1234 a123 pin_# '\\n#'"),
        ("7", "attempt 7", "attempt 7"),
        (SECRET, f"x{SECRET}x", "x#x"),
        ("p@ss w/rd", f"?q={quote('p@ss w/rd', safe='')}&r=p%40ss+w%2Frd", "?q=#&r=#"),
        ("it's\té", repr(ValueError(repr("it's\té"))), "ValueError('\"#\"')"),
        ("it's\té", json.dumps("it's\té"), '"#"'),
        (KEY, KEY.splitlines()[1], "#"),
        ("abcdefghij" * 20, saferepr("abcdefghij" * 20, 50), "'#'"),
        ("abcdefghijklmnopqrstuvwxyz", "assert 'abcdefghij...vwxyz' == 1", "assert '#' == 1"),
        ("https://example.com/secret", "https://example.com/a...", "https://example.com/a..."),
    ],
)
def test_a_value_is_masked_however_it_is_spelled(value, text, masked):
    assert Masker([value]).mask(text) == masked.replace("#", MASK)
