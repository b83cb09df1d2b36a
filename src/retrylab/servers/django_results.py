"""Send the tables of `django-db` to the lab's PostgreSQL, if they are on the user's own.

They get a database alias of their own, so the project's models stay where its settings say.
"""

import inspect
import sys
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from typing import Any

from celery.fixups.django import DjangoFixup

from retrylab.errors import LabError
from retrylab.record.patching import Function, Patch, apply, shared, wrapped
from retrylab.record.recorder import Recorder
from retrylab.servers.namespace import Namespace
from retrylab.servers.postgres.cluster import login
from retrylab.servers.postgres.databases import ON_POSTGRES, create_schemas, schema_for
from retrylab.servers.sink import StreamSink, namespace_or_none
from retrylab.trace import events as ev

MODULE = "django_celery_results.backends.database"
CACHE_MODULE = "django_celery_results.backends.cache"
ROUTER_MODULE = "django.db.utils"
ALIAS_PREFIX = "retrylab-"
_APP = "django_celery_results"
NO_FIXUP = (
    "DJANGO_SETTINGS_MODULE was not set when this app was made, so Celery does not close Django's"
    " connections between tasks. A plain worker would also keep one that the outage has ended."
)

_aliases: dict[str, tuple[Namespace, str]] = {}  # the namespace and the URL of each
_handles_namespace: ContextVar[Namespace | None] = ContextVar("handles_namespace", default=None)


def route_results(undo: ExitStack) -> None:
    undo.enter_context(_routing())


@shared
def _routing(undo: ExitStack) -> None:
    why = "A router of ours would have to go in the user's settings"
    methods = ("db_for_read", "db_for_write")
    apply([Patch(f"{ROUTER_MODULE}:ConnectionRouter.{m}", _route, why) for m in methods], undo)
    undo.callback(_remove_all)


def redirect_new(backend: Any, namespace: Namespace) -> None:
    from django.db import connections, router

    def alias() -> str:
        return str(router.db_for_write(backend.TaskModel))

    def is_safe_to_retry(error: Exception) -> Any:
        # To say yes, the backend closes the default connection, which it takes for its own.
        if (is_safe := theirs(error)) and alias().startswith(ALIAS_PREFIX):
            connections[alias()].close()
        return is_safe

    _refuse_other_tables(backend.TaskModel, backend.GroupModel)
    theirs, backend.exception_safe_to_retry = backend.exception_safe_to_retry, is_safe_to_retry
    setattr(backend, ON_POSTGRES, lambda: alias().startswith(ALIAS_PREFIX))
    if not any(isinstance(fixup, DjangoFixup) for fixup in backend.app._fixups):
        recorder = Recorder(StreamSink(namespace), strand=ev.WORKER)
        namespace.postgres.after_outage.append(lambda: recorder.record(ev.Noted(NO_FIXUP)))
    if namespace.worker:  # now, while it can still be started again, after PostgreSQL
        alias()


def leave_in_the_lab(backend: Any, namespace: Namespace) -> None:
    """Route this backend's queries, and no others, to the lab after the patches have gone."""

    def in_the_lab(method: Function, /, *args: Any, **kwargs: Any) -> Any:
        with _routing() as undo:
            undo.callback(_handles_namespace.reset, _handles_namespace.set(namespace))
            return method(*args, **kwargs)

    for kind in reversed(type(backend).__mro__):
        if issubclass(kind, sys.modules[MODULE].DatabaseBackend):
            for name, method in vars(kind).items():
                if inspect.isfunction(method) and not name.startswith("__"):
                    setattr(backend, name, wrapped(getattr(backend, name), in_the_lab))


def check_cache(backend: Any, _: Namespace) -> None:
    if model := getattr(backend.cache_backend, "cache_model_class", None):
        _refuse_other_tables(model)


def _refuse_other_tables(*models: Any) -> None:
    router = sys.modules["django.db"].router
    for model in models:
        if not _holds_results(model) and _is_their_postgres(router.db_for_write(model)):
            raise LabError(
                f"This result backend would write to the table {model._meta.db_table} in your own"
                ' PostgreSQL: inside the lab, use plain "django-db", or a test database.'
            )


def _route(original: Function, router: Any, model: Any, **hints: Any) -> Any:
    alias = original(router, model, **hints)
    namespace = _handles_namespace.get() or namespace_or_none()
    if namespace and _holds_results(model) and _is_their_postgres(alias):
        return _alias_in(namespace, sys.modules["django.db"].connections[alias].settings_dict)
    return alias


def _holds_results(model: Any) -> bool:
    return bool((getattr(model._meta, "concrete_model", None) or model)._meta.app_label == _APP)


def _is_their_postgres(alias: str) -> bool:
    """Say whether a database is on PostgreSQL, and is neither the lab's nor a test database."""
    from django.conf import settings
    from django.db import connections

    if alias.startswith(ALIAS_PREFIX) or connections[alias].vendor != "postgresql":
        return False
    database = connections[alias].settings_dict
    is_named_as_a_test = str(database["NAME"]).startswith(database["TEST"]["NAME"] or "test_")
    # A test run allows this host, and a spawned worker gets the settings of the test.
    return not (is_named_as_a_test and "testserver" in settings.ALLOWED_HOSTS)


def _alias_in(namespace: Namespace, theirs: dict[str, Any]) -> str:
    from django.db import connections
    from django.db.backends.signals import connection_created

    schema = schema_for(theirs["HOST"], theirs["PORT"], theirs["NAME"])
    url = namespace.postgres.url()
    options = login(url) | {"options": f"-c search_path={schema}"}
    alias = f"{ALIAS_PREFIX}{namespace.id}-{options['port']}-{schema}"
    if alias not in _aliases:
        for other, (its_namespace, its_url) in list(_aliases.items()):
            if its_namespace.closed or (its_namespace is namespace and its_url != url):
                _remove(other)
        connection_created.connect(_create_tables)
        connections.settings[alias] = theirs | {
            **{name.upper(): options.pop(name) for name in ("host", "port", "user", "password")},
            "NAME": options.pop("dbname"),
            "ENGINE": "django.db.backends.postgresql",
            "OPTIONS": options,
            "ATOMIC_REQUESTS": False,
        }
        _aliases[alias] = namespace, url
        # As the end of a request would. Django never reconnects by itself.
        namespace.postgres.after_outage.append(lambda: _close(alias))
    return alias


def _close(alias: str) -> None:
    with suppress(Exception):  # it may be gone, and Django refuses inside an event loop
        sys.modules["django.db"].connections[alias].close()


def _remove(alias: str) -> None:
    if _aliases.pop(alias, None):
        _close(alias)
        connections = sys.modules["django.db"].connections
        del connections[alias], connections.settings[alias]


def _remove_all() -> None:
    for alias in list(_aliases):
        _remove(alias)


def _create_tables(connection: Any, **_: Any) -> None:
    """Stand in for `migrate`, on a server that is new or has lost its data."""
    from django.apps import apps

    if connection.alias.startswith(ALIAS_PREFIX) and not connection.introspection.table_names():
        with connection.schema_editor() as editor, connection.cursor() as cursor:
            create_schemas(cursor, connection.alias.rpartition("-")[2])
            if not connection.introspection.table_names():  # unless another process came first
                for model in apps.get_app_config(_APP).get_models():
                    editor.create_model(model)
