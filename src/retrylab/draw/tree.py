"""Attempts drawn as a tree: a straight line for a sound retry, branches for a forked one."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from retrylab.draw.markup import Figure, render
from retrylab.draw.names import Names, counted
from retrylab.trace.trace import Trace

DEEPEST = 60  # browsers and Jinja both give up on much deeper nesting


@dataclass
class Node:
    label: str
    depth: int = 0
    children: list["Node"] = field(default_factory=list)


def tree(trace: Trace) -> Figure:
    names = Names(trace)
    top = Node("", depth=-1)
    nodes: dict[str, Node] = {}  # by strand
    below: dict[int, int] = defaultdict(int)
    for attempt in trace.attempts:
        parent = nodes.get(attempt.message.strand, top)
        node = parent
        if parent.depth < DEEPEST:
            node = Node(names.briefly(attempt), parent.depth + 1)
            parent.children.append(node)
        else:
            below[id(parent)] += 1
            parent.children = [Node(counted(below[id(parent)], "more attempt"), DEEPEST + 1)]
        nodes[attempt.strand] = node
    title = (
        f"{counted(len(trace.attempts), 'attempt')} under {counted(len(trace.tasks), 'task id')}"
    )
    text = "\n".join([title, *_outline(top.children)])
    return Figure(render("tree", title=title, roots=top.children), text, ("tree",))


def _outline(nodes: list[Node]) -> Iterator[str]:
    for node in nodes:
        yield "  " * node.depth + node.label
        yield from _outline(node.children)
