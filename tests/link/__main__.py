"""Links that go silent, in real time: `python -m tests.link`. It takes over three minutes.

The checks run side by side, and mostly sleep.
"""

import argparse
import os
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import grpc
import pytest

import ssa_client
from ssa_bench.cluster import running_cluster
from tests.daemon.models import BIRTH_DEATH
from tests.release.versions import COMMITS, check_out
from tests.support.daemon import Daemon, wait_until
from tests.support.experiments import COUNTER, write_spec
from tests.support.relay import Relay

LIMIT_SECONDS = 30
WELL_UNDER_WAY_SECONDS = 16  # past the two pings that gRPC allows by default
# A call with the seed 666 takes no processor time, and lasts while the daemon's file `hold` exists.
HELD = """
import os, time
from ssa_daemon.cli import main
from ssa_kernels import Chunk

def advance(chunk, seconds, advance=Chunk.advance):
    if chunk._ensemble.spec.seed == 666 and os.path.exists(os.environ["HOLD"]):
        time.sleep(0.05)
        return False
    return advance(chunk, seconds)

Chunk.advance = advance
main()
"""
CALL = {"until": 1, "trajectories": 8, "seed": 666}


@contextmanager
def rig(python=sys.executable):
    with (
        tempfile.TemporaryDirectory() as folder,
        ThreadPoolExecutor() as pool,
        ExitStack() as stack,
    ):
        (hold := Path(folder, "hold")).touch()
        daemon = Daemon(
            command=(python, "-c", HELD),
            environment={"HOLD": hold},
            listen="127.0.0.1:0",
            backend="cpu",
            cpu_threads=1,
            cache_dir=CACHE,
        )
        stack.callback(daemon.remove)
        daemon.start()
        daemon.hold, daemon.later = hold, pool.submit
        relay = stack.enter_context(Relay(daemon.address))
        yield daemon, relay, stack.enter_context(ssa_client.connect(relay.address))


def silence(relay):
    time.sleep(WELL_UNDER_WAY_SECONDS)
    relay.go_silent()
    return time.monotonic()


def since(start):
    seconds = time.monotonic() - start
    assert seconds < LIMIT_SECONDS, f"it took {seconds:.1f} s"
    return f"{seconds:.1f} s"


def a_call_is_retried(**options):
    with rig() as (daemon, relay, ssa):
        gene = ssa.load(BIRTH_DEATH.encode())
        call = daemon.later(gene.ensemble, **CALL, **options)
        daemon.wait_for_jobs(1)
        start = silence(relay)
        relay.come_back()
        daemon.hold.unlink()
        found, seconds = call.result(2 * LIMIT_SECONDS), since(start)
        assert found.events == gene.ensemble(**CALL).events
        return f"the right result after {seconds}"


def a_stream_is_retried():
    return a_call_is_retried(progress=lambda _: None)


def both_ends_give_up():
    with rig() as (daemon, relay, ssa):
        call = daemon.later(ssa.load(BIRTH_DEATH.encode()).ensemble, **CALL)
        daemon.wait_for_jobs(1)
        start = silence(relay)
        dropped = daemon.later(lambda: wait_for_no_jobs(daemon) or since(start))
        assert isinstance(call.exception(2 * LIMIT_SECONDS), ssa_client.UnavailableError)
        return f"an error after {since(start)}, and the work dropped after {dropped.result()}"


def wait_for_no_jobs(daemon):
    wait_until(lambda: time.sleep(0.2) or not daemon.metric("ssa_jobs"), "the work is dropped")


def a_step_falls_back_and_catches_up():
    with rig() as (daemon, relay, ssa):
        run = ssa.experiment("run", write_spec(daemon.directory, COUNTER), seed=1, fallback=True)
        run.step(key=0, time=0, cells=["a"], target=1000)
        start = silence(relay)
        away = daemon.later(run.step, key=1, time=1, cells=["a"], target=1000)
        assert away.result(2 * LIMIT_SECONDS).offline
        seconds = since(start)
        relay.come_back()
        start = time.monotonic()
        assert run.step(key=2, time=2, cells=["a"]).step == 2
        return f"the fallback after {seconds}, and caught up {since(start)} after the link's return"


