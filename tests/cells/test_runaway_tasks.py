"""A task that never ends meets a stated limit, and leaves its timeline so far."""

from cells import ADD, CALL_ADD


def test_an_endless_loop_is_stopped(open_notebook):
    notebook = open_notebook(RETRYLAB_ATTEMPT_SECONDS="2")
    notebook.run("%%worker\n@app.task\ndef spin():\n    while True:\n        print('round')")
    story = notebook.run("timeline(spin.delay())")
    assert "spin ran past the limit of 2 s" in story
    assert "spin, attempt 1 has not ended" in story
    notebook.run(ADD)
    assert notebook.run(CALL_ADD) == "5"


def test_a_flooded_log_is_cut(notebook):
    notebook.run("%%worker\n@app.task\ndef flood():\n    for _ in range(5000): print('x' * 9999)")
    story = notebook.run("shown = timeline(flood.delay())\nshown")
    assert "stops recording after 200 log lines" in story
    assert int(notebook.run("len(shown._repr_html_())")) < 150_000


def test_a_task_that_exits_is_lost_and_the_worker_goes_on(notebook):
    notebook.run(ADD + "\n@app.task\ndef leave():\n    import os\n    os._exit(3)")
    story = notebook.run("timeline(leave.delay())")
    assert "the process that ran the task is lost" in story
    assert notebook.run(CALL_ADD) == "5"


def test_a_task_that_takes_the_whole_worker_with_it_says_so(notebook):
    notebook.run("%%worker -P solo\n@app.task\ndef leave():\n    import os\n    os._exit(3)")
    assert "The worker exited" in notebook.run("timeline(leave.delay())")


def test_endless_retries_are_stopped_and_folded(notebook):
    notebook.run(
        "%%worker\n@app.task(bind=True, max_retries=None)\n"
        "def again(self):\n    self.retry(countdown=0)"
    )
    [output] = notebook.outputs("timeline(again.delay())")
    assert "limit of 50 attempts of one task" in output.data["text/plain"]
    assert "49 more attempts" in output.data["text/html"]


def test_a_task_that_sends_itself_for_ever_is_stopped(notebook):
    notebook.run("%%worker\n@app.task\ndef again():\n    again.delay()")
    assert "limit of 500 tasks in a line" in notebook.run("timeline(again.delay())")
