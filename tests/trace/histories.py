"""Traces built by hand: a small model of a caller and a worker, under any schedule.

The model knows which events caused which, and never asks the code that is under test.
"""

from dataclasses import dataclass, field

from hypothesis import strategies as st

from retrylab.crawler.story import Marked
from retrylab.trace import events as ev

ACTIONS = st.lists(
    st.one_of(
        st.tuples(st.sampled_from(["incr", "mark", "progress"]), st.sampled_from("xy")),
        st.tuples(st.just("print"), st.just("")),
    ),
    max_size=3,
)
# What each task does, its countdown, and whether the caller polls until it is ready.
PLANS = st.lists(
    st.tuples(ACTIONS, st.sampled_from([0, 0, 1, 5]), st.booleans()), min_size=1, max_size=5
)


@dataclass
class History:
    recorded: list = field(default_factory=list)
    must_precede: list = field(default_factory=list)  # a cause, its effect, and the kind of link


def play(plans, choose, one_process, shared_data=True):
    """Run the plans. `choose` picks who moves next, from a list of those who can."""
    history = History()
    sent, results, last_user = {}, {}, {}
    process = {"busy": False, "last": None}

    def emit(event, *causes):
        history.recorded.append(event)
        history.must_precede += [(cause, event, why) for cause, why in causes if cause]
        return event

    def use(data, event):
        emit(event, (last_user.get(data), data[0]))
        last_user[data] = event

    def caller():
        for number, (_, delay, polls) in enumerate(plans):
            yield lambda: True
            sent[number] = emit(ev.Published(f"m{number}", f"t{number}", "task", delay=delay))
            if polls:
                yield lambda number=number: number in results
                emit(ev.Read(f"t{number}", "SUCCESS", "1"), (results[number], "read"))

    def delivery(number, actions):
        own = {"strand": f"d{number}"}
        yield lambda: number in sent
        emit(ev.Received(f"m{number}", one_process, **own), (sent[number], "message"))
        yield lambda: not (one_process and process["busy"])
        process["busy"] = True
        emit(ev.Started("task", **own), (one_process and process["last"], "turn"))
        for action, name in actions:
            yield lambda: True
            name = name if shared_data else f"{name}{number}"
            if action == "incr":
                use(("key", name), ev.Command(["INCR", name], "1", **own))
            elif action == "mark":
                use(("mark", name), Marked(name, "ok", **own))
            elif action == "progress":
                use(("write", name), ev.Wrote(f"shared {name}", "PROGRESS", **own))
            else:
                emit(ev.Logged("WARNING", "hello", printed=True, **own))
        yield lambda: True
        emit(ev.Ended("returned", "1", **own))
        yield lambda: True
        process["last"] = results[number] = emit(ev.Wrote(f"t{number}", "SUCCESS", "1", **own))
        process["busy"] = False
        yield lambda: True
        emit(ev.Finished(**own))

    actors = [caller(), *(delivery(n, actions) for n, (actions, _, _) in enumerate(plans))]
    can_move = {actor: next(actor) for actor in actors}
    while can_move:
        actor = choose([actor for actor, ready in can_move.items() if ready()])
        if (ready := next(actor, None)) is None:
            del can_move[actor]
        else:
            can_move[actor] = ready
    return history
