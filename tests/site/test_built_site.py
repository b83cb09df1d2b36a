"""The site, built once and read in Chromium: beneath a sub-path, and from a folder."""

import functools
import re
import struct
import tomllib
from pathlib import Path
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

import pytest
import yaml
from accessibility import serious_violations
from built_site import HEAVIEST_PAGE, LESSONS, NOTEBOOK_PAGES, PHONE, parsed, weight, words
from lessons import ROOT
from playwright.sync_api import expect

from retrylab import course
from retrylab.course.model import Question
from retrylab.learner.chapter import EXERCISE, QUESTION, slug_of

TOC = yaml.safe_load((ROOT / "_toc.yml").read_text())
OTHER_PAGES = [TOC["root"], *(entry["file"] for part in TOC["parts"] for entry in part["chapters"])]
PAGES = [*OTHER_PAGES, *NOTEBOOK_PAGES]

every_lesson = pytest.mark.parametrize("name", LESSONS)


# Every page

UNFOLD = """async () => {
    document.querySelector(".pause button:last-child")?.click();
    for (const folded of document.querySelectorAll("article details")) folded.open = true;
    for (const choice of document.querySelectorAll(".rl-question label:last-child")) choice.click();
    for (const choice of document.querySelectorAll(".rl-review [value=reject]")) choice.click();
    await document.fonts.ready;
}"""

TOO_WIDE = """() => [...document.querySelectorAll("article *")]
    .filter(part => !part.parentElement.closest("pre, .rl-scroll, .pst-scrollable-table-container"))
    .filter(part => part.getBoundingClientRect().right > innerWidth
        || (part.matches(".text_html, .rl-time") && part.scrollWidth > part.clientWidth + 1))
    .map(part => part.outerHTML.slice(0, 120))"""

# Font Awesome takes short class names, such as `far`, for its own.
IN_THE_ICON_FONT = """() => [...document.querySelectorAll(".rl [class]")]
    .filter(part => getComputedStyle(part).fontFamily.includes("Awesome"))
    .map(part => part.className)"""

TOLD_BY_COLOUR_ALONE = """() => [...document.querySelectorAll(".rl :is(.good, .bad, .open)")]
    .filter(toned => !toned.closest(".rl-score")) // filled or hollow, beside the same in words
    .map(toned => toned.matches("li") ? toned.querySelector("div") : toned)
    .filter(toned => !toned.textContent.trim()
        || !/[✓✗…]/.test(getComputedStyle(toned, "::before").content + toned.textContent[0]))
    .map(toned => toned.outerHTML.slice(0, 120))"""


@pytest.mark.parametrize("name", [*PAGES, "search"])
def test_on_a_laptop_in_light_beneath_a_sub_path(site, visit, name, record_property):
    seen = visit(site.address(name), color_scheme="light")
    seen.page.evaluate(UNFOLD)
    assert serious_violations(seen.page) == []
    assert seen.page.evaluate(IN_THE_ICON_FONT) == []
    assert seen.errors == []
    assert [url for url in seen.requests if not url.startswith(f"{site.url}/")] == []
    record_property("bytes", weight(site, seen))
    assert weight(site, seen) <= HEAVIEST_PAGE


@pytest.mark.parametrize("name", [*PAGES, "search"])
def test_on_a_phone_in_dark_from_a_folder(site, visit, name):
    seen = visit(site.address(name, served=False), PHONE, color_scheme="dark")
    page = seen.page
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    page.evaluate(UNFOLD)
    if name in NOTEBOOK_PAGES:
        assert_no_table_is_cut_off_or_cramped(page)
    assert serious_violations(page) == []
    page.add_style_tag(content=".rl-panel { --panel: block !important }")  # every setting at once
    assert page.evaluate(TOO_WIDE) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert page.evaluate(TOLD_BY_COLOUR_ALONE) == []
    assert seen.errors == []
    assert [url for url in seen.requests if not url.startswith(site.folder.as_uri())] == []


def assert_no_table_is_cut_off_or_cramped(page):
    for box in page.locator("section > .pst-scrollable-table-container").all():
        assert box.evaluate("box => box.scrollWidth <= box.clientWidth")
        widths = box.locator("td").evaluate_all("cells => cells.map(cell => cell.offsetWidth)")
        assert min(widths) >= PHONE["width"] / 4


