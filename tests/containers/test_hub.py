"""A real JupyterHub with two learners, and its facilitator's page in a real browser."""

import re

import psutil
import pytest
import requests
from _docker import docker, inspect
from _jupyter import ADD, CellFailed, Jupyter, wait_for
from _lesson import run_lesson
from axe_playwright_python.sync_playwright import Axe
from chromium import browser as browser
from hubs import Person, admin_of, admit, starting_hub, tab_of
from lessons import ROOT
from playwright.sync_api import expect
from terminals import assert_the_terminal_has_the_course
from volumes import make_like_kubernetes

from retrylab.course.first_result import after_a_timeout
from retrylab.hub import INBOX, NOTICE
from retrylab.hub.report import LARGEST_REPORT
from retrylab.learner.chapter import read_notebook
from retrylab.team.cells import shown_solution
from retrylab.team.new import new_edition

expect.set_options(timeout=60_000)

PAGE = "/services/who-is-stuck/"
EXERCISE = "%%exercise first-result/bring-it-back\n"
REPAIR = ROOT / "repairs/first-result/bring-it-back/right_set_the_backend_in_conf.py"
PREDICT = "from retrylab import predict\nquestion = predict('first-result/after-a-timeout')\n"


@pytest.fixture(scope="module")
def hub(tmp_path_factory, image):
    with starting_hub(tmp_path_factory.mktemp("hub"), image) as hub:
        yield hub


@pytest.fixture(scope="module")
def teacher(hub):
    return admin_of(hub)


@pytest.fixture(scope="module")
def ada(teacher):
    return admit(teacher, "ada")


@pytest.fixture(scope="module")
def ben(teacher):
    return admit(teacher, "ben")


@pytest.fixture(scope="module")
def adas(ada):
    return ada.start_server()


@pytest.fixture(scope="module")
def bens(ben, hub, image):
    make_like_kubernetes(f"{hub.network}-ben", image)
    return ben.start_server()


@pytest.fixture
def page(teacher, browser):
    with tab_of(teacher, browser, f"{PAGE}?names=on") as page:
        yield page


def row(page, name):
    return page.get_by_role("row").filter(has=page.get_by_text(name, exact=True))


def cells(page, name):
    """Their lesson, what they have solved, and their failed tries."""
    return row(page, name).locator("td:not(:last-child)")


def test_two_learners_each_get_a_private_lab_and_keep_their_work(hub, ada, adas, bens):
    network = hub.network
    for server in (adas, bens):
        assert_the_terminal_has_the_course(server, "/opt/retrylab/bin")
        run_lesson(server)
    adas_notebook, bens_notebook = adas.open_notebook(), bens.open_notebook()
    assert adas_notebook.run("import os; os.getuid()") == "1000"

    # The image has RabbitMQ and PostgreSQL, so that a class does not fetch them thirty times.
    on_rabbitmq = "app.conf.broker_url = 'amqp://'\n@app.task\ndef five():\n    return 5"
    adas_notebook.run("%load_ext retrylab")
    adas_notebook.run(f"%%worker\napp.conf.result_backend = 'db+postgresql://'\n{on_rabbitmq}")
    assert adas_notebook.run("five.delay().get(timeout=30)") == "5"
    assert adas_notebook.run("import glob; glob.glob('/home/learner/.cache/retrylab/*')") == "[]"

    adas.call("PUT", "contents/notes.txt", type="file", format="text", content="Ada's")
    with pytest.raises(requests.HTTPError, match="404"):
        bens.call("GET", "contents/notes.txt")
    with pytest.raises(requests.HTTPError, match="403"):
        Jupyter(adas.url, bens.token).call("GET", "contents/notes.txt")

    # Even with its password, the address of Ada's lab leads nowhere from Ben's container.
    lab = adas_notebook.run(
        "from retrylab.cells.local_servers import *; print(current_runner().url)"
    )
    ping = "import redis; redis.Redis.from_url({!r}, socket_connect_timeout=1).ping()"
    assert adas_notebook.run(ping.format(lab)) == "True"
    container = inspect(f"{network}-ada")
    address = container["NetworkSettings"]["Networks"][network]["IPAddress"]
    for url in (lab, lab.replace("127.0.0.1", address)):
        with pytest.raises(CellFailed, match=r"ConnectionError|TimeoutError|AuthenticationError"):
            bens_notebook.run(ping.format(url))

    ada.stop_server()
    assert ada.start_server().call("GET", "contents/notes.txt")["content"] == "Ada's"
    assert inspect(f"{network}-ada")["Id"] != container["Id"]


