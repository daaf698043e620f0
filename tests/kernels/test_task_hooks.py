"""A task of the test's own, which sees each reaction and stops trajectories, under each method."""

import numpy as np
import pytest

from ssa_kernels import Ensemble, EnsembleSpec, Kernel
from ssa_kernels.runtime.packing import INCLUDE_ROOT
from tests.support.engine import backend_named, for_method, kernel_of, simulate

DEATH = "=> Y; 2\nX => ; X\nX = 10; Y = 0"
HOOKS = """
INLINE bool sees_reactions() { return true; }
INLINE void see_reaction(Trajectory t, i32 channel) {
  if (channel != 1 || slot(t, %d) != 0.0) return;
  result(t, 0) = last_reaction_time(t);
  finish(t);
}
"""


@pytest.fixture
def watched(backend, method):
    text = for_method(DEATH, method)
    program, device = kernel_of(text, backend).resident.program, backend_named(backend)
    task = (INCLUDE_ROOT / "tasks/ensemble/ensemble.h").read_text().replace("#pragma once", "")
    task = task.split("INLINE bool sees_reactions")[0] + HOOKS % program.slot_named("X")
    kernel = Kernel(device.resident(program, task), device.reductions)

    def run(until, count):
        ensemble = Ensemble(program, EnsembleSpec(np.array([until]), count, 1, outputs=["X"]))
        chunk = kernel.start(ensemble, range(1), range(count))
        while not chunk.advance(0.01):
            pass
        return chunk.samples()[0, :, 0, 0]

    return text, run


def test_it_sees_the_same_trajectories_and_can_stop_them(watched, backend):
    text, run = watched
    plain = simulate(text, [0.2], 2000, backend=backend)["X"][:, 0]
    assert np.array_equal(run(0.2, 2000), plain)
    extinctions = run(100.0, 20_000)  # the largest of ten exponentials
    assert extinctions.mean() == pytest.approx(2.9290, abs=4 * 1.2449 / 20_000**0.5)
