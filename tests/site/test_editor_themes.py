"""Pictures can be read under the colours that VS Code gives a notebook's outputs."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from lessons import NOTEBOOKS

from retrylab.draw.markup import style_sheet

# Its Jupyter extension sets Jupyter's light colours in every theme, and puts widgets on white.
VS_CODE = """
:root {{ --vscode-editor-background: {paper}; --jp-layout-color0: white }}
body {{ background: {paper}; color: {ink} }}
.rl-live {{ background: white; color: black }}
"""


@pytest.mark.parametrize(("paper", "ink"), [("#1f1f1f", "#cccccc"), ("#ffffff", "#3b3b3b")])
def test_a_timeline_is_legible_in_a_cell_and_in_a_widget(browser, tmp_path, paper, ink):
    [lesson] = [notebook for notebook in NOTEBOOKS if notebook.slug == "swallowed-retry"]
    cell = next(cell for cell in lesson.code_cells if "timeline(result)" in cell.source)
    timeline = cell.outputs[-1].data["text/html"]
    styles = VS_CODE.format(paper=paper, ink=ink) + style_sheet("timeline", "widgets")
    with browser.new_context() as context:
        page = context.new_page()
        page.set_content(f"<style>{styles}</style>{timeline}<div class=rl-live>{timeline}</div>")
        page.screenshot(path=tmp_path / "page.png", full_page=True)
        found = Axe().run(page, options={"runOnly": ["color-contrast"]}).response
    assert found["passes"]
    assert [node["html"] for rule in found["violations"] for node in rule["nodes"]] == []
