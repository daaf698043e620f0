"""How a step of cultures is cut up changes no bit, and it holds what it said."""

import dataclasses
import tracemalloc

import numpy as np
import pytest

from ssa_kernels.control.cultures import filtering
from ssa_kernels.tasks import stages
from tests.kernels.test_control_blocks import controller, frame_of


def sampled(cultures, size, mean, time=0.0):
    random = np.random.default_rng(1)
    y = random.normal(mean, 2, cultures * size)
    z = np.where(random.random(len(y)) < 0.3, np.nan, 2 * y)
    return frame_of(cultures, time, measured={"y": y, "z": z}, sample_sizes=[size] * cultures)


def test_parts_change_no_bit(backend, monkeypatch):
    def results():
        run, found = controller(backend, cultures=True, particles=200), []
        for time, mean in enumerate([0, 40, 25]):
            step = run.begin(sampled(7, 300, mean, time))
            found.append(dataclasses.asdict(step.run()))
            step.commit()
        return found

    whole = results()
    for sizes in ("_CPU_SIZES", "_GPU_SIZES", "_LARGE_GPU_SIZES"):
        monkeypatch.setattr(stages, sizes, stages._Sizes(400, 2**18, 4, 2**20))
    monkeypatch.setattr(filtering, "_MOVES_AT_ONCE", 500)
    np.testing.assert_equal(results(), whole)


@pytest.mark.long
@pytest.mark.parametrize(
    ("particles", "cultures", "size", "mean"),
    [(64, 1, 500_000, 0), (8192, 3, 100, 50), (16, 200, 3, 0)],
    ids=["a large sample", "far from every particle", "many cultures"],
)
def test_a_step_holds_no_more_than_it_said(particles, cultures, size, mean):
    run = controller("cpu", cultures=True, particles=particles)
    frame = sampled(cultures, size, mean)
    run.begin(sampled(1, 9, 0)).run()  # for what is made once
    clouds = run.engine.pool.take(len(frame.cells))
    run.engine.pool.take = lambda count: [clouds.pop() for _ in range(count)]
    tracemalloc.start()
    try:
        run.begin(frame).run()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= run.step_bytes(frame) <= 8 * peak + 2**20
