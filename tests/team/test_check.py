"""`retrylab check` records a lesson on a real worker, and says in a sentence what is missing."""

import operator
import os
import re
import shutil
import signal
import subprocess

import nbformat
import pytest
from editions import MODULE, NOTEBOOK, REPAIRS, RETRYLAB, choose, edit, retrylab
from lessons import ROOT

import retrylab as package
from retrylab.cli import main
from retrylab.learner.syllabus import read_syllabus
from retrylab.team.cells import output_text
from retrylab.team.digest import is_checked


def findings(printed, kind):
    return re.findall(rf"^  {kind}: (.*)", printed, re.MULTILINE)


def checked(edition):
    return is_checked(read_syllabus(edition).own_lessons[0])


def test_the_example_passes_as_it_comes_and_keeps_every_byte(edition):
    before = (edition / NOTEBOOK).read_bytes().replace(b"\n", b"\r\n")  # as git gives it on Windows
    (edition / NOTEBOOK).write_bytes(before)
    assert checked(edition), "Run `make record`."
    done = retrylab("check", cwd=edition)
    assert (done.returncode, done.stderr, findings(done.stdout, "advice")) == (0, "", [])
    assert (edition / NOTEBOOK).read_bytes() == before


def test_a_new_lesson_is_recorded_and_our_standard_is_only_advice(edition):
    notebook, module = edition / "notebooks/30-thanks.ipynb", edition / "modules/thanks.py"
    shutil.copy(edition / NOTEBOOK, notebook)
    module.write_text((edition / MODULE).read_text(), encoding="utf-8-sig", newline="\r\n")
    edit(notebook, "welcome-mail/", "thanks/")
    edit(notebook, "<summary>Hint 2", "<summary>More")
    edit(notebook, 'explore("thanks/either-order")', "6 * 7")
    draft = nbformat.read(notebook, as_version=4)
    for cell in draft.cells:
        cell.metadata = {"slideshow": {"slide_type": "slide"}}
    nbformat.write(draft, notebook)
    choose(edition, "thanks")

    done = retrylab("check", edition)
    assert done.returncode == 0, done.stdout
    advice = "\n".join(findings(done.stdout, "advice"))
    for said in (
        "No cell uses the explorer thanks/either-order",
        "has 1 of the 2 hints",
        "has 0 of the 3 wrong repairs",
        "No part lists welcome-mail",
        f"{REPAIRS}/wrong_no_retry.py is not tried",
    ):
        assert said in advice
    cells = nbformat.read(notebook, as_version=4).cells
    assert [output_text(cell.outputs) for cell in cells if cell.source == "6 * 7"] == ["42"]
    assert [cell.metadata.tags for cell in cells if "mails:" in cell.source] == [["hide-output"]]
    assert all(cell.metadata.slideshow.slide_type == "slide" for cell in cells)
    assert checked(edition)


