from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from ssa_bench.bench import Bench
from ssa_bench.peers.comparison import beside_peer
from ssa_bench.results import Measurement, Result, at_most
from ssa_bench.suites.gpu import on_h100
from ssa_bench.timing import Simulator, race
from ssa_bench.workloads import Workload, lattice, ring, through_daemon

_PUBLISHED = {
    "gardner2000_toggle.xml": 69,
    "elowitz2000_repressilator.xml": 86,
    "vilar2006_tgfbeta.xml": 224,
    "vilar2002_oscillator.xml": 3.5,
    "multistate.net": 11,
    "proctor2008_p53.xml": 1700,
    "karapetyan2016_atc.xml": 15,
    "proctor2005_chaperones.xml": 0.52,
    "besozzi2012_ras.xml": 1.6,
    "tang2010_polyq.xml": 5200,
    "multisite2.net": 0.16,
    "proctor2010_uchl1.xml": 157,
    "egfr_net.net": 0.059,
    "BCR.net": 0.008,
}
"""Each with its end time."""
_H100_RATES = {"multisite2": 2e10, "proctor2010_uchl1": 8e9, "egfr_net": 5e9, "BCR": 1.5e9}
_H100_MEAN, _H100_UNEVEN = 5e10, 2e11
_SLOW_TO_COMPILE = {"multisite2", "egfr_net", "BCR"}
"""For bngsim, which takes minutes."""

_BUSY = {
    "ring": Workload("ring", 1, 11, text=ring(256, 100), is_one_species=True),
    "lattice": Workload("lattice", 5, 11, text=lattice(18), is_one_species=True),
}
"""Large networks with no idle species, unlike the published ones."""

_PLAIN = "=> X; 100\nX => ; X\nX = 100\n"
_AWKWARD = {
    "large_count": ("A => ; 1e-12*A\nA = 1e8", 2),
    "event_on_state": ("at X > 110: N = N + 1\nN = 0", 1.5),
    "sine_of_a_species": ("=> Y; 1 + sin(X)\nY = 0", 3),
}
"""What each adds to the plain model, and how many times slower that may make it."""
_UNEVEN = Workload("uneven", 200, 11, text="X => 2 X; X\nX => ; X\nX = 10", is_one_species=True)

_SMALL_MODEL_TRAJECTORIES = 2**19
_FEWEST_ON_A_GPU, _MOST_ON_A_GPU = 2**15, 2**22
_SECONDS_ON_A_GPU = 0.05


def suite(bench: Bench) -> Iterator[Result]:
    """Fourteen published models, busy large ones and awkward small ones, on the GPU and a core."""
    for backend, measure in (("cuda", _on_gpu), ("cpu", _on_one_core)):
        yield from _with_mean(bench, backend, measure)
        for name in _BUSY:
            yield from bench.step(f"models.{backend}.{name}", measure, bench, name)
        yield from bench.step(f"models.{backend}.small", _small, bench, backend)
    for peer in ("rebop", "bngsim"):
        yield from _with_mean(bench, peer, partial(_beside, peer), f"over_{peer}")


def _with_mean(
    bench: Bench,
    part: str,
    measure: Callable[[Bench, str], Iterator[Measurement]],
    figure: str = "rate",
) -> Iterator[Result]:
    """Each published model, and then the geometric mean of a figure, if all of them gave it."""
    found = []
    for file in _PUBLISHED:
        for result in bench.step(f"models.{part}.{Path(file).stem}", measure, bench, file):
            if isinstance(result, Measurement) and result.name.endswith(f".{figure}"):
                found.append(result)
            yield result
    if len(found) == len(_PUBLISHED):
        yield Measurement(
            f"models.{part}.geometric_mean",
            statistics.geometric_mean(each.value for each in found),
            found[0].unit,
            f"of the {len(found)} published models",
            on_h100(bench.daemon("cuda"), _H100_MEAN) if part == "cuda" else None,
        )


def _workload(bench: Bench, file: str) -> Workload:
    if (workload := _BUSY.get(file)) is None:
        path = bench.model_file(file)
        workload = Workload(path.stem, _PUBLISHED[file], 11, path, is_one_species=True)
    return workload.shortened(4 if bench.options.quick else 1)


def _on_gpu(bench: Bench, file: str) -> Iterator[Measurement]:
    daemon, workload = bench.daemon("cuda"), _workload(bench, file)
    simulate = through_daemon(daemon.client, workload)
    sample = race({file: simulate}, bench.pace, _size_on_gpu(simulate))[file]
    method = f"{workload}; median of warm calls of {sample.runs[0].trajectories:,} trajectories"
    target = on_h100(daemon, _H100_RATES[workload.name]) if workload.name in _H100_RATES else None
    yield Measurement("rate", sample.rate(), "events/s", method, target, sample.details)


def _size_on_gpu(simulate: Simulator) -> int:
    """The first that is long beside a call's own cost."""
    size = _FEWEST_ON_A_GPU
    simulate(1, 0)
    while simulate(size, 0).seconds < _SECONDS_ON_A_GPU and size < _MOST_ON_A_GPU:
        size *= 2
    return size


def _on_one_core(bench: Bench, file: str) -> Iterator[Measurement]:
    daemon, workload = bench.daemon("cpu", threads=1), _workload(bench, file)
    sample = race({file: _warm(through_daemon(daemon.client, workload))}, bench.pace)[file]
    method = f"{workload}; {daemon.description}, one worker; median of warm calls"
    yield Measurement("rate", sample.rate(), "events/s", method, details=sample.details)


def _beside(peer: str, bench: Bench, file: str) -> Iterator[Measurement]:
    daemon, workload = bench.daemon("cpu", threads=1), _workload(bench, file)
    return beside_peer(
        bench, daemon, workload, peer, compiles=workload.name not in _SLOW_TO_COMPILE
    )


def _warm(simulate: Simulator) -> Simulator:
    simulate(1, 0)
    return simulate


def _small(bench: Bench, backend: str) -> Iterator[Measurement]:
    daemon = bench.daemon(backend, threads=1 if backend == "cpu" else None)
    texts = {"plain": _PLAIN} | {name: _PLAIN + part for name, (part, _) in _AWKWARD.items()}
    workloads = [
        Workload(name, 50, 11, text=text, is_one_species=True) for name, text in texts.items()
    ]
    workloads.append(_UNEVEN)
    simulators = {each.name: _warm(through_daemon(daemon.client, each)) for each in workloads}
    samples = race(simulators, bench.pace, _SMALL_MODEL_TRAJECTORIES if backend == "cuda" else None)
    for workload in workloads:
        name, sample = workload.name, samples[workload.name]
        method = f"{workload}; median of warm calls, in turns"
        target = on_h100(daemon, _H100_UNEVEN) if workload is _UNEVEN else None
        yield Measurement(f"{name}.rate", sample.rate(), "events/s", method, target, sample.details)
        if name in _AWKWARD:
            cost, method = (
                samples["plain"].rate() / sample.rate(),
                "the plain model's rate over its",
            )
            yield Measurement(f"{name}.slowdown", cost, "times", method, at_most(_AWKWARD[name][1]))
