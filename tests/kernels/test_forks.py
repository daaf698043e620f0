"""Plans that begin alike share that beginning on a core, and each still gets its own result."""

import dataclasses
import math

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ssa_kernels import lower
from ssa_kernels.control import Controller, ControlSetup, Frame, Input, Objective, Search
from ssa_kernels.readers import read_model
from tests.kernels.test_sprints import MODEL, SPEC, priors
from tests.support.engine import backend_named

PROGRAM = lower(read_model(MODEL.encode()))
ALMOST_TWO = math.nextafter(2, 0)
"""As a delay, it puts a move at the very time of the last sample."""
CHANGES = {
    "plain": {},
    "a signal that reads an input": {"objective": Objective("X + 9*u")},
    "cultures": {"cultures": True},
    "laws in doubt": priors(c=9, edge=7.001),
    "too many events": {"max_events": 70},
    "busy under some plans": priors(k=50),
}


def related_plans(count, horizon, seed):
    """Each is an earlier one up to some period, or to its end."""
    random = np.random.default_rng(seed)
    plans = random.integers(0, 2, (count, horizon, 2)).astype(float)
    for index in range(1, count):
        shared = random.integers(2 * horizon + 4)
        plans[index].flat[:shared] = plans[random.integers(index)].flat[:shared]
    return {"u": plans[None, ..., 0], "v": plans[None, ..., 1]}


def scored(spec, plans, *, shares, workers=1, seconds=1.0):
    run = Controller(backend_named("cpu"), ControlSetup(PROGRAM, spec), 1, workers)
    if not shares:
        run.engine.sprint_fields["period"] = math.inf
    signals = list(spec.objective.weights)
    target = np.full((len(signals), 1, 1), 20.0)
    step = run.begin(Frame(0.0, "abc", target=target, target_signals=signals, plans=plans))
    while step.result is None:
        task = step.next_task()
        while not task.advance(seconds):
            pass
    return dataclasses.asdict(step.result)


@pytest.mark.parametrize("case", CHANGES)
@settings(max_examples=6, deadline=None, derandomize=True)
@given(
    count=st.integers(2, 40),
    length=st.sampled_from([2, 7, 16, 50]),
    horizon=st.sampled_from([3, 8, 20]),
    delay=st.sampled_from([0.0, 0.5, 2.0, ALMOST_TWO]),
    workers=st.sampled_from([1, 3]),
)
@example(count=12, length=16, horizon=8, delay=ALMOST_TWO, workers=1)
@example(count=37, length=50, horizon=20, delay=0.5, workers=3)  # pieces that cut families
def test_sharing_changes_no_bit(case, count, length, horizon, delay, workers):
    spec = dataclasses.replace(
        SPEC,
        **CHANGES[case],
        inputs=SPEC.inputs | {"u": Input((0, 1), delay=delay)},
        horizon=horizon,
        search=Search(trajectories=2, forecast_trajectories=length),
    )
    plans = related_plans(count, horizon, seed=count)
    found = scored(spec, plans, shares=True, workers=workers, seconds=1e-5)
    np.testing.assert_equal(found, scored(spec, plans, shares=False))