@pytest.mark.parametrize(
    ("file", "old", "new", "said"),
    [
        (NOTEBOOK, "# The welcome mail", "Welcome", "must be Markdown that begins with the title"),
        (NOTEBOOK, "%load_ext retrylab", "", "needs the line `%load_ext retrylab`"),
        (NOTEBOOK, "/how-many", "/how-much", "no question named .* has welcome-mail/how-many"),
        (NOTEBOOK, "<summary>Solution", "<summary>Answer", "welcome-mail/one-mail has no solution"),
        (NOTEBOOK, "(services.py)", "(../modules/welcome_mail.py)", "nothing that learners get"),
        (NOTEBOOK, "(14-at-least", "(15-at-least", "The link to 15-at-least-once.ipynb leads"),
        (NOTEBOOK, '"welcome-mail/how', '"other/how', "names begin `welcome-mail/`"),
        (NOTEBOOK, "%%exercise", "# Mend it\n%%exercise", "`%%exercise` as its very first line"),
        (NOTEBOOK, "## Take away", '<img src="gone.png">', "The link to gone.png leads"),
        (NOTEBOOK, "## Take away", "[x]: 02-states.ipynb", "Write the link to 02-states.ipynb as"),
        (MODULE, "minutes=10", "minutes='10'", "`minutes` must be a whole number"),
        (MODULE, "    symptoms=", "    cut_when_late=", "`cut_when_late` must be one text"),
        (MODULE, "TASK = ", "import services\nTASK = ", "can import only what is installed"),
        (MODULE, "lesson = ", "notes = ", "needs a line such as `lesson = Lesson"),
        (MODULE, "minutes=10,", "minutes=10", r"welcome_mail.py, line \d+, raises SyntaxError"),
        (MODULE, "minutes=10,", "minute=10,", r"line \d+, raises TypeError: .*'minute'"),
        (
            MODULE,
            "    ],\n)",
            "    ],\n    code='mail(1)',\n)",
            r"the line `mail\(1\)`, which is in no cell",
        ),
        (MODULE, ", right=True", "", "has 0 choices with `right=True`"),
        (MODULE, '"mails: 0"', '"mails: (0"', "is not a regular expression"),
        (MODULE, "list(OUTAGES)", "[0, 2]", "options of 'The CRM' must be a list of strings"),
        (
            MODULE,
            "[mailed_once, failure_is_seen]",
            "mailed_once",
            r"line \d+: .* list of functions",
        ),
        (MODULE, "one_mail = Exercise(\n    [", "one_mail = Exercise(\n    [[],", "list of one or"),
        (MODULE, "failure_is_seen]", "failure_is_seen], time_limit='9'", "`time_limit` must be a"),
        (MODULE, "CALLER.format(2)", "CALLER.format", "The Situation's `caller` must be one text"),
        (MODULE, 'Choice("One."', 'dict(text="One.") or Choice(""', "must be a list of `Choice`"),
        (MODULE, "right=True", "right='yes'", "`right` must be True or False"),
        (MODULE, "experiment, outcome)", "experiment, 'good')", "`outcome` must be a function"),
        (MODULE, "order: str, outage: str", "order: str", "one argument for each toggle"),
        (MODULE, "in_the_crm(run: Run)", "in_the_crm()", "a list of functions that take the run"),
    ],
)
def test_what_is_missing_is_said_before_anything_runs(edition, capsys, file, old, new, said):
    edit(edition / file, old, new)
    assert main(["check", str(edition)]) == 1
    [problem] = findings(capsys.readouterr().out, "problem")
    assert re.search(said, problem)


def test_a_promise_may_be_a_function_with_no_signature():
    assert package.Situation("It answers", "pass", [operator.attrgetter("error")]).promises


def test_each_claim_that_the_worker_does_not_bear_out_is_said(edition):
    edit(edition / NOTEBOOK, "crm.fail(calls=2)", "crm.fail(calls=0)")
    edit(edition / NOTEBOOK, "add_to_crm.delay(address)", "pass")
    edit(edition / MODULE, "[mailed_once, failure_is_seen]", "[mailed_once]")
    edit(edition / REPAIRS / "wrong_crm_first.py", "0 mails", "9 mails")
    (edition / REPAIRS / "right_but_cut_short.py").write_text("def sign_up(")
    for name, situation in [("elsewhere", "The CRM answers"), ("nowhere", "Rain")]:
        repair = (edition / REPAIRS / "wrong_no_retry.py").read_text().partition('"""\n')[2]
        note = f'"""Breaks: never reached\nSituation: {situation}\n"""\n'
        (edition / REPAIRS / f"wrong_{name}.py").write_text(note + repair)
    (edition / REPAIRS / "starter.txt").write_text("Breaks: 7 mails")
    done = retrylab("check", edition)
    expected = [
        "The starter of welcome-mail/one-mail fails, but not with '7 mails'",
        "The solution of welcome-mail/one-mail fails. The CRM answers: the address should be saved",
        "right_but_cut_short.py does not load: SyntaxError",
        "wrong_crm_first.py fails, but not with '9 mails were sent'",
        "wrong_elsewhere.py passes in 'The CRM answers'",
        "wrong_gives_up_quietly.py passes",
        "wrong_nowhere.py cannot be graded: there is no situation 'Rain'",
        "The run bears out a wrong choice of welcome-mail/how-many, 'One.'",
        "The run does not bear out the right choice",
    ]
    for problem, said in zip(findings(done.stdout, "problem"), expected, strict=True):
        assert said in problem
    assert done.returncode == 1
    assert not checked(edition)


