"""Which rows a timeline opens with, and how it counts the rest."""

import re

import pytest
from bs4 import BeautifulSoup
from large_traces import LARGE, attempt, fails, handled, retrying, returns, send, traced
from stored_traces import RUNS, stored

from retrylab import LabError, compare
from retrylab.draw.timeline import Timeline
from retrylab.trace import events as ev


def picture(story):
    return BeautifulSoup(story.markup(), "html.parser")


def in_view(page):
    """The text of each row in view, and of each line that stands for folded rows."""
    return [row.select_one("span").contents[0].strip() for row in page.select("li:not(.more)")]


def opening(trace):
    return in_view(picture(Timeline(trace)))


def one_task(*steps):
    sent = send("task")
    return traced([sent, *attempt(sent, *steps, *returns(sent))])


@pytest.mark.parametrize("name", [*RUNS, *LARGE])
def test_every_row_is_stored_once_and_the_folded_ones_are_counted(name):
    story = stored(name) if name in RUNS else Timeline(LARGE[name]())
    page = picture(story)
    assert len(page.select("li:not(.gap)")) == len(story.rows)
    offer = f"Show all {len(story.rows):,} rows" if page.select("li.more") else "Show details"
    assert page.select_one(".rl-all summary").text == offer
    count = re.search(r"([\d,]+) rows?", page.select_one(".rl-foot").text)
    assert int(count[1].replace(",", "") if count else 0) == len(page.select("li.more"))


def test_routine_rows_are_folded_even_with_room_to_spare():
    story = stored("get-waits")
    assert "the lab skips" in repr(story)
    assert "and holds it" in repr(story)
    assert not re.search("the lab skips|and holds it", str(in_view(picture(story))))


def test_a_held_message_is_in_view_if_it_is_put_back():
    sent = send("task", delay=7200)
    received, *rest = attempt(sent, *returns(sent))
    restored = ev.Restored(sent.message, strand=ev.WORKER)
    assert "takes attempt 1, and holds it" in opening(traced([sent, received, restored, *rest]))


def test_repeated_attempts_are_counted_between_the_first_and_the_last():
    rows = opening(retrying([1, 2, 4, 8]))
    assert [row for row in rows if "attempt" in row] == [
        "fetch, attempt 1",
        "3 more attempts, retrying in 2 s, 4 s, 8 s",
        "fetch, attempt 5",
    ]


def test_each_kind_of_fault_stays_in_view_among_hundreds_of_tasks():
    rows = opening(LARGE["tasks"]())
    lost = "fetch(200): the process that ran the task is lost"
    assert {"ValueError: no", "Retry is swallowed", lost} <= set(rows)
    folded = sum(map(int, re.findall(r"(\d+) more attempt", str(rows))))
    assert folded + sum(row.endswith("attempt 1") for row in rows) == 300


def test_exceptions_that_a_helper_handles_are_counted():
    story = Timeline(LARGE["harmless"]())
    assert in_view(picture(story))[2:5] == [
        "60 handled exceptions",
        "email(0)",
        "60 handled exceptions",
    ]
    assert repr(story).count("... 60 handled exceptions") == 2
    assert "KeyError" not in repr(story)


@pytest.mark.parametrize(
    ("steps", "is_in_view"),
    [
        (handled(1, "Trouble"), False),
        (handled(1, "Trouble", place="tasks.py:5"), True),
        ((*handled(1, "Trouble"), send("task", retries=1)), True),
        (handled(1, "SoftTimeLimitExceeded"), True),
    ],
    ids=["by a helper", "by the task", "with a retry", "meant for Celery"],
)
def test_which_caught_exceptions_are_part_of_the_story(steps, is_in_view):
    assert (steps[0].exception in opening(one_task(*steps))) == is_in_view


def test_a_loop_in_one_attempt_keeps_its_first_and_last_rows():
    rows = opening(one_task(*(ev.Command(["INCRBY", "n", "1"], str(n)) for n in range(1, 41))))
    assert rows[2:5] == ["INCRBY: 'n' is now 1", "38 more rows", "INCRBY: 'n' is now 40"]


def test_the_text_folds_only_long_repeats():
    assert repr(Timeline(retrying([1] * 5))).count("Retry reaches the worker") == 5
    text = repr(Timeline(LARGE["retries"]()))
    assert "... 49 more attempts, retrying in 2 s, 4 s, …, 3,600 s (1 h)" in text
    assert re.findall(r"fetch, attempt (\d+)$", text, re.MULTILINE) == ["1", "51"]


