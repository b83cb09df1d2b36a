"""Keep the result backends that write to a database away from the user's PostgreSQL."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from retrylab.record.databases import when_imported
from retrylab.record.patching import Function, Patch, apply
from retrylab.servers import django_cache, django_results, sqlalchemy_results
from retrylab.servers.namespace import Namespace
from retrylab.servers.sink import namespace_or_none

_BY_MODULE: dict[str, Callable[[Any, Namespace], None]] = {
    sqlalchemy_results.MODULE: sqlalchemy_results.redirect_new,
    django_results.MODULE: django_results.redirect_new,
    django_results.CACHE_MODULE: django_results.check_cache,
}


def redirect(undo: ExitStack) -> None:
    """Patch until `undo` closes. It imports neither Django nor SQLAlchemy."""
    why = "SQLAlchemy's backend creates its tables as it is made"
    apply([Patch("celery.backends.base:Backend.__init__", _make_backend, why)], undo)
    installers = {
        sqlalchemy_results.MODULE: sqlalchemy_results.redirect_existing,
        django_results.ROUTER_MODULE: django_results.route_results,
    }
    when_imported(installers, undo)


def copy_for_handles(backend: Any, namespace: Namespace) -> Any:
    """Return a redirected copy of a database backend that the lab did not make, or else None."""
    if not (modules := _modules_of(backend)):
        return None
    copy = object.__new__(type(backend))
    vars(copy).update(vars(backend))
    if sqlalchemy_results.MODULE in modules:
        sqlalchemy_results.redirect_new(copy, namespace)
    return copy


def leave_in_the_lab(backend: Any, namespace: Namespace) -> None:
    """Keep a backend redirected after its block. SQLAlchemy's is so already."""
    if django_results.MODULE in _modules_of(backend):
        django_results.leave_in_the_lab(backend, namespace)
    if django_results.CACHE_MODULE in _modules_of(backend):
        django_cache.leave_in_the_lab(backend, namespace)


def _modules_of(backend: Any) -> set[str]:
    return {kind.__module__ for kind in type(backend).__mro__} & {*_BY_MODULE}


def _make_backend(original: Function, backend: Any, /, *args: Any, **kwargs: Any) -> None:
    original(backend, *args, **kwargs)
    if namespace := vars(backend.app).get("_retrylab_namespace") or namespace_or_none():
        for module in _modules_of(backend):
            _BY_MODULE[module](backend, namespace)
