"""What a model costs on each processor: a first guess, corrected by every chunk that finishes.

A chunk takes `overhead + steps x step_seconds x load`. Steps are one trajectory's events and
samples. Load is the chunk's size in widths of the processor, but no less than its smallest load:
idle vector lanes save nothing, except in the grouped method, and a nearly empty GPU is only so
much quicker than a full one.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from ssa_daemon.processors import Processor
from ssa_kernels import EnsembleSpec, Program

_UNKNOWN_EVENTS = 1e6
"""Guessing high sends a first request to where there is more throughput, which can lose little."""
_MAX_CORRECTION = 2.0
"""Per chunk, so that one stall cannot make a processor look too slow to be tried again."""


@dataclass(slots=True)
class Speed:
    """One model on one processor."""

    width: int
    smallest_load: float
    overhead: float
    step_seconds: float

    @property
    def steps_a_second(self) -> float:
        return self.width / self.step_seconds

    def work_seconds(self, trajectories: float, steps: float) -> float:
        return steps * self.step_seconds * max(trajectories / self.width, self.smallest_load)

    def seconds(self, trajectories: float, steps: float) -> float:
        return self.overhead + self.work_seconds(trajectories, steps)

    def learn(self, trajectories: int, steps: float, seconds: float) -> None:
        """Corrects each term in proportion to its share of the expected time."""
        expected = self.seconds(trajectories, steps)
        correction = min(max(math.sqrt(seconds / expected), 1 / _MAX_CORRECTION), _MAX_CORRECTION)
        overhead_share = self.overhead / expected
        self.overhead *= correction**overhead_share
        self.step_seconds *= correction ** (1 - overhead_share)


class Costs:
    """Threads update it without a lock: a lost update only loses one measurement."""

    def __init__(self, program: Program, widths: Iterable[tuple[Processor, int]]) -> None:
        # In units of a two-channel model. A large network's cost hardly grows with its size.
        effort = min(program.channel_count + 2, 200) / 4
        pays_by_lane = program.method == "grouped"
        self.speeds = {
            processor.name: (
                Speed(width, 1 / 8, overhead=4e-4, step_seconds=6e-7 * effort)
                if processor.is_gpu
                else Speed(
                    width,
                    1 / width if pays_by_lane else 1,
                    overhead=5e-5,
                    step_seconds=1.6e-8 * effort,
                )
            )
            for processor, width in widths
        }
        self._events_per_time: float | None = None

    @property
    def is_measured(self) -> bool:
        return self._events_per_time is not None

    def steps(self, spec: EnsembleSpec) -> float:
        """The steps expected of one trajectory, going by the last request."""
        rate = self._events_per_time
        events = _UNKNOWN_EVENTS if rate is None else min(rate * _span(spec), 1e18)
        return events + len(spec.times)

    def seconds(self, processor: Processor, trajectories: float, steps: float) -> float:
        """With all the processor's workers."""
        return self.speeds[processor.name].seconds(trajectories / processor.workers, steps)

    def shares(self, processors: Iterable[Processor]) -> dict[str, float]:
        """The part of a large ensemble that each gets through while they all work on it."""
        rates = {
            each.name: each.workers * self.speeds[each.name].steps_a_second for each in processors
        }
        return {name: rate / sum(rates.values()) for name, rate in rates.items()}

    def learn(
        self,
        processor: Processor,
        spec: EnsembleSpec,
        trajectories: int,
        events: int,
        seconds: float,
    ) -> None:
        each = events / trajectories
        if span := _span(spec):
            self._events_per_time = min(each / span, 1e300)
        self.speeds[processor.name].learn(trajectories, each + len(spec.times), seconds)


def _span(spec: EnsembleSpec) -> float:
    return min(spec.times.item(-1) - spec.start_time, 1e300)
