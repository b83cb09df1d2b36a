"""The code of the handler placement explorers: one task, with its retry in each of seven places."""

import re
import textwrap
import warnings
from string import Template

from retrylab.course._explorer_code import indented, with_imports

# From Python 3.14, each setting that has this fault on purpose would print a warning.
warnings.filterwarnings("ignore", "'return' in a 'finally'", SyntaxWarning, r"<cell_\d+>")

_DOWNLOAD = """\
def download(url):
    try:
        site.get(url)
    except SiteDown:
        return 503
    return 200

"""

_TWO_CALLS_DOWN = """\
def back_off(task):
    $retry

def download(task, url):
    try:
        site.get(url)
    except SiteDown:
        back_off(task)

"""

# For each place, the helpers and the statements of the task.
PLACES = {
    "`try` body": (
        _DOWNLOAD,
        """\
try:
    if download(url) == 503:
        $retry
$handler
""",
    ),
    "several calls deep": (
        _TWO_CALLS_DOWN,
        """\
try:
    download(self, url)
$handler
""",
    ),
    "a nested `try`'s handler": (
        "",
        """\
try:
    try:
        site.get(url)
    except SiteDown:
        $retry
$handler
""",
    ),
    "a sibling `except`": (
        "",
        """\
try:
    site.get(url)
except SiteDown:
    $retry
$handler
""",
    ),
    "`else`": (
        _DOWNLOAD,
        """\
try:
    code = download(url)
$handler
else:
    if code == 503:
        $retry
""",
    ),
    "`finally`": (
        _DOWNLOAD,
        """\
code = None
try:
    code = download(url)
$handler
finally:
    if code == 503:
        $retry
""",
    ),
    "outside": (
        _DOWNLOAD,
        """\
try:
    code = download(url)
$handler
if code == 503:
    $retry
""",
    ),
}

_GIVE_UP = '    mark_failed(url)\n    return "gave up"'
_NARROW = f"except NotFound:\n{_GIVE_UP}"
_AFTER_THE_TRY = "if code == 503:\n    $retry\n"


def with_handler(place: str, clauses: str, call: str = "self.retry") -> str:
    """Return the task with these `except` clauses, of which the last gives up."""
    helpers, statements = PLACES[place]
    return _cell(helpers, statements, f"{clauses}\n{_GIVE_UP}", call)


def with_suppress(place: str) -> str:
    helpers, block, after = _split(place)
    statements = f"with suppress(Exception):\n{indented(block)}{after}"
    return _cell(helpers, statements, _NARROW)


def with_return_in_finally(place: str) -> str:
    helpers, block, after = _split(place)
    if "finally:" not in block:
        block += "finally:\n"
    # A return that always ran would leave a retry below the `try` out of reach.
    block += '    if code == 200:\n        return "done"\n' if after else '    return "done"\n'
    return _cell(helpers, block + after, _NARROW, ending="")


def _split(place: str) -> tuple[str, str, str]:
    """Return the helpers, the `try` statement, and what follows it."""
    helpers, statements = PLACES[place]
    block = statements.removesuffix(_AFTER_THE_TRY)
    return helpers, block, statements[len(block) :]


def _cell(
    helpers: str,
    statements: str,
    handler: str,
    call: str = "self.retry",
    ending: str = 'mark_ok(url)\nreturn "done"\n',
) -> str:
    retry = f"{call}(countdown=30)"
    statements = re.sub(
        r"^( *)\$handler", lambda line: textwrap.indent(handler, line[1]), statements, flags=re.M
    )
    body = indented(Template(statements).substitute(retry=retry) + ending)
    helpers = Template(helpers).substitute(retry=retry.replace("self.", "task."))
    return with_imports(
        f"{helpers}@app.task(bind=True, max_retries=2)\ndef fetch(self, url):\n{body}"
    )
