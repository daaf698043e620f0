"""Small models, and checks on their results."""

import numpy as np

from tests.support.truth import assert_mean

BIRTH_DEATH = "birth: => X; k*u\ndeath: X => ; g*X\nX = 0; k = 10; g = 1; u = 1"
"""From X = 0 with u = 1, X(t) is Poisson with mean k/g (1 - exp(-g t))."""

ENDLESS = {"times": [1e12], "trajectories": 64, "max_events": 2**62, "seed": 1}
"""A request that BIRTH_DEATH takes days to answer."""

EXPLOSION = "X => 2 X; X\nX = 1"

STATISTICS = ("mean", "sd", "quantiles", "histograms", "threshold_probabilities", "events")


def variant(number):
    """BIRTH_DEATH under another id."""
    return f"{BIRTH_DEATH}\n# variant {number}"


def assert_same(first, second, fields=(*STATISTICS, "samples", "final_states", "trajectories")):
    for field in fields:
        assert getattr(first, field) == getattr(second, field), field


def assert_poisson_mean(found, expected, count):
    assert_mean(np.asarray(found), expected, expected, count)
