"""A real scheduler, three workers and three daemons, beside one daemon."""

import asyncio
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import distributed
import numpy as np
import pytest

import ssa_client
from ssa_bench.cluster import running_cluster
from ssa_client import Scenario, connect_fleet
from ssa_client.cli import main
from ssa_proto import simulation_pb2 as pb
from tests.support.daemon import wait_until
from tests.support.experiments import CONTROL, MODEL, busy_frame, write_spec

pytestmark = pytest.mark.long

PLANT = MODEL.encode()
EVERYTHING = {
    "until": 4,
    "points": 5,
    "seed": 7,
    "first_index": 2**40,
    "species": ["X", "X/7 - k"],
    "quantiles": [0, 0.07, 0.5, 1],
    "histograms": {"X": [5, 10, 20]},
    "thresholds": {"X": [8, 15]},
    "inputs": {"u": {0: 1, 3: 0.5}},
}
SLOW = {**EVERYTHING, "set": {"k": 20_000}, "trajectories": 3000}
ENDLESS = {**SLOW, "trajectories": 10**9}
OTHER_NUMERICS = (
    "import ssa_kernels.version as v, ssa_kernels as k, ssa_kernels.tasks.ensemble.summary as s\n"
    "v.NUMERICS_VERSION = k.NUMERICS_VERSION = s.NUMERICS_VERSION = 999\n"
    "import ssa_daemon.__main__"
)


def bits(result):
    reply = type(result._reply)()
    reply.CopyFrom(result._reply)
    for field in ("queue_seconds", "compute_seconds", "request_id", "estimated_joules"):
        reply.ClearField(field)
    for field in ("backends", "stream"):
        reply.ClearField(field)
    arrays = [*result.raw.values(), *result.final_states.values(), *result.sweep.values()]
    return reply.SerializeToString(), [(each.shape, each.tobytes()) for each in arrays]


def calls(daemon, method):
    return daemon.metric("ssa_requests_total", method=method, code="OK")


def batch_queue(daemon):
    (queue,) = (each for each in daemon.info().queues if each.priority == pb.PRIORITY_BATCH)
    return queue


@contextmanager
def occupied(daemon, count=1, priority=pb.PRIORITY_CONTROL):
    """Endless jobs. At control priority they hold up a node's parts, so that no test is a race."""
    model = daemon.load(MODEL)
    endless = {"times": [1e15], "overrides": [{"name": "u", "values": [1]}], "max_events": 2**62}
    daemon.wait_for_jobs(0)
    others = [daemon.begin(model, **endless, priority=priority) for _ in range(count)]

    def release():
        for each in others:
            each.cancel()

    try:
        daemon.wait_for_jobs(count)
        yield release
    finally:
        release()


@contextmanager
def job_held_on_every_node(nodes, model, **options):
    """Yields its future and a release for each node, once each has a part."""
    with ThreadPoolExecutor(1) as pool, ExitStack() as stack:
        releases = [stack.enter_context(occupied(each)) for each in nodes.daemons]
        running = pool.submit(model.ensemble, **SLOW, **options)
        wait_until(lambda: all(batch_queue(d).jobs for d in nodes.daemons), "each has a part")
        yield running, releases


@pytest.fixture
def both(ssa, fleet):
    return ssa.load(PLANT), fleet.load(PLANT)


@pytest.fixture(scope="module")
def slow_bits(daemon):
    with ssa_client.connect(daemon.address) as ssa:
        return bits(ssa.load(PLANT).ensemble(**SLOW))


@contextmanager
def endless_job(model):
    stop = threading.Event()

    def watch(_):
        if stop.is_set():
            raise InterruptedError

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(model.ensemble, **ENDLESS, progress=watch)
        try:
            yield running
        finally:
            stop.set()
            with suppress(InterruptedError):
                running.result()


@pytest.mark.parametrize(
    "options",
    [
        {"trajectories": 1},
        {"trajectories": 20_000},
        {"trajectories": 3, "sweep": {"k": np.arange(1, 41), "g": [0.1, 1, 2]}, "raw": True},
        {"trajectories": 1, "sweep": {"k": [1, 2, 3]}},
        {
            "scenarios": [Scenario(), Scenario(set={"j": 3}, inputs={"v": {1: 2}}), Scenario()],
            "set": {"j": 5},
            "per_trajectory": {"X": np.arange(150), "g": np.linspace(0, 2, 450).reshape(3, -1)},
            "raw": True,
            "final_states": True,
        },
    ],
)
def test_the_bits_are_one_daemons(both, options):
    one, many = (model.ensemble(**EVERYTHING, **options) for model in both)
    assert bits(many) == bits(one)


