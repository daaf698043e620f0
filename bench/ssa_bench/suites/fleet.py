from __future__ import annotations

import importlib.util
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import ssa_client
from ssa_bench.bench import Bench
from ssa_bench.cluster import running_cluster
from ssa_bench.machine import require_two_cores
from ssa_bench.results import Measurement, Result, UnmeasurableError, at_least
from ssa_bench.timing import Run, size_for
from ssa_bench.workloads import GENE, through_daemon

_JOB_SECONDS, _QUICK_JOB_SECONDS = 30, 3


def suite(bench: Bench) -> Iterator[Result]:
    """Two one-core nodes under Dask, beside two independent daemons."""
    yield from bench.step("fleet.two_nodes", _two_nodes, bench)


def _two_nodes(bench: Bench) -> Iterator[Measurement]:
    require_two_cores()
    if importlib.util.find_spec("distributed") is None:
        raise UnmeasurableError("Dask is not installed: it comes with the extra `fleet`")
    seconds = _QUICK_JOB_SECONDS if bench.options.quick else _JOB_SECONDS
    with (
        bench.fresh_daemon("cpu", settings={"cpu_threads": 1}) as second,
        ThreadPoolExecutor(2) as pool,
    ):
        daemons = (bench.daemon("cpu", 1), second)
        pair = [through_daemon(each.client, GENE) for each in daemons]

        def apart(size: int, seed: int) -> list[Run]:
            return list(pool.map(lambda simulate: simulate(size, seed), pair))

        trial = apart(size_for(pair[0], bench.pace.run_seconds), 0)[0]
        size = round(trial.trajectories * seconds / trial.seconds)
        # Half before and half after, so that a drift in speed affects both sides.
        runs = apart(size // 2, 1)
        with running_cluster() as cluster:
            cluster.add_workers(*(each.client.address for each in daemons))
            with ssa_client.connect_fleet(cluster.address) as fleet:
                simulate = through_daemon(fleet, GENE)
                simulate(trial.trajectories, 0)
                spread = simulate(2 * size, 2)
        runs += apart(size // 2, 3)

    rates = [run.rate for run in runs]
    ours, ideal = spread.rate, sum(rates) / 2
    details = {"trajectories": 2 * size, "seconds": spread.seconds, "independent_rates": rates}
    method = f"{GENE}; one warm call of about {seconds} s; Dask runs on this machine too"
    yield Measurement("rate", ours, "events/s", method, details=details)
    method = "that rate, against the sum of the same two daemons when each has its own caller"
    yield Measurement("efficiency", 100 * ours / ideal, "%", method, at_least(85))
