"""Search, in Chromium: a few words or a pasted error lead to the section that explains them."""

import re
import tomllib
from pathlib import Path
from urllib.parse import quote

import pytest
from accessibility import serious_violations
from built_site import HEAVIEST_PAGE, LESSONS, PHONE, weight, words
from lessons import COURSE, ROOT
from playwright.sync_api import expect

from retrylab.learner.symptoms import section_named, symptoms_of

_, *PASTED = re.split(r"(?m)^== (.+)\n", Path(__file__).with_name("pasted_errors.txt").read_text())
CHAPTERS = {chapter.slug: chapter for chapter in COURSE.lessons}

served_or_not = pytest.mark.parametrize("served", [True, False], ids=["served", "files"])


def search(site, visit, query, served=False, **options):
    seen = visit(f"{site.address('search', served)}?q={quote(query)}", **options)
    expect(seen.page.locator(".search-summary")).not_to_be_empty()
    assert seen.errors == []
    return seen


def links(seen):
    return seen.page.locator("ul.search a").evaluate_all(
        "all => all.map(a => a.getAttribute('href'))"
    )


@pytest.mark.parametrize(
    ("section", "pasted"), list(zip(PASTED[::2], PASTED[1::2], strict=True)), ids=PASTED[::2]
)
def test_a_pasted_error_leads_to_the_section_that_explains_it(site, visit, section, pasted):
    on_one_line = pasted.replace("\n", " ")  # as the search box leaves it
    assert (
        links(search(site, visit, on_one_line))[0] == f"notebooks/{section.replace('#', '.html#')}"
    )


@served_or_not
def test_from_the_search_box_to_the_explanation_and_its_output(site, visit, served):
    page = visit(site.address("book/glossary", served)).page
    page.keyboard.press("Control+k")
    page.keyboard.insert_text("Traceback:\nRuntimeError: Never call result.get() within a task!")
    page.keyboard.press("Enter")
    first = page.locator("ul.search > li").first
    expect(first).to_contain_text("Likely cause: A task called get() on another task")
    first.locator("a").click()
    expect(page).to_have_url(f"{site.address('notebooks/03-where-not-to-get', served)}#in-a-task")
    expect(page.locator("#in-a-task > h2")).to_be_in_viewport()
    expect(page.get_by_text("Celery does not let a task wait for another task")).to_be_visible()
    expect(page.locator("#in-a-task > .cell .rl-time")).to_be_visible()


@pytest.mark.parametrize("slug", CHAPTERS)
def test_each_symptom_finds_its_own_section(site, visit, slug):
    for symptom in symptoms_of(CHAPTERS[slug]):
        page = f"notebooks/{symptom.section.page.path.stem}"
        found = links(search(site, visit, symptom.text.replace("`", "")))[:3]
        [anchor] = [link.partition("#")[2] for link in found if link.startswith(page)]
        heading = site.article(page).find(id=anchor).find(["h2", "h3"])
        assert words(heading.text) == words(symptom.section.heading), symptom.text


def test_each_known_line_of_the_log_names_a_section():
    for line in tomllib.loads((ROOT / "book/log_lines.toml").read_text())["lines"]:
        assert section_named(line["section"], CHAPTERS[line["lesson"]]), line


@pytest.mark.parametrize(
    "query",
    [
        "ValueError: not enough values to unpack (expected 3, got 0)",
        "AttributeError: 'NoneType' object has no attribute 'drain_events'",
        "redis.exceptions.TimeoutError: Timeout reading from socket",
    ],
)
def test_an_error_that_no_lesson_has_gets_no_cause(site, visit, query):
    page = search(site, visit, query).page
    expect(page.locator(".search-summary")).to_contain_text("No lesson quotes this error")
    expect(page.locator("ul.search")).not_to_contain_text("Likely cause")


@pytest.mark.parametrize("query", ["zzzyx", "?!", "constructor __proto__"])
def test_words_that_are_nowhere_lead_to_the_symptom_index(site, visit, query):
    page = search(site, visit, query).page
    page.locator(".search-summary a").click()
    expect(page).to_have_url(site.address("book/symptoms", served=False))


@served_or_not
def test_each_result_quotes_the_words_in_their_sentence_and_leads_there(site, visit, served):
    seen = search(site, visit, "acknowledging", served)
    base = site.url if served else site.folder.as_uri()
    assert [url for url in seen.requests if not url.startswith(base)] == []
    results = seen.page.locator("ul.search > li:not(:has(br))").all()  # not those with a symptom
    assert len(results) > 2
    for result in results:
        marked = result.locator("mark").all_inner_texts()
        assert marked or "acknowledg" in result.locator("a").inner_text().lower()
        assert all("acknowledg" in word.lower() for word in marked)
        name, _, section = re.split(r"(\.html#?)", result.locator("a").get_attribute("href"))
        article = site.article(name)
        source = article.find(id=section) if section else article
        assert words(result.locator("p").inner_text()) in words(source.text)


@pytest.mark.parametrize(
    ("query", "page"),
    [
        ("celery task stuck in pending", "17-never-a-result"),
        ("why does my task run twice", "14-at-least-once"),
        ("exponential backoff", "13-retry-budget"),
        ("ignore_result", "04-result-costs"),
        ("delay_on", "20-django"),
    ],
)
def test_a_few_words_find_their_lesson(site, visit, query, page):
    assert links(search(site, visit, query))[0].startswith(f"notebooks/{page}")


def test_a_term_is_found_first_with_its_definition(site, visit):
    page = search(site, visit, "broad handler").page
    first = page.locator("ul.search > li").first
    expect(first).to_contain_text("A handler that catches nearly everything")
    assert page.locator("ul.search a[href^='book/glossary']").count() == 1
    first.locator("a").click()
    expect(page.locator("section:target > h2")).to_contain_text("Broad handler")
    expect(page.locator("section:target")).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("hidden", ["section > details > p", ".rl-review .rl-say"])
def test_no_excerpt_comes_from_a_hint_a_solution_or_a_verdict(site, hidden):
    excerpts = words((site.folder / "_static/excerpts.js").read_text())
    assert "A handler that catches nearly everything" in excerpts
    folded = [words(p.text) for name in LESSONS for p in site.article(name).select(hidden)]
    assert folded
    assert [text for text in folded if len(text) > 60 and text in excerpts] == []


def test_markup_in_a_query_stays_text(site, visit):
    query = "Received unregistered task <img src=x onerror=document.title='ran'><b>x</b>"
    page = search(site, visit, query).page
    expect(page.locator("ul.search p").first).to_contain_text("Likely cause")
    expect(page.locator(".bd-search-container input")).to_have_value(query)
    assert page.locator("#search-results :is(img, b)").count() == 0
    assert page.title() != "ran"


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_results_are_readable_on_a_phone(site, visit, scheme):
    page = search(site, visit, "retry", viewport=PHONE, color_scheme=scheme).page
    expect(page.locator("ul.search mark").first).to_be_in_viewport()
    assert serious_violations(page) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_the_search_page_has_room_for_six_more_lessons(site, visit):
    seen = search(site, visit, "retry", served=True)
    longest = seen.page.evaluate(
        """Math.max(...Object.keys(EXCERPTS).filter(name => name.startsWith("notebooks/"))
            .map(name => new Blob([JSON.stringify(EXCERPTS[name])]).size))"""
    )
    assert weight(site, seen) + 6 * longest <= HEAVIEST_PAGE
