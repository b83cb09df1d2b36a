"""A replay steps forwards and back, by click and by key, with no script."""

from retrylab.draw.timeline import Timeline
from retrylab.grading.experiments import Experiment, run_experiments


def test_next_back_and_the_arrow_keys_each_move_one_step(browser, tmp_path):
    [run] = run_experiments([Experiment("@app.task\ndef one():\n    return 1", "one.delay()")])
    Timeline(run.trace).replay().save(tmp_path / "replay.html", "A replay")
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto((tmp_path / "replay.html").as_uri())
        box = page.locator(".rl-replay").bounding_box()

        def after_clicking(x):
            page.mouse.click(box["x"] + x, box["y"] + 26)
            return page.locator(".rl-say:visible small").inner_text()

        assert [after_clicking(box["width"] - 40) for _ in range(2)] == ["2 of 6", "3 of 6"]
        assert after_clicking(40) == "2 of 6"
        page.keyboard.press("ArrowRight")
        assert "A child starts attempt 1" in page.locator(".rl-say:visible").inner_text()


MARKING = """\
from retrylab.crawler import SiteDown, mark_failed, mark_ok, site

@app.task(bind=True)
def fetch(self, url):
    try:
        site.get(url)
    except SiteDown as err:
        mark_failed(url)
        raise self.retry(exc=err, countdown=0.1)
    mark_ok(url)
"""


def test_each_step_fits_a_phone_and_shows_the_latest_mark(browser, tmp_path):
    caller = "url = 'https://example.com/a'; site.script(url, 'down', 'ok'); fetch.delay(url)"
    [run] = run_experiments([Experiment(MARKING, caller)])
    Timeline(run.trace).replay().save(tmp_path / "replay.html", "A replay")
    marks = []
    with browser.new_context(viewport={"width": 375, "height": 667}) as context:
        page = context.new_page()
        page.goto((tmp_path / "replay.html").as_uri())
        for step in page.get_by_role("radio").all():
            step.check()
            marks.append(page.locator(".kept:visible li").inner_text())
            assert page.evaluate("document.documentElement.scrollWidth") == 375
            assert page.locator(".rl-replay").bounding_box()["height"] <= 667
    assert [*dict.fromkeys(marks)] == ["nothing yet", "example.com/a: failed", "example.com/a: ok"]
