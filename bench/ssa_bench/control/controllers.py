"""The controllers that are compared. Each sees only the readings and the targets."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from ssa_bench.control.cells import Floats
from ssa_bench.control.rate_equations import RatePlanner
from ssa_client import Decision, Experiment


def bang_bang(_: int, readings: Floats, targets: Floats) -> Floats:
    return (readings < targets[:, 0]).astype(np.float64)


def _step(run: Experiment, time: int, readings: Floats, **more: Any) -> Decision:
    cells = range(len(readings))
    return run.step(key=time, time=time, cells=cells, measured={"gfp": readings}, **more)


class DaemonPlanner:
    """The product: it filters and plans."""

    def __init__(self, experiment: Experiment, budget: float | None = None) -> None:
        self.statuses: Counter[str] = Counter()
        self._experiment, self._budget = experiment, budget

    def __call__(self, time: int, readings: Floats, targets: Floats) -> Floats:
        decision = _step(self._experiment, time, readings, target=targets, budget=self._budget)
        self.statuses.update(decision.status.tolist())
        return decision.action["light"]


class FilteredRatePlanner:
    """The product only filters, and the rate equations start from its means."""

    def __init__(self, experiment: Experiment, planner: RatePlanner) -> None:
        self._experiment, self._planner = experiment, planner
        self._applied: dict[str, object] = {}

    def __call__(self, time: int, readings: Floats, targets: Floats) -> Floats:
        mean = _step(self._experiment, time, readings, applied=self._applied).mean
        absent = np.zeros(len(readings))  # the bistable strain has no E
        light = self._planner.decide(np.array([mean.get(name, absent) for name in "EHF"]), targets)
        self._applied = {"light": [{time: value} for value in light.tolist()]}
        return light
