"""The solution of "When the retries run out" on plain workers, with and without each safeguard."""

import pytest
from lessons import solution_of
from plain_worker.scene import Scene, play

SOLUTION = solution_of("retries-run-out/alert-and-replay").replace("from retrylab.crawler", "#")

# The solution runs between these. `other` is a second Redis, which a scene stops.
BEFORE = """\
import os, types, redis, scene_site

FetchError, NotFound = SiteDown, KeyError
OTHER = f"{os.getcwd()}/other.sock"
other = redis.Redis(unix_socket_path=OTHER, decode_responses=True, retry=None)

def get_when_released(url):
    scene_site.site.get("gate")
    return scene_site.site.get(url)

site = types.SimpleNamespace(get=get_when_released)
"""
AFTER = """
def alert(text):  # a pager, which is up whatever else is down
    scene_site.redis_client.rpush("alerts", text)

@app.task(ignore_result=True)
def last():  # when this has run, the only pool process is done with what came before it
    pass
"""
CALLER = """\
from scene_site import redis_client as pager, site
from retrylab.servers.redis.private import find_redis

def start_other():
    command = [find_redis(), "--port", "0", "--unixsocket", "other.sock", "--appendonly", "yes"]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    wait_until(answers)
    return server

def answers():
    try:
        return other.ping()
    except redis.RedisError:
        return False

def stop(process):
    process.terminate()
    process.wait(SECONDS)

def order(*answers):
    site.script("gate", "hold", "ok")
    site.script(URL, *answers)
    result = crawl.delay(URL)
    site.wait_until_held("gate")
    return result
"""

ON_OTHER_BROKER = "app.conf.broker_url = f'redis+socket://{OTHER}'"
BROKER_DOWN = """
server, worker = start_other(), start_worker()
result = order("down", "ok")
stop(server)
site.release("gate")
wait_until(lambda: pager.llen("alerts"))
wait_until_ended(result)
print(state_of(result), "reject" in pager.lindex("alerts", 0), end=" ")
worker.kill()  # Celery 5.7.0 exits by itself, and others would reconnect
start_other()
other.delete("unacked_mutex")  # the first worker may have been stopped in a scan
other.zincrby("unacked_index", -3600, *other.zrange("unacked_index", 0, -1))  # an hour later
start_worker()
wait_until_ended(result)
print(state_of(result), "to resend:", pager.hlen("failed"))
"""
LATE_ALERT = """
import signal

server, worker = start_other(), start_worker()
result = order("down", "ok")
worker.send_signal(signal.SIGSTOP)  # as busy as a worker that is reconnecting to RabbitMQ
stop(server)
site.release("gate")
wait_until_ended(result)
start_other()
other.delete("unacked_mutex")  # the first worker may have been stopped in a scan
other.zincrby("unacked_index", -3600, *other.zrange("unacked_index", 0, -1))
start_worker()
wait_until_ended(result)
worker.send_signal(signal.SIGCONT)
wait_until(lambda: pager.llen("alerts"))
print(state_of(result), "to resend:", pager.hlen("failed"))
"""
DEPLOY = """
os.environ["REMAP_SIGTERM"] = "SIGQUIT"
worker = start_worker()
result = order("ok")
stop(worker)
start_worker()
wait_until_ended(last.delay())
print(state_of(result), "alerts:", pager.llen("alerts"))
"""
OTHER_DOWN = """
server = start_other()
start_worker()
result = order("down")
stop(server)
site.release("gate")
wait_until_ended(last.delay())
print("alerted:", any(URL in text for text in pager.lrange("alerts", 0, -1)))
start_other()  # a handle unsubscribes as the caller exits
"""

# For each fault: its set-up and caller, the safeguard, and what is printed with it and without.
FAULTS = {
    "the broker is down during a retry": (
        ON_OTHER_BROKER,
        BROKER_DOWN,
        ("@task_success.connect", ""),
        ["FAILURE True SUCCESS to resend: 0", "FAILURE True SUCCESS to resend: 1"],
    ),
    "a soft shutdown runs out of time": (
        "app.conf.worker_soft_shutdown_timeout = 1",
        DEPLOY,
        ("acks_late=True,", ""),
        ["SUCCESS alerts: 0", "RETRY alerts: 0"],
    ),
    "the dead-letter queue is down": (
        "redis_client, crawl.max_retries = other, 0",
        OTHER_DOWN,
        ("suppress(RedisError)", "suppress()"),
        ["alerted: True", "alerted: False"],
    ),
    "the result backend is down": (
        "app.conf.result_backend = f'redis+socket://{OTHER}'; crawl.max_retries = 0",
        OTHER_DOWN,
        ("@task_internal_error.connect", ""),
        ["alerted: True", "alerted: False"],
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_safeguard_is_needed_and_is_enough(fault, tmp_path):
    setup, caller, (safeguard, instead), expected = FAULTS[fault]
    scenes = [
        Scene(f"{BEFORE}{code}{AFTER}{setup}\n", CALLER + caller)
        for code in (SOLUTION, SOLUTION.replace(safeguard, instead))
    ]
    assert [printed.strip() for printed in play(scenes, tmp_path)] == expected


def test_an_entry_that_is_stored_after_the_success_stays(tmp_path):
    scene = Scene(f"{BEFORE}{SOLUTION}{AFTER}{ON_OTHER_BROKER}\n", CALLER + LATE_ALERT)
    assert play([scene], tmp_path) == ["SUCCESS to resend: 1\n"]


def test_a_success_that_could_not_be_stored_alerts_and_is_not_kept_for_resending(tmp_path):
    setup, *_ = FAULTS["the result backend is down"]
    caller = OTHER_DOWN.replace('order("down")', 'order("ok")') + 'print(pager.hlen("failed"))'
    scene = Scene(f"{BEFORE}{SOLUTION}{AFTER}{setup}\n", CALLER + caller)
    assert play([scene], tmp_path) == ["alerted: True\n0\n"]