def test_problems_that_do_not_fit_are_counted():
    story = Timeline(LARGE["long"]())
    page = picture(story)
    count = re.search(r"(\d+) more problems", page.select_one(".rl-foot").text)
    assert len(page.select(".rl-say.bad:not(.more)")) + int(count[1]) == 24


def test_a_part_of_a_trace_says_what_the_backend_holds_for_its_own_tasks():
    first, second = send("fetch", 1), send("fetch", 2)
    events = [*attempt(first, *returns(first, "1")), *attempt(second, *returns(second, "2"))]
    part = traced([first, second, *events]).about([second.task_id])
    assert "backend says:     SUCCESS 2" in repr(Timeline(part)).splitlines()


def test_failures_that_are_folded_are_counted():
    messages = [send("fetch", number) for number in range(30)]
    events = [event for sent in messages for event in attempt(sent, *fails(sent, "ValueError"))]
    rows = opening(traced([*messages, *events]))
    drawn = sum(row.startswith("FAILURE") for row in rows)
    assert drawn + sum(map(int, re.findall(r"(\d+) failure", " ".join(rows)))) == 30


def test_workers_with_long_names_are_told_apart_by_their_ends():
    heads = picture(Timeline(LARGE["workers"]())).select(".rl-lanes span[title]")
    assert [head.text for head in heads] == ["…e-0", "…e-1", "…e-2", "4 more"]


def test_each_worker_has_a_column():
    page = picture(stored("killed-worker"))
    heads = {head.text: head["style"] for head in page.select(".rl-lanes span")}
    assert list(heads) == ["caller", "queue", "old", "new", "result backend"]
    ends = [re.search(r"--b:(\d+)", row["style"])[1] for row in page.select("li.start")]
    assert [f"--a:{end}" for end in ends] == [heads["old"], heads["new"]]


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        (["'https://example.com/a'", "'https://example.com/b'"], ["crawl(a)", "crawl(b)"]),
        (["7, fast=True", "12, fast=True"], ["crawl(7)", "crawl(12)"]),
        (["'same'", "'same'"], ["crawl #1", "crawl #2"]),
        (["'a very long argument'", "None"], ["crawl #1", "crawl #2"]),
    ],
)
def test_a_call_is_named_by_a_short_argument_that_tells_it_apart(arguments, names):
    messages = [send("crawl", n, arguments=each) for n, each in enumerate(arguments)]
    trace = traced([*messages, *(e for sent in messages for e in attempt(sent, *returns(sent)))])
    assert [row for row in opening(trace) if "attempt" in row] == [f"{n}, attempt 1" for n in names]


# Two timelines side by side


def marked(figure):
    sides = BeautifulSoup(figure.html, "html.parser").select(".rl-time")
    return [[row.select_one("span").text for row in side.select(".parting")] for side in sides]


def test_compare_marks_the_first_row_that_differs_whatever_the_tasks_are_called():
    good, bad = send("fixed"), send("broken")
    before = Timeline(traced([bad, *attempt(bad, *handled(1), *fails(bad, "ValueError"))]))
    after = Timeline(traced([good, *attempt(good, *returns(good))]))
    figure = compare(before, after, labels=("<Broken>", "Repaired"))
    assert marked(figure) == [["ValueError: no"], ["returns 'done'"]]
    assert "&lt;Broken&gt;" in figure.html
    assert repr(figure).startswith("They part at:\n  <Broken>: ValueError: no\n  Repaired: returns")
    assert repr(before) in repr(figure)
    assert repr(after) in repr(figure)


def test_compare_marks_one_side_if_the_other_just_ends():
    figure = compare(stored("succeeds"), stored("forgotten"))
    assert marked(figure) == [[], ["forget() on fetch"]]
    assert "Before: nothing more happens" in repr(figure)


def test_compare_says_when_nothing_differs():
    figure = compare(stored("succeeds"), stored("succeeds"))
    assert marked(figure) == [[], []]
    assert "do not differ" in repr(figure)
    assert "do not differ" in figure.html


def test_compare_refuses_what_is_not_two_timelines_and_two_labels():
    story = stored("succeeds")
    with pytest.raises(LabError, match="two timelines"):
        compare(story, "an id")
    with pytest.raises(LabError, match="two labels"):
        compare(story, story, labels="ab")
    with pytest.raises(LabError, match="two labels"):
        compare(story, story, story)
