"""A GPU that is told that it shares the host's memory, as a Jetson's does."""

import pytest

from ssa_kernels import CudaBackend


@pytest.mark.gpu
def test_it_gives_idle_memory_back(tmp_path):
    """By the pool's count, since the card's free memory moves with every other process."""
    gpu = CudaBackend(tmp_path, "pinned").device
    gpu.is_integrated = True
    buffers = [gpu.allocate(2**20) for _ in range(256)] + [gpu.allocate_results(2**26)]
    buffers.clear()
    held = gpu._pool.total_bytes()
    gpu.trim()
    assert held - gpu._pool.total_bytes() > 0.9 * 2**28
    assert not gpu._spare_pinned
