"""The site, built once and read in Chromium: beneath a sub-path, and from a folder."""

import functools
import re
from pathlib import Path
from urllib.parse import quote, unquote, urldefrag, urljoin, urlsplit

import pytest
import yaml
from accessibility import serious_violations
from built_site import LESSONS, PHONE, parsed, words
from lessons import ROOT
from playwright.sync_api import expect

from retrylab import course
from retrylab.course.model import Question
from retrylab.learner.chapter import EXERCISE, QUESTION
from retrylab.team.cells import output_text

TOC = yaml.safe_load((ROOT / "_toc.yml").read_text())
OTHER_PAGES = [TOC["root"], *(entry["file"] for part in TOC["parts"] for entry in part["chapters"])]
PAGES = [*OTHER_PAGES, *LESSONS]

HEAVIEST_PAGE = 1_500_000
FOLDED_PROSE = "section > details > p"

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
    assert seen.errors == []
    assert [url for url in seen.requests if not url.startswith(f"{site.url}/")] == []
    files = {urlsplit(url.removeprefix(f"{site.url}/")).path for url in seen.requests}
    weight = sum((site.folder / file).stat().st_size for file in files)
    record_property("bytes", weight)
    assert weight <= HEAVIEST_PAGE


@pytest.mark.parametrize("name", [*PAGES, "search"])
def test_on_a_phone_in_dark_from_a_folder(site, visit, name):
    seen = visit(site.address(name, served=False), PHONE, color_scheme="dark")
    page = seen.page
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    page.evaluate(UNFOLD)
    if name in LESSONS:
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
    assert [link["href"] for link in menu] == [f"../{name}.html" for name in LESSONS]
    assert [int(link.text.partition(".")[0]) for link in menu] == list(range(1, len(menu) + 1))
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


# Search, and the pages that are written from the lessons' modules


@every_lesson
def test_search_finds_a_lesson_by_its_error_texts_with_no_server(site, visit, name):
    notebook = LESSONS[name]
    quoted = re.findall("`(.+?)`", "\n".join(notebook.module.lesson.symptoms))
    raised = [
        output_text([output]).splitlines()[0]
        for cell in notebook.code_cells
        for output in cell.outputs
        if output.output_type == "error"
    ]
    for text in [*(text for text in quoted if re.search(" |Error|Exceeded", text)), *raised]:
        seen = visit(f"{site.address('search', served=False)}?q={quote(text)}")
        first_few = seen.page.locator("ul.search > li:nth-child(-n+5)")
        expect(first_few.locator(f"a[href^='{name}']").first, text).to_be_visible()
        assert seen.errors == []


def test_an_error_pasted_into_the_search_box_leads_to_its_lesson(site, visit):
    page = visit(site.address("book/glossary")).page
    page.keyboard.press("Control+k")
    page.keyboard.type("RuntimeError: Never call result.get() within a task!\n")
    page.locator("ul.search").get_by_role("link", name="Where not to call get()").first.click()
    expect(page).to_have_url(site.address("notebooks/03-where-not-to-get"))


served_or_not = pytest.mark.parametrize("served", [True, False], ids=["served", "files"])


def search(site, visit, query, served=False, **options):
    seen = visit(f"{site.address('search', served)}?q={quote(query)}", **options)
    expect(seen.page.locator(".search-summary")).not_to_be_empty()
    assert seen.errors == []
    return seen


@pytest.mark.parametrize(
    "error",
    [
        "shop.models.Order.DoesNotExist: Order matching query does not exist.",
        "kombu.exceptions.EncodeError: Object of type Order is not JSON serializable",
    ],
)
def test_an_error_that_names_the_readers_own_model_finds_its_cause(site, visit, error):
    first = search(site, visit, error).page.locator("ul.search > li").first
    expect(first).to_contain_text("In a Django project")
    expect(first).to_contain_text("Likely cause")


@served_or_not
def test_each_result_quotes_the_words_in_their_sentence_and_leads_there(site, visit, served):
    seen = search(site, visit, "acknowledging", served)
    base = site.url if served else site.folder.as_uri()
    assert [url for url in seen.requests if not url.startswith(base)] == []
    results = seen.page.locator("ul.search > li:has(mark)").all()
    assert len(results) > 2
    for result in results:
        assert all(
            "acknowledg" in word.lower() for word in result.locator("mark").all_inner_texts()
        )
        name, _, section = re.split(r"(\.html#?)", result.locator("a").get_attribute("href"))
        article = site.article(name)
        source = article.find(id=section) if section else article
        assert words(result.locator("p").inner_text()) in words(source.text)
    assert seen.page.locator("ul.search > li:not(:has(p))").count() == 0


def test_a_term_is_found_first_with_its_definition(site, visit):
    page = search(site, visit, "broad handler").page
    first = page.locator("ul.search > li").first
    expect(first).to_contain_text("A handler that catches nearly everything")
    assert page.locator("ul.search a[href^='book/glossary']").count() == 1
    first.locator("a").click()
    expect(page.locator("section:target > h2")).to_contain_text("Broad handler")
    expect(page.locator("section:target")).to_be_in_viewport(ratio=1)


@served_or_not
def test_a_line_from_a_log_gets_its_cause(site, visit, served):
    name = "notebooks/03-where-not-to-get"
    symptoms = LESSONS[name].module.lesson.symptoms
    [cause] = [symptoms[symptom] for symptom in symptoms if "Never call result.get" in symptom]
    line = (
        "[ERROR/ForkPoolWorker-2] Task shop.charge[7f3a] raised unexpected:"
        " RuntimeError('Never call result.get() within a task!')"
    )
    page = search(site, visit, line, served).page
    result = page.locator(f"ul.search > li:has(a[href='{name}.html'])")
    expect(result).to_contain_text(f"Likely cause: {cause.replace('`', '')}")


def test_no_excerpt_comes_from_a_hint_or_a_solution(site):
    excerpts = words((site.folder / "_static/excerpts.js").read_text())
    assert "A handler that catches nearly everything" in excerpts
    folded = [words(p.text) for name in LESSONS for p in site.article(name).select(FOLDED_PROSE)]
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


@every_lesson
def test_each_symptom_leads_to_its_cause_and_its_lesson(site, name):
    rows = site.article("book/symptoms").select(f"tr:has(a[href='../{name}.html'])")
    listed = {tuple(words(cell.text) for cell in row.select("td")[:2]) for row in rows}
    symptoms = LESSONS[name].module.lesson.symptoms
    assert listed == {(words(symptom), words(cause)) for symptom, cause in symptoms.items()}


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_the_cheat_sheet_prints_on_one_sheet(site, visit, paper):
    page = visit(site.address("book/cheat-sheet")).page
    assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format=paper))) == 2
    page.emulate_media(media="print")
    assert page.locator("article h1").is_visible()
    assert page.locator("article pre:visible").count() == page.locator("article h2").count()