def a_first_connection_fails():
    with rig() as (_, relay, _), pytest.raises(ssa_client.UnavailableError):
        relay.go_silent()
        start = time.monotonic()
        try:
            ssa_client.connect(relay.address)
        finally:
            seconds = since(start)
    return f"an error after {seconds}"


def a_fleet_leaves_a_silent_daemon(*, with_its_worker=False):
    with rig() as (lost, relay, _), rig() as (spare, _, _), running_cluster() as cluster:
        spare.hold.unlink()
        (worker,) = cluster.add_workers(relay.address)
        with ssa_client.connect_fleet(cluster.address) as fleet:
            call = lost.later(fleet.load(BIRTH_DEATH.encode()).ensemble, **CALL)
            wait_until(lambda: time.sleep(0.2) or lost.metric("ssa_jobs"), "a part runs")
            cluster.add_workers(spare.address)
            start = silence(relay)
            if with_its_worker:
                worker.send_signal(signal.SIGSTOP)
            assert call.result(2 * LIMIT_SECONDS).trajectories == CALL["trajectories"]
            return f"the result from another node after {since(start)}"


def a_fleet_leaves_a_silent_node():
    return a_fleet_leaves_a_silent_daemon(with_its_worker=True)


def a_fleet_notices_a_silent_scheduler():
    with rig() as (daemon, _, _), running_cluster() as cluster:
        cluster.add_workers(daemon.address)
        with (
            Relay(cluster.address.removeprefix("tcp://")) as relay,
            ssa_client.connect_fleet(f"tcp://{relay.address}") as fleet,
        ):
            call = daemon.later(fleet.load(BIRTH_DEATH.encode()).ensemble, **CALL)
            start = silence(relay)
            assert isinstance(call.exception(2 * LIMIT_SECONDS), ssa_client.UnavailableError)
            return f"an error after {since(start)}"


def healthy_calls_are_not_cut(python=sys.executable):
    with rig(python) as (daemon, relay, ssa), ssa_client.connect(relay.address) as idle:
        gene, pauses = ssa.load(BIRTH_DEATH.encode()), iter([40])
        with ssa_client.connect(relay.address) as other:
            slow = other.load(BIRTH_DEATH.encode())
            calls = [
                daemon.later(gene.ensemble, **CALL),
                daemon.later(slow.ensemble, **CALL, progress=lambda _: time.sleep(next(pauses, 0))),
            ]
            daemon.wait_for_jobs(2)
            time.sleep(arguments.seconds)
            daemon.hold.unlink()
            seconds = min(call.result(LIMIT_SECONDS).compute_seconds for call in calls)
        idle.info()
        assert seconds >= arguments.seconds - 1
        assert relay.connections == 3, "a client had to connect again"
        return f"a call and a stream of {seconds:.0f} s, and an idle client, kept their connections"


def the_released_daemon_bears_the_pings():
    with tempfile.TemporaryDirectory() as folder:
        return healthy_calls_are_not_cut(check_out(COMMITS[0], Path(folder)).python)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seconds", type=float, default=185, help="of a healthy call")
parser.add_argument("--only", default="", help="a part of the checks' names")
arguments = parser.parse_args()
checks = [
    healthy_calls_are_not_cut,
    the_released_daemon_bears_the_pings,
    a_call_is_retried,
    a_stream_is_retried,
    both_ends_give_up,
    a_step_falls_back_and_catches_up,
    a_first_connection_fails,
    a_fleet_leaves_a_silent_daemon,
    a_fleet_leaves_a_silent_node,
    a_fleet_notices_a_silent_scheduler,
]
os.environ["DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL"] = "12s"  # as in the manual
print(f"grpcio {grpc.__version__}", flush=True)
with tempfile.TemporaryDirectory() as CACHE, ThreadPoolExecutor(len(checks)) as threads:
    running = {}
    for check in checks:
        if arguments.only in check.__name__:
            running[check.__name__.replace("_", " ")] = threads.submit(check)
            time.sleep(3)  # so that they do not all start processes at once
    for name, outcome in running.items():
        error = outcome.exception()
        print(f"{name}: {f'FAILED with {error!r}' if error else outcome.result()}", flush=True)
    for outcome in running.values():
        outcome.result()