def test_continuing_and_describing(both):
    def continued(model):
        options = {"trajectories": 50, "sweep": {"k": [5, 50]}, "final_states": True}
        return model.ensemble(until=9, continue_from=model.ensemble(**EVERYTHING, **options))

    one, many = both
    assert bits(continued(many)) == bits(continued(one))
    assert many.describe().channels == one.describe().channels


def test_a_request_without_a_seed_is_fresh_and_reproducible(both):
    one, many = both
    options = {"until": 2, "set": {"u": 1}, "trajectories": 200}
    first, second = (many.ensemble(**options, stream="mine") for _ in range(2))
    assert first.stream == "mine"
    assert first.seed != second.seed or first.next_index <= second.first_index
    again = one.ensemble(**options, seed=second.seed, first_index=second.first_index)
    assert bits(again) == bits(second)


def test_every_node_works_and_progress_is_reported(nodes, fleet, slow_bits):
    before, reports = [calls(each, "StreamEnsemble") for each in nodes.daemons], []
    with job_held_on_every_node(nodes, fleet.load(PLANT), progress=reports.append) as (running, _):
        wait_until(lambda: reports, "progress is reported")
    result = running.result()
    assert bits(result) == slow_bits
    assert all(calls(d, "StreamEnsemble") > n for d, n in zip(nodes.daemons, before, strict=True))
    fractions = [each.fraction for each in reports]
    assert fractions == sorted(fractions)
    assert fractions[0] < fractions[-1] == 1
    assert (reports[-1].events, result.backend) == (result.events, "cpu")


@pytest.mark.parametrize("victim", ["worker", "daemon"])
def test_the_bits_survive_a_kill(nodes, fleet, slow_bits, victim):
    daemon, worker = nodes.daemons[0], nodes.workers[0]
    other, before = nodes.daemons[1], calls(nodes.daemons[1], "StreamEnsemble")
    with job_held_on_every_node(nodes, fleet.load(PLANT)) as (running, releases):
        releases[1]()
        wait_until(lambda: calls(other, "StreamEnsemble") > before + 1, "midway")
        assert not running.done()
        (worker if victim == "worker" else daemon).kill()
    assert bits(running.result()) == slow_bits
    worker.wait(60)  # one without a daemon leaves by itself
    if victim == "daemon":
        daemon.start()
    (nodes.workers[0],) = nodes.cluster.add_workers(daemon.address)


def test_a_full_queue_delays_a_part_and_keeps_its_worker(nodes, both):
    daemon, (one, many) = nodes.daemons[2], both
    before = daemon.metric("ssa_request_failures_total", reason="busy")
    options = {**SLOW, "trajectories": 500}
    with ThreadPoolExecutor(1) as pool, ExitStack() as stack:
        for other in nodes.daemons[:2]:
            stack.enter_context(occupied(other))
        stack.enter_context(occupied(daemon, batch_queue(daemon).max_jobs, pb.PRIORITY_BATCH))
        running = pool.submit(many.ensemble, **options)
        wait_until(
            lambda: daemon.metric("ssa_request_failures_total", reason="busy") > before, "busy"
        )
    assert bits(running.result()) == bits(one.ensemble(**options))
    assert nodes.workers[2].poll() is None


def test_a_control_loop_on_a_busy_node_meets_its_budget(nodes, fleet, tmp_path):
    daemon = nodes.daemons[1]
    with ssa_client.connect(daemon.address) as ssa:
        run = ssa.experiment("beside", write_spec(tmp_path, CONTROL), seed=1)
        with endless_job(fleet.load(PLANT)) as running:
            wait_until(lambda: batch_queue(daemon).jobs, "the node has a part")
            for number in range(1, 5):
                assert "fallback" not in run.step(**busy_frame(number), budget=2).status
            assert not running.done()
    assert daemon.metric("ssa_experiment_late_steps_total") == 0


def test_a_timeout_stops_the_work_on_every_node(nodes, fleet):
    with pytest.raises(ssa_client.DeadlineError):
        fleet.load(PLANT).ensemble(until=1e15, set={"u": 1}, max_events=2**62, timeout=0.7)
    for daemon in nodes.daemons:
        daemon.wait_for_jobs(0)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"budget": 1}, ssa_client.RequestError, "budget cannot be spread"),
        ({"priority": "control"}, ssa_client.RequestError, "batch priority"),
        ({"set": {"nothing": 1}}, ssa_client.RequestError, "nothing"),
        ({"trajectories": 10**12}, ssa_client.LimitError, "too many trajectories"),
        ({"backend": "cuda"}, ssa_client.DaemonError, "on the worker"),
        ({"sweep": {"u": [1, 1, -1]}}, ssa_client.SimulationError, r"\) of scenario 2,"),
        (
            {"sweep": {"u": [*[1] * 77, -1, 1]}, "trajectories": 1},
            ssa_client.SimulationError,
            r"\) of scenario 77,",
        ),
    ],
)
def test_refusals_name_their_cause(fleet, options, error, words):
    with pytest.raises(error, match=words):
        fleet.load(PLANT).ensemble(until=1, **options)


