"""A seeded sample of workflows, whose steps may fail, retry, expire, or be lost or refused."""

import random

SOUND = ("returns", "retries", "uses a thread", "is replaced", "logs a lot")
FAULTY = (
    "raises",
    "runs out of retries",
    "returns a set",
    "is killed",
    "raises Ignore",
    "raises Reject",
    "raises Retry by hand",
    "is a coroutine",
    "is not registered",
    "is pickled",
    "has expired",
    "has a retry that expires",
    "retries on a mistyped queue",
    "overruns",
)
# A list is a chain, a tuple is a group, and None is one task. A group before a task is a chord.
SHAPES = (
    None,
    [None, None, None],
    (None, None),
    [(None, None), None],
    [None, (None, None)],
    [None, (None, [None, None]), None],
    [(None, None), (None, None), None],
)


def sample(count, seed):
    """Two cases in three have a fault. Each fault and shape comes up before any comes up again."""
    chance = random.Random(seed)

    def deck(values):
        while True:
            yield from chance.sample(values, len(values))

    shapes, faults, sound = deck(SHAPES), deck(FAULTY), deck(SOUND)
    cases = []
    for number in range(count):
        shape = next(shapes)
        fates = [next(sound) for _ in range(_size(shape))]
        if number % 3:
            fates[chance.randrange(len(fates))] = next(faults)
        steps = iter([f"{number}.{index}", fate] for index, fate in enumerate(fates))
        cases.append({"steps": len(fates), "fates": fates, "workflow": _filled(shape, steps)})
    return cases


def _size(shape):
    return 1 if shape is None else sum(map(_size, shape))


def _filled(shape, steps):
    if shape is None:
        return {"step": next(steps)}
    return {"chain" if isinstance(shape, list) else "group": [_filled(s, steps) for s in shape]}
