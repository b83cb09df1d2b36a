"""The build removes most of the theme's CSS, and no page may look different for it."""

from importlib.resources import files

import pytest
from built_site import LAPTOP, PHONE

SHEET = "styles/pydata-sphinx-theme.css"
WHOLE = files("pydata_sphinx_theme") / "theme/pydata_sphinx_theme/static" / SHEET

# One element of each kind is enough, since a lesson has thousands.
CHANGED_BY = """whole => {
    const kind = part => part && `${kind(part.parentElement)} ${part.tagName}.${part.classList}`;
    const parts = new Map([...document.querySelectorAll("body *")].map(part => [kind(part), part]));
    const properties = [...getComputedStyle(document.body)].filter(name => !name.startsWith("--"));
    const looks = () => [...parts].flatMap(([name, part]) => {
        const style = part.computedStyleMap();
        const icons = ["::before", "::after"].map(pseudo => getComputedStyle(part, pseudo).content);
        return [...properties.map(key => `${key}: ${style.get(key)}`), ...icons]
            .map(value => `${value} in ${name.slice(-80)}`);
    });
    const before = looks();
    const link = document.querySelector("link[href*='pydata-sphinx-theme.css']");
    link.replaceWith(Object.assign(document.createElement("style"), {textContent: whole}));
    return looks().filter((value, index) => value !== before[index]);
}"""
STILL = "*, ::before, ::after { transition: none !important; font-family: serif !important }"
# Chromium may keep an outdated style for what is folded or hidden until found.
UNFOLD = """() => {
    for (const part of document.querySelectorAll("[hidden=until-found]")) part.hidden = false;
    for (const fold of document.querySelectorAll("article details")) fold.open = true;
}"""


@pytest.mark.parametrize(
    ("name", "viewport"),
    [("notebooks/05-swallowed-retry", LAPTOP), ("book/symptoms", PHONE), ("search", LAPTOP)],
)
def test_a_page_looks_as_it_does_with_the_whole_theme(site, visit, name, viewport):
    assert (site.folder / "_static" / SHEET).stat().st_size < len(WHOLE.read_bytes()) / 3
    page = visit(site.address(name), viewport).page
    page.add_style_tag(content=STILL)
    page.evaluate(UNFOLD)
    page.locator(".theme-switch-button:visible").hover()
    page.locator(".tooltip.show").wait_for()  # which a script has made
    assert page.evaluate(CHANGED_BY, WHOLE.read_text()) == []
