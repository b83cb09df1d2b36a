"""Show an error with only the user's own frames."""

import traceback

from retrylab.record.source import is_own_file


def users_traceback(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    frames = [frame for frame in report.stack if is_own_file(frame.filename)]
    text = "".join([*traceback.format_list(frames), *report.format_exception_only()])
    if isinstance(error, NameError) and frames and frames[-1].filename.startswith("<cell"):
        text += "A %%worker cell is a module of its own: define or import each name inside it.\n"
    return text.replace('File "<cell>", line', "Cell, line").replace(", in <module>", "").rstrip()
