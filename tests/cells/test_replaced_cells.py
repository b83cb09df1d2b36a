"""A replaced cell leaves nothing behind, and a project can be imported again and again."""

import pytest
from cells import ADD, CALL_ADD, SWALLOWING_FETCH
from django_project import make_project

COUNTING = """\
%%worker
import builtins
from celery import signals
builtins.heard = []
@signals.before_task_publish.connect(weak=False)
def hear(sender, **_):
    builtins.heard.append(sender)
@app.task
def add(x, y):
    return x + y
"""
PROJECT = """\
from celery import Celery, shared_task
app = Celery("depot", broker="redis://localhost:6379/7", backend="redis://localhost:6379/8")
@app.task
def own():
    return "own"
@shared_task
def shared():
    return "shared"
"""


def test_a_receiver_goes_with_its_cell(notebook):
    for cell in (COUNTING, COUNTING, CALL_ADD, ADD, CALL_ADD):
        notebook.run(cell)
    assert notebook.run("heard") == "['cell.add']"


def test_a_cell_that_fails_leaves_the_last_ones_receivers_and_none_of_its_own(notebook):
    notebook.run(COUNTING)
    notebook.error(COUNTING + "1 / 0")
    notebook.run(CALL_ADD)
    assert notebook.run("heard") == "['cell.add']"


def test_a_notebook_and_a_grader_do_not_hear_each_other(notebook):
    notebook.run(COUNTING)
    theirs = COUNTING.partition("\n")[2].replace("heard", "graded")
    notebook.run(
        "from retrylab.grading.experiments import *\n"
        f"run_experiments([Experiment({theirs!r}, {CALL_ADD!r})]);"
    )
    notebook.run(CALL_ADD)
    assert notebook.run("heard, graded") == "(['cell.add'], ['cell.add'])"


def test_its_path_and_variables_go_too(notebook):
    notebook.run("%%worker\nimport os, sys\nsys.path.append('/nowhere')\nos.environ['MINE'] = '1'")
    notebook.run("%%worker\nimport os\n@app.task\ndef mine():\n    return os.environ.get('MINE')")
    left = "mine.delay().get(timeout=30), os.environ.get('MINE'), '/nowhere' in sys.path"
    assert notebook.run(left) == "(None, None, False)"


def test_a_variable_that_the_notebook_sets_reaches_the_worker(notebook):
    notebook.run("%env SHOP_KEY=abc")
    notebook.run("%%worker\nimport os\n@app.task\ndef key():\n    return os.environ['SHOP_KEY']")
    assert notebook.run("key.delay().get(timeout=30)") == "'abc'"


@pytest.mark.parametrize("where", ["elsewhere", "site-packages"])
@pytest.mark.parametrize("imports", ["from depot import *", "from depot import own, shared"])
def test_a_project_in_any_folder_runs_again_and_again(open_notebook, tmp_path, where, imports):
    (tmp_path / where).mkdir()
    (tmp_path / where / "depot.py").write_text(PROJECT)
    cell = f"%%worker\nimport sys\nsys.path.append({str(tmp_path / where)!r})\n{imports}"
    notebook = open_notebook()
    for before in ("", "", ADD):
        notebook.run(before)
        notebook.run(cell)
        both = "own.delay().get(timeout=30), shared.delay().get(timeout=30)"
        assert notebook.run(both) == "('own', 'shared')"


def test_an_edit_in_another_folder_is_seen(notebook, tmp_path):
    cell = f"%%worker\nimport sys\nsys.path.append({str(tmp_path)!r})\nimport depot"
    for name in ("own", "renamed"):
        (tmp_path / "depot.py").write_text(PROJECT.replace("own", name))
        notebook.run(cell)
        assert notebook.run(f"depot.{name}.delay().get(timeout=30)") == repr(name)


def test_a_django_projects_receivers_go_on_firing_and_a_cells_do_not(open_notebook, tmp_path):
    cell = (
        f"%%worker\n{make_project(tmp_path)}from django.db.models.signals import post_save\n"
        "post_save.connect(lambda **_: print('saved'), sender=Order, weak=False)"
    )
    save = "Order.objects.create().confirmation.get(timeout=30, interval=0.01)"
    notebook = open_notebook()
    for _ in range(3):
        notebook.run(cell)
        assert notebook.run(save).split() == ["saved", "'confirmed'"]
    notebook.run(ADD)
    assert notebook.run(CALL_ADD) == "5"

    tasks = tmp_path / "orders/tasks.py"
    tasks.write_text(tasks.read_text().replace("confirmed", "sent again"))
    assert "The worker runs your edits to orders.tasks" in notebook.run(cell)
    assert notebook.run(save).endswith("'sent again'")


