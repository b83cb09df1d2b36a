"""Load a cell as a module, the same way in the notebook and in the worker."""

import __future__

import ast
import contextlib
import copy
import itertools
import linecache
import sys
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from types import ModuleType
from typing import Any, Self

from celery import Celery, Task, _state
from celery.backends.redis import RedisBackend
from celery.local import Proxy

from retrylab.cells import modules
from retrylab.cells.leftovers import Leftovers
from retrylab.cells.redis_client import recorded_client
from retrylab.errors import CellError, LabError
from retrylab.record.patching import Function
from retrylab.record.recorder import current_recorder
from retrylab.record.source import forget_sources
from retrylab.servers.apps import forget_closed_namespace
from retrylab.servers.redis.databases import DEFAULT_DATABASE
from retrylab.trace import events as ev
from retrylab.worker.tracebacks import users_traceback

_LAZY_ANNOTATIONS = __future__.annotations.compiler_flag
_experiments = itertools.count()
_loading = threading.RLock()
_being_loaded: set["Cell"] = set()
_sending_is_off = ContextVar("sending_is_off", default=False)


class _WouldSend(BaseException):
    """Ends a statement that would send a task. The cell's `except Exception` lets it through."""


def refuse_while_loading(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    # A worker has no other business while it loads, so this holds for the cell's threads too.
    if _sending_is_off.get() or (_being_loaded and current_recorder().strand == ev.WORKER):
        raise _WouldSend
    return original(*args, **kwargs)


def provided_app() -> Any:
    """Make the `app` that a cell starts with."""
    url = f"redis://{DEFAULT_DATABASE}"
    with _loading:  # or a cell loading in another thread would take it for one of its own
        return Celery("cell", broker=url, backend=url, set_as_current=False)


class Cell:
    def __init__(self, source: str, app: Any) -> None:
        scope = current_recorder().scope
        self.source = source
        self.app = app
        self.apps = [app]  # and any that the cell builds or imports
        self.module = ModuleType(f"cell_{scope}" if scope else "cell")
        self.file = f"<{self.module.__name__}>"
        self.leftovers = Leftovers(self.module)
        self._is_an_experiment = False
        self._client = recorded_client()
        vars(self.module).update(app=app, redis_client=self._client)

    def close(self) -> None:
        """Close this thread's connections. Whatever is used again will reconnect."""
        self._client.close()
        for app in self.apps:
            if isinstance(backend := getattr(app._local, "backend", None), RedisBackend):
                backend.client.connection_pool.disconnect()

    def load(self) -> Self:
        """Run the whole cell, as the notebook does."""
        forget_sources()  # of the last cell, for a `real_worker` in this process
        with self._collecting_leftovers(), self._as_module():
            exec(compile(self.source, self.file, "exec"), vars(self.module))
        return self

    def load_for_experiment(self) -> Self:
        self._is_an_experiment = True
        with _loading:
            self.file = f"<cell_{next(_experiments)}>"  # the notebook's own cell keeps its source
            with self._collecting_leftovers():
                self.load_for_worker()
            # The next experiment needs modules of its own, with an app in its own namespace.
            if self.leftovers.imported:
                own = modules.reloadable_modules()
                modules.forget({name: own[name] for name in own.keys() & self.leftovers.imported})
        return self

    def take_away(self, going: dict[str, ModuleType]) -> contextlib.ExitStack:
        """Remove what it left in this process. Closing the stack that is returned puts it back."""
        with _loading:
            return self.leftovers.take_away(self.apps, going)

    def load_for_worker(self) -> Self:
        """Run the cell without the statements that send a task, or use what one returned."""
        skipped = False
        token = _sending_is_off.set(True)
        _being_loaded.add(self)
        try:
            with self._as_module():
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
            _being_loaded.remove(self)
            _sending_is_off.reset(token)
        return self

    @contextlib.contextmanager
    def _collecting_leftovers(self) -> Iterator[None]:
        """Collect what the cell changes in this process, which goes on to load other cells."""
        name = self.module.__name__
        with _loading:
            replaced = sys.modules.get(name)
            sys.modules[name] = self.module
            try:
                with self.leftovers.collecting():
                    yield
            finally:
                del sys.modules[name]
                sys.modules.update({name: replaced} if replaced else {})

    @contextlib.contextmanager
    def _as_module(self) -> Iterator[None]:
        sys.modules[self.module.__name__] = self.module
        lines = self.source.splitlines(keepends=True)
        linecache.cache[self.file] = (len(self.source), None, lines, self.file)
        provided, others = self.app, set(_state._apps)
        for app in modules.apps_already_imported(self.source):
            forget_closed_namespace(app)
            # An app has one namespace and one task of each name, so an experiment needs its own.
            self.apps.append(copy.deepcopy(app) if self._is_an_experiment else app)
        self.apps[-1].set_current()
        # Or shared_task would offer this cell's tasks to earlier cells' apps, which would warn.
        _state._apps.clear()
        _state._apps.update(self.apps)
        try:
            yield
            self._choose_app(provided)
        except LabError:
            raise
        except (Exception, SystemExit) as error:
            raise CellError(users_traceback(error)) from None
        finally:
            self.apps += set(_state._apps).difference(self.apps)
            _state._apps.update(others)

    def _choose_app(self, provided: Any) -> None:
        """Take the app that the cell calls `app`, or that of its last task, or the current one."""
        names = vars(self.module)
        # Not isinstance on everything, which would wake a lazy object.
        maybe_tasks = [value for value in names.values() if issubclass(type(value), Task | Proxy)]
        of_tasks = [task.app for task in maybe_tasks if isinstance(task, Task)]
        if issubclass(type(names.get("app")), Celery) and names["app"] is not provided:
            self.app = names["app"]
        else:
            self.app = of_tasks[-1] if of_tasks else _state.get_current_app()
        self.apps += {self.app, *of_tasks, *_state._apps}.difference(self.apps)
        for app in self.apps:
            app.finalize()
