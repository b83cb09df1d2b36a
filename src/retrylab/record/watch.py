"""Start and stop watching Celery. Every signal and patch of Celery's is listed here."""

import functools
import pkgutil
import sys
from contextlib import ExitStack

from celery import signals

from retrylab.record import (
    attempts,
    batches,
    consumer,
    exceptions,
    hidden_arguments,
    hooks,
    log,
    rabbitmq,
    reading,
    retrying,
    sending,
    shutdown,
    threads,
    visibility,
    writing,
)
from retrylab.record.databases import watch_databases
from retrylab.record.patching import Patch, apply, connect, shared
from retrylab.record.recorder import Recorder, Sink, set_default_recorder
from retrylab.record.tracing import tracing
from retrylab.record.uninterrupted import defer_soft_limit, runs_greenlets
from retrylab.trace import events as ev

_DESTINATION = "The signals do not say which database or queue a message reached"
_NO_READ_SIGNAL = "No signal reports a read"
_NO_WRITE_SIGNAL = "No signal reports a write, or that the backend dropped it"
_PUT_BACK = "No signal reports an unacknowledged message that is put back"
_NO_REFUSAL_SIGNAL = "The signals come after the backend is written, or not at all"
_UNANSWERED = "Celery only logs that an answer did not reach the broker"
_RATE_LIMIT = "No signal says that a message waits for a rate limit"
_THREADS = "A thread does not inherit the attempt that started it"
_ERRBACKS = "No signal reports an error callback that is called as a function"
_TRACER = "No signal says what the task returned before the backend is written"
_SWALLOWED = "No signal reports an exception that never reaches the worker"
_CONSUMER = "celery.worker.consumer.consumer"

# fmt: off
CALLER_PATCHES = [
    Patch("celery:Celery.send_task", sending.send_task,
          "The signals give no countdown, and do not say whether `argsrepr` is the sender's"),
    Patch("kombu:Producer._publish", sending.publish, _DESTINATION),
    Patch("kombu.transport.redis:Channel._lookup", sending.route, _DESTINATION),
    Patch("celery.app.control:Control.revoke", sending.revoke, "Only the worker signals a revoke"),
    Patch("celery.result:AsyncResult.get", reading.get, _NO_READ_SIGNAL),
    Patch("celery.result:AsyncResult.wait", reading.get, _NO_READ_SIGNAL),
    Patch("celery.result:ResultSet.get", reading.get, _NO_READ_SIGNAL),
    Patch("celery.result:ResultSet.join", reading.get, _NO_READ_SIGNAL),
    Patch("celery.result:ResultSet.join_native", reading.get, _NO_READ_SIGNAL),
    Patch("celery.result:AsyncResult._get_task_meta", reading.read_meta, _NO_READ_SIGNAL),
    Patch("celery.backends.base:Backend.forget", reading.forget, _NO_WRITE_SIGNAL),
    Patch("celery.backends.base:Backend.store_result", writing.store_result, _NO_WRITE_SIGNAL),
    Patch("celery.backends.base:BaseKeyValueStoreBackend._get_task_meta_for",
          writing.read_before_writing, _NO_WRITE_SIGNAL),
    Patch("celery.backends.rpc:RPCBackend.store_result", writing.send_reply, _NO_WRITE_SIGNAL),
    Patch("celery.utils.dispatch:Signal._live_receivers", hooks.name_receivers,
          "Nothing says which receiver is running"),
    Patch("kombu.transport.redis:QoS.restore_visible", visibility.restoring(True), _PUT_BACK),
    Patch("kombu.transport.redis:QoS.restore_unacked", visibility.restoring(False), _PUT_BACK),
    Patch("kombu.transport.redis:Channel._do_restore_message", visibility.restore, _PUT_BACK),
]


