"""Renames everything in a case but the words that Python, Celery and other libraries chose."""

import builtins
import keyword
import re

from retrylab.audit.model import retry_call

PYTHON = """
    contextlib contextmanager suppress functools partial wraps multiprocessing Pool os remove
    environ getenv datetime timedelta total_seconds now uuid uuid4 append with_traceback decode
    setdefault logging getLogger info exception py time fromtimestamp UTC pop update
    asyncio gather return_exceptions create_task TaskGroup ftplib FTP json
"""
CELERY = """
    celery Celery Task shared_task current_task task_cls task_annotations exceptions Retry Ignore
    Reject TaskPredicate CeleryError MaxRetriesExceededError bind base run retries id autoretry_for
    default_retry_delay retry_backoff retry_backoff_max retry_jitter retry_kwargs delay apply
    apply_async send_task s AsyncResult allow_join_result group wait join timeout propagate
    disable_sync_subtasks autodiscover_tasks task_retry_on_worker_lost task_failure connect
    on_retry on_failure after_return TimeLimitExceeded WorkerLostError billiard
"""
OTHERS = """
    get set add nx ex setnx sadd srem sismember exists delete expire objects filter huey RedisHuey
    taskiq Broker px exat delete_many
"""
LIBRARIES = {
    *keyword.kwlist,
    *keyword.softkwlist,
    *vars(builtins),
    *retry_call.VALID,
    *f"{PYTHON} {CELERY} {OTHERS}".split(),
}
AFTER_A_DOT = {"task", "request", "result"}
AS_A_KEYWORD = {"key", "callback"}
# One that says nothing, and one with every word that might tempt a rule.
STYLES = ["x{}", "log_record_cache_lock_release_uuid_attempt_Error_pool_{}_timeout"]


def renamed(files, style):
    names = {}

    def rename(match):
        word = match[0]
        follows_a_dot = match.string[: match.start()].endswith(".")
        if word in LIBRARIES or word.startswith("__") or (word in AFTER_A_DOT and follows_a_dot):
            return word
        if word in AS_A_KEYWORD and match.string.startswith("=", match.end()):
            return word
        return names.setdefault(word, style.format(len(names)))

    def rename_all(text):
        return re.sub(r"""\b(?![ft]["'])[^\W\d]\w*""", rename, text)

    return {rename_all(path): rename_all(source) for path, source in files.items()}
