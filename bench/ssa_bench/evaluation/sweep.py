"""Kang's sweep of the isomerization, from 2^14 to 2^20 trajectories."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from ssa_bench.evaluation.calls import Metered, metered
from ssa_bench.evaluation.published import KANG_OPERATIONS, KANG_POWERS
from ssa_bench.evaluation.subject import Subject
from ssa_bench.results import Measurement, Result, UnmeasurableError
from ssa_bench.timing import Run
from ssa_bench.workloads import ISOMERIZATION, through_daemon

_WORKLOAD = replace(ISOMERIZATION, points=2)
_TRIAL = 100
"""How many times shorter than the real run the warm-up is."""
_MARGIN = 1.25
"""On a suggested time limit, which rests on estimates."""


def measure(subject: Subject) -> Iterator[Result]:
    sweep, step = _Sweep(subject), subject.bench.step
    for power in KANG_POWERS:
        name = f"sweep.2^{power}"
        sweep.latest = None
        yield from step(name, sweep.run, 2**power)
        if sweep.latest:
            for figure in (sweep.per_watt, sweep.per_dollar, sweep.share, sweep.energy):
                yield from subject.bench.derive(f"{name}.{figure.__name__}", figure, sweep.latest)


class _Sweep:
    def __init__(self, subject: Subject) -> None:
        self.latest: Metered | None = None
        self._subject = subject
        self._seconds_left = subject.choices.sweep_seconds
        self._seconds_each: float | None = None
        """For a trajectory, at the last size."""
        self._shortening = 1
        self._pass_seconds = 0.0
        """For one full-length run of each size so far, skipped ones too."""

    def run(self, trajectories: int) -> Iterator[Measurement]:
        subject, repeats = self._subject, self._subject.choices.sweep_repeats
        client = subject.daemon(subject.main).client
        if self._seconds_each is None:
            trial = through_daemon(client, _WORKLOAD.shortened(_TRIAL), subject.main)
            trial(1, 0)
            seconds = trial(trajectories, 0).seconds * _TRIAL
            while subject.quick and seconds * repeats > self._seconds_left / 3:
                if self._shortening == _TRIAL:
                    break
                self._shortening, seconds = 10 * self._shortening, seconds / 10
            self._seconds_each = seconds / trajectories
        expected = self._seconds_each * trajectories
        if expected * repeats > self._seconds_left:
            self._pass_seconds += expected * self._shortening
            raise UnmeasurableError(self._why_skipped(expected * self._shortening))

        workload = _WORKLOAD.shortened(self._shortening)
        simulate = through_daemon(client, workload, subject.main)

        def announced(size: int, repeat: int) -> Run:
            subject.bench.announce(f"  repeat {repeat} of {repeats}, about {_duration(expected)}")
            return simulate(size, repeat)

        self.latest = metered(subject, [subject.main], announced, trajectories, repeats)
        sample = self.latest.sample
        self._pass_seconds += sample.seconds * self._shortening
        self._seconds_left -= sum(run.seconds for run in sample.runs)
        self._seconds_each = sample.seconds / trajectories

        method = f"{workload}, on {subject.main} through the daemon; median of {repeats}"
        details = sample.details | {"shortening": self._shortening}
        milliseconds = self._milliseconds(self.latest)
        yield Measurement("time", milliseconds, "ms", self._scaled(method), details=details)
        yield Measurement("rate", sample.rate(), "events/s", method)
        method = f"at Kang's {KANG_OPERATIONS} operations an event"
        yield Measurement("gflops", KANG_OPERATIONS * sample.rate() / 1e9, "GFLOPS", method)

    def per_watt(self, runs: Metered) -> tuple[float, str, str]:
        watts = self._subject.nominal_watts()
        method = self._scaled(f"the time divided by a rated {watts:g} W")
        return self._milliseconds(runs) / watts, "ms/W", method

    def per_dollar(self, runs: Metered) -> tuple[float, str, str]:
        dollars = self._subject.dollars()
        method = self._scaled(f"the time divided by a price of ${dollars:g}")
        return self._milliseconds(runs) / dollars, "ms/USD", method

    def share(self, runs: Metered) -> tuple[float, str, str]:
        device = self._subject.specification(self._subject.main)
        share = KANG_OPERATIONS * runs.sample.rate() / (2 * device.density)
        return 100 * share, "% of peak", f"the peak is {device.basis} x 2"

    def energy(self, runs: Metered) -> tuple[float, str, str]:
        joules = runs.joules(with_idle=True) * self._shortening / runs.sample.trajectories
        return joules, "J/trajectory", self._scaled("from the sensor, idle power included")

    def _why_skipped(self, seconds: float) -> str:
        """In full-length runs, since a quick sweep stops shortening them under a longer limit."""
        choices = self._subject.choices
        repeats, once = choices.sweep_repeats, math.ceil(_MARGIN * self._pass_seconds)
        cost, flags = _duration(seconds), f"--time-limit {repeats * once}"
        if repeats > 1:
            cost = f"{_duration(repeats * seconds)} ({repeats} repeats of {cost})"
            flags += f", or --repeats 1 --time-limit {once}"
        return (
            f"at full length it would take about {cost}, and the sweep's limit is "
            f"{choices.sweep_seconds:g} s; to reach this size, give {flags}"
        )

    def _milliseconds(self, runs: Metered) -> float:
        return 1e3 * runs.sample.seconds * self._shortening

    def _scaled(self, method: str) -> str:
        if self._shortening == 1:
            return method
        return f"{method}; projected from runs that were {self._shortening} times shorter"


def _duration(seconds: float) -> str:
    if seconds >= 7200:
        return f"{seconds / 3600:.1f} h"
    if seconds >= 100:
        return f"{seconds / 60:.1f} min"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.2g} s"
