"""Tell which calls have an effect outside the process. A call that may have one counts."""

import contextlib
import ctypes
import functools
import inspect
import io
import re
import sys
from _ctypes import CFuncPtr
from collections.abc import Callable, Iterable, Mapping
from importlib.machinery import EXTENSION_SUFFIXES
from types import BuiltinFunctionType, FrameType, ModuleType
from typing import Any

from retrylab.servers.sink import current_namespace
from retrylab.trace.crash import ANY_TABLE, Effect

NOTHING = Effect("")  # a function in which nothing counts as an effect
SEND = Effect("a request")
RECEIVE = Effect("a reply")  # the end of the request before it, and no effect of its own
_FILES = ("files",)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Logging, telemetry, loading code and templates, and housekeeping.
_QUIET_MODULES = re.compile(
    r"(logging|structlog\._output|loguru\._handler|traceback|linecache|importlib|zoneinfo|gettext"
    r"|mimetypes|netrc|django\.template\.loaders|jinja2\.loaders|celery\.fixups"
    r"|sentry_sdk\.(client|transport|worker|monitor|sessions|profiler)"
    r"|opentelemetry\.(sdk|exporter))(\.|$)"
)
# The standard library's other native modules only compute, or wait.
_STANDARD_WITH_EFFECTS = _words(
    "posix io _io _socket _ssl sqlite3 _sqlite3 fcntl mmap _posixsubprocess _posixshmem"
    " _multiprocessing _dbm _gdbm"
)
# Native packages that only compute, or whose effects show in some other call.
_PACKAGES_WITHOUT_EFFECTS = _words(
    "_brotli _cffi_backend _regex _time_machine _wrappers _yaml aiohttp bcrypt brotli"
    " charset_normalizer ciso8601 coverage cryptography ddtrace frozenlist gevent greenlet hiredis"
    " httptools jiter lazy_object_proxy lxml markupsafe msgpack msgspec multidict nh3 numpy orjson"
    " pandas pendulum PIL propcache psutil psycopg psycopg_binary psycopg_c pydantic pydantic_core"
    " rapidfuzz rapidjson regex rpds scipy setproctitle simplejson sqlalchemy ujson uuid_utils"
    " wrapt xxhash yaml yarl zope zstandard"
)
_HARMLESS_CALLS = _words(
    "fspath _path_normpath _path_splitroot_ex getcwd getpid getppid getuid geteuid getgid getegid"
    " urandom uname cpu_count sched_getaffinity times strerror putenv unsetenv get_terminal_size"
    " register_at_fork text_encoding fileno isatty readable writable seekable seek tell"
    " __new__ __init_subclass__ __subclasshook__"
)
_DRIVERS = _words("sqlite3 _sqlite3 psycopg2 MySQLdb _mysql pyodbc")
_DRIVER_CALLS = re.compile(
    r"execute|callproc|copy_|commit|rollback|autocommit|tpc_|(send_)?query|reset|backup"
    r"|lobject|write|truncate|unlink|__exit__"
)
_FILE_READS = _words("stat lstat fstat access listdir scandir readlink is_dir is_file")
_REDIS_READS = _words(
    "GET MGET EXISTS STRLEN TTL PTTL TYPE PING HGET HMGET HGETALL HEXISTS HKEYS HVALS HLEN LLEN"
    " LINDEX LRANGE SISMEMBER SMEMBERS SCARD ZSCORE ZRANK ZRANGE ZRANGEBYSCORE ZCARD"
)
# Any other word before a bracket may be a function that writes or locks, such as `nextval`.
_READING_SQL = _words(
    "select from join on where and or not in as by exists any count sum min max avg coalesce"
    " lower upper cast case when then else having distinct union all over filter length extract"
    " date_trunc array_agg string_agg concat nullif greatest least abs round"
)
_CHANGES_NO_TABLE = re.compile(
    r"\s*(begin|commit|rollback|set|pragma|lock|select (pg_(try_)?advisory|get_lock|release_lock))"
)


def _redis(commands: Iterable[tuple[Any, ...]], what: str = "") -> Effect:
    words = [[_text(word) for word in command] for command in commands]
    if not words:
        return NOTHING
    keys = tuple(f"key {word}" for command in words for word in command[1:])
    return Effect(what or words[0][0], keys, all(each[0] in _REDIS_READS for each in words))


