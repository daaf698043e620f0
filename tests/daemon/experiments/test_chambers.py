"""Each chamber has its own value of a shared input, and decides as if it were alone."""

import math

import numpy as np
import pytest

import ssa_client
from tests.daemon.experiments.test_limits import offline
from tests.support.experiments import MEASURE, PLANNING

SPEC = (
    f"{MEASURE}{PLANNING}particles = 200\nprior = {{ g = 0, k = 100 }}\n"
    "input.u = { choices = [0, 1, 2], shared = true }\n"
)
CELLS, CHAMBERS = ["a", "b", "c", "d"], ["left", "right", "left", "right"]
RAMP = np.arange(1, 5)


def test_a_chamber_compromises_among_its_own_cells_alone(experiment, backend):
    together, alone = (experiment(SPEC + "input.v.range = [0, 1]", backend=backend) for _ in "12")
    targets = np.outer([0, 200, 200, 250], RAMP)
    for time in range(3):
        frame = {"key": time, "time": time, "chambers": dict(zip(CELLS, CHAMBERS, strict=True))}
        wanted = targets + time * targets[:, :1]
        found = together.step(**frame, cells=CELLS, target=wanted)
        own = alone.step(**frame, cells=CELLS[1::2], target=wanted[1::2])
        assert found.action["u"].tolist() == [1, 2, 1, 2]
        assert found.cost[1::2].tolist() == own.cost.tolist()
    assert not any(each.difference for each in together.replay(backend="cpu"))


def test_chambers_last_through_births_reports_and_restarts(experiment, ssa):
    run = experiment(SPEC)
    run.step(key=0, time=0, cells=CELLS, chambers=CHAMBERS, target=np.outer([0, 200] * 2, RAMP))
    run.close()
    cells, parents = ["a", "c", "e", "new"], {"e": "d"}
    decision = run.step(key=1, time=1, cells=cells, parents=parents, applied={"u": [1, None] * 2})
    assert decision.mean["X"] == pytest.approx([100, 100, 100, 0], abs=5)
    assert run.step(key=2, time=2, cells=["b"]).mean["X"] == pytest.approx([200], abs=5)
    for _ in "12":
        chambers = {name: cell.chamber for name, cell in run.inspect().cells.items()}
        assert chambers == {**dict(zip(CELLS, CHAMBERS, strict=True)), "e": "right", "new": ""}
        run.close()
    assert next(run.log()).chambers == dict(zip(CELLS, CHAMBERS, strict=True))


def test_chambers_may_share_only_an_input_that_is_never_planned(experiment):
    run = experiment(SPEC.replace(", shared = true", "") + "input.v.shared = true\n")
    frame = {"cells": CELLS, "chambers": CHAMBERS, "target": np.outer([0, 0, 200, 200], RAMP)}
    decision = run.step(key=0, time=0, applied={"v": [0, 1] * 2}, **frame)
    assert decision.action["u"].tolist() == [0, 0, 2, 2]
    assert run.step(key=1, time=1, **frame).mean["X"] == pytest.approx([0, 10, 200, 210], abs=4)
    assert not any(each.difference for each in run.replay())


def test_a_chamber_without_a_wish_is_safe_and_each_chooses_among_own_plans(experiment):
    run = experiment(SPEC)
    targets = np.outer([math.nan, 200, math.nan, math.nan], RAMP)
    decision = run.step(key=0, time=0, cells=CELLS, chambers=CHAMBERS, target=targets)
    assert decision.plan["u"].tolist() == [[0] * 4, [2] * 4] * 2
    plans = {"u": [[2] * 4, [1] * 4]}
    decision = run.step(key=1, time=1, cells=CELLS, target=targets + 200, plans=plans)
    assert decision.action["u"].tolist() == [1, 2, 1, 2]


def test_the_clients_fallback_follows_each_chambers_plan(experiment, ssa):
    first = experiment(SPEC)
    first.step(key=0, time=0, cells=CELLS, chambers=CHAMBERS)
    run = ssa.experiment(first.name, fallback=True)
    run.step(key=1, time=0, cells=CELLS, target=np.outer([100, 200] * 2, RAMP))
    decision = offline(run, key=2, time=1, cells=["e", "a"], parents={"e": "b"}, target=1000)
    assert decision.action["u"].tolist() == [2, 1]
    decision = run.step(key=3, time=2, cells=CELLS, applied={"u": [None, None, 0, None]})
    assert decision.mean["X"] == pytest.approx([100, 400] * 2, abs=6)


def test_what_contradicts_the_chambers_is_refused(experiment):
    run = experiment(SPEC)
    run.step(key=0, time=0, cells=CELLS, chambers=CHAMBERS)
    plans = np.arange(4).reshape(4, 1, 1).repeat(4, 2) % 3
    for more, message in (
        ({"chambers": {"a": "right"}}, "'a' joined in the chamber 'left', and cannot move"),
        ({"chambers": ["left"]}, "chambers must be a list of 4 names"),
        ({"applied": {"u": [1, 2, 0, 2]}}, "cannot differ in what was applied"),
        ({"plans": {"u": plans}, "target": 0}, "the same for the cells of a chamber"),
    ):
        with pytest.raises(ssa_client.RequestError, match=message):
            run.step(key=1, time=1, cells=CELLS, **more)
    with pytest.raises(ssa_client.LimitError, match="chambers may be at most 1,536"):
        run.step(key=1, time=1, cells=range(1535), chambers=range(1535))
    assert run.step(key=1, time=1, cells=CELLS).step == 1
    with pytest.raises(ssa_client.RequestError, match="this experiment has none"):
        experiment().step(key=0, time=0, cells=["a"], chambers=["left"])