@pytest.mark.parametrize("name", [*PAGES, "search"])
def test_no_link_or_anchor_is_broken(site, name):
    broken = []
    for link in parsed(site.folder / f"{name}.html").select("a[href], link[href]"):
        url, anchor = urldefrag(urljoin(site.address(name, served=False), link["href"]))
        if url.startswith("file:"):
            target = Path(unquote(urlsplit(url).path))
            found = target.is_relative_to(site.folder) and target.is_file()
            if not found or (anchor and anchor not in anchors(target)):
                broken.append(link["href"])
    assert broken == []


@functools.cache
def anchors(path):
    return {element["id"] for element in parsed(path).find_all(id=True)}


def test_the_contents_list_every_lesson_in_order_and_every_page(site):
    menu = parsed(site.folder / "book/setup.html").select("nav.bd-links a[href*=notebooks]")
    assert [link["href"] for link in menu] == [f"../{name}.html" for name in NOTEBOOK_PAGES]
    numbers = [int(link.text.partition(".")[0]) for link in menu[: len(LESSONS)]]
    assert numbers == list(range(1, len(LESSONS) + 1))
    assert {f"book/{path.stem}" for path in ROOT.glob("book/*.md")} <= set(PAGES)


def test_no_page_shows_a_placeholder_for_the_address_or_an_insert(site):
    for name in OTHER_PAGES:
        assert not re.search("COURSE_GIT_URL|insert:", str(site.article(name))), name


def test_the_menu_opens_on_a_phone(site, visit):
    page = visit(site.address("book/welcome"), PHONE).page
    page.locator("button.primary-toggle:visible").click()
    page.get_by_role("link", name="Glossary").click()
    expect(page).to_have_url(site.address("book/glossary"))


def test_one_faint_text_among_many_of_its_kind_is_found(site, visit):
    page = visit(site.address("notebooks/01-first-result"), color_scheme="light").page
    tokens = page.locator("article pre .n:visible")
    spoil = "(token, style) => Object.assign(token, {style, textContent: 'faint'})"
    tokens.nth(5).evaluate(spoil, "color: #eee")
    tokens.nth(9).evaluate(spoil, "background: #222")
    found = serious_violations(page)
    assert [line.partition(":")[0] for line in found] == ["color-contrast"] * 2


# Lessons


@every_lesson
def test_a_lesson_gives_its_minutes_and_how_to_run_it(site, name):
    note = site.article(name).select_one(".how-to-run").text
    assert f"About {LESSONS[name].module.lesson.minutes} minutes" in note
    assert "Run this lesson" in note
    assert LESSONS[name].path.name in note


@every_lesson
def test_worker_cells_are_python_with_the_editors_line_numbers(site, name):
    magics = ("%%worker", "%%exercise")
    cells = [cell.source for cell in LESSONS[name].code_cells if cell.source.startswith(magics)]
    listings = site.article(name).select(".cell_input pre:has(.linenos)")
    for source, listing in zip(cells, listings, strict=True):
        assert len(listing.select(".k, .kn, .c1")) > 1, "only the magic is highlighted"
        shown = [re.sub(r"^ *(\d+)", r"\1:", line) for line in listing.text.splitlines()]
        assert shown == [f"{n}:{line}" for n, line in enumerate(source.splitlines(), start=1)]


def test_a_timeline_quotes_lines_by_the_numbers_on_the_page(site):
    listing, quotes = [], 0
    lesson = site.article("notebooks/05-swallowed-retry")
    # A pair's left side quotes an earlier cell, and a review quotes its own diff.
    latest = ".rl-time:not(.rl-pair > :first-child, .rl-review *)"
    for element in lesson.select(f".cell_input pre:has(.linenos), {latest} li p"):
        if element.name == "pre":
            listing = element.text.splitlines()
        else:
            number, source = re.search(r"at line (\d+) (.+)", element.text).groups()
            assert listing[int(number) - 1].split() == [number, *source.split()]
            quotes += 1
    assert quotes


@every_lesson
def test_a_reader_gets_the_whole_lesson_by_keyboard_with_no_script(site, visit, name):
    notebook = LESSONS[name]
    page = visit(site.address(name, served=False), java_script_enabled=False).page
    assert not re.search(r'(predict|explore)\("', page.locator("article").inner_text())

    questions = page.locator(".rl-question").all()
    for question, form in zip(notebook.uses(QUESTION), questions, strict=True):
        answer_each_way(page, form, course.find(question, Question))

    results = [c for c in notebook.code_cells if "hide-output" in c.metadata.get("tags", [])]
    folds = {"Show what happened": len([cell for cell in results if cell.outputs])}
    folds |= dict.fromkeys(["Hint 1", "Hint 2", "Solution"], len(notebook.uses(EXERCISE)))
    for label, count in folds.items():
        folded = page.locator("article details", has=page.locator("summary", has_text=label)).all()
        assert len(folded) >= count
        for details in folded:
            content = details.locator("> :not(summary)").first
            assert not content.is_visible()
            details.locator("> summary").press("Enter")
            assert content.is_visible()


