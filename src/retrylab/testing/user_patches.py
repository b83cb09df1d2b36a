"""Notice what a test patches, since a worker in another process would not see it."""

import contextlib
import inspect
import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from types import ModuleType
from typing import Any

from retrylab.record.patching import Function, around
from retrylab.record.source import is_own_file
from retrylab.testing.instances import instances_of

# For each class that patches: its methods that apply a patch, and those that remove one.
_MOCK = {
    "_patch": (["__enter__"], ["__exit__"]),
    "_patch_dict": (["_patch_dict"], ["_unpatch_dict"]),
}
_PATCHERS: dict[str, dict[str, tuple[list[str], list[str]]]] = {
    "unittest.mock": _MOCK,
    "mock.mock": _MOCK,
    "_pytest.monkeypatch": {
        "MonkeyPatch": (["setattr", "delattr", "setitem", "delitem"], ["undo"])
    },
    "django.test.utils": {"override_settings": (["enable"], ["disable"])},
    "time_machine": {"travel": ([], ["start", "stop"]), "Traveller": ([], ["move_to", "shift"])},
    "freezegun.api": {
        f"{kind}DateTimeFactory": ([], ["move_to", "tick"]) for kind in ("Frozen", "Ticking")
    },
}
_TEST_RUNNERS = ("pytest", "_pytest", "django.test.")  # whose own patches a worker does not need
# These replace their own functions as they run.
_UNWATCHED = {"retrylab", "_pytest", "pytest", "IPython", "ipykernel", *sys.stdlib_module_names}


def watch_patches(on_patch: Callable[[str, bool], None], undo: ExitStack) -> None:
    """Call `on_patch` with a name and whether it is being applied, before each patch changes."""
    import unittest.mock  # noqa: F401 (a test may import it inside the block)

    def watching(applying: bool) -> Function:
        def change(original: Function, patcher: Any, /, *args: Any, **kwargs: Any) -> Any:
            names = [getattr(patcher, "attribute", None), *args[:2]]
            name = next((f"`{n}`" for n in names if isinstance(n, str)), "the test's settings")
            on_patch(name, applying)
            return original(patcher, *args, **kwargs)

        return change

    for module, classes in _PATCHERS.items():
        for name, (applies, removes) in classes.items():
            if patcher := getattr(sys.modules.get(module), name, None):
                for method in (*applies, *removes):
                    undo.callback(around(patcher, method, watching(method in applies)))


def active_patches() -> Iterator[tuple[Any, str]]:
    """Yield the object and the attribute or key of each patch that mock or monkeypatch holds."""
    named = ((sys.modules.get(module), name) for module, of in _PATCHERS.items() for name in of)
    for each in instances_of(*filter(None, (getattr(module, n, None) for module, n in named))):
        kind = type(each)
        if kind.__name__ == "_patch":
            patched = [(each.target, each.attribute)] if hasattr(each, "temp_original") else []
        elif kind.__name__ == "_patch_dict":
            now, before = each.in_dict, each._original
            keys = () if before is None else [*each.values, *(before if each.clear else ())]
            # It does not say whether it has ended, so look for its values.
            patched = [
                (now, k) for k in keys if now.get(k) is each.values.get(k) is not before.get(k)
            ]
        elif kind.__name__ == "MonkeyPatch":
            patched = [(target, name) for target, name, _ in [*each._setattr, *each._setitem]]
        else:
            continue
        for target, name in patched:
            owners = (target, inspect.getattr_static(target, str(name), None))
            if not any(_module_of(owner).startswith(_TEST_RUNNERS) for owner in owners):
                yield target, str(name)


def patches_of_redis() -> str:
    """Return a sentence on the test's patches of redis-py, to follow a worker's error, or ""."""
    patched = (n for target, n in active_patches() if _module_of(target).split(".")[0] == "redis")
    if names := " and ".join(f"`{name}`" for name in sorted(set(patched))):
        return (
            f"\nThe test has patched {names} in redis-py, which Celery itself uses. Patch your own"
            " client instead, or leave it, since it reaches the lab's Redis."
        )
    return ""


def _module_of(value: object) -> str:
    return str(getattr(value, "__name__" if isinstance(value, ModuleType) else "__module__", ""))


class LoadedCode:
    """A copy of the names in every module and its classes, to find a plain assignment by."""

    def __init__(self) -> None:
        self._own: list[tuple[str, Any, dict[str, Any]]] = []
        self._installed: list[tuple[str, Any, dict[str, Any]]] = []
        for name, module in sys.modules.copy().items():
            if name.partition(".")[0] in _UNWATCHED or not issubclass(type(module), ModuleType):
                continue
            names = object.__getattribute__(module, "__dict__")  # `vars` would wake a lazy module
            copies = self._own if is_own_file(str(names.get("__file__"))) else self._installed
            copies.append((name, names, before := names.copy()))
            for value in before.values():
                if issubclass(type(value), type) and vars(value).get("__module__") == name:
                    copies.append((value.__name__, vars(value), vars(value).copy()))

    def replaced(self, in_libraries_too: bool) -> str | None:
        """Return the name of a function or class that has been replaced since, if there is one."""
        for owner, now, before in [*self._own, *(self._installed if in_libraries_too else ())]:
            with contextlib.suppress(RuntimeError):  # another thread is adding a name
                if all(map(operator.is_, now.values(), before.values())):
                    continue
            for name, old in before.items():
                if callable(old) and now.get(name) is not old:
                    return f"`{owner}.{name}`"
        return None
