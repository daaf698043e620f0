"""What an experiment estimates and controls. Times are in the model's unit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

PROBES = 256
"""The random variations of a plan that each round of a racing search begins with."""


class Distribution(IntEnum):
    """As in priors.h. A species' draw is rounded to a count, and is at least 0."""

    FIXED = 0
    """(value)"""
    POISSON = 1
    """(mean)"""
    NORMAL = 2
    """(mean, sd)"""
    LOGNORMAL = 3
    """(mean, sd) of the natural logarithm."""
    UNIFORM = 4
    """(low, high); for a species, the whole numbers from one to the other."""


@dataclass(frozen=True)
class Prior:
    distribution: Distribution
    first: float
    second: float = 0.0


@dataclass(frozen=True)
class Measure:
    expression: str
    absolute_noise: float = 0.0
    relative_noise: float = 0.0
    range: tuple[float, float] | None = None
    """A reading at or past an end says only that the signal was at least that far out."""
    outliers: float = 0.0
    """The share of readings that have nothing to do with the cell."""


@dataclass(frozen=True)
class Input:
    """With neither choices nor a range it is never decided, and only follows what was applied."""

    choices: tuple[float, ...] = ()
    range: tuple[float, float] | None = None
    delay: float = 0.0
    safe: float | None = None
    """By default, the allowed value nearest to the model's."""
    shared: bool = False
    dose_penalty: float = 0.0
    """Added to a plan's cost, times the mean size of its values."""
    switch_penalty: float = 0.0
    """Added to a plan's cost, times the mean size of its changes."""


@dataclass(frozen=True)
class Objective:
    """The cost is the mean over the horizon of the squared distance from the target."""

    track: str
    """A measure's name, for its noise-free signal, or an expression."""
    band: float | None = None
    """With this, the cost is the probability of being further than this from the target."""


@dataclass(frozen=True)
class Search:
    plans: int = 16
    trajectories: int = 16
    """For each plan at first. Each heat of a race halves the plans and doubles this."""
    racing: bool = True
    """Without it there is one round, in which every plan gets the same trajectories."""
    rounds: int = 3
    forecast_trajectories: int = 128


@dataclass(frozen=True)
class ControlSpec:
    measures: Mapping[str, Measure]
    particles: int = 512
    priors: Mapping[str, Prior] = field(default_factory=dict)
    inputs: Mapping[str, Input] = field(default_factory=dict)
    objective: Objective | None = None
    period: float | None = None
    horizon: int | None = None
    search: Search = Search()
    quantiles: tuple[float, ...] = (0.05, 0.5, 0.95)
    """The levels of estimates and forecasts."""
    max_events: int = 10**6
    """A particle that needs more between two frames is dropped, as is a plan over its horizon."""
