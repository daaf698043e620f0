"""The steady loads, on a stand-in for a GPU."""

import time
from types import SimpleNamespace

import pytest

from ssa_bench.evaluation.loads import Loads
from ssa_daemon.processors import LONE_GPU_SLICE_SECONDS

RATE = 1e9


class EndlessKernel:
    """It is its own chunk, and runs at RATE."""

    width = 1024

    def __init__(self, capacity):
        self.capacity = lambda _: capacity
        self.slices = set()

    def start(self, ensemble, _scenarios, trajectories):
        assert len(trajectories) <= ensemble.spec.trajectories
        self.trajectories, self._began = len(trajectories), time.perf_counter()
        return self

    def advance(self, seconds):
        self.slices.add(seconds)
        time.sleep(seconds)
        self.events = RATE * (time.perf_counter() - self._began)
        return False

    def close(self):
        pass


def loads_on(kernel):
    return Loads(
        SimpleNamespace(name="cuda", toolchain=SimpleNamespace(build=id), load=lambda _: kernel)
    )


@pytest.mark.parametrize(
    ("share", "capacity", "waves"),
    [(1, 256, 32), (1, 15, 3), (1, 2, 1), (1, 1 / 2, 1 / 2), (1 / 8, 256, 1 / 8)],
)
def test_only_a_full_load_gets_several_waves_and_only_as_memory_allows(share, capacity, waves):
    kernel = EndlessKernel(int(capacity * EndlessKernel.width))
    with loads_on(kernel).running("isomerization", share) as rate_since:
        rate_since()
    assert kernel.trajectories == waves * kernel.width


def test_a_window_need_not_be_whole_slices():
    kernel = EndlessKernel(2**20)
    with loads_on(kernel).running("gene", 1) as rate_since:
        rate_since()
        time.sleep(2.5 * LONE_GPU_SLICE_SECONDS)
        assert rate_since() == pytest.approx(RATE, rel=0.1)
    assert kernel.slices == {LONE_GPU_SLICE_SECONDS}