def test_the_facilitator_follows_two_learners_on_one_page(teacher, ada, adas, bens, browser):
    with tab_of(teacher, browser) as page:
        requested = []
        page.get_by_role("button", name="Services").click()
        page.on("request", lambda request: requested.append(request.url))
        page.get_by_role("link", name="who-is-stuck").click()
        expect(page.get_by_role("rowheader").first).to_contain_text("Hidden")
        page.get_by_label("Show names").check()
        page.evaluate("window.neverReloaded = true")

        waiting = Person(teacher.hub, "<i>cy&amp;")
        for person in (waiting, Person(teacher.hub, "unapproved")):
            person.sign_up()
        teacher.approve(waiting)
        expect(cells(page, waiting.name)).to_have_text(
            ["Not started", "\N{EN DASH}", "\N{EN DASH}"]
        )
        expect(page.get_by_role("rowheader")).to_have_count(3)

        bens_notebook = bens.open_notebook("01-first-result.ipynb")
        bens_notebook.run("%load_ext retrylab")
        bens_notebook.run(ADD)
        expect(cells(page, "ben")).to_have_text([re.compile(r"01 \w"), "Nothing yet", "0"])
        for attempt in range(3):
            with pytest.raises(CellFailed, match="SyntaxError"):
                bens_notebook.run(f"{EXERCISE}def bens_secret_{attempt}(:")
        bens_notebook.run(PREDICT + "question.widget.children[1].value = 0")
        expect(cells(page, "ben").last).to_have_text("3 stuck")
        expect(page.get_by_role("rowheader").first).to_have_text("ben")

        with tab_of(ada, browser, "/hub/home") as lab:
            expect(lab.get_by_text(NOTICE)).to_be_visible()
            vote_in_jupyterlab(lab, adas, 2, 0)
        votes = page.locator(".poll", has_text="times out, and then").locator("li b")
        expect(votes).to_have_text(["1", "0", "1"])
        assert "✓ right" not in page.locator("main").inner_html()
        page.get_by_label("Show right answers").check()
        expect(page.locator(".right")).to_contain_text(after_a_timeout.choices[0].text)
        assert Axe().run(page).response["violations"] == []

        page.set_viewport_size({"width": 700, "height": 300})
        page.evaluate("scrollTo(0, 60)")
        bens_notebook.run(EXERCISE + REPAIR.read_text())
        expect(cells(page, "ben")).to_have_text([re.compile(r"01 \w"), "01", "0"])
        assert page.evaluate("[neverReloaded, scrollY]") == [True, 60]
        expect(page.get_by_label("Show right answers")).to_be_focused()
        assert "bens_secret" not in page.content()
        assert all(url.startswith(teacher.hub) for url in requested)


def vote_in_jupyterlab(lab, server, *choices):
    sources = ["%load_ext retrylab", PREDICT + "question"]
    blank = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    notebook = {
        "cells": [blank | {"source": source} for source in sources],
        "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3"}},
        "nbformat": 4,
        "nbformat_minor": 4,
    }
    server.call("PUT", "contents/vote.ipynb", type="notebook", content=notebook)
    lab.goto(f"{server.url}/lab/tree/vote.ipynb")
    lab.locator("#jp-main-statusbar").get_by_text("| Idle").wait_for()
    lab.get_by_role("menuitem", name="Run", exact=True).click()
    lab.locator(".lm-Menu").get_by_text("Run All Cells", exact=True).click()
    expect(lab.get_by_text(NOTICE)).to_be_visible()
    for choice in choices:
        lab.locator(".widget-radio-box input").nth(choice).check()
        expect(lab.locator(".rl-ask")).to_contain_text("Your guess is recorded")


def test_only_an_admin_gets_the_page_or_its_data(teacher, ben, bens, browser):
    for path in (PAGE, f"{PAGE}room"):
        url = f"{teacher.hub}{path}?names=on"
        stranger = requests.get(url)
        assert stranger.status_code == 401 or "/hub/login" in stranger.url
        assert ben.session.get(url).status_code == (403 if path == PAGE else 401)
        with_token = requests.get(url, headers={"Authorization": f"token {bens.token}"})
        assert with_token.status_code == 403
    assert PAGE not in ben.session.get(f"{teacher.hub}/hub/home").text

    teacher.api("PATCH", "", about=ben, admin=True)
    try:
        with tab_of(ben, browser, PAGE) as page:
            expect(page.get_by_role("heading", name="Attendees")).to_be_visible()
            teacher.api("PATCH", "", about=ben, admin=False)
            expect(page.get_by_text("no longer signed in as an admin")).to_be_visible()
            expect(page.locator("main")).to_be_empty()
    finally:
        teacher.api("PATCH", "", about=ben, admin=False)


