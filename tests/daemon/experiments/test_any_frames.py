"""Any sequence of frames gives allowed commands, and the state that those commands lead to."""

import uuid
from dataclasses import dataclass
from math import inf, nan

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.experiments import write_spec

# N and T follow from the input alone, X is a Poisson count of it, and only Z is ever read.
MODEL = """
=> X; 40*u
=> Z; 10
Z => ; 0.5*Z
X = 0; Z = 20; N = 0; T = 0; began = 0; ticks = 0; u = 0.75
at u > 0.5: N = N + 1, began = time
at u <= 0.5: T = T + time - began
at time >= 3: ticks = ticks + 1
at time > 4: ticks = ticks + 10
"""
SPEC = """
period = 1
horizon = 4
particles = 32
objective.track = "X"
search = {{ plans = 4, trajectories = 2, rounds = 1, forecast_trajectories = 2 }}
measure.z = {{ expression = "Z", noise = {{ absolute = 2 }}, outliers = {outliers} }}
input.u = {{ {values}, delay = {delay}, shared = {shared} }}
"""
EXACT = ["N", "T", "ticks"]
INPUTS = [  # as the spec has it, the safe value, and what else is allowed
    ("choices = [0, 1], safe = 0", 0, lambda u: u in (0, 1)),
    ("choices = [0, 1], safe = 0.25", 0.25, lambda u: u in (0, 1)),
    ("choices = [0, 0.5, 2]", 0.5, lambda u: u in (0, 0.5, 2)),
    ("range = [0, 0.625]", 0.625, lambda u: 0 <= u <= 0.625),
]
TARGETS = [None, 0, 1000, 1000, nan, [[1000, 1000, nan, nan]], [[nan, 0, nan, 1000]]]
READINGS = [20, 20, nan, 300, 700, inf]


@dataclass
class Life:
    """When a lineage began, and what it was commanded at each time since."""

    start: float
    commands: dict
    last_step: float = -inf


def pick(data, options):
    return data.draw(st.sampled_from(options))


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:the safe value", "ignore:The trigger already holds")
@settings(
    derandomize=True,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.data())
def test_commands_are_allowed_and_estimates_follow_them(ssa, tmp_path, backend, data):
    values, safe, is_allowed = pick(data, INPUTS)
    delay, is_shared = pick(data, [0, 0.5, 1, 2]), pick(data, [False, True])
    text = SPEC.format(
        values=values, delay=delay, shared=str(is_shared).lower(), outliers=pick(data, [0, 0.1])
    )
    spec = write_spec(tmp_path, text, MODEL)
    run = ssa.experiment(uuid.uuid4().hex, spec, seed=1, backend=backend)
    model = ssa.load(MODEL.encode())
    lives, shared, time, has_decided = {}, {-100: safe}, 0.5, False
    try:
        for key in range(data.draw(st.integers(4, 8))):
            before, time = time, time + pick(data, [0.5, 1, 1, 2.5])
            cells = sorted(data.draw(st.sets(st.sampled_from("abc"), min_size=1)))
            parents = {c: pick(data, [None, *lives]) for c in cells if c not in lives}
            for cell, parent in parents.items():
                old = lives.get(parent, Life(time, shared))
                commands = shared if is_shared else dict(old.commands)
                lives[cell] = Life(old.start, commands, old.last_step)

            # The rig did something else, which a shared input may report only after a decision.
            applied = pick(data, [None, None, 0, 1]) if has_decided or not is_shared else None
            if is_schedule := applied is not None and data.draw(st.booleans()):
                applied = {time - 0.25: applied}
            for cell in cells if applied is not None else ():
                since = before if is_shared else max(lives[cell].last_step, -100)
                if is_schedule and since > -100:
                    lives[cell].commands.pop(since, None)
                lives[cell].commands |= applied if is_schedule else {since: applied}

            target, retired = pick(data, TARGETS), pick(data, [[], [], cells[:1]])
            found = run.step(
                key=key,
                time=time,
                cells=cells,
                measured={"z": [pick(data, READINGS) for _ in cells]},
                target=target,
                applied={"u": applied},
                parents={cell: parent for cell, parent in parents.items() if parent},
                retired=retired,
                budget=pick(data, [None, None, 1e-6]),
            )
            has_decided = target is not None
            for index, cell in enumerate(cells):
                life = lives[cell]
                check_estimate(model, life, delay, found, index)
                life.last_step = time
            for index, cell in enumerate(cells if has_decided else ()):
                plan = found.plan["u"][index]
                assert all(is_allowed(u) or u == safe for u in plan)
                assert not np.isnan(target).all() or set(plan) == {safe}
                assert not is_shared or (plan == found.plan["u"][0]).all()
                lives[cell].commands[time] = plan[0]
            for cell in retired:
                del lives[cell]
    finally:
        run.delete()


def check_estimate(model, life, delay, found, index):
    schedule = {time + delay: value for time, value in sorted(life.commands.items())}
    truth = model.ensemble(
        start=life.start,
        times=[found.time],
        inputs={"u": schedule},
        species=EXACT,
        trajectories=2,
        seed=1,
    )
    for name in EXACT:
        assert found.mean[name][index] == pytest.approx(truth.mean[name][0]), name
        assert found.sd[name][index] == 0
    edges = np.clip([*schedule, found.time + delay], life.start, found.time)
    dose = 40 * np.diff(edges) @ list(schedule.values())
    # Resampling may leave one ancestor, so the bound is that of one trajectory.
    assert abs(found.mean["X"][index] - dose) <= 5 * dose**0.5
    assert np.isfinite(found.log_likelihood[index])
