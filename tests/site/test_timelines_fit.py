"""Every timeline opens within 600 px, shows every row on a click, and keeps its heads in view."""

import pytest
from built_site import LAPTOP, PHONE
from jupyterlab_page import PATIENCE, run_all, write_notebook
from large_traces import LARGE
from lessons import ALL_NOTEBOOKS
from playwright.sync_api import expect
from stored_traces import RUNS, stored

from retrylab import compare
from retrylab.draw.markup import style_sheet
from retrylab.draw.timeline import Timeline

HEIGHTS = """() => [...document.querySelectorAll(".rl-pair, :not(.rl-pair) > .rl-time")]
    .map(picture => [picture.offsetHeight, picture.querySelector(".rl-title").textContent])"""
WHERE_THE_HEADS_ARE = """async heads => {
    const picture = heads.closest(".rl-time");
    picture.querySelector("ol").scrollIntoView({behavior: "instant", block: "end"});
    for (let n = 0; n < 20; n++) await new Promise(requestAnimationFrame);
    const head = heads.firstElementChild, {x, y, width, height} = head.getBoundingClientRect();
    const uncovered = document.elementFromPoint(x + width / 2, y + height / 2) === head;
    return {uncovered, scrolled: picture.getBoundingClientRect().top < 0};
}"""


@pytest.fixture
def show(browser):
    page = browser.new_page(viewport=LAPTOP)

    def show_it(*pictures, width=900, style=""):
        page.set_content(
            f"<!DOCTYPE html><style>{style_sheet('timeline')}{style}</style>"
            f'<body style="margin: 0; width: {width}px">{"".join(pictures)}'
        )
        return page

    yield show_it
    page.close()


def too_tall(page):
    heights = page.evaluate(HEIGHTS)
    assert len(heights) > 20
    return [picture for picture in heights if picture[0] > 600]


def test_every_timeline_in_the_lessons_opens_within_600_px(show):
    outputs = (o for lesson in ALL_NOTEBOOKS for cell in lesson.code_cells for o in cell.outputs)
    pictures = (output.get("data", {}).get("text/html", "") for output in outputs)
    drawn = (html for html in pictures if 'class="rl-time"' in html)
    assert too_tall(show(*drawn, style=".rl-verdict { display: block !important }")) == []


@pytest.mark.parametrize("style", ["", ".rl-time * { letter-spacing: 3px }"], ids=["usual", "wide"])
def test_any_timeline_and_any_pair_opens_within_600_px_in_any_font(show, style):
    stories = [*map(stored, RUNS), *(Timeline(make()) for make in LARGE.values())]
    figures = [story.figure() for story in stories]
    figures += [compare(*pair) for pair in zip(stories, reversed(stories), strict=True)]
    assert too_tall(show(*(figure.html for figure in figures), style=style)) == []


def test_the_keyboard_shows_every_row_with_its_milliseconds_and_the_task_id(show):
    story = stored("get-waits")
    page = show(story.figure().html)
    picture, rows = page.locator(".rl-time"), page.locator("li:not(.gap):visible")
    assert rows.count() < len(story.rows)
    assert "+0." not in picture.inner_text()
    assert story.task_id not in picture.inner_text()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(rows).to_have_count(len(story.rows))
    assert "+0.000 s" in picture.inner_text()
    assert story.task_id in picture.inner_text()


def test_a_pair_is_side_by_side_with_level_marks_and_stacked_on_a_phone(show):
    pair = compare(stored("swallowed-retry"), stored("dropped-write")).html
    left, right = (row.bounding_box() for row in show(pair).locator(".parting").all())
    assert left["x"] + left["width"] < right["x"]
    assert left["y"] == right["y"]
    page = show(pair, width=PHONE["width"])
    upper, lower = (side.bounding_box() for side in page.locator(".rl-time").all())
    assert upper["y"] + upper["height"] < lower["y"]
    assert upper["width"] == lower["width"] == PHONE["width"]


def heads_stay_in_view(picture):
    picture.locator(".rl-all summary").click()
    place = picture.locator(".rl-lanes").evaluate(WHERE_THE_HEADS_ARE)
    return place == {"uncovered": True, "scrolled": True}


def test_the_heads_stay_in_view_on_the_site(site, visit):
    page = visit(site.address("notebooks/05-swallowed-retry"), LAPTOP | {"height": 400}).page
    page.evaluate("document.querySelector('.pause button:last-child')?.click()")  # the whole lesson
    pictures = page.locator(".rl-time:visible").all()
    assert heads_stay_in_view(max(pictures, key=lambda picture: picture.locator("li").count()))


def test_the_heads_stay_in_view_in_jupyterlab(open_notebook, folder):
    task = "@app.task(bind=True, max_retries=9)\ndef again(self):\n    self.retry(countdown=0)"
    cells = "%load_ext retrylab\nfrom retrylab import timeline", f"%%worker\n{task}"
    write_notebook(folder / "heads.ipynb", *cells, "timeline(again.delay())")
    page = open_notebook("heads.ipynb")
    run_all(page)
    expect(page.locator(".rl-time")).to_be_visible(timeout=PATIENCE)
    assert page.locator(".rl-time").bounding_box()["height"] <= 600
    assert heads_stay_in_view(page.locator(".rl-time"))
