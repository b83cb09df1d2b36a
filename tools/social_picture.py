"""Draw book/_static/social.png, which a shared link shows, from a timeline of lesson 01.

Run it as `PYTHONPATH=tests .venv/bin/python tools/social_picture.py`, for the tests' Chromium.
"""

from pathlib import Path

from chromium import launch
from playwright.sync_api import sync_playwright

from retrylab.draw.markup import style_sheet
from retrylab.learner.chapter import read_notebook

ROOT = Path(__file__).resolve().parents[1]
PAGE = """
<style>
{styles}
body {{ margin: 0; padding: 55px 60px 0; border-top: 14px solid #1a56b3; font-family: Arial }}
h1 {{ margin: 0; color: #1a56b3; font-size: 68px }}
h1 + p {{ margin: 4px 0 22px; color: #222832; font-size: 34px }}
.rl {{ zoom: 1.2 }}
</style>
<h1>Retry Lab</h1><p>Celery's retries and results, observed on a real worker</p>{timeline}
"""


def main() -> None:
    cells = read_notebook(ROOT / "notebooks/01-first-result.ipynb")["cells"]
    outputs = (output.get("data", {}) for cell in cells for output in cell.get("outputs", []))
    pictures = ("".join(forms.get("text/html", "")) for forms in outputs)
    timeline = next(picture for picture in pictures if 'class="rl-time"' in picture)
    with sync_playwright() as playwright:
        page = launch(playwright.chromium).new_page(viewport={"width": 1200, "height": 630})
        page.set_content(PAGE.format(styles=style_sheet("timeline"), timeline=timeline))
        page.screenshot(path=ROOT / "book/_static/social.png")


if __name__ == "__main__":
    main()
