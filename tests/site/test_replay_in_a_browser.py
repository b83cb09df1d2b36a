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