def _text(word: object) -> str:
    return (word[:200].decode(errors="replace") if isinstance(word, bytes) else str(word))[:200]


def _redis_command(names: Mapping[str, Any]) -> Effect:
    return NOTHING if names["self"] is current_namespace().redis else _redis([names["args"]])


def _redis_pipeline(names: Mapping[str, Any]) -> Effect:
    return _redis((args for args, _ in names["self"].command_stack), "a pipeline")


def _query(names: Mapping[str, Any]) -> Effect:
    return effect_of_sql(names.get("sql") or names.get("statement") or names.get("query"))


def effect_of_sql(sql: object) -> Effect:
    """Return the tables that a query names, and whether it is sure to leave them as they are."""
    if not (isinstance(sql, str) and (verb := re.match(r"\s*([A-Za-z]+)", sql))):
        return Effect("a query", (ANY_TABLE,))
    what, sql = verb[1].upper(), re.sub(r'["`]', "", sql.lower())
    tables = re.findall(r"\b(?:from|join|into|update)\s+(?:\w+\.)?(\w+)", sql)
    only_reads = (
        what in ("SELECT", "SAVEPOINT", "RELEASE")
        and not re.search(r"\b(for|into|lock)\b|;\s*\S|\bfrom\s+[\w.]+( as)?( \w+)?\s*,", sql)
        and _READING_SQL.issuperset(re.findall(r"(\w+)\s*\(", sql))
    )
    if not (tables or only_reads or _CHANGES_NO_TABLE.match(sql)):
        return Effect(what, (ANY_TABLE,))
    touches = tuple(f"table {table}" for table in tables)
    return Effect(f"{what} on {tables[0]}" if tables else what, touches, only_reads)


# Functions that are one effect each, however many calls they make, by package and name.
_COMMANDS: dict[str, Effect | Callable[[Mapping[str, Any]], Effect]] = {
    "redis:Redis.execute_command": _redis_command,
    "redis:Pipeline.immediate_execute_command": _redis_command,
    "redis:Pipeline.execute": _redis_pipeline,
    "django:CursorWrapper._execute": _query,
    "django:CursorWrapper._executemany": _query,
    "django:BaseDatabaseWrapper._commit": Effect("COMMIT"),
    "django:BaseDatabaseWrapper._rollback": Effect("ROLLBACK"),
    "django:BaseDatabaseWrapper.connect": NOTHING,
    "django:DatabaseOperations.last_executed_query": NOTHING,
    "sqlalchemy:DefaultDialect.do_execute": _query,
    "sqlalchemy:DefaultDialect.do_commit": Effect("COMMIT"),
    "sqlalchemy:DefaultDialect.do_rollback": Effect("ROLLBACK"),
    "sqlalchemy:_ConnectionRecord.__connect": NOTHING,
    "psycopg:Cursor.execute": _query,
    "psycopg:AsyncCursor.execute": _query,
    "psycopg:Connection.commit": Effect("COMMIT"),
    "psycopg:Connection.wait": Effect("a query", (ANY_TABLE,)),
    "psycopg:AsyncConnection.wait": Effect("a query", (ANY_TABLE,)),
    "psycopg:Connection.connect": NOTHING,
    "psycopg:Connection.set_autocommit": NOTHING,
    "celery:Task.update_state": Effect("storing a state"),
    "subprocess:run": Effect("running a program", _FILES),
    "subprocess:Popen.__init__": Effect("starting a program", _FILES),
    "asyncio:BaseSelectorEventLoop._write_to_self": NOTHING,
}
_COMMAND_NAMES = {name.partition(":")[2] for name in _COMMANDS}


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def command_in(frame: FrameType) -> Effect | None:
    """Return the one effect that a Python function's whole call is, if it is known as that."""
    module, name = module_of(frame), frame.f_code.co_qualname
    if name in _COMMAND_NAMES and (known := _COMMANDS.get(f"{_package(module)}:{name}")):
        return known(frame.f_locals) if callable(known) else known
    return NOTHING if _is_quiet(module) else None


@functools.cache
def _is_quiet(module: str) -> bool:
    return bool(_QUIET_MODULES.match(module))


def _package(module: object) -> str:
    return str(module or "builtins").partition(".")[0]


