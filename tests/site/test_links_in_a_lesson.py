"""Links to a lesson's sections and pictures show them at once, even behind a question."""

import pytest
from accessibility import serious_violations
from built_site import LAPTOP, LESSONS, PHONE, parsed, words
from lessons import COURSE
from playwright.sync_api import expect

from retrylab.learner.symptoms import sections_of, symptoms_of

LESSON = "notebooks/05-swallowed-retry"
PICTURES = ".rl-time, .rl-pair, .rl-replay, .rl-board, .rl-plot, .rl-states, .rl-tree"

every_lesson = pytest.mark.parametrize("chapter", COURSE.lessons, ids=lambda each: each.path.stem)
served_or_not = pytest.mark.parametrize("served", [True, False], ids=["served", "files"])
either_screen = pytest.mark.parametrize("viewport", [LAPTOP, PHONE], ids=["laptop", "phone"])

# Anything in a section, apart from its subsections, that is hidden or is a folded output.
HELD_BACK = """section => [...section.querySelectorAll(":scope > :not(section), .cell > details")]
    .filter(part => part.closest("section") === section)
    .filter(part => part.closest("[hidden]") || part.matches(".cell > details:not([open])"))
    .map(part => part.outerHTML.slice(0, 100))"""


@every_lesson
def test_each_symptom_leads_to_its_section_with_nothing_held_back(site, visit, chapter):
    links = ", ".join(f"a[href^='../notebooks/{page.path.stem}.html#']" for page in chapter.pages)
    rows = site.article("book/symptoms").select(f"tr:has({links})")
    listed = {words(row.td.text): row for row in rows}
    assert len(rows) == len(chapter.lesson.symptoms)
    for symptom in symptoms_of(chapter):
        row = listed[words(symptom.text)]
        assert words(row.select("td")[1].text) == words(symptom.cause)
        visit("about:blank")
        page = visit(f"{site.folder.as_uri()}/book/{row.a['href']}").page
        heading = page.locator("section:target > :is(h2, h3)")
        expect(heading).to_be_in_viewport()
        assert words(heading.inner_text()) == words(symptom.section.heading)
        assert page.locator("section:target").evaluate(HELD_BACK) == []
        cause = page.locator(".causes li:visible", has_text=symptom.text.replace("`", "")).first
        expect(cause).to_be_in_viewport(ratio=0.99)
        assert words(symptom.cause) in words(cause.inner_text())


@every_lesson
def test_a_lesson_lists_its_sections_and_links_each_picture(site, chapter):
    page = parsed(site.folder / f"notebooks/{chapter.path.stem}.html")
    listed = [words(link.text) for link in page.select(".section-list:not([open]) a")]
    assert listed == [words(heading.text) for heading in page.select("section[id] > :is(h2, h3)")]
    assert {words(section.heading) for section in sections_of(chapter)} <= set(listed)
    for picture in page.article.select(PICTURES):
        output = picture.find_parent(class_="output")
        if output and not output.select(".rl-review, .rl > .rl-title + .rl-say"):  # not a verdict
            [link] = output.select(".picture-link")
            assert page.select(link["href"]) == [link.parent]


def test_a_picture_is_named_after_its_question_or_its_section(site):
    assert [each["id"] for each in site.article(LESSON).select(".linked-picture")] == [
        "timeline-a-plain-retry",
        "timeline-what-get-returns",
        "replay-why",
        "timeline-only-ignore",
        "comparison-let-it-through",
    ]


@pytest.mark.parametrize("name", LESSONS)
def test_a_link_to_any_picture_shows_it(site, visit, name):
    for picture in site.article(name).select(".linked-picture"):
        visit("about:blank")
        page = visit(f"{site.address(name, served=False)}#{picture['id']}").page
        expect(page.locator(":target > .rl")).to_be_in_viewport(ratio=0.3)


@served_or_not
def test_a_link_opens_a_folded_picture_with_no_script(site, visit, served):
    address = f"{site.address(LESSON, served)}#timeline-only-ignore"
    page = visit(address, java_script_enabled=False).page
    assert page.locator(":target .rl-time").is_visible()


@pytest.mark.parametrize("action", ["tap", "press"])
def test_a_pictures_link_is_reached_by_touch_and_by_keyboard(site, visit, action):
    page = visit(f"{site.address(LESSON)}#why", PHONE, has_touch=True).page
    link = page.get_by_role("link", name="Link to this replay")
    assert link.bounding_box()["height"] >= 24
    link.tap() if action == "tap" else link.press("Enter")
    expect(page).to_have_url(f"{site.address(LESSON)}#replay-why")
    expect(page.locator(":target .rl-replay")).to_be_in_viewport()


@served_or_not
@either_screen
def test_the_list_leads_to_a_section_and_leaves_its_question_open(site, visit, served, viewport):
    page = visit(site.address(LESSON, served), viewport).page
    opening = page.get_by_text("You are on call for a web crawler")
    place = opening.bounding_box()
    expect(opening).to_be_in_viewport(ratio=1)
    link = page.locator(".section-list").get_by_role("link", name="Re-raising Ignore")
    expect(link).to_be_hidden()
    page.locator(".section-list summary").press("Enter")
    expect(page.locator(".section-list nav")).to_be_in_viewport(ratio=1)
    assert opening.bounding_box() == place
    assert serious_violations(page) == []
    link.press("Enter")
    expect(link).to_be_hidden()
    expect(page.locator("#re-raising-ignore > h2")).to_be_in_viewport()
    expect(page.locator("#re-raising-ignore .rl-question")).to_be_visible()
    expect(page.locator("#timeline-only-ignore")).to_be_hidden()
    expect(page.locator(".causes:visible")).to_have_count(0)

    box = page.locator(".section-list summary").bounding_box()
    page.mouse.click(box["x"] + 20, box["y"] + 10)  # a locator would first scroll the page
    expect(link).to_have_attribute("aria-current", "location")
    page.keyboard.press("Escape")
    expect(link).to_be_hidden()
