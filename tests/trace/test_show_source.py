"""`show_source`: a file or an object, whole or in part."""

import functools

import pytest

from retrylab import LabError, show_source

CODE = """\
import functools

# In seconds.
LIMIT = 30
TRIES: int = 3


def hidden():
    pass


@functools.cache
def shown():
    return "<b>"
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "tasks.py").write_text(CODE)
    return tmp_path / "tasks.py"


def test_a_file_is_shown_under_its_name_with_highlighting_and_escaped(path):
    figure = show_source(path)
    assert figure.text == f"# tasks.py\n{CODE.rstrip()}"
    assert "<b>return</b> <u>&#34;&lt;b&gt;&#34;</u>" in figure.html
    assert str(path.parent) not in figure.html


def test_names_choose_statements_with_their_comments_and_decorators(path):
    assert show_source(path, "shown", "LIMIT", "TRIES").text.splitlines() == [
        "# tasks.py",
        "# In seconds.",
        "LIMIT = 30",
        "TRIES: int = 3",
        "",
        "@functools.cache",
        "def shown():",
        '    return "<b>"',
    ]


def test_a_wrapped_function_is_shown_as_it_was_written():
    @functools.cache
    def inner():
        return 1

    assert show_source(inner).text == "@functools.cache\ndef inner():\n    return 1"


def test_an_unknown_name_is_an_error_that_lists_the_known_ones(path):
    with pytest.raises(LabError, match=r"'shwon'.*defines: LIMIT, TRIES, hidden, shown\."):
        show_source(path, "shwon")


@pytest.mark.parametrize("source", ["no-such-file.py", 3, len])
def test_what_has_no_source_is_an_error(source):
    with pytest.raises(LabError, match="cannot read the source"):
        show_source(source)
