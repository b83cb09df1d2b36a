"""Find the task ids in what `delay()` returned."""

from collections.abc import Iterator
from typing import Any

from celery.result import AsyncResult, ResultSet

from retrylab.errors import LabError
from retrylab.record.describe import describe


def handles_in(results: Any) -> dict[str, Any]:
    return dict(_handles(results))


def _handles(result: Any) -> Iterator[tuple[str, Any]]:
    """Yield ids with their handles, a group's members and a chain's earlier links included."""
    if isinstance(result, str):
        yield result, None
    elif isinstance(result, list | tuple):
        for member in result:
            yield from _handles(member)
    elif isinstance(result, ResultSet | AsyncResult):
        yield from (
            _handles(result.results)
            if isinstance(result, ResultSet)
            else [(str(result.id), result)]
        )
        if (parent := getattr(result, "parent", None)) is not None:
            yield from _handles(parent)
    elif result is None:
        raise LabError(
            "timeline was given None: whatever returned that gave you no task's handle."
            " With no argument, timeline() shows every task."
        )
    else:
        raise LabError(
            f"timeline takes what `delay()` returned, or its id, not {describe(result)}."
        )