def answer_each_way(page, form, question):
    reply = form.locator(".rl-reply:visible")
    form.locator("input").first.press("Space")
    assert reply.count() == 0
    fold = form.locator("xpath=following::details[contains(@class, 'below-input')]").first
    fold.locator("> summary").press("Enter")
    form.locator("input").first.focus()
    for choice in question.choices:
        verdict = "Your guess was right" if choice.right else "Not what you guessed"
        assert words(reply.inner_text()).startswith(verdict)
        assert words(choice.reply) in words(reply.inner_text())
        page.keyboard.press("ArrowDown")
    fold.locator("> summary").press("Enter")


def test_a_laptop_has_room_for_the_lanes_of_every_timeline(site, visit):
    page = visit(site.address("notebooks/06-handler-placement")).page
    page.evaluate(UNFOLD)
    timelines = page.locator(".rl-time:visible").count()
    assert page.locator(".rl-lanes:visible").count() == timelines > 2


# The pages that are written from the lessons' modules


@every_lesson
def test_the_facilitators_notes_are_on_their_own_page_only(site, name):
    lesson = LESSONS[name].module.lesson
    for note in (lesson.show_live, lesson.wrong_predictions, lesson.discuss, lesson.cut_when_late):
        assert [page for page in PAGES if words(note) in page_words(site, page)] == [
            "book/facilitator"
        ]


@functools.cache
def page_words(site, name):
    return words(site.article(name).text)


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_the_cheat_sheet_prints_on_one_sheet_and_the_model_task_on_one_page(site, visit, paper):
    page = visit(site.address("book/cheat-sheet")).page
    assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format=paper))) == 3
    page.emulate_media(media="print")
    assert page.locator("article h1").is_visible()
    assert page.locator("article pre:visible").count() == page.locator("article h2").count()


# What search engines and shared links read


def tags_of(site, name):
    head = parsed(site.folder / f"{name}.html").head
    named = [
        (tag.get("property") or tag.get("name"), tag["content"])
        for tag in head("meta", content=True)
    ]
    social = [key for key, _ in named if key and key.startswith(("og:", "description"))]
    assert len(social) == len(set(social))
    return dict(named) | {"title": head.title.text}


def test_each_page_has_a_title_and_a_description_of_its_own(site):
    written = tomllib.loads((ROOT / "book/descriptions.toml").read_text())
    names = {slug_of(Path(name)): name for name in [*PAGES, "search"]}
    assert set(written) == set(names), "book/descriptions.toml needs an entry for each page"
    for slug, name in names.items():
        tags = tags_of(site, name)
        assert "Celery" in tags["og:title"]
        assert tags["title"].startswith(tags["og:title"])
        assert len(tags["og:title"]) <= 60
        assert tags["description"] == tags["og:description"] == written[slug]["description"]
        assert len(tags["description"]) <= 160
    assert len({entry["description"] for entry in written.values()}) == len(written)


def test_with_no_address_no_tag_gives_one_and_the_picture_is_the_sites_own(site):
    assert not (site.folder / "sitemap.xml").exists()
    for name in [*PAGES, "search", "index"]:
        tags = tags_of(site, name)
        assert "og:url" not in tags
        assert not parsed(site.folder / f"{name}.html").select("link[rel=canonical]")
        assert urljoin(site.address(name), tags["og:image"]) == f"{site.url}/_static/social.png"
    size = struct.unpack(">II", (site.folder / "_static/social.png").read_bytes()[16:24])
    assert size == (int(tags["og:image:width"]), int(tags["og:image:height"]))


@pytest.mark.parametrize("served", [True, False], ids=["served", "files"])
def test_the_root_has_the_tags_of_the_page_that_it_leads_to(site, visit, served):
    root, welcome = tags_of(site, "index"), tags_of(site, "book/welcome")
    for key in ("title", "description", "og:title", "og:description", "twitter:card"):
        assert root[key] == welcome[key]
    expect(visit(site.address("index", served)).page).to_have_url(
        site.address("book/welcome", served)
    )