def _worker_patches(undo: ExitStack) -> list[Patch]:
    build_tracer = functools.partial(attempts.build_tracer, undo)
    return [
        # The consumer first: it has a copy of the name, and must not copy ours.
        Patch(f"{_CONSUMER}:build_tracer", build_tracer, _TRACER),
        Patch("celery.app.trace:build_tracer", build_tracer, _TRACER),
        Patch(f"{_CONSUMER}:Consumer.create_task_handler", consumer.create_task_handler,
              "`task_received` misses a message that is refused, revoked or expired"),
        Patch(f"{_CONSUMER}:Consumer.on_unknown_task", consumer.refuse_unknown, _NO_REFUSAL_SIGNAL),
        Patch(f"{_CONSUMER}:Consumer.on_invalid_task", consumer.refuse_invalid, _NO_REFUSAL_SIGNAL),
        Patch(f"{_CONSUMER}:Consumer.on_decode_error", consumer.refuse_invalid, _NO_REFUSAL_SIGNAL),
        Patch(f"{_CONSUMER}:Consumer._limit_task", consumer.limit_rate, _RATE_LIMIT),
        Patch(f"{_CONSUMER}:Consumer._limit_post_eta", consumer.limit_rate, _RATE_LIMIT),
        Patch(f"{_CONSUMER}:Consumer.add_task_queue", consumer.change_queues,
              "No signal reports a new queue"),
        Patch(f"{_CONSUMER}:Consumer.cancel_task_queue", consumer.change_queues,
              "No signal reports a dropped queue"),
        Patch(f"{_CONSUMER}:Consumer.on_ready", consumer.reconnected,
              "`worker_ready` misses a reconnection"),
        Patch("kombu.transport.redis:QoS.ack", visibility.answer, _UNANSWERED),
        Patch("kombu.transport.redis:QoS.reject", visibility.answer, _UNANSWERED),
        Patch("amqp:Channel.basic_ack", rabbitmq.ack_or_reject, _PUT_BACK),
        Patch("amqp:Channel.basic_reject", rabbitmq.ack_or_reject, _PUT_BACK),
        Patch("amqp:Channel.close", rabbitmq.close, _PUT_BACK),
        Patch("amqp:Channel.collect", rabbitmq.close, _PUT_BACK),
        Patch("amqp:Channel._on_close", rabbitmq.closed_by_broker, _PUT_BACK),
        Patch("celery.worker.request:Request.__init__", consumer.observe_request,
              "No signal reports a time limit, an acknowledgement or the end of a delivery"),
        Patch("billiard.pool:TimeoutHandler.on_hard_timeout", consumer.kill_for_hard_limit,
              "A delivery is not finished until its process is dead"),
        Patch("celery.backends.redis:RedisBackend.on_chord_part_return", writing.report_to_chord,
              "No signal reports a chord's count"),
        Patch("celery.backends.redis:RedisBackend._unpack_chord_result",
              hidden_arguments.fetch_first, "Another task's result may hold its hidden arguments"),
        Patch("celery.backends.base:Backend._call_task_errbacks", hooks.call_errbacks, _ERRBACKS),
        Patch("celery.canvas:Signature.__call__", hooks.call_signature, _ERRBACKS),
        Patch("celery.app.task:Task.retry", retrying.retry, "No signal reports a retry not sent"),
        Patch("billiard.pool:soft_timeout_sighandler", defer_soft_limit,
              "The limit must reach the task, and not the recorder"),
        Patch("celery.exceptions:Retry.__init__", exceptions.track_from_creation, _SWALLOWED),
        Patch("billiard.exceptions:SoftTimeLimitExceeded.__init__",
              exceptions.track_from_creation, _SWALLOWED),
        Patch("celery.exceptions:MaxRetriesExceededError.__init__",
              hidden_arguments.hide_in_retry_error, "Its message ignores `argsrepr`"),
        Patch("warnings:_warn_unawaited_coroutine", attempts.never_awaited,
              "Python warns only once for each line, and a filter may hide that"),
        Patch("threading:Thread.start", threads.start_thread, _THREADS),
        Patch("concurrent.futures:ThreadPoolExecutor.submit", threads.submit, _THREADS),
        Patch("logging:Logger.callHandlers", log.copy_log_line,
              "A project that sets up its own logging gets no logging signal"),
        Patch("celery.utils.log:LoggingProxy.write", log.copy_printed,
              "Celery logs each piece of a `print` apart"),
    ]


_COLD_SIGNAL = "`worker_shutting_down` comes only after the wait, and after tasks are cancelled"
SOFT_SHUTDOWN_PATCHES = [  # from Celery 5.5
    Patch("celery.worker.worker:sleep", shutdown.soft_wait, _COLD_SIGNAL),
    Patch("celery.worker.worker:WorkController.wait_for_soft_shutdown", shutdown.before_cold,
          _COLD_SIGNAL),
]
# fmt: on


@shared
def watch_caller(undo: ExitStack) -> None:
    """Watch what this process sends and reads, until the stack that is returned is closed.

    Events go to whichever recorder is current. With none, Celery is left alone.
    """
    apply(CALLER_PATCHES, undo)
    watch_databases(undo)
    connect(signals.before_task_publish, sending.before_publish, undo)
    connect(signals.after_task_publish, sending.after_publish, undo)


def watch_worker(sink: Sink) -> ExitStack:
    """Watch the worker that this process is about to start, or be a pool process of."""
    undo = _watch_any_worker()
    undo.callback(set_default_recorder, set_default_recorder(Recorder(sink, strand=ev.WORKER)))
    return undo


@shared
def _watch_any_worker(undo: ExitStack) -> None:
    undo.enter_context(watch_caller())
    apply(_worker_patches(undo), undo)
    connect(signals.task_prerun, attempts.started, undo)
    connect(signals.task_prerun, batches.started, undo)
    connect(signals.task_postrun, batches.ended, undo)
    connect(signals.worker_shutting_down, shutdown.announced, undo)
    if hasattr(pkgutil.resolve_name("celery.worker:WorkController"), "wait_for_soft_shutdown"):
        apply(SOFT_SHUTDOWN_PATCHES, undo)
    # A project that sets up its own logging prints straight to this.
    apply([Patch("sys:stdout.write", log.copy_printed, "Celery may not redirect it")], undo)
    if runs_greenlets():
        gevent = sys.modules["gevent"]
        # Greenlets share one trace function. Setting it while some are suspended crashes 3.15.
        undo.enter_context(tracing())
        gevent.Greenlet.add_spawn_callback(threads.spawn_greenlet)
        undo.callback(gevent.Greenlet.remove_spawn_callback, threads.spawn_greenlet)
