"""Check a page of the site with axe."""

from axe_playwright_python.sync_playwright import Axe

# The theme adds these a moment after the layout changes.
SCROLLING_BOXES_ARE_TAB_STOPS = """() => [
    ...document.querySelectorAll("article :is(pre, .pst-scrollable-table-container)")
].every(box => box.scrollWidth <= box.clientWidth || box.tabIndex === 0)"""

# Measuring the contrast of every token of code takes most of axe's time. So of the texts that have
# one style and lie on the same backgrounds, it measures the first and the longest.
SKIP_REPEATED_STYLES = """() => {
    const alike = new Map();
    const text = part => [...part.childNodes]
        .filter(node => node.nodeType === Node.TEXT_NODE).map(node => node.data).join("").trim();

    function collect(part, behind) {
        const {color, font, textShadow, background, opacity} = getComputedStyle(part);
        if (!background.startsWith("rgba(0, 0, 0, 0) none") || opacity !== "1") {
            behind = [behind, background, opacity].join();
        }
        if (text(part) && part.checkVisibility({visibilityProperty: true})) {
            const style = [behind, part.tagName, part.className, color, font, textShadow].join();
            alike.set(style, [...alike.get(style) ?? [], part]);
        }
        for (const child of part.children) collect(child, behind);
    }

    collect(document.body, "");
    for (const [, ...others] of alike.values()) {
        others.sort((a, b) => text(b).length - text(a).length);
        for (const part of others.slice(1)) part.dataset.repeatedStyle = "";
    }
    axe.configure({rules: [{id: "color-contrast", selector: ":not([data-repeated-style])"}]});
}"""

AXE = Axe(f"{Axe().axe_script};\n({SKIP_REPEATED_STYLES})()")
OPTIONS = {
    "resultTypes": ["violations"],
    "preload": False,  # axe would fetch the style sheets again, which fails without a server
    "rules": {"region": {"enabled": False}},  # slow, and never more than moderate
}


def serious_violations(page):
    page.wait_for_function(SCROLLING_BOXES_ARE_TAB_STOPS)
    return [
        f"{violation['id']}: {node['html'][:150]} {node['failureSummary']}"
        for violation in AXE.run(page, options=OPTIONS).response["violations"]
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"][:3]
    ]
