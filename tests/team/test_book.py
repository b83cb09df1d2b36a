"""`retrylab book` builds a team's site."""

import base64
import re
from urllib.parse import quote, unquote, urlsplit
from xml.etree import ElementTree

import nbformat
import pytest
from bs4 import BeautifulSoup
from chromium import browser as browser
from editions import MODULE, NOTEBOOK, edit, git, retrylab

from retrylab.cli import main
from retrylab.team.new import new_edition

AWKWARD = "<script>alert(1)</script> *R&D* | [x](y) {{ z }} #1"
LESSONS = ["welcome-mail.html", "prose.html", "05-swallowed-retry.html", "01-first-result.html"]
COURSE = f"""
title = "{AWKWARD}"
retrylab_repository = "https://example.com/retrylab.git"
site_url = "https://example.com/r&d/course"
[[parts]]
title = "{AWKWARD}"
outcome = "{AWKWARD}"
lessons = ["welcome-mail", "prose", "swallowed-retry", "first-result"]
[[routes]]
slug = "rota"
title = "{AWKWARD}"
lessons = ["first-result", "prose"]
[[agendas]]
title = "{AWKWARD}"
about = "{AWKWARD}"
minutes = 60
items = ["welcome-mail", {{ text = "{AWKWARD}", minutes = 5, link = "https://example.com/a?b&c" }}]
"""
PROSE = """# As JupyterLab takes it

### What, then?

![a](img/my%20chart.png) <img src="img/small.png" width="30"> ![c](attachment:image.png)

[notes](notes.md), [above](#What,-then?), ~~struck~~ and `[code](notes.md)`
"""


def add_a_lesson_of_prose(edition):
    (edition / "notebooks/img").mkdir()
    for name in ("img/my chart.png", "img/small.png", "notes.md", "unlinked.txt"):
        (edition / "notebooks" / name).write_text(name)
    prose = nbformat.v4.new_markdown_cell(PROSE)
    prose.attachments = {"image.png": {"image/png": base64.b64encode(b"pasted").decode()}}
    cells = [prose, nbformat.v4.new_code_cell("%load_ext retrylab")]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), edition / "notebooks/prose.ipynb")
    module = "from retrylab import Lesson\nlesson = Lesson(minutes=1)"
    (edition / "modules/prose.py").write_text(module)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    repository = tmp_path_factory.mktemp("team")
    git(repository, "init")
    git(repository, "remote", "add", "origin", "https://ci:s3cret@example.com/team.git")
    edition = repository / "course"
    new_edition(edition)
    (edition / "course.toml").write_text(COURSE)
    add_a_lesson_of_prose(edition)
    checked = retrylab("check", edition)
    assert checked.returncode == 0, checked.stdout
    for earlier in ("notebooks/02-states.html", "_static/excerpts.js"):
        (edition / "_build/html" / earlier).parent.mkdir(parents=True)
        (edition / "_build/html" / earlier).touch()
    done = retrylab("book", "course", cwd=repository)
    assert done.returncode == 0, done.stdout + done.stderr
    return edition / "_build/html"


def page(site, name):
    return BeautifulSoup((site / f"{name}.html").read_text(), "html.parser")


def test_it_has_the_teams_lessons_in_their_order_and_no_others(site):
    menu = page(site, "book/setup").select("nav.bd-links a[href*=notebooks]")
    assert [link["href"] for link in menu] == [f"../notebooks/{name}" for name in LESSONS]
    assert menu[2].text == "The swallowed retry"  # and not "2.", where pages call it lesson 05
    assert {path.name for path in site.glob("notebooks/*.html")} == set(LESSONS)


def test_no_link_is_broken_and_one_to_a_missing_lesson_is_text(site):
    for path in [*site.glob("book/*.html"), *site.glob("notebooks/*.html")]:
        for link in BeautifulSoup(path.read_text(), "html.parser").select("a[href]"):
            address = urlsplit(link["href"])
            if address.path and not address.scheme:
                assert (path.parent / unquote(address.path)).is_file(), path.name
    assert "twice. At least once has the others" in str(page(site, "notebooks/welcome-mail"))


def test_their_lesson_has_its_question_explorer_notes_and_symptom(site):
    lesson = page(site, "notebooks/welcome-mail")
    assert "About 10 minutes" in lesson.select_one(".how-to-run").text
    assert "Support reports" in lesson.article.text
    assert len(lesson.select(".rl-question input")) == 3
    assert "3 mails" in lesson.select_one(".rl-explorer").text
    assert "find the mail in each attempt" in page(site, "book/facilitator").article.text
    assert "one mail several times" in page(site, "book/symptoms").article.text


def test_their_exercise_has_its_review_once_and_so_has_ours(site):
    for name in ("welcome-mail", "05-swallowed-retry"):
        [review] = page(site, f"notebooks/{name}").select(".rl-review")
        assert len(review.select("fieldset .rl-time")) == 4
        assert not review.find_parent("details")


