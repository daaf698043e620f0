"""What an experiment has learned of its model, as plain values that are never changed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class Belief(NamedTuple):
    """About the adapted parameters, in logarithms. Each sequence has an entry for each name."""

    starts: Mapping[str, float]
    """The spec's values."""
    values: Mapping[str, float]
    """What the cells share now."""
    shifts: Sequence[float]
    """From `starts` to `values`."""
    pushes: Mapping[str, float]
    """The product of the factors by which particles have been moved along with `values`."""
    score: Sequence[float]
    """The slope of the recent readings' log-likelihood that no shift has used up."""
    information: Sequence[Sequence[float]]
    spreads: Sequence[float]
    spread_information: Sequence[float]
    misfit: float = 1.0
    """The recent mean square of the surprises."""


class Learned(NamedTuple):
    turns: int = 0
    """The steps of all cells together in which they were read."""
    biases: Mapping[str, float] = {}
    """Each measure's recent mean surprise."""
    evidence: Mapping[str, float] = {}
    """For each test that has any."""
    flags: Sequence[str] = ()
    belief: Belief | None = None


def read_learned(plain: Sequence[Any]) -> Learned:
    learned = Learned(*plain)
    return learned._replace(belief=learned.belief and Belief(*learned.belief))
