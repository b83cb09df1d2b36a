"""Load a cell as a module, the same way in the notebook and in the worker."""

import __future__

import ast
import contextlib
import functools
import importlib.util
import linecache
import os
import sys
import threading
import traceback
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from celery import Celery, _state
from celery.backends.redis import RedisBackend

import retrylab
from retrylab.errors import CellError, LabError
from retrylab.lab.lease import DEFAULT_DATABASE
from retrylab.probes import caller
from retrylab.probes.bookkeeping import bookkeeping_client
from retrylab.probes.recorder import current_recorder

_PACKAGE = Path(retrylab.__file__).parent
_LAZY_ANNOTATIONS = __future__.annotations.compiler_flag
_loading = threading.RLock()
_sending_is_off = ContextVar("sending_is_off", default=False)


class _WouldSend(BaseException):
    """Not an Exception, so that the cell's own handlers let it through."""


def _refuse_while_loading(app: Any, name: str) -> None:
    if _sending_is_off.get():
        raise _WouldSend


caller.before_sending.insert(0, _refuse_while_loading)


def provided_app() -> Any:
    url = f"redis://{DEFAULT_DATABASE}"
    with _loading:  # or a cell loading in another thread would take it for one of its own
        return Celery("cell", broker=url, backend=url, set_as_current=False)


@functools.cache
def is_learners_file(file: str) -> bool:
    """Whether it is a cell, or a module in the learner's folder that they did not install."""
    if file.startswith("<"):
        return file.startswith("<cell")
    path = Path(file)
    installed = "site-packages" in path.parts or path.is_relative_to(_PACKAGE)
    standard = path.is_relative_to(Path(os.__file__).parent)
    return path.is_relative_to(Path.cwd()) and not installed and not standard


def forget_learners_modules() -> None:
    """A fresh worker reads their latest edits, so the notebook must too."""
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        if file and is_learners_file(file) and name not in ("__main__", "cell"):
            del sys.modules[name]
            # Bytecode passes for current after an edit of the same length in the same second.
            with contextlib.suppress(OSError):
                os.remove(importlib.util.cache_from_source(file))
    importlib.invalidate_caches()


class Cell:
    def __init__(self, source: str, app: Any) -> None:
        scope = current_recorder().scope
        self.source = source
        self.app = app
        self.apps = [app]  # and any that the cell builds or imports
        self.module = ModuleType(f"cell_{scope}" if scope else "cell")
        self.file = f"<{self.module.__name__}>"
        self._client = bookkeeping_client()
        vars(self.module).update(app=app, redis_client=self._client)

    def close(self) -> None:
        """Close this thread's connections. Whatever is used again will reconnect."""
        self._client.close()
        for app in self.apps:
            if isinstance(backend := getattr(app._local, "backend", None), RedisBackend):
                backend.client.connection_pool.disconnect()

    def load(self) -> Self:
        with self._as_module():
            exec(compile(self.source, self.file, "exec"), vars(self.module))
        return self

    def load_without_sending(self, for_good: bool = False) -> Self:
        """Skip the statements that send a task, or use what one returned: they are the caller's."""
        skipped = False
        token = _sending_is_off.set(True)
        try:
            with self._as_module(for_good):
                tree = ast.parse(self.source, self.file)
                lazy = compile(tree, self.file, "exec").co_flags & _LAZY_ANNOTATIONS
                for statement in tree.body:
                    try:
                        code = compile(ast.Module([statement], []), self.file, "exec", lazy)
                        exec(code, vars(self.module))
                    except _WouldSend:
                        skipped = True
                    except Exception:
                        if not skipped:
                            raise
        finally:
            _sending_is_off.reset(token)
        return self

    @contextlib.contextmanager
    def _as_module(self, for_good: bool = False) -> Iterator[None]:
        """Only a worker loads a cell for good. A notebook goes on to load others."""
        name = self.module.__name__
        with _loading:
            shared_tasks, apps = set(_state._on_app_finalizers), set(_state._apps)
            replaced, sys.modules[name] = sys.modules.get(name), self.module
            lines = self.source.splitlines(keepends=True)
            linecache.cache[self.file] = (len(self.source), None, lines, self.file)
            self.app.set_current()
            # Or shared_task would offer this cell's tasks to earlier cells' apps, which would warn.
            _state._apps.intersection_update([self.app])
            try:
                yield
                self._choose_app(built=set(_state._apps) - apps)
            except LabError:
                raise
            except (Exception, SystemExit) as error:
                raise CellError(learners_traceback(error)) from None
            finally:
                _state._apps.update(apps)
                if not for_good:
                    # Celery would add this cell's tasks to every later app, in place of its own.
                    _state._on_app_finalizers.intersection_update(shared_tasks)
                    del sys.modules[name]
                    sys.modules.update({name: replaced} if replaced else {})

    def _choose_app(self, built: set[Any]) -> None:
        named = vars(self.module).get("app")
        self.apps += built
        self.app = (
            named if isinstance(named, Celery) and named in built else _state.get_current_app()
        )
        for app in self.apps:
            app.finalize()


def learners_traceback(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    frames = [frame for frame in report.stack if is_learners_file(frame.filename)]
    text = "".join([*traceback.format_list(frames), *report.format_exception_only()])
    if isinstance(error, NameError):
        text += "A %%worker cell is a module of its own: define or import each name inside it.\n"
    return text.replace('File "<cell>", line', "Cell, line").replace(", in <module>", "").rstrip()
