"""Logarithms of exact powers are whole."""

import pytest

from tests.support.networks import Read
from tests.support.truth import assert_poisson

POWERS = [(10, 3), (10, 15), (10, -3), (10, 40), (2, 29), (3, 5), (5, 3), (7, 7), (0.5, 29)]


@pytest.mark.long
def test_in_laws_triggers_and_initial_values(ssa, backend):
    model = ssa.load(
        b"""
        => X; floor(log10(1000))
        => Y; floor(log10(A))
        => Z; floor(digits)
        A => ; 0*A
        X = 0; Y = 0; Z = 0; A = 1000; digits = log(5, 125); seen = 0
        at log10(A) == 3, t0=false: seen = 1
        """
    )
    names = ["X", "Y", "Z", "seen"]
    result = model.ensemble(times=[1], trajectories=2000, seed=1, species=names, backend=backend)
    for name in "XYZ":
        assert_poisson(result, name, [3])
    assert result.mean["seen"] == [1]


def test_in_request_formulas(ssa):
    expected = {f"log({base}, {base**power!r}) == {power}": 1 for base, power in POWERS}
    expected |= {"floor(log10(x))": 3, "ceil(log2(2^29))": 29, "floor(log10(1e14 - 1))": 13}
    result = ssa.load(b"x = 1000\n").ensemble(times=[1], trajectories=2, species=list(expected))
    assert {name: result.mean[name][0] for name in expected} == expected


@pytest.mark.parametrize(("base", "power"), POWERS)
def test_in_the_values_that_loading_checks(base, power):
    assert Read(f"x = log({base}, {base}^({power}))").initial("x") == power
