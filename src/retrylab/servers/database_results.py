"""Keep the result backends that write to a database away from the user's PostgreSQL."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from retrylab.record.databases import when_imported
from retrylab.record.patching import Function, Patch, apply
from retrylab.servers import django_results, sqlalchemy_results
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


def _make_backend(original: Function, backend: Any, /, *args: Any, **kwargs: Any) -> None:
    original(backend, *args, **kwargs)
    if namespace := vars(backend.app).get("_retrylab_namespace") or namespace_or_none():
        for module in {kind.__module__ for kind in type(backend).__mro__} & {*_BY_MODULE}:
            _BY_MODULE[module](backend, namespace)
