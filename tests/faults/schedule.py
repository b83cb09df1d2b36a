"""Send 200 orders through a seeded schedule of faults, and account for each."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import count

import psutil

from faults.deployment import DEADLINE, SHORT_WAITS, Deployment, Refused, edited
from faults.servers import ON_RABBITMQ, server_for

STACKS = ("redis", "classic", "quorum", "django-db")
ORDERS = 200
GRACE = 3  # seconds from a deploy's SIGTERM to its SIGKILL. Kubernetes gives 30
HEADERS = ["120", "1.5", "0", None, "Fri, 01 Jan 2100 12:00:00 GMT"]
NEVER_FETCHED = {"kill": 1, "down": 3, "gone": 4, "garbled": 2}
FETCHED = {"kill ok": 1, "down ok": 10, "down busy slow": 10, "busy ok": 10, "slow": 60}
CLICKED_TWICE = 0.1


@dataclass(frozen=True)
class Report:
    faults: list[str]
    charged: int  # exactly once
    failed: int  # reported as failed, and not charged
    failed_needlessly: int  # of those, the orders whose page could be fetched
    false_alarms: int  # charged, and also reported as failed
    swept: int  # dropped by the Redis broker as a worker took them, and recovered by the sweep
    crashes: int  # of workers, which the supervisor restarted
    violations: list[str]


def kill_a_child(run, chance):
    if children := [child for worker in run.workers.running[:] for child in worker.children()]:
        with suppress(psutil.NoSuchProcess):
            chance.choice(children).kill()


def kill_a_worker(run, chance):
    run.workers.kill(chance)


def deploy(run, chance):
    run.workers.stop(GRACE, replace=True)


def cut_connections(run, chance):
    for link in [*run.links.values(), run.callers_link]:
        link.cut()


def restart_redis(run, chance):
    _restart(run.redis, chance)


def restart_the_other_server(run, chance):
    _restart(run.server, chance)


def _restart(server, chance):
    server.kill()
    time.sleep(chance.uniform(1, 4))  # the length of the outage
    server.start()


def play(stack, seed, folder, *edits):
    """Run one seed on servers of its own, and return its `Report`."""
    chance = random.Random(f"{stack} {seed}")
    faults = [kill_a_child, kill_a_worker, deploy, cut_connections, restart_redis]
    faults.append(cut_connections if stack == "redis" else restart_the_other_server)
    chance.shuffle(faults)
    rounds = [faults[start : start + 2] for start in range(0, len(faults), 2)]
    with ExitStack() as running:
        server = running.enter_context(server_for(stack))
        run = running.enter_context(Deployment(folder, stack, server, edited(SHORT_WAITS, *edits)))
        run.workers.start(2)
        pages = _script_pages(run, chance)
        run.wait(run.workers.are_ready, "the workers to start")
        probes = (f"order-probe{number}" for number in count())
        for number, pair in enumerate(rounds):
            _play_round(run, list(pages)[number :: len(rounds)], pair, chance)
            _expect_progress(run, probes)
        names = [" + ".join(fault.__name__ for fault in pair) for pair in rounds]
        return _account(run, pages, names)


def _script_pages(run, chance):
    scripts = [each for each, times in (NEVER_FETCHED | FETCHED).items() for _ in range(times)]
    scripts += ["ok"] * (ORDERS - len(scripts))
    chance.shuffle(scripts)
    pages = {f"order-{number}": script for number, script in enumerate(scripts)}
    for order, script in pages.items():
        run.ask("script", order, *script.split(), seconds=0.2, retry_after=chance.choice(HEADERS))
    return pages


def _play_round(run, orders, faults, chance):
    """Send the orders. Each fault begins once a certain one of them has been accepted."""
    clicks = orders + [order for order in orders if chance.random() < CLICKED_TWICE]
    starts = [(chance.randrange(10, len(orders)), random.Random(chance.random())) for _ in faults]
    with ThreadPoolExecutor() as threads:
        begun = []
        for number, order in enumerate(clicks):
            _place(run, order)
            time.sleep(0.01)  # the pace of the customers
            for fault, (start, own_chance) in zip(faults, starts, strict=True):
                if start == number:
                    begun.append(threads.submit(fault, run, own_chance))
        for each in begun:
            each.result()


def _place(run, order):
    """Try again until the order is accepted, as a customer who gets an error page would."""

    def is_accepted():
        with suppress(Refused):
            return run.ask("accept", order)

    run.wait(is_accepted, f"{order} to be accepted")


def _expect_progress(run, probes):
    """Require that, with the faults over, the workers charge a new order with no help."""
    sent = []

    def one_is_charged():
        sent.append(next(probes))
        _place(run, sent[-1])
        return run.within(5, lambda: any(run.ask("charges", *sent)))

    run.wait(one_is_charged, "a healthy order to be charged")


def _account(run, pages, faults):
    orders = sorted(set(run.sent.values()))

    def look():
        run.finish()
        charges, alerted = (
            dict(zip(orders, run.ask("charges", *orders), strict=True)),
            run.alerted(),
        )
        return charges, alerted, {each for each in orders if not charges[each]} - alerted

    charges, alerted, lost = look()
    if lost and run.stack == "quorum":  # no count shows a message between two delay queues
        run.start()
        run.within(DEADLINE, lambda: all(map(run.is_charged, lost - run.alerted())))
        charges, alerted, lost = look()
    dropped = set()
    if lost and run.stack not in ON_RABBITMQ:
        dropped = lost & {run.sent.get(each) for each in run.redis.dropped_in_handover()}
    violations = [f"{order} was lost" for order in sorted(lost - dropped)]
    if dropped:
        run.start()
        run.ask("sweep")
        charges, alerted, lost = look()
        violations += [f"{order} was lost despite the sweep" for order in sorted(lost)]
    for order, times in charges.items():
        if times > (pages.get(order) not in NEVER_FETCHED):
            violations.append(f"{order} was charged {times} times")
    failed = [order for order in pages if order in alerted and not charges[order]]
    return Report(
        faults=faults,
        charged=sum(charges[order] == 1 for order in pages),
        failed=len(failed),
        failed_needlessly=sum(pages[order] not in NEVER_FETCHED for order in failed),
        false_alarms=sum(order in alerted and charges[order] > 0 for order in pages),
        swept=len(dropped),
        crashes=run.workers.crashes,
        violations=violations,
    )
