"""Sizes runs, repeats them in turns, and takes their medians."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

K = TypeVar("K")
T = TypeVar("T")
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Pace:
    run_seconds: float
    """How long a run should take, where its size is free."""
    repeats: int
    limit_seconds: float
    """No repeat starts that would take a comparison past this."""


FULL = Pace(run_seconds=0.5, repeats=5, limit_seconds=8)
QUICK = Pace(run_seconds=0.1, repeats=3, limit_seconds=1)


@dataclass(frozen=True)
class Run:
    """One timed ensemble, with each species' statistics at its last time."""

    trajectories: int
    seconds: float
    events: int | None
    """None from a simulator that does not count them."""
    mean: Floats
    variance: Floats
    """It divides by n."""

    @property
    def rate(self) -> float:
        return (self.events or 0) / self.seconds


Simulator = Callable[[int, int], Run]
"""Takes a number of trajectories and a seed."""


@dataclass(frozen=True)
class Sample:
    """Runs of one size, with different seeds."""

    runs: Sequence[Run]

    @property
    def trajectories(self) -> int:
        return sum(run.trajectories for run in self.runs)

    @property
    def seconds(self) -> float:
        return statistics.median(run.seconds for run in self.runs)

    @property
    def events_each(self) -> float | None:
        counts = [run.events for run in self.runs if run.events is not None]
        return sum(counts) / self.trajectories if counts else None

    @property
    def mean(self) -> Floats:
        return np.asarray(np.mean([run.mean for run in self.runs], axis=0))

    @property
    def variance(self) -> Floats:
        squares = [run.variance + (run.mean - self.mean) ** 2 for run in self.runs]
        return np.asarray(np.mean(squares, axis=0))

    def rate(self, events_from: Sample | None = None) -> float:
        """Events a second. Runs that counted none get the mean a trajectory of `events_from`."""
        if self.events_each is not None:
            return statistics.median(run.rate for run in self.runs)
        if events_from is None or events_from.events_each is None:
            raise ValueError("nothing counted the events")
        return events_from.events_each * self.runs[0].trajectories / self.seconds

    @property
    def details(self) -> dict[str, object]:
        return {
            "trajectories": self.runs[0].trajectories,
            "seconds": [run.seconds for run in self.runs],
            "events_each": self.events_each,
        }


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def take_turns(calls: Mapping[K, Callable[[int], T]], pace: Pace) -> dict[K, list[T]]:
    """Calls each with 1, then each with 2, and so on, so that a drift in speed affects all."""
    results: dict[K, list[T]] = {key: [] for key in calls}
    start = time.perf_counter()
    for turn in range(1, pace.repeats + 1):
        for key, call in calls.items():
            results[key].append(call(turn))
        if (time.perf_counter() - start) * (turn + 1) / turn > pace.limit_seconds:
            break
    return results


def size_for(simulate: Simulator, seconds: float) -> int:
    """The first power of two that takes over half that long. The trials are the warm-up too."""
    size = 1
    while (taken := simulate(size, 0).seconds) < seconds / 2:
        size <<= math.floor(math.log2(seconds / taken))
    return size


def race(
    simulators: Mapping[K, Simulator], pace: Pace, trajectories: int | None = None
) -> dict[K, Sample]:
    """Runs them in turns: all at one size, already warm, or else each at a size that suits it."""

    def sized(simulate: Simulator) -> Callable[[int], Run]:
        size = trajectories or size_for(simulate, pace.run_seconds)
        return lambda seed: simulate(size, seed)

    runs = take_turns({key: sized(each) for key, each in simulators.items()}, pace)
    return {key: Sample(each) for key, each in runs.items()}
