from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ssa_bench.bench import Bench
from ssa_bench.peers.comparison import beside_peer
from ssa_bench.results import Measurement, Result, at_least, at_most
from ssa_bench.suites.gpu import on_h100
from ssa_bench.timing import Sample, seconds_of
from ssa_bench.workloads import EnoughError, Workload, through_daemon
from ssa_client import Model, Progress


@dataclass(frozen=True)
class _Network:
    name: str
    until: float
    over_bngsim: float
    h100_rate: float | None = None
    bngsim_compiles: bool = False
    """Its default, which takes minutes on the large ones."""


_NETWORKS = (
    _Network("multistate", 100, over_bngsim=8, bngsim_compiles=True),
    _Network("multisite2", 10, over_bngsim=2, h100_rate=1e9),
    _Network("egfr_net", 1, over_bngsim=2, h100_rate=2e8),
    _Network("BCR", 0.1, over_bngsim=2),
)
_LARGEST = "fceri_gamma2"
_SATURATING_TRAJECTORIES = 2**24
_WHOLE_TRAJECTORIES = 2**15
"""About what an H100 runs at once. Fewer take nearly as long."""
_WINDOW_REPORTS = 4


def suite(bench: Bench) -> Iterator[Result]:
    """Published BioNetGen networks: one core beside bngsim, the GPU, and loading the largest."""
    for network in _NETWORKS:
        yield from bench.step(f"networks.cuda.{network.name}", _on_gpu, bench, network)
    for network in _NETWORKS:
        yield from bench.step(f"networks.cpu.{network.name}", _on_one_core, bench, network)
    yield from bench.step(f"networks.load.{_LARGEST}", _load_largest, bench)


def _workload(bench: Bench, network: _Network) -> Workload:
    return Workload(network.name, network.until, 11, bench.model_file(f"{network.name}.net"))


def _on_one_core(bench: Bench, network: _Network) -> Iterator[Measurement]:
    workload = _workload(bench, network).shortened(10 if bench.options.quick else 1)
    daemon, target = bench.daemon("cpu", threads=1), at_least(network.over_bngsim)
    return beside_peer(bench, daemon, workload, "bngsim", target, compiles=network.bngsim_compiles)


def _on_gpu(bench: Bench, network: _Network) -> Iterator[Measurement]:
    workload, daemon = _workload(bench, network), bench.daemon("cuda")
    first, last = _window(daemon.client.load(workload.content), workload)
    seconds = last.elapsed_seconds - first.elapsed_seconds
    saturated = (last.events - first.events) / seconds
    yield Measurement(
        "saturated_rate",
        saturated,
        "events/s",
        f"{workload}; between progress reports early in an ensemble that fills the device, "
        "which is then cancelled",
        details={"seconds": seconds},
    )
    if network.h100_rate:
        trajectories = _WHOLE_TRAJECTORIES // (8 if bench.options.quick else 1)
        whole = Sample([through_daemon(daemon.client, workload)(trajectories, 1)])
        method = f"{workload}; one warm call of {trajectories:,} trajectories"
        target = on_h100(daemon, network.h100_rate)
        yield Measurement("rate", whole.rate(), "events/s", method, target, whole.details)


def _window(model: Model, workload: Workload) -> tuple[Progress, Progress]:
    """Enough trajectories to fill a GPU may take minutes to finish, so they are only watched."""
    reports: list[Progress] = []

    def note(report: Progress) -> None:
        if report.events > (reports[-1].events if reports else 0):
            reports.append(report)
        if len(reports) > _WINDOW_REPORTS:
            raise EnoughError

    with suppress(EnoughError):
        model.ensemble(
            until=workload.until,
            points=workload.points,
            trajectories=_SATURATING_TRAJECTORIES,
            seed=0,
            progress=note,
            timeout=30,
        )
    return reports[0], reports[-1]


def _load_largest(bench: Bench) -> Iterator[Measurement]:
    path = bench.model_file(f"{_LARGEST}.net")
    empty = Path(tempfile.mkdtemp(dir=bench.scratch))
    taken: list[float] = []
    with bench.fresh_daemon("cpu", cache_dir=empty) as daemon:
        peak = daemon.peak_megabytes(
            lambda: taken.append(seconds_of(lambda: daemon.client.load(path)))
        )
    yield Measurement("time", taken[0], "s", "one load, with an empty cache", at_most(20))
    method = "the most resident memory of the daemon and its children together, sampled"
    yield Measurement("peak_memory", peak, "MB", method, at_most(1000))
