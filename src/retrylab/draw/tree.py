"""Attempts drawn as a tree: a straight line for a sound retry, branches for a forked one."""

from collections.abc import Iterator
from dataclasses import dataclass

from retrylab.draw.markup import Figure, render
from retrylab.draw.names import Names
from retrylab.trace import events as ev
from retrylab.trace.attempt import Attempt
from retrylab.trace.trace import Trace


@dataclass
class Node:
    label: str
    children: list["Node"]


def tree(trace: Trace) -> Figure:
    names = Names(trace)

    def node(attempt: Attempt) -> Node:
        sent = attempt.of(ev.Published)
        label = names.attempts[attempt]
        return Node(
            label if names.several_tasks else label.partition(", ")[2],
            [node(later) for later in trace.attempts if later.message in sent],
        )

    roots = [node(attempt) for attempt in trace.attempts if attempt.message.strand == ev.CALLER]
    ids = len(trace.tasks)
    title = f"{len(trace.attempts)} attempts under {ids} task id{'s' * (ids > 1)}"
    text = "\n".join([title, *_outline(roots)])
    return Figure(render("tree", title=title, roots=roots), text, ("tree",))


def _outline(nodes: list[Node], depth: int = 0) -> Iterator[str]:
    for node in nodes:
        yield "  " * depth + node.label
        yield from _outline(node.children, depth + 1)
