from __future__ import annotations

import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from ssa_bench.bench import Bench
from ssa_bench.machine import require_two_cores
from ssa_bench.peers.comparison import beside_peer
from ssa_bench.results import Measurement, Result, UnmeasurableError, at_least
from ssa_bench.timing import size_for, take_turns
from ssa_bench.workloads import ISOMERIZATION, VILAR, Workload, through_daemon


def suite(bench: Bench) -> Iterator[Result]:
    """One core beside rebop, and two cores beside two independent daemons."""
    workloads = [
        each.shortened(10 if bench.options.quick else 1) for each in (ISOMERIZATION, VILAR)
    ]
    for part, measure in (("one_core", _one_core), ("avx2", _avx2), ("two_cores", _two_cores)):
        for workload in workloads:
            yield from bench.step(f"cpu.{part}.{workload.name}", measure, bench, workload)


def _one_core(bench: Bench, workload: Workload, isa: str | None = None) -> Iterator[Measurement]:
    return beside_peer(bench, bench.daemon("cpu", 1, isa), workload, "rebop", at_least(13))


def _avx2(bench: Bench, workload: Workload) -> Iterator[Measurement]:
    if "AVX-512" not in bench.daemon("cpu", 1).description:
        raise UnmeasurableError("AVX2 is measured apart only where the best set is AVX-512")
    return _one_core(bench, workload, "avx2")


def _two_cores(bench: Bench, workload: Workload) -> Iterator[Measurement]:
    require_two_cores()
    both = through_daemon(bench.daemon("cpu", 2).client, workload)
    with (
        bench.fresh_daemon("cpu", settings={"cpu_threads": 1}) as second,
        ThreadPoolExecutor(2) as pool,
    ):
        pair = [through_daemon(each.client, workload) for each in (bench.daemon("cpu", 1), second)]
        size = size_for(pair[0], 2 * bench.pace.run_seconds)

        def together(seed: int) -> float:
            return both(2 * size, seed).rate

        def apart(seed: int) -> float:
            return sum(pool.map(lambda simulate: simulate(size, seed).rate, pair))

        for warm_up in (together, apart):
            warm_up(0)
        rates = take_turns({"together": together, "apart": apart}, bench.pace)

    ours, ideal = (statistics.median(each) for each in rates.values())
    details = {"trajectories": 2 * size, "rates": rates}
    method = f"{workload}; one daemon with two threads; median of warm calls"
    yield Measurement("rate", ours, "events/s", method, details=details)
    method = "that rate, against the sum of two one-thread daemons that run at once"
    yield Measurement("efficiency", 100 * ours / ideal, "%", method, at_least(90))