def test_a_damaged_or_absent_file_does_not_spoil_the_page(hub, adas, bens, page):
    def in_the_state_of(name, script):
        docker(
            "exec",
            "--workdir=/home/learner/lessons/.retrylab",
            f"{hub.network}-{name}",
            "sh",
            "-c",
            script,
        )

    solved = """echo '{"format": 1, "solved": ["states/outlive-the-result"]}' >progress.json"""
    in_the_state_of("ada", "echo '{' >progress.json")
    in_the_state_of("ben", solved)
    expect(row(page, "ada")).to_contain_text("unreadable file")
    expect(cells(page, "ben").nth(1)).to_have_text("02")
    for name in ("ada", "ben"):
        in_the_state_of(name, "rm -f progress.json activity.json")
    for name in ("ada", "ben"):
        expect(cells(page, name)).to_have_text(["No lesson yet", "Nothing yet", "0"])


def test_the_inbox_refuses_a_stranger_and_a_huge_report(hub, bens):
    settings = dict(line.split("=", 1) for line in inspect(f"{hub.network}-ben")["Config"]["Env"])
    inbox, headers = settings[INBOX], {"Authorization": f"token {bens.token}"}
    assert requests.put(inbox, b"{}").status_code == 403
    assert requests.get(inbox, headers=headers).status_code == 405
    # Only announced: the inbox answers before it reads any of it.
    with requests.Session() as session:
        huge = requests.Request("PUT", inbox, headers).prepare()
        huge.headers["Content-Length"] = str(LARGEST_REPORT + 1)
        assert session.send(huge, timeout=30).status_code == 400


def test_the_page_says_when_it_has_lost_the_hub_and_recovers(hub, ada, page):
    expect(row(page, "ada")).to_be_visible()
    process = psutil.Process(hub.command.process.pid)
    process.suspend()
    try:
        expect(page.get_by_role("alert")).to_contain_text("does not answer", use_inner_text=True)
        expect(row(page, "ada")).to_be_visible()
    finally:
        process.resume()
    expect(page.locator("#lost")).to_be_hidden()


def test_the_page_gets_a_new_cookie_by_itself_as_after_a_restart(ada, page):
    expect(row(page, "ada")).to_be_visible()
    for _ in range(2):  # the second is asked for once the first has been shown
        page.wait_for_event("response", lambda response: "/room" in response.url)
    with page.expect_event("load"):
        page.context.clear_cookies(path=PAGE)
    expect(row(page, "ada")).to_be_visible()
    expect(page.get_by_label("Show names")).to_be_checked()


def test_a_hub_with_two_admins_teaches_a_teams_edition(tmp_path, image):
    edition = tmp_path / "our edition"
    new_edition(edition)
    (edition / ".git").mkdir()
    for path in [edition, *edition.rglob("*")]:
        path.chmod(0o700)
    own = read_notebook(edition / "notebooks" / "welcome-mail.ipynb")["cells"]
    [place] = [n for n, cell in enumerate(own) if cell["source"].startswith("%%exercise")]

    settings = {"RETRYLAB_HUB_COURSE": str(edition), "RETRYLAB_HUB_ADMIN": "other, teacher"}
    with starting_hub(tmp_path, image, **settings) as hub:
        teacher = admin_of(hub)
        server = admit(teacher, "ada").start_server()
        files = [file["name"] for file in server.call("GET", "contents")["content"]]
        assert "welcome-mail.ipynb" in files and "02-states.ipynb" not in files
        notebook = server.open_notebook("welcome-mail.ipynb")
        shared = notebook.run("import os; print(*sorted(os.listdir('/edition')))")
        assert shared == "course.toml modules notebooks origin"
        assert notebook.run("bool(os.statvfs('/edition').f_flag & os.ST_RDONLY)") == "True"
        notebook.run("%load_ext retrylab\nfrom retrylab import predict")
        notebook.run("predict('welcome-mail/how-many').widget.children[1].value = 1")
        notebook.run(f"%%exercise welcome-mail/one-mail\n{shown_solution(own, place)}")

        def page():
            return teacher.session.get(hub.url + PAGE).text

        shown = wait_for(lambda: '"solved">welcome-mail<' in (html := page()) and html)
        assert "How many welcome mails are sent? <small>1 of 1 voted" in shown


def test_a_mistake_in_the_edition_stops_the_hub_with_one_sentence(tmp_path, image):
    (tmp_path / "course.toml").write_text("title='A'\nparts=[{title='B', lessons=['stats']}]")
    with starting_hub(tmp_path, image, RETRYLAB_HUB_COURSE=str(tmp_path)) as hub:
        assert hub.command.process.wait(120) == 1
        printed = hub.command.log.read_text()
    assert "(perhaps states)" in printed and "Traceback" not in printed
