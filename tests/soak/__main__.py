"""Mixed clients against one daemon that is killed again and again: `python -m tests.soak`.

The kills fall in the first half. A restart would hide a leak, so one process serves the rest.
If they do not fit in that half, each comes as soon as every client has finished a round.
"""

import argparse
import logging
import os
import random
import re
import threading
import time
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path

os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
os.environ["OPENBLAS_NUM_THREADS"] = "1"

from ssa_daemon.supervision.in_flight import read_marks
from tests.soak.clients import Bungler, Instrument, Quitter, Sampler, check_ranges
from tests.soak.forked import ForkedDaemon
from tests.support.daemon import Daemon, wait_until

MAX_GROWTH_MB = 8
"""SQLite's page caches and the allocator's arenas fill up to about this."""


def drive(client, stop):
    with client.connect() as ssa:
        for _ in client.rounds(ssa):
            client.calls += 1
            if client.hurry.wait(client.random.uniform(0, 2 * client.pause)):
                client.hurry.clear()
            if stop.is_set():
                return


def hurry(clients):
    for client in clients:
        client.hurry.set()


def work(daemon, clients, seconds, kills=0, rounds=1):
    """Returns how many kills fell in a step."""
    stop, chance, hits = threading.Event(), random.Random(kills), 0
    start = time.monotonic()
    with ThreadPoolExecutor(len(clients)) as pool:
        running = [pool.submit(drive, client, stop) for client in clients]
        try:
            for number in range(kills):
                wait_for_a_round(clients, running)
                due = start + seconds * (number + chance.uniform(0.5, 0.9)) / kills
                if wait(running, max(0, due - time.monotonic()), FIRST_EXCEPTION).done:
                    break
                hurry(clients)
                time.sleep(chance.uniform(0, 0.01))
                hits += kill(daemon, in_a_step=number % 2)
                if number % 100 == 99 or number == kills - 1:
                    print(f"{number + 1} kills in {time.monotonic() - start:.0f} s", flush=True)
            for _ in range(rounds):
                wait_for_a_round(clients, running)
            wait(running, max(1, start + seconds - time.monotonic()), FIRST_EXCEPTION)
        finally:
            stop.set()
    for each in running:
        each.result()
    return hits


def wait_for_a_round(clients, running):
    """On a slow machine one request could be in flight at two kills, and be rightly refused."""
    before = [client.calls for client in clients]
    hurry(clients)
    wait_until(
        lambda: (
            all(client.calls > calls for client, calls in zip(clients, before, strict=True))
            or any(each.done() for each in running)
        ),
        "each client has finished a round",
    )


def kill(daemon, in_a_step):
    """Some kills wait for a step, since a light load would seldom be hit in one."""

    def is_stepping():
        marks = read_marks(daemon.state_dir / "crashes/in-flight")
        return any(mark.startswith(b"E") for mark in marks)

    deadline = time.monotonic() + 2
    while in_a_step and not is_stepping() and time.monotonic() < deadline:
        time.sleep(0.001)
    daemon.kill()
    was_stepping = is_stepping()
    check_log(daemon)
    daemon.start()
    return was_stepping


def check_log(daemon):
    errors = [each for each in daemon.log() if each["level"] == "error"]
    assert all(each["event"] == "the last run crashed" for each in errors), errors


def usage(daemon):
    """Resident megabytes and open descriptors, once the clients have left."""
    daemon.wait_for_jobs(0)
    time.sleep(0.5)
    process = Path("/proc", str(daemon.process.pid))
    kilobytes = int(re.search(r"VmRSS:\s+(\d+)", (process / "status").read_text())[1])
    return kilobytes / 1000, len(list((process / "fd").iterdir()))


def soak(daemon, seconds, kills):
    kinds = (Instrument, Instrument, Sampler, Sampler, Quitter, Bungler)
    clients = [kind(daemon, seed) for seed, kind in enumerate(kinds)]
    hits = work(daemon, clients, 0.5 * seconds, kills)
    work(daemon, clients, 0.15 * seconds, rounds=20)  # a first snapshot opens files
    memory_before, descriptors_before = usage(daemon)
    work(daemon, clients, 0.35 * seconds)
    memory, descriptors = usage(daemon)

    print(", ".join(f"{type(each).__name__}: {each.calls} rounds" for each in clients))
    print(f"Over the last {0.35 * seconds:.0f} s: {memory_before:.1f} -> {memory:.1f} MB,", end=" ")
    print(f"{descriptors_before} -> {descriptors} descriptors")
    for client in clients:
        client.audit()
    check_ranges([each for each in clients if isinstance(each, Sampler)])
    check_log(daemon)
    assert daemon.metric("ssa_crashes_total") == kills
    for pool in ("batch", "control", "requests"):
        assert daemon.metric("ssa_memory_held_bytes", pool=pool) == 0, f"a claim on {pool} leaked"
    assert memory - memory_before <= MAX_GROWTH_MB and descriptors <= descriptors_before
    print(f"{kills} kills, {hits} of them in a step: no step lost or changed, no range reused.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--fork", action="store_true", help="restart without importing again")
    arguments = parser.parse_args()
    logging.getLogger("ssa_client").setLevel(logging.ERROR)  # each kill would be announced
    under_test = ForkedDaemon() if arguments.fork else Daemon()
    try:
        soak(under_test.start(), arguments.seconds, arguments.kills)
    finally:
        under_test.remove()