def test_the_command_needs_no_daemon(nodes, daemon, tmp_path, capsys):
    words = [
        "ensemble",
        "gene",
        "--until",
        "5",
        "--points",
        "3",
        "-n",
        "99",
        "--seed",
        "1",
        "--quantiles",
        "0.5",
        "--format",
        "csv",
    ]
    assert main([*words, "--address", daemon.address]) == 0
    command = [sys.executable, "-c", "from ssa_client.cli import main; exit(main())", *words]
    done = subprocess.run(
        [*command, "--scheduler", nodes.cluster.address],
        env=os.environ | {"SSA_ADDRESS": f"unix:{tmp_path}/none"},
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == capsys.readouterr().out.split(), done.stderr
    assert done.stderr.startswith("99 trajectories")
    assert len(done.stderr.splitlines()) == 1


def test_nodes_of_two_numerics_versions_are_refused(nodes, fleet, start_daemon):
    other = start_daemon(command=(sys.executable, "-c", OTHER_NUMERICS), backend="cpu")
    (worker,) = nodes.cluster.add_workers(other.address)
    try:
        with pytest.raises(ssa_client.DaemonError, match=r"numerics version.*999"):
            fleet.load(PLANT).ensemble(**ENDLESS)
    finally:
        worker.terminate()
        worker.wait()


def test_the_manuals_certificates_and_a_scheduler_that_is_empty_and_then_gone(tmp_path):
    manual = Path(__file__).parents[2] / "docs" / "fleet.md"
    (recipe,) = re.findall(r"```sh\n(key=.*?)```", manual.read_text("utf-8"), re.DOTALL)
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    for folder in (ours, theirs):
        folder.mkdir()
        subprocess.run(["sh", "-ec", recipe], cwd=folder, check=True, capture_output=True)

    def files(folder):
        cert, key = folder / "laptop.pem", folder / "laptop.key"
        return {"tls_ca": ours / "ca.pem", "tls_cert": cert, "tls_key": key}

    flags = ["--tls-ca-file", f"{ours}/ca.pem"]
    flags += ["--tls-cert", f"{ours}/head.pem", "--tls-key", f"{ours}/head.key"]
    with running_cluster(*flags) as cluster:
        with pytest.raises(ssa_client.UnavailableError, match="TLS files"):
            connect_fleet(cluster.address, wait=0, **files(theirs))
        with connect_fleet(cluster.address, wait=1, **files(ours)) as fleet:
            with pytest.raises(ssa_client.UnavailableError, match="has no workers"):
                fleet.load(PLANT)
            cluster.close()
            with pytest.raises(ssa_client.UnavailableError):
                fleet.load(PLANT)
    with pytest.raises(ssa_client.RequestError, match="closed"):
        fleet.load(PLANT)


def test_a_fleet_closes_while_dask_is_closing_it_already(nodes, monkeypatch):
    """As Dask does when it has lost the scheduler."""
    connecting, cancelled, released = (threading.Event() for _ in range(3))
    real_connect = distributed.core.connect

    async def slow_to_cancel(address, **options):
        if address != "unreachable":
            return await real_connect(address, **options)
        connecting.set()
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        cancelled.set()
        await asyncio.to_thread(released.wait)
        raise asyncio.CancelledError

    monkeypatch.setattr(distributed.core, "connect", slow_to_cancel)
    fleet = connect_fleet(nodes.cluster.address, wait=60)
    dask = fleet._cluster.dask
    asyncio.run_coroutine_threadsafe(dask.rpc.connect("unreachable"), dask.loop.asyncio_loop)
    wait_until(connecting.is_set, "a connection is pending")
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(dask.close)
        try:
            wait_until(cancelled.is_set, "Dask has cancelled it")
            fleet.close()
        finally:
            released.set()
        first.result()
    assert dask.status == "closed"
    with pytest.raises(ssa_client.RequestError, match="closed"):
        fleet.load(PLANT)


@pytest.mark.parametrize(
    ("address", "files", "words"),
    [
        ("127.0.0.1:1", {}, "write tls://HOST:PORT"),
        ("tcp://127.0.0.1:1", {"tls_ca": "ca.pem"}, "would not use the TLS files"),
        ("tls://127.0.0.1:1", {}, "give tls_ca"),
    ],
)
def test_a_wrong_address_is_refused_before_connecting(address, files, words):
    with pytest.raises(ssa_client.RequestError, match=words):
        connect_fleet(address, **files)