def test_experiments_on_a_django_project_leave_the_notebooks_tasks_alone(open_notebook, tmp_path):
    code = make_project(tmp_path) + (
        "from celery import shared_task\n@shared_task\ndef whose():\n    return {!r}\n"
    )
    call = "print(whose.delay().get(timeout=30, interval=0.01))"
    experiments = (
        "from retrylab.grading.experiments import *\n"
        f"experiments = [Experiment({code!r}.format(name), {call!r}) for name in 'ab']\n"
        "[run.printed.strip() for run in run_experiments(experiments)]"
    )
    notebook = open_notebook()
    assert notebook.run(experiments) == "['a', 'b']"
    notebook.run(f"%%worker\n{code.format('mine')}")
    assert notebook.run(experiments) == "['a', 'b']"
    assert notebook.run(call) == "mine"


SHARED = """\
from celery import shared_task, signals
@shared_task
def echo({0}):
    return [{0}]
@signals.before_task_publish.connect
def hear(**_):
    print("heard {0}")
"""


def test_an_edit_is_seen_in_a_package_with_no_init_that_a_plain_cell_imported(
    open_notebook, folder
):
    (folder / "bare").mkdir()
    (folder / "bare/tasks.py").write_text(SHARED.format("a"))
    notebook = open_notebook()
    notebook.run("from bare import tasks as first")
    (folder / "bare/tasks.py").write_text(SHARED.format("a, b"))
    assert notebook.run("%%worker\nfrom bare import tasks") == ""
    assert notebook.run("print(tasks.echo.delay(1, 2).get(timeout=30))") == "heard a, b\n[1, 2]"


def test_edited_django_settings_are_seen_until_django_is_set_up(open_notebook, tmp_path):
    make_project(tmp_path)
    cell = f"%%worker\nimport sys\nsys.path.append({str(tmp_path)!r})\nfrom shopsite import *"
    notebook = open_notebook()
    for queue in ("one", "another"):
        with (tmp_path / "shopsite/settings.py").open("a") as settings:
            print(f"CELERY_TASK_DEFAULT_QUEUE = {queue!r}", file=settings)
        notebook.run(cell)
        assert notebook.run("celery_app.conf.task_default_queue") == repr(queue)


def test_a_variable_that_the_notebook_has_set_since_stays(notebook):
    cell = "%%worker\nimport os\nos.environ.setdefault('MODE', 'default')"
    for each in (cell, "%env MODE=mine", cell):
        notebook.run(each)
    assert notebook.run("os.environ['MODE']") == "'mine'"


@pytest.mark.parametrize("options", ["{'sep': ':'}", "{'global_keyprefix': 'shop:'}"])
def test_old_messages_never_reach_new_code_whatever_their_queue_is_called(notebook, options):
    cell = f"{ADD}\napp.conf.broker_transport_options = {options}"
    notebook.run(cell)
    notebook.run("old = add.apply_async((1, 1), queue='later', priority=3)")
    notebook.run(cell.replace("%%worker", "%%worker -Q later"))
    last = "add.apply_async((2, 2), queue='later', priority=9).get(timeout=30)"
    assert notebook.run(f"{last}, old.state") == "(4, 'PENDING')"


def test_a_cell_that_sends_from_threads_sends_each_task_once(notebook):
    notebook.run(
        "%%worker\nfrom concurrent.futures import ThreadPoolExecutor\n"
        "@app.task\ndef count(n):\n    redis_client.incr('threaded')\n"
        "with ThreadPoolExecutor(4) as pool:\n    sent = list(pool.map(count.delay, range(4)))"
    )
    assert "discarded" not in notebook.run("timeline(sent)")
    assert notebook.run("redis_client.get('threaded')") == "'4'"


def test_each_handle_is_read_from_its_own_backend(notebook):
    notebook.run(ADD + "\napp.conf.result_backend = 'redis:///5'")
    notebook.run("old = add.delay(1, 1)\nold.get(timeout=30)")
    notebook.run(ADD)
    assert "#1: SUCCESS 2; add #2: SUCCESS 4" in notebook.run("timeline([old, add.delay(2, 2)])")


def test_real_worker_quotes_the_latest_cell_even_after_an_exercise(notebook):
    story = (
        "from retrylab import real_worker\nwith real_worker(app):\n"
        "    site.script('u', 'down', 'ok'); print(timeline(fetch.delay('u')))"
    )
    notebook.run(f"%%worker\n{SWALLOWING_FETCH}")
    assert "caught at line 13: except Exception:" in notebook.run(story)
    notebook.run(f"%%worker\n\n\n{SWALLOWING_FETCH}")
    notebook.run("%%exercise swallowed-retry/let-it-through\n@app.task\ndef crawl(url):\n    pass")
    assert "caught at line 15: except Exception:" in notebook.run(story)
