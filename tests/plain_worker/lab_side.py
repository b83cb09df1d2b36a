"""Run a case as a learner does, and hold the timeline's text against the plain worker's account."""

import re

OPENING = "%load_ext retrylab\nfrom retrylab import timeline"

# The first timeline only waits until the task has settled. The reads are those of `plain_caller`.
CALL = """\
result = job.delay()
timeline(result)
result.state
try:
    result.get(timeout=1)
except Exception:
    pass
print(timeline(result))
"""

SWALLOWED = "Retry is swallowed"

_ERROR = re.compile(r"(nothing, get\(\) raised|FAILURE) (?:\w+\.)*(\w+)(?:: (.*))?")


def timeline_of(kernel, cell):
    """The timeline's text, or the traceback that the learner would see in its place."""
    try:
        kernel.run(cell)
        return kernel.run(CALL)
    except AssertionError as error:
        return re.sub(r"\x1b\[[\d;]*m", "", str(error))


def differences(text, plain, swallowing_line):
    found = []
    for label in ("attempts", "caller got", "backend says"):
        lines = re.findall(f"(?m)^{label}: +(.*)$", text)
        if len(lines) != 1 or not _agree(lines[0], plain[label]):
            found.append(f"{label}: {lines} in the lab, {plain[label]!r} on the plain worker")
    if swallowing_line is None:
        if SWALLOWED in text:
            found.append(f"no Retry was lost, but the lab says {SWALLOWED!r}")
    elif SWALLOWED not in text:
        found.append(f"a Retry was lost, but the lab does not say {SWALLOWED!r}")
    elif swallowing_line not in re.findall(r"(?m)^[ |:]*caught at .+?: (.*)$", text):
        found.append(f"the lab does not say that it was caught at {swallowing_line!r}")
    return found


def _agree(lab, plain):
    lab = lab.partition(" (as sent to the caller")[0]  # a remark on rpc://
    if plain in ("PENDING", "RETRY"):  # neither holds a result
        return lab.split()[0] == plain
    told, seen = _ERROR.fullmatch(lab), _ERROR.fullmatch(plain)
    if told and seen:  # either may leave the message out
        messages = {told[3], seen[3]} - {None}
        return told.group(1, 2) == seen.group(1, 2) and len(messages) <= 1
    return lab == plain
