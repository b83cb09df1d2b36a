"""A retry setting in a task's decorator that Celery never uses, or cuts short."""

import ast
from collections.abc import Iterator

from ..model import Model
from ..model.autoretry import autoretry_for
from ..model.exceptions import classes_named, short_name
from ..source import syntax
from ..source.syntax import Def
from .rule import Fault, Rule

DEFAULT_BACKOFF_MAX = 600
_FOR_ANY_RETRY = ("max_retries", "default_retry_delay")
_FOR_BACKOFF = ("retry_backoff_max", "retry_jitter")
_FOR_AUTORETRY = ("retry_backoff", *_FOR_BACKOFF, "retry_kwargs")
# What the worker's main process raises about a task, and what to do in place of listing it.
_RAISED_OUTSIDE = {
    "TimeLimitExceeded": "Set `soft_time_limit`, and list SoftTimeLimitExceeded in its place.",
    "WorkerLostError": "Remove it. To run the task again, set `acks_late` and "
    "`reject_on_worker_lost`.",
}
# Waiting for another task raises that task's error.
_ALLOWS_A_WAIT = {"allow_join_result", "disable_sync_subtasks"}


def check(model: Model) -> Iterator[Fault]:
    for task, option in model.autoretry_tasks:
        yield from _never_raised(model, task, option)
    for task in model.module.functions:
        for decorator in task.decorator_list:
            written = _settings(decorator)
            if not written or not model.tasks.makers(decorator):
                continue
            judge = _with_autoretry if autoretry_for(model.tasks, task) else _without
            for message, repair in judge(model, task, written):
                if not model.indirect_uses.may_set_options(task):
                    yield Fault(decorator, message, repair)


def _never_raised(model: Model, task: Def, option: ast.AST) -> Iterator[Fault]:
    """Yield a fault for each class in autoretry_for that the task's own process never sees."""
    for cls in classes_named(model.origins, option, {}):
        name = short_name(cls)
        if name not in _RAISED_OUTSIDE or cls not in (name, f"billiard.exceptions.{name}"):
            continue
        nodes = list(model.origins.run_by(task.body))
        words = {
            node.arg if isinstance(node, ast.keyword) else syntax.last_name(node) for node in nodes
        }
        if words.isdisjoint({name, *_ALLOWS_A_WAIT}):
            yield Fault(
                next((d for d in task.decorator_list if syntax.contains(d, option)), option),
                f"{name} in autoretry_for has no effect. It is raised in the worker's main process,"
                " and never in the task, which fails with no retry.",
                _RAISED_OUTSIDE[name],
            )


def _settings(decorator: ast.expr) -> list[str]:
    """Return the retry settings in a decorator, except those that are switched off."""
    return [
        given.arg
        for given in (decorator.keywords if isinstance(decorator, ast.Call) else [])
        if given.arg and given.arg in _FOR_ANY_RETRY + _FOR_AUTORETRY
        if not (isinstance(given.value, ast.Constant) and given.value.value == 0)
    ]


def _without(model: Model, task: Def, written: list[str]) -> Iterator[tuple[str, str]]:
    if not model.indirect_uses.may_retry(task):
        yield (
            f"{_no_effect(written)} Nothing retries {task.name}: it has no autoretry_for, and its "
            "retry() is never called.",
            "Add `autoretry_for` with the errors that are worth retrying, or remove "
            f"{_listed(written)}.",
        )
    elif unused := [name for name in written if name in _FOR_AUTORETRY]:
        yield (
            f"{_no_effect(unused)} Such settings need autoretry_for, which {task.name} lacks.",
            f"Remove {_listed(unused)} and give retry() its `countdown=`, or use `autoretry_for` "
            "in place of the call of retry().",
        )


def _with_autoretry(model: Model, task: Def, written: list[str]) -> Iterator[tuple[str, str]]:
    def number(option: str, default: float) -> float | None:
        given = model.tasks.option(task, option)
        return model.origins.number(given) if given else default

    backoff, cap = number("retry_backoff", 0), number("retry_backoff_max", DEFAULT_BACKOFF_MAX)
    if backoff == 0 and (unused := [name for name in written if name in _FOR_BACKOFF]):
        yield (
            f"{_no_effect(unused)} Such settings need retry_backoff, which is off.",
            f"Set `retry_backoff` to the first delay in seconds, or remove {_listed(unused)}.",
        )
    if not backoff:
        return
    if cap is not None and backoff > cap and "retry_backoff" in written:
        yield (
            f"A retry_backoff of {backoff:g} s is cut to {cap:g} s, which is retry_backoff_max.",
            f"Set `retry_backoff_max` to the longest delay that you want, {backoff:g} or more.",
        )
    replaced = []
    given = model.tasks.option(task, "retry_kwargs")
    if "retry_kwargs" in written and given and "countdown" in model.tasks.entries(given):
        replaced.append("countdown")
    if "default_retry_delay" in written and not model.indirect_uses.may_retry(task):
        replaced.append("default_retry_delay")
    if replaced:
        yield (
            f"{_no_effect(replaced)} retry_backoff sets the delay of every automatic retry.",
            f"Remove {_listed(replaced)}, and set `retry_backoff` to the first delay in seconds.",
        )


def _listed(names: list[str]) -> str:
    return " and ".join(f"`{name}`" for name in names)


def _no_effect(names: list[str]) -> str:
    return f"{_listed(names)} {'has' if len(names) == 1 else 'have'} no effect."


RULE = Rule("ignored-setting", "autoretry_for", "09-autoretry.ipynb", check)