@functools.cache
def _may_have_effects(module: str | None) -> bool:
    package = _package(module)
    if package in sys.stdlib_module_names:
        return package in _STANDARD_WITH_EFFECTS
    return package not in _PACKAGES_WITHOUT_EFFECTS


@functools.cache
def _defining_module(kind: type, method: str) -> str | None:
    """Return the module of the native class from which a class has this method."""
    owners = [base for base in kind.__mro__ if method in vars(base)]
    native = (base for base in owners if not inspect.isfunction(vars(base)[method]))
    return next((base.__module__ for base in native), None)


def native_effect(function: Any, caller: FrameType) -> tuple[Effect, object] | None:
    """Return the effect of a call into C, and the socket or file that it writes to, if any."""
    owner, name, module = function.__self__, function.__name__, function.__module__
    if not module and owner is not None:
        kind: Any = type(owner)
        module = _defining_module(owner if issubclass(kind, type) else kind, name)
    if not _may_have_effects(module) or name in _HARMLESS_CALLS:
        # These write to a file from C, with no further call to show for it.
        writes = name in ("dump", "writerow", "writerows") or (
            name == "print"
            and any(type(each) is tuple and "file" in each for each in caller.f_code.co_consts)
        )
        return (Effect(f"{name}()", _FILES), None) if writes else None
    package = _package(module)
    if package in ("_socket", "_ssl"):
        return _socket_effect(owner, name)
    if module_of(caller).startswith("retrylab."):
        return None
    if package in _DRIVERS:
        is_cursor = hasattr(owner, "fetchone")
        if not _DRIVER_CALLS.match(name) or (is_cursor and name == "__exit__"):
            return None
        return Effect(f"{name}()", (ANY_TABLE,)), None
    if package == "_io" and not isinstance(owner, ModuleType):
        return _file_effect(owner, name)
    return Effect(f"{name}()", _FILES, package == "posix" and name in _FILE_READS), None


def _socket_effect(sock: Any, name: str) -> tuple[Effect, object] | None:
    sock = getattr(sock, "owner", sock)  # of a TLS connection
    if hasattr(sock, "fileno"):  # or it is encrypting in memory, and a socket will send that
        if name.startswith(("send", "write", "connect")):
            return SEND, sock.fileno()
        if name.startswith(("recv", "read")):
            return RECEIVE, None
    return None


def _file_effect(stream: Any, name: str) -> tuple[Effect, object] | None:
    with contextlib.suppress(ValueError):  # it is closed
        buffer = getattr(stream, "buffer", stream)
        raw = getattr(buffer, "raw", buffer)
        if isinstance(raw, io.FileIO) and raw.fileno() > 2 and name != "__enter__":
            what = "close()" if name == "__exit__" else f"{name}()"
            return Effect(what, _FILES, not raw.writable()), (raw.fileno(), name)
    return None


def hidden_effect(names: Iterable[str], frame: FrameType) -> Effect | None:
    """Return an effect if one of these dotted names is native code whose calls Python hides.

    A profile function hears nothing of a call through Cython, ctypes or `functools.partial`.
    """
    for name in names:
        first, *rest = name.split(".")
        value = frame.f_locals.get(first, frame.f_globals.get(first))
        for attribute in rest:
            if _hides_calls(value, frame):
                break
            value = inspect.getattr_static(value, attribute, None)
        if _hides_calls(value, frame):
            return Effect(f"{name}()")
    return None


def _hides_calls(value: Any, frame: FrameType) -> bool:
    kind: Any = type(value)  # `isinstance` would make a lazy object load itself
    if kind is functools.partial:
        return type(value.func) is BuiltinFunctionType and bool(native_effect(value.func, frame))
    if kind is ModuleType:
        is_native = str(vars(value).get("__file__")).endswith(tuple(EXTENSION_SUFFIXES))
        is_cython = is_native and "__builtins__" in vars(value)
        return is_cython and _may_have_effects(value.__name__)
    if kind.__name__ == "cython_function_or_method":
        return _may_have_effects(value.__module__)
    if hasattr(kind, "__pyx_vtable__") or hasattr(kind, "__reduce_cython__"):
        return _may_have_effects(_defining_module(kind, "__new__"))
    is_cffi = kind.__module__ == "_cffi_backend" and callable(value)
    return is_cffi or issubclass(kind, ctypes.CDLL | CFuncPtr)
