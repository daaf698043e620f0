from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ssa_bench import cap
from ssa_bench.bench import Bench
from ssa_bench.results import Measurement, Result, at_most
from ssa_bench.workloads import GENE, through_daemon


def suite(bench: Bench) -> Iterator[Result]:
    """The daemon's resident memory on the CPU, as an ensemble grows, and under a cap."""
    yield from bench.step("memory.gene", _growth, bench)
    yield from bench.step("memory.cap.snapshot", cap.snapshot, bench)
    yield from bench.step("memory.cap.tallies", cap.tallies, bench)
    yield from bench.step("memory.cap.all_at_once", cap.all_at_once, bench)


def _growth(bench: Bench) -> Iterator[Measurement]:
    workload = replace(GENE, points=101)
    peaks = []
    simulate = through_daemon((daemon := bench.daemon("cpu")).client, workload)
    for exponent in (4, 5) if bench.options.quick else (5, 6, 7):
        peaks.append(daemon.peak_megabytes(partial(simulate, 10**exponent, exponent)))
        method = f"{workload}; the most resident memory up to the end of the call"
        details = {"trajectories": 10**exponent, "workers": daemon.workers}
        yield Measurement(f"peak_at_1e{exponent}", peaks[-1], "MB", method, at_most(250), details)
    method = "the peak of the largest ensemble over that of the smallest"
    yield Measurement("growth", peaks[-1] / peaks[0], "times", method, at_most(1.1))
