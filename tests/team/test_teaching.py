"""A learner's copy of a team's edition."""

import contextlib
import json
import re
import shutil

import nbformat
import pytest
from _jupyter import running
from editions import MODULE, NOTEBOOK, RETRYLAB, choose, edit, git
from kernels import Kernel

from retrylab import Question, course
from retrylab.cli import main
from retrylab.learner.chapter import EXERCISE, uses
from retrylab.learner.shipped import NOTEBOOKS
from retrylab.learner.snapshot import modules_for
from retrylab.team.cells import shown_solution

FIRST, SWALLOWED, OWN = "01-first-result.ipynb", "05-swallowed-retry.ipynb", "welcome-mail.ipynb"


@pytest.fixture
def say(capsys):
    def run(*arguments):
        assert main([str(each) for each in arguments]) == 0
        return capsys.readouterr().out

    return run


@pytest.fixture
def copy(edition, say):
    say("copy", edition.parent / "mine", "--course", edition)
    return edition.parent / "mine"


def cells(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    return notebook.cells


def test_it_has_the_chosen_lessons_and_only_their_files(copy):
    assert {path.name for path in copy.iterdir()} == {
        *(FIRST, SWALLOWED, OWN, "services.py", "00-contents.md", "book", ".retrylab")
    }
    assert not any(cell.get("outputs") for cell in cells(copy / OWN))
    assert not list(copy.rglob("wrong_*"))


def test_every_link_leads_somewhere_and_one_to_a_missing_lesson_is_text(copy):
    for page in [*copy.glob("*.ipynb"), *copy.glob("*.md"), *copy.glob("book/*.md")]:
        for link in re.findall(r"\]\(([\w./-]+\.(?:md|ipynb|py))", page.read_text()):
            assert (page.parent / link).is_file(), page.name
    assert "twice. At least once has the others" in (copy / OWN).read_text()
    assert "(book/glossary.md#Retry)" in (copy / OWN).read_text()


def test_a_lesson_brings_its_reference_pages_unless_the_team_has_replaced_it(edition, say):
    edit(edition / "course.toml", '"first-result",', '"first-result", "django",')
    say("copy", copy := edition.parent / "mine", "--course", edition)
    assert "(django-rows.ipynb)" in (copy / "00-contents.md").read_text()
    page = (copy / "django-rows.ipynb").read_text()
    assert "(20-django.ipynb#The-project)" in page
    assert "21-retries-run-out" not in page
    assert not list(copy.glob("retries-run-out-*"))

    shutil.copy(edition / "modules/welcome_mail.py", edition / "modules/django.py")
    say("copy", other := edition.parent / "other", "--course", edition)
    assert not list(other.glob("django-*"))
    assert "django-rows" not in (other / "20-django.ipynb").read_text()


def test_each_lesson_leads_to_the_contents_which_have_the_editions_order(copy):
    assert all("(00-contents.md)" in cells(copy / name)[-1].source for name in (FIRST, OWN))
    listed = re.findall(r"(?m)^- .*\((.+ipynb)\)", (copy / "00-contents.md").read_text())
    assert listed == [FIRST, SWALLOWED, OWN]


def test_litter_drafts_and_what_git_ignores_reach_no_learner(edition, say):
    git(edition, "init")
    (edition / ".gitignore").write_text("password.txt\nmine/")
    (edition / "notebooks/drafts").mkdir()
    for name in ("password.txt", "Thumbs.db", "services.py~", "idea.ipynb", "drafts/idea.ipynb"):
        (edition / "notebooks" / name).write_text("private")
    say("copy", edition / "mine", "--course", edition)
    files = [path for path in edition.glob("mine/**/*") if path.is_file()]
    assert [path for path in files if path.read_bytes() == b"private"] == []
    say("fresh", "services.py", edition / "mine")  # though git ignores the whole copy


@pytest.mark.parametrize("named", [True, False])
def test_a_mistake_of_the_teams_locks_no_learner_out(edition, copy, capsys, named):
    edit(edition / "course.toml", "[[agendas]]", "[[")
    (copy / OWN).unlink()
    assert main(["copy", str(copy), *(["--course", str(edition)] if named else [])]) == 0
    assert "is not valid TOML" in capsys.readouterr().err
    assert (copy / OWN).exists()


@pytest.mark.parametrize(
    ("old", "new"),
    [("minutes=10,", "minutes=10"), ("TASK = ", "import ours\nTASK = "), (", right=True", "")],
)
def test_a_module_that_does_not_load_replaces_none_that_does(edition, copy, capsys, old, new):
    working = (edition / MODULE).read_text()
    edit(edition / MODULE, old, new)
    edit(edition / NOTEBOOK, "Support reports", "Support says")
    assert main(["copy", str(copy)]) == 0
    assert f"gets no corrections. {MODULE}, line " in capsys.readouterr().err
    assert course.find("welcome-mail/how-many", Question, modules_for(copy)).choices
    assert "Support reports" in (copy / OWN).read_text()

    newcomer = copy.with_name("new")
    assert main(["copy", str(newcomer), "--course", str(edition)]) == 0
    assert f"until its module is mended. {MODULE}, line " in capsys.readouterr().err
    (edition / MODULE).write_text(working)
    for folder in (copy, newcomer):
        assert main(["copy", str(folder)]) == 0
        assert course.find("welcome-mail/how-many", Question, modules_for(folder)).choices
        assert "Support says" in (folder / OWN).read_text()


def test_a_learner_is_told_where_their_work_on_a_renumbered_lesson_is(edition, copy, say):
    (edition / NOTEBOOK).rename(edition / f"notebooks/30-{OWN}")
    assert f"kept with your work: {OWN}." in say("copy", copy)
    assert "kept with your work" not in say("copy", copy)


def test_a_teams_lesson_with_the_name_of_ours_leaves_ours_working(edition):
    (edition / MODULE).rename(edition / "modules/deploy.py")
    for name in ("deploy/how-many", "deploy/prefetched"):
        assert course.find(name, Question, edition / "modules").choices


def test_the_teams_changes_arrive_by_themselves_and_overwrite_no_work(edition, copy, say):
    edit(edition / "notebooks/services.py", "Stand-ins", "Our stand-ins")
    edit(edition / NOTEBOOK, "Support reports", "Support says")
    edit(copy / OWN, "Take away", "My notes")
    assert f"retrylab fresh {OWN}" in say("copy", copy)
    assert "Our stand-ins" in (copy / "services.py").read_text()
    assert "My notes" in (copy / OWN).read_text()
    say("fresh", "welcome-mail", copy)
    assert "Support says" in (copy / OWN).read_text()
    assert "My notes" in (copy / "welcome-mail.old-1.ipynb").read_text()


def test_a_change_of_order_or_title_moves_and_outdates_no_lesson(edition, copy, say):
    choose(edition, "welcome-mail", "swallowed-retry", "first-result")
    edit(copy / OWN, "Take away", "My notes")
    printed = say("copy", copy)
    assert "files added: 0" in printed
    assert ".ipynb" not in printed
    assert re.findall(r"\d/\d +(.*)", say("progress", copy)) == [
        *("The welcome mail", "05  The swallowed retry", "01  Your first result")
    ]


def test_a_learner_can_go_to_the_whole_course_and_stay_there(copy, say):
    say("copy", copy, "--whole-course")
    assert "Celery at our company" not in say("copy", copy)
    assert "(02-states.ipynb)" in (copy / FIRST).read_text()
    assert "Write one from nothing" in say("progress", copy)
    assert (copy / OWN).exists()


def test_a_teams_wording_of_our_lesson_replaces_ours(edition, copy, say):
    shutil.copy(NOTEBOOKS / FIRST, edition / "notebooks")
    edit(edition / "notebooks" / FIRST, "# Your first result", "# Our first result")
    say("copy", copy)
    assert "Our first result" in say("progress", copy)
    assert "# Our first result" in (copy / FIRST).read_text()


@pytest.mark.parametrize("where", [".", "notebooks/mine"])
def test_the_teams_folder_is_no_place_to_work(edition, where, capsys):
    assert main(["copy", str(edition / where), "--course", str(edition)]) == 1
    assert "originals" in capsys.readouterr().err


def test_a_lesson_still_runs_when_the_team_has_dropped_it_and_its_folder_is_gone(
    edition, copy, say, monkeypatch
):
    choose(edition, "first-result")
    say("copy", copy)
    shutil.rmtree(edition)
    say("copy", copy)
    [(name, index)] = uses(cells(copy / OWN), EXERCISE).items()
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # or no progress is recorded
    with contextlib.closing(Kernel(copy)) as kernel:
        kernel.run("%load_ext retrylab")
        verdict = kernel.run(f"%%exercise {name}\n{shown_solution(cells(copy / OWN), index)}")
    assert "Solved" in verdict
    assert json.loads((copy / ".retrylab/progress.json").read_bytes())["solved"] == [name]


def test_an_authors_edit_to_the_module_needs_no_new_kernel(edition):
    ask = "from retrylab import predict; print(predict('welcome-mail/how-many').fallback.text)"
    with contextlib.closing(Kernel(edition / "notebooks")) as kernel:
        assert "welcome mails" in kernel.run(ask)
        edit(edition / MODULE, "welcome mails", "letters")
        assert "How many letters" in kernel.run(ask)


def test_start_opens_the_editions_first_lesson(edition, tmp_path):
    choose(edition, "welcome-mail", "first-result")
    with running([RETRYLAB, "start", "--course", edition, "--no-browser"], tmp_path) as start:
        start.printed(f"/lab/tree/{OWN}")
        assert start.jupyter().call("GET", f"contents/{OWN}")["type"] == "notebook"
