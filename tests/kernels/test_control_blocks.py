"""A large step is cut into blocks and parts, which change no bit, and holds what it said."""

import dataclasses
import tracemalloc

import numpy as np
import pytest

from ssa_kernels import Schedule, lower
from ssa_kernels.control import (
    Controller,
    ControlSetup,
    ControlSpec,
    Frame,
    Input,
    Measure,
    Objective,
    Search,
    cells,
)
from ssa_kernels.readers import read_model
from ssa_kernels.tasks import stages
from tests.support.engine import backend_named
from tests.support.experiments import MODEL

SPEC = ControlSpec(
    measures={"y": Measure("X", 2.0), "z": Measure("2*X", 4.0)},
    particles=16,
    inputs={"u": Input((0, 1), delay=0.25), "v": Input(range=(0, 1), shared=True)},
    objective=Objective("y"),
    period=0.1,
    horizon=6,
    search=Search(plans=8, trajectories=2, rounds=1, forecast_trajectories=4),
)


def controller(backend, **changes):
    setup = ControlSetup(lower(read_model(MODEL.encode())), dataclasses.replace(SPEC, **changes))
    return Controller(backend_named(backend), setup, seed=1)


def frame_of(cells, time=0.0, **more):
    return Frame(time, [str(cell) for cell in range(cells)], **more)


@pytest.mark.parametrize("adapt", [False, True])
def test_blocks_and_parts_change_no_bit(backend, monkeypatch, adapt):
    def results():
        run, random, found = controller(backend, adapt=adapt), np.random.default_rng(1), []
        for time in range(3):
            readings = {name: random.choice([0, 1, 90, np.nan], 11) for name in SPEC.measures}
            targets = random.choice([0, 5, 9, np.nan], (11, 6))
            plans = {"u": random.integers(0, 2, (11, 3, 6)), "v": random.random((1, 3, 6))}
            more = {"plans": plans if time == 1 else {}, "measured": readings, "target": targets}
            step = run.begin(frame_of(11, time, **more))
            found.append(dataclasses.asdict(step.run()))
            step.commit()
        return found

    whole = results()
    for sizes in ("_CPU_SIZES", "_GPU_SIZES", "_LARGE_GPU_SIZES"):
        monkeypatch.setattr(stages, sizes, stages._Sizes(40, 1, 4, 2**20))
    monkeypatch.setattr(cells, "_CELLS_AT_ONCE", 3)
    np.testing.assert_equal(results(), whole)


def test_a_controller_goes_on_from_anothers_snapshot(backend):
    first, second = controller("cpu"), controller(backend)
    step = first.begin(frame_of(3, target=np.full((1, 1), 5.0)))
    step.run()
    step.commit()
    second.restore(first.snapshot())
    ours, theirs = (each.begin(frame_of(3, 0.4)).run() for each in (first, second))
    np.testing.assert_equal(dataclasses.asdict(ours), dataclasses.asdict(theirs))
    assert second.size == first.size > 0


TARGET = np.ones((1, 1))
PLANS = {"u": np.ones((400, 50, 6)), "v": np.ones((1, 50, 6))}
SCHEDULE = Schedule(np.linspace(0, 1, 500), np.arange(500) % 2.0)


@pytest.mark.parametrize(
    ("changes", "frame"),
    [
        ({}, frame_of(1, target=TARGET)),
        ({}, frame_of(3000)),
        ({"adapt": True}, frame_of(3000, measured={"y": np.ones(3000), "z": np.ones(3000)})),
        ({"particles": 30_000}, frame_of(4)),
        ({"horizon": 24}, frame_of(200, target=TARGET)),
        ({}, frame_of(400, target=TARGET, plans=PLANS)),
        ({}, frame_of(100, applied={"u": [SCHEDULE]})),
    ],
    ids=["one cell", "many cells", "adapting", "many particles", "search", "own plans", "schedule"],
)
def test_a_step_holds_no_more_than_it_said(changes, frame):
    run = controller("cpu", **changes)
    run.begin(frame_of(1, target=TARGET)).run()  # for what is made once
    clouds = run.engine.pool.take(len(frame.cells))
    run.engine.pool.take = lambda count: [clouds.pop() for _ in range(count)]
    tracemalloc.start()
    try:
        run.begin(frame).run()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= run.step_bytes(frame) <= 5 * peak + 2**20
