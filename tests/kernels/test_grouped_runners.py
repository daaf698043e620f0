"""A core's lanes and a GPU's warps give the bits of the grouped method's one step at a time."""

import re

import numpy as np
import pytest

from ssa_kernels import LimitError, SimulationError
from tests.kernels.test_emulated_warps import emulated  # noqa: F401
from tests.support.engine import laid_out, simulate
from tests.support.marks import long_but

HARD = {
    "a hub in more groups than are renewed at once": [
        *(f"S{n % 40} + H => S{(n * 7 + 1) % 40} + H; 0.02*S{n % 40}*H" for n in range(1100)),
        *(f"S{n} = 2" for n in range(40)),
        "H => ; 20*H\n=> H; 30\nH = 0",
    ],
    "a count that hovers at 2^24": ["=> S0; 900\nS0 => ; 900/2^24*S0\nS0 = 16777210"],
    "derived values and a trigger": [
        "2 S0 => B; 0.1*S0*(S0 - 1)\nB => 2 S0; k*B/(1 + B/9)\nS0 = 60; B = 0; k = 9",
        "at B > 22: k = 14\nat B < 18: k = 7",
    ],
    "enough steps to fall off the tree": [
        f"S{n} => S{(n + 1) % 75}; S{n}\nS{n} = 1500" for n in range(75)
    ],
    "a reaction that raises many bounds": [
        "=> S0 + S1 + S2 + S3 + S4; k\nk = 20\nat time > 0.5: k = 30",
        *(f"2 S{n} => S{n}; 9*S{n}*(S{n} - 1)\nS{n} = 0" for n in range(5)),
    ],
}
TIMES = [0.1, 0.101, 1, 3]
"""Slots lag behind their rows only on the way to a sample that is far off."""


@pytest.fixture(
    params=[
        pytest.param("emulated", marks=pytest.mark.long),
        pytest.param("cuda", marks=pytest.mark.gpu),
    ]
)
def warps(request):
    return request.getfixturevalue("emulated") if request.param == "emulated" else "cuda"


@pytest.mark.parametrize("name", long_but(HARD, "derived values and a trigger"))
def test_a_core_s_lanes_give_the_bits_of_one_trajectory_at_a_time(name):
    together, alone = (simulate(laid_out(HARD[name]), TIMES, 37, chunk=size) for size in (37, 1))
    assert np.array_equal(together.samples, alone.samples)
    assert together.summary.events == alone.summary.events > 37 * 100


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("is_interleaved", [False, True], ids=["apart", "interleaved"])
def test_warps_give_the_cpu_s_bits(warps, name, is_interleaved):
    text = laid_out(HARD[name], is_interleaved)
    times = np.divide(TIMES, 50 if "fall off" in name and warps != "cuda" else 1)
    ours, theirs = (
        simulate(text, times, 70, backend=backend, seconds=1e-3, outputs=["S0"])
        for backend in ("cpu", warps)
    )
    assert np.array_equal(ours.samples, theirs.samples)
    assert ours.summary.events == theirs.summary.events


FAULTS = {"count": "=> X; 50\nX = 2^53 - 40", "law": "X => ; 50*(X - 2.5)\nX = 40"}


def assert_fails_as_alone_on_a_core(fault, backend):
    text = laid_out([FAULTS[fault], "=> Y; 500\nY = 0"])
    with pytest.raises(SimulationError) as among:
        simulate(text, [9], 16, backend=backend)
    index = int(re.search(r"trajectory (\d+)", str(among.value))[1])
    with pytest.raises(SimulationError) as alone:
        simulate(text, [9], 1, first_index=index)
    assert str(among.value) == str(alone.value)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_trajectory_fails_among_others_as_it_does_alone(fault):
    assert_fails_as_alone_on_a_core(fault, "cpu")


@pytest.mark.parametrize("fault", FAULTS)
def test_a_trajectory_fails_in_a_warp_as_it_does_alone(warps, fault):
    assert_fails_as_alone_on_a_core(fault, warps)


def test_too_many_events_are_reported_with_the_latest_counts(warps):
    with pytest.raises(LimitError) as error:
        simulate(laid_out(["=> X; 1e6\nX = 0"]), [1], 3, backend=warps, seconds=1e-3, max_events=50)
    assert int(re.search(r"X = (\d+)", str(error.value))[1]) > 50
