"""How well each controller steers the same kind of cells. Cells are independent samples."""

from __future__ import annotations

import math
import multiprocessing
import signal
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from multiprocessing.pool import MapResult

import numpy as np

from ssa_bench.bench import Bench
from ssa_bench.control.cells import Floats
from ssa_bench.control.controllers import DaemonPlanner, FilteredRatePlanner, bang_bang
from ssa_bench.control.rate_equations import RatePlanner
from ssa_bench.control.scenarios import BALANCING, BRINK, TRACKING, Scenario, shipped_spec
from ssa_bench.machine import usable_cores
from ssa_bench.results import Measurement, Result, at_most

_SCENARIOS = {"tracking": TRACKING, "balancing": BALANCING, "brink": BRINK}
_BUDGET_SECONDS, _THREADS = 0.25, 2
_ARMS = {
    "bang_bang": "green while the reading is below the next target",
    "rates": "the rate equations, aimed at the target",
    "rates_band": "the rate equations, aimed at the band",
    "daemon": "the default search, without a budget",
    "daemon_in_budget": f"the default search in {_BUDGET_SECONDS} s on two threads",
}
_Trial = tuple[Floats, Counter[str], dict[str, str]]
"""One seed's errors, the statuses of its decisions, and the device that made them."""


@dataclass(frozen=True)
class Estimate:
    value: float
    influences: Floats
    """To first order, the value's error is the mean of these, one for each cell."""

    @property
    def standard_error(self) -> float:
        return float(self.influences.std(ddof=1) / math.sqrt(len(self.influences)))

    def less(self, other: Estimate) -> Estimate:
        return Estimate(self.value - other.value, self.influences - other.influences)

    def over(self, other: Estimate) -> Estimate:
        ratio = self.value / other.value
        return Estimate(ratio, (self.influences - ratio * other.influences) / other.value)


def rms(errors: Floats) -> Estimate:
    squares = (errors**2).mean(axis=1)
    value = math.sqrt(squares.mean())
    return Estimate(value, squares / (2 * value))


def percent_within(errors: Floats, band: float) -> Estimate:
    percents = 100 * (np.abs(errors) <= band).mean(axis=1)
    return Estimate(float(percents.mean()), percents)


def measure(bench: Bench) -> Iterator[Result]:
    """Starts every trial at once, each with a daemon and two cores to itself as they come free."""
    if not (names := [name for name in _SCENARIOS if bench.selects(f"control.quality.{name}")]):
        return
    seeds = [1] if bench.options.quick else range(1, 1 + bench.pace.repeats)
    apart = Bench(bench.options, bench.scratch, print, settings=bench.settings)
    with multiprocessing.get_context("spawn").Pool(max(1, usable_cores() // _THREADS)) as pool:
        trials: dict[str, dict[str, MapResult[_Trial]]] = {name: {} for name in names}
        for name, arm in product(names, _ARMS):
            if _SCENARIOS[name].band or arm != "rates_band":
                trials[name][arm] = pool.map_async(partial(_trial, apart, name, arm), seeds, 1)
        for name in names:
            yield from bench.step(f"control.quality.{name}", _compare, bench, name, trials[name])
        pool.close()
        pool.join()  # or a worker that is already leaving would be told to, and complain


def _scenario(bench: Bench, name: str) -> Scenario:
    full = _SCENARIOS[name]
    return replace(full, cells=8, until=720) if bench.options.quick else full


def _trial(bench: Bench, name: str, arm: str, seed: int) -> _Trial:
    """Every arm starts from the same cells."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that the daemon is stopped
    scenario = _scenario(bench, name)
    if arm == "bang_bang":
        return scenario.errors(bang_bang, seed), Counter(), {}
    backend = bench.best_backend() if arm == "daemon" else "cpu"
    with bench.fresh_daemon(backend, settings={"cpu_threads": _THREADS}) as daemon:
        run = daemon.client.experiment("quality", shipped_spec(scenario.strain).encode(), seed=seed)
        if arm.startswith("daemon"):
            ours = DaemonPlanner(run, None if arm == "daemon" else _BUDGET_SECONDS)
            return scenario.errors(ours, seed), ours.statuses, bench.devices
        band = scenario.band if arm == "rates_band" else None
        planner = RatePlanner(scenario.strain, scenario.cells, scenario.horizon, band)
        return scenario.errors(FilteredRatePlanner(run, planner), seed), Counter(), bench.devices


def _compare(
    bench: Bench, name: str, trials: dict[str, MapResult[_Trial]]
) -> Iterator[Measurement]:
    scenario, scores = _scenario(bench, name), {}
    span = f"the noise-free signal from minute {scenario.settling} to {scenario.until}"
    for arm, pending in trials.items():
        runs, statuses, devices = zip(*pending.get(), strict=True)
        bench.devices = devices[0] | bench.devices
        errors, method = np.vstack(runs), f"{_ARMS[arm]}; {span}"
        counts = dict(sum(statuses, Counter[str]()))
        details = {"cells": len(errors), "mean_error": float(errors.mean()), "decisions": counts}
        if scenario.band:
            scores[arm] = percent_within(errors, scenario.band)
            yield measured(f"{arm}.in_band", scores[arm], "%", method, **details)
        else:
            scores[arm] = rms(errors)
            yield measured(f"{arm}.rms_error", scores[arm], "a.u.", method, **details)
        if scenario.band and arm.startswith("daemon"):
            rival = max(("rates", "rates_band"), key=lambda each: scores[each].value)
            method = f"its time in the band less that of `{rival}`, the better rate planner"
            lead = scores[arm].less(scores[rival])
            yield measured(f"{arm}.lead_over_rates", lead, "points", method)
        elif not scenario.band and arm != "bang_bang":
            ratio = scores[arm].over(scores["bang_bang"])
            found = measured(f"{arm}.over_bang_bang", ratio, "times", "of the RMS errors")
            yield replace(found, target=at_most(0.65) if arm.startswith("daemon") else None)


def measured(name: str, estimate: Estimate, unit: str, method: str, **more: object) -> Measurement:
    details = {"standard_error": estimate.standard_error, **more}
    return Measurement(name, estimate.value, unit, method, None, details)
