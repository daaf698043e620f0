from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import grpc
import numpy as np

from ssa_bench.bench import Bench
from ssa_bench.peers.comparison import beside_peer
from ssa_bench.results import Measurement, Result, Target, at_least, at_most
from ssa_bench.timing import seconds_of, take_turns
from ssa_bench.workloads import GENE, VILAR, through_daemon
from ssa_proto.simulation_pb2 import PingRequest
from ssa_proto.simulation_pb2_grpc import SimulationServiceStub

# What the console script does, whether or not it is installed.
_CLIENT = (sys.executable, "-m", "ssa_client")
_WARM_UP_CALLS = 50


def suite(bench: Bench) -> Iterator[Result]:
    """The latency of small requests, of the command line, and of loading a model."""
    yield from bench.step("calls.gene_1000", _beside_bioscrape, bench)
    yield from bench.step("calls.gene_8", _beside_ping, bench)
    yield from bench.step("calls.command", _command, bench)
    for backend in ("cpu", "cuda"):
        yield from bench.step(f"calls.load.{backend}", _load, bench, backend)


def _beside_bioscrape(bench: Bench) -> Iterator[Measurement]:
    daemon, pace = bench.daemon("cpu"), replace(bench.pace, repeats=4 * bench.pace.repeats)
    target = at_least(15)
    return beside_peer(bench, daemon, GENE, "bioscrape", target, trajectories=1000, pace=pace)


def _beside_ping(bench: Bench) -> Iterator[Measurement]:
    client = bench.daemon("cpu").client
    simulate = through_daemon(client, GENE)
    with grpc.insecure_channel(client.address, [("grpc.enable_http_proxy", 0)]) as channel:
        ping = partial(SimulationServiceStub(channel).Ping, PingRequest())
        calls = {
            "ping": lambda _: seconds_of(ping),
            "ensemble": lambda seed: simulate(8, seed).seconds,
        }
        take_turns(calls, replace(bench.pace, repeats=_WARM_UP_CALLS))
        seconds = take_turns(calls, replace(bench.pace, repeats=400 * bench.pace.repeats))
    ensemble = _median("time", seconds["ensemble"], f"{GENE}, 8 trajectories, on the CPU")
    empty = _median(
        "ping_time", seconds["ping"], "an empty call to the same daemon, by a bare stub"
    )
    yield from (ensemble, empty)
    method = "the ratio of the two medians, which were measured in turns"
    yield Measurement("over_ping", ensemble.value / empty.value, "times", method, at_most(2))


def _command(bench: Bench) -> Iterator[Measurement]:
    command = [*_CLIENT, "--address", bench.daemon("cpu").client.address, "ensemble", "gene"]

    # An installed package has its bytecode, which a checkout may have been told not to write.
    cached = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(bench.scratch / "bytecode")}

    def run() -> None:
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | cached)
        if done.returncode:
            raise RuntimeError(done.stderr)

    run()
    pace = replace(bench.pace, repeats=2 * bench.pace.repeats)
    seconds = take_turns({"run": lambda _: seconds_of(run)}, pace)["run"]
    method = "the whole process of `ssa-client ensemble gene`, against a running daemon"
    yield _median("time", seconds, method, at_most(400))


def _load(bench: Bench, backend: str) -> Iterator[Measurement]:
    def load(cache_dir: Path) -> float:
        with bench.fresh_daemon(backend, cache_dir=cache_dir) as daemon:
            return seconds_of(partial(daemon.client.load, VILAR.content))

    def twice(_: int) -> tuple[float, float]:
        empty = Path(tempfile.mkdtemp(dir=bench.scratch))
        return load(empty), load(empty)

    cold, cached = zip(*take_turns({"load": twice}, bench.pace)["load"], strict=True)
    method = f"the first load of {VILAR.name} by a new daemon"
    yield _median("cold_time", cold, f"{method}, with an empty cache", at_most(2000))
    yield _median("cached_time", cached, f"{method}, from the disk cache", at_most(300))


def _median(
    name: str, seconds: Sequence[float], method: str, target: Target | None = None
) -> Measurement:
    times = [1000 * each for each in seconds]
    details = {"calls": len(times), "least": min(times), "p99": float(np.percentile(times, 99))}
    return Measurement(name, statistics.median(times), "ms", f"{method}; median", target, details)
