"""A late step holds no more than was counted for it."""

import tracemalloc

import numpy as np
import pytest

from ssa_kernels.control.late import KEPT_CLOUDS
from tests.kernels.test_control_blocks import controller, frame_of


@pytest.mark.parametrize(("cells", "sample"), [(100, 0), (4, 5000)])
@pytest.mark.long
def test_a_late_step_holds_no_more_than_it_said(cells, sample):
    changes = {"cultures": True} if sample else {"divide": ("X",)}
    run = controller("cpu", lag=100.0, **changes)
    readings = {"measured": {"y": np.zeros(cells * (sample or 1))}}
    readings["sample_sizes"] = [sample] * cells if sample else []
    for time in range(8):
        parents = {str(cell): "0" for cell in range(1, cells)} if time == 1 else {}
        frame = frame_of(cells, time, parents=parents, **readings) if time else frame_of(1)
        step = run.begin(frame)
        step.run()
        step.commit()
    del step
    pool, late, used = run.engine.pool, frame_of(cells, 1.5, **readings), [0]
    assert pool.used == cells * (1 + KEPT_CLOUDS)

    def counting(count, take=pool.take):
        used[0] = max(used[0], pool.used + count)
        return take(count)

    pool.take = counting
    tracemalloc.start()
    try:
        run.begin(late).run()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= run.step_bytes(late)
    assert used[0] <= cells * (2 * (1 + KEPT_CLOUDS) + 1)