def only_this_code(edition, code):
    cells = [nbformat.v4.new_code_cell(source) for source in ("%load_ext retrylab", code)]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell("# Short"), *cells])
    nbformat.write(notebook, edition / NOTEBOOK)


def test_an_output_that_varies_is_not_passed(edition):
    only_this_code(edition, "import time\nprint('at', time.time_ns())")
    [problem] = findings(retrylab("check", edition).stdout, "problem")
    assert re.match(r"The cell that begins `import time` .* `at \d+`, then `at \d+`", problem)
    assert not checked(edition)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (
            "sign_up.delay",
            "signup.delay",
            r"welcome_mail.py, line \d+,.* nothing in 'mails': it raised NameErr",
        ),
        ('"bad")', '"warning")', r"line \d+: The Outcome's `tone` must be one of \['good'"),
        ('"--skip-delays"', '["--skip-delays"]', r"line \d+: The Experiment's `options` must be"),
        ("return Outcome(", "Outcome(", "`outcome` must be a function that returns an `Outcome`"),
        ("return Experiment(", "Experiment(", "must be a function that returns an `Experiment`"),
    ],
)
def test_a_bug_in_the_module_is_told_as_that_with_its_cause(edition, old, new, said):
    only_this_code(edition, "from retrylab import explore\nexplore('welcome-mail/either-order')")
    edit(edition / MODULE, old, new)
    [problem] = findings(retrylab("check", edition).stdout, "problem")
    assert re.search(said, problem)
    assert "raises-exception" not in problem


def test_a_cell_can_use_nothing_that_learners_do_not_get(edition):
    only_this_code(edition, "open('.secret')")
    (edition / "notebooks/.secret").touch()
    before = (edition / NOTEBOOK).read_bytes()
    [problem] = findings(retrylab("check", edition).stdout, "problem")
    assert "`open('.secret')` raises FileNotFoundError" in problem
    assert (edition / NOTEBOOK).read_bytes() == before


def test_a_save_during_the_check_is_not_overwritten(edition):
    only_this_code(edition, f"open({str(edition / NOTEBOOK)!r}, 'a').write(' ')")
    assert "saved during the check" in retrylab("check", edition).stdout
    assert (edition / NOTEBOOK).read_text().endswith(" ")


def test_ctrl_c_ends_it_quietly_and_stores_nothing(edition, tmp_path):
    os.mkfifo(running := tmp_path / "running")
    only_this_code(edition, f"import time\nopen({str(running)!r}, 'w').close()\ntime.sleep(100)")
    before = (edition / NOTEBOOK).read_bytes()
    with subprocess.Popen(
        [RETRYLAB, "check", edition],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as check:
        running.read_bytes()
        check.send_signal(signal.SIGINT)
        assert (check.communicate(timeout=60)[1], check.returncode) == (b"", 130)
    assert (edition / NOTEBOOK).read_bytes() == before


def test_a_notebook_in_a_subfolder_is_said_to_stay_behind(edition, capsys):
    choose(edition, "states")
    (edition / "notebooks/drafts").mkdir()
    shutil.copy(edition / NOTEBOOK, edition / "notebooks/drafts/idea.ipynb")
    assert main(["check", str(edition)]) == 0
    assert "learners do not get notebooks/drafts/idea.ipynb" in capsys.readouterr().out


def test_an_agenda_that_overruns_is_a_problem(edition, capsys):
    edit(edition / "course.toml", '"welcome-mail"', '"states"')
    edit(edition / "course.toml", "minutes = 90", "minutes = 60")
    assert main(["check", str(edition)]) == 1
    [problem] = findings(capsys.readouterr().out, "problem")
    assert problem.endswith("has 60 minutes, and its items take 95.")


def test_every_name_and_argument_in_the_docs_exists():
    page = (ROOT / "book/team.md").read_text()
    names = page.partition("### The names")[2].partition("A `caller`")[0]
    calls = re.findall(r"^\| `([A-Z]\w+)\((.*?)\)`", names, re.MULTILINE)
    assert len(calls) == 8
    for name, arguments in calls:
        documented = re.findall(r"(?:^|, )(\w+)", arguments)
        assert list(getattr(package, name).__dataclass_fields__)[: len(documented)] == documented
