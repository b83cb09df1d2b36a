"""The routes that a course.toml names, and those that an edition gets if it names none."""

import pytest
from editions import choose, edit
from lessons import COURSE

from retrylab.errors import LabError
from retrylab.learner.syllabus import read_syllabus

CORE = ["first-result", "swallowed-retry", "handler-placement"]
ROUTE = """
[[routes]]
slug = "rota"
title = "Joining the rota"
lessons = ["welcome-mail", "first-result"]
"""
LESSONS = '["welcome-mail", "first-result"]'


def routes_of(edition):
    return {r.slug: [c.slug for c in r.lessons] for r in read_syllabus(edition).routes}


def add(edition, text):
    file = edition / "course.toml"
    file.write_text(file.read_text() + text)


def test_our_core_fits_its_hour_and_everything_comes_last():
    core, *_, everything = COURSE.routes
    assert [lesson.number for lesson in core.lessons] == ["01", "05", "06"]
    assert core.minutes <= 70
    assert (everything.slug, everything.lessons) == ("everything", COURSE.lessons)


@pytest.mark.parametrize("route", COURSE.routes, ids=lambda route: route.slug)
def test_each_of_our_routes_has_a_lesson_after_those_that_it_assumes(route):
    slugs = [lesson.slug for lesson in route.lessons]
    assumes = {
        "never-a-result": ["states"],
        "handler-placement": ["swallowed-retry"],
        "autoretry": ["swallowed-retry"],
        "retry-budget": ["autoretry"],
        "deploy": ["at-least-once"],
        "from-nothing": ["retry-budget", "at-least-once"],
    }
    assert slugs[0] == "first-result"
    for at, slug in enumerate(slugs):
        assert set(assumes.get(slug, [])) <= set(slugs[:at]), slug


def test_an_edition_names_routes_of_its_own_in_any_order(edition):
    add(edition, ROUTE)
    assert routes_of(edition) == {
        "rota": ["welcome-mail", "first-result"],
        "everything": ["first-result", "swallowed-retry", "welcome-mail"],
    }
    assert read_syllabus(edition).routes[0].minutes == 30


@pytest.mark.parametrize(
    ("lessons", "offered"),
    [
        (CORE[:2], ["everything"]),
        (CORE, ["everything"]),  # the core would be the same route again
        (["welcome-mail", *CORE], ["core", "everything"]),
    ],
)
def test_an_edition_that_names_none_gets_ours_where_it_has_their_lessons(edition, lessons, offered):
    choose(edition, *lessons)
    assert list(routes_of(edition)) == offered


def test_an_empty_list_leaves_only_the_whole_course(edition):
    choose(edition, "welcome-mail", *CORE)
    edit(edition / "course.toml", "[[parts]]", "routes = []\n[[parts]]")
    assert list(routes_of(edition)) == ["everything"]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("[[routes]]", "[routes]", r"`routes` is a table; expected \[\[routes\]\]"),
        ('slug = "rota"', "", r"`routes\[1\].slug` is missing; expected lower-case words"),
        ('"rota"', '"The rota"', "slug` is 'The rota'; expected lower-case words"),
        ('"rota"', '"everything"', "is 'everything'; expected one that no other route has"),
        ('"rota"', '"quiz"', "is 'quiz'; expected one that no other route has"),
        (LESSONS, LESSONS + ROUTE, r"`routes\[2\].slug` is 'rota'; expected one that no other"),
        ("Joining the rota", "Everything", "title` is 'Everything'; expected one that no other"),
        (LESSONS, f"{LESSONS}\nsite_url = ''", "A key of the whole file goes above its first"),
        ('title = "Joining the rota"', "", r"`routes\[1\].title` is missing"),
        (LESSONS, f"{LESSONS}\nabout = 3", r"`routes\[1\].about` is 3; expected some text"),
        (LESSONS, f"{LESSONS}\nminutes = 30", r"`routes\[1\].minutes` is not a key here"),
        (LESSONS, "[]", r"`routes\[1\].lessons` is empty; expected a list"),
        (LESSONS, '["states"]', r"lessons\[1\]` is 'states'; expected a lesson from \[\[parts\]\]"),
        (LESSONS, '["01-first-result"]', "perhaps first-result"),
        (LESSONS, '[["first-result"]]', r"lessons\[1\]` is a list; expected a lesson"),
        (LESSONS, '["welcome-mail", "welcome-mail"]', r"\[2\]` lists welcome-mail a second time"),
    ],
)
def test_a_mistake_in_a_route_is_named(edition, old, new, said):
    add(edition, ROUTE.replace(old, new))
    with pytest.raises(LabError, match=said):
        read_syllabus(edition)