def test_their_pictures_and_links_are_as_in_jupyterlab(site):
    lesson = page(site, "notebooks/prose").article
    *files, pasted = (picture["src"] for picture in lesson.select("img"))
    assert [(site / "notebooks" / unquote(file)).read_text() for file in files] == [
        *("img/my chart.png", "img/small.png")
    ]
    assert base64.b64decode(pasted.removeprefix("data:image/png;base64,")) == b"pasted"
    assert lesson.find("a", string="notes")["href"] == "notes.md"
    assert lesson.select_one(lesson.find("a", string="above")["href"])
    assert lesson.s.text == "struck"
    assert "[code](notes.md)" in lesson.text
    assert not list(site.rglob("unlinked.txt"))


def test_their_texts_stay_text(site):
    welcome, workshop = page(site, "book/welcome"), page(site, "book/workshop")
    assert welcome.article.text.count(AWKWARD) == 5
    assert workshop.article.text.count(AWKWARD) == 3
    assert workshop.select_one(".logo__title").text == AWKWARD
    assert workshop.select_one("nav.bd-links a").text.strip() == AWKWARD
    assert workshop.title.text.endswith(AWKWARD)
    assert AWKWARD in [each.text for each in workshop.select(".caption-text")]
    assert workshop.select_one("a[href='https://example.com/a?b&c']").text == AWKWARD
    assert [path for path in site.rglob("*.html") if "<script>alert" in path.read_text()] == []


def test_their_texts_stay_text_in_search_results(site, browser):
    with browser.new_page() as tab:
        tab.goto(f"{site.as_uri()}/search.html?q={quote(AWKWARD)}")
        workshop = tab.locator("ul.search > li > a[href*=workshop]")
        assert workshop.text_content() == f"The workshop → {AWKWARD}"
        assert tab.locator("ul.search script").count() == 0


def test_their_route_is_followed_and_its_title_stays_text(site, browser):
    with browser.new_page() as tab:
        tab.goto(f"{site.as_uri()}/notebooks/01-first-result.html?route=rota")
        assert tab.locator(".route-panel option").all_text_contents() == [AWKWARD, "Everything"]
        tab.get_by_role("link", name="Next: 2 of 2").click()
        tab.wait_for_url("**/prose.html")
        assert tab.locator(".route-place span").text_content() == AWKWARD
        tab.locator(".route-end").scroll_into_view_if_needed()
        tab.get_by_text("1 of 2 finished").wait_for()  # a lesson with no question


def test_their_symptom_leads_to_a_section_of_their_lesson(site):
    link = page(site, "book/symptoms").select_one("td a[href*=welcome-mail]")
    assert link["href"] == "../notebooks/welcome-mail.html#one-task-two-steps"


def test_with_its_address_it_has_a_sitemap_and_each_page_names_itself(site):
    address = "https://example.com/r&d/course/"
    listed = [each.text for each in ElementTree.parse(site / "sitemap.xml").iterfind("*/{*}loc")]
    names = [path.relative_to(site).as_posix() for path in site.glob("[bn]*/*.html")]
    assert sorted(listed) == sorted(address + name for name in names)
    for name, canonical in [*zip(names, names, strict=True), ("index.html", "book/welcome.html")]:
        head = page(site, name.removesuffix(".html")).head
        assert head.find("link", rel="canonical")["href"] == address + canonical
        assert head.find(property="og:url")["content"] == address + canonical
        assert head.find(property="og:image")["content"] == f"{address}_static/social.png"
        assert head.find(property="og:site_name")["content"] == AWKWARD
        assert "Celery" in head.title.text


@pytest.mark.parametrize(
    ("name", "begins"),
    [
        ("notebooks/welcome-mail", "Support reports"),
        ("index", "Hands-on lessons on Celery: The welcome mail, As JupyterLab takes it,"),
    ],
)
def test_their_pages_get_a_description_by_rule(site, name, begins):
    assert page(site, name).find(attrs={"name": "description"})["content"].startswith(begins)


def test_its_commands_have_both_addresses_and_no_token(site):
    assert re.findall(r"^ +((?:git|cd|make) .*)", page(site, "book/workshop").text, re.M)[:6] == [
        "git clone https://example.com/retrylab.git retrylab",
        "cd retrylab",
        "git clone https://example.com/team.git ../team-edition",
        "make doctor",
        "git -C ../team-edition pull",
        'make learn ARGS="--course ../team-edition/course"',
    ]
    assert "git+https://example.com/retrylab.git" in page(site, "book/your-project").text
    text = b"".join(path.read_bytes() for path in site.rglob("*") if path.is_file())
    for unwanted in ("s3cret", "COURSE_GIT_URL", str(site.parents[2])):
        assert unwanted.encode() not in text


@pytest.mark.parametrize(
    ("file", "old"),
    [(NOTEBOOK, "calls=2"), (MODULE, "minutes=10"), ("notebooks/services.py", ">= 0")],
)
def test_no_site_shows_a_run_of_code_that_has_since_changed(edition, capsys, file, old):
    edit(edition / file, old, f"{old}0")
    assert main(["book", str(edition)]) == 1
    assert "run `retrylab check` first" in capsys.readouterr().err
    assert not (edition / "_build").exists()


def test_another_site_in_its_place_is_kept(edition, capsys):
    (edition / "_build/html").mkdir(parents=True)
    (edition / "_build/html/index.html").write_text("ours")
    assert main(["book", str(edition)]) == 1
    assert "move that first" in capsys.readouterr().err
    assert (edition / "_build/html/index.html").read_text() == "ours"
