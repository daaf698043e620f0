"""Compares an ensemble at a large system size with libRoadRunner's solution of the ODEs."""

import re
from typing import NamedTuple

import numpy as np
import roadrunner
from scipy import stats

HORIZONS = 10.0 ** np.arange(2, -7, -1)
TRAJECTORIES = 16
EVENTS = 200_000
"""For a trajectory, going by net rates. It may take three times as many."""
TYPICAL_COUNTS = (1e3, 1e8)
"""The least and the most for the upper quartile of the species' peaks."""
POINTS = 6
FALSE_ALARMS = 1e-3
"""For a model."""
SOLVERS_ERROR = 1e-4
LAG = 0.1
"""A comparison has power if it rejects the solution at times that are this much later."""
OUTCOMES = (
    "disagrees",
    "agrees",
    "agrees, without power",
    "negative law",
    "fails",
    "too many events",
    "has no reference",
)
"""Where the horizons differ, the first of these counts."""

roadrunner.Logger.disableLogging()


class RunError(Exception):
    """The simulation failed, or took too long."""

    @property
    def outcome(self):
        return "negative law" if re.search(r"rate law.* gives -\d", str(self)) else "fails"


class Verdict(NamedTuple):
    outcome: str
    detail: str


def compare(content, simulate):
    """At the longest horizon that runs with enough molecules for the comparison to have power.

    `simulate(size, times, outputs, trajectories, max_events)` gives [trajectory, time, output].
    """
    try:
        solver = roadrunner.RoadRunner(content.decode())
    except RuntimeError as error:
        return Verdict("has no reference", str(error)[:200])
    solver.integrator.relative_tolerance = 1e-9
    solver.integrator.absolute_tolerance = 1e-14
    verdicts = []
    for horizon in HORIZONS:
        try:
            verdicts.append(_compare_until(Reference(solver, horizon), simulate))
        except RuntimeError as error:
            verdicts.append(Verdict("has no reference", str(error)[:200]))
        except RunError as error:
            verdicts.append(Verdict(error.outcome, str(error)))
        if verdicts[-1].outcome in ("agrees", "disagrees"):
            break
    best = min(verdicts, key=lambda verdict: OUTCOMES.index(verdict.outcome))
    errors = [each.detail for each in verdicts if each.outcome in ("negative law", "fails")]
    if errors and errors[0] != best.detail:
        return best._replace(detail=f"{best.detail}. A longer run fails: {errors[0]}")
    return best


def _compare_until(reference, simulate):
    size = reference.size
    while size >= reference.least_size:
        size = float(f"{size:.2g}")
        try:
            samples = simulate(size, reference.times, reference.outputs, TRAJECTORIES, 3 * EVENTS)
        except RunError as error:
            reached = re.search(r"max_events\) was passed at time (\S+)", str(error))
            if not reached:
                raise
            size *= 0.5 * float(reached[1]) / reference.times[-1]
        else:
            return reference.judge(samples, size)
    return Verdict("too many events", "at any useful size")


class Reference:
    def __init__(self, solver, horizon):
        model = solver.model
        species = [*model.getFloatingSpeciesIds(), *model.getBoundarySpeciesIds()]
        names = list(dict.fromkeys([*species, *solver.getRateRuleIds()]))
        # Not round, so that no sample falls on a dose or a switch.
        fine = np.linspace(0, 0.9871 * horizon, 200 * (POINTS - 1) + 1)
        self.times = fine[::200]
        grid = np.union1d(fine, self.times * (1 + LAG))
        solver.resetAll()
        table = np.array(solver.simulate(times=grid, selections=names + model.getReactionIds()))
        values, rates = table[:, : len(names)], table[:, len(names) :]
        usable = np.all(np.abs(values) < 1e25, axis=0)
        if not (usable.any() and np.isfinite(rates).all()):
            raise RuntimeError("the solution is not finite")
        self.outputs = [name for name, kept in zip(names, usable, strict=True) if kept]
        self._is_species = np.isin(self.outputs, species)
        values = values[:, usable]
        self._values = values[np.searchsorted(grid, self.times)]
        self._later = values[np.searchsorted(grid, self.times * (1 + LAG))]
        self._peaks = np.abs(values).max(axis=0)
        extent = np.sum(np.abs(rates[1:]).sum(axis=1) * np.diff(grid))
        peaks = self._peaks[
            np.isin(self.outputs, model.getFloatingSpeciesIds()) & (self._peaks > 0)
        ]
        self.size = self.least_size = 1e6
        if extent and peaks.size:
            self.least_size, most = np.divide(TYPICAL_COUNTS, np.quantile(peaks, 0.75))
            self.size = min(EVENTS / extent, most, 1e15 / peaks.max())

    def judge(self, samples, size):
        unit = np.where(self._is_species, size, 1)
        samples = samples / unit
        mean, error = samples.mean(axis=0), stats.sem(samples, axis=0)
        bound = stats.t.isf(FALSE_ALARMS / 2 / mean.size, len(samples) - 1)
        # One molecule allows for rounding, and for events too rare to have been seen.
        tolerance = bound * error + self._is_species / unit + SOLVERS_ERROR * self._peaks + 1e-12
        misses = np.abs(mean - self._values) / tolerance
        time, output = np.unravel_index(misses.argmax(), misses.shape)
        detail = (
            f"until {self.times[-1]:g} at size {size:g}, {self.outputs[output]} at "
            f"{self.times[time]:g} is {mean[time, output]:.6g} for "
            f"{self._values[time, output]:.6g}: {misses.max():.2f} of the tolerance"
        )
        if misses.max() > 1:
            return Verdict("disagrees", detail)
        has_power = np.any(np.abs(mean - self._later) > tolerance)
        return Verdict("agrees" if has_power else "agrees, without power", detail)
