"""A GPU that is told that it shares the host's memory, as a Jetson's does."""

import pytest

from ssa_kernels import CudaBackend


@pytest.mark.gpu
def test_it_gives_idle_memory_back(tmp_path):
    import cupy

    gpu = CudaBackend(tmp_path, "pinned").device
    gpu.is_integrated = True
    buffers = [gpu.allocate(2**20) for _ in range(256)] + [gpu.allocate_results(2**26)]
    held = cupy.cuda.runtime.memGetInfo()[0]
    buffers.clear()
    gpu.trim()
    assert cupy.cuda.runtime.memGetInfo()[0] - held > 0.9 * 2**28
    assert not gpu._spare_pinned
