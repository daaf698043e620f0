"""Raw output through device memory and through pinned memory, on a real GPU."""

import numpy as np
import pytest

import ssa_client
from ssa_kernels import CudaBackend
from tests.support.engine import CACHE

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("memory", ["device", "pinned"])
def test_a_daemon_gives_the_cpu_s_bits_either_way(start_daemon, memory):
    request = {"points": 7, "trajectories": 100_000, "seed": 3, "raw": True, "final_states": True}
    with ssa_client.connect(start_daemon(results_memory=memory).address) as ssa:
        model = ssa.load("gene")
        on_gpu, on_cpu = (model.ensemble(backend=each, **request) for each in ("cuda", "cpu"))
    assert np.array_equal(on_gpu.raw["P"], on_cpu.raw["P"])
    assert np.array_equal(on_gpu.final_states["M"], on_cpu.final_states["M"])
    assert np.array_equal(on_gpu.sd["P"], on_cpu.sd["P"])


@pytest.mark.parametrize("is_integrated", [False, True])
def test_auto_pins_on_an_integrated_gpu(monkeypatch, is_integrated):
    from cupy.cuda import runtime

    properties = runtime.getDeviceProperties(0) | {"integrated": is_integrated}
    monkeypatch.setattr(runtime, "getDeviceProperties", lambda _: properties)
    buffer = CudaBackend(CACHE).device.allocate_results(1024)
    is_on_host = runtime.pointerGetAttributes(buffer.address).type == 1
    assert is_on_host == is_integrated
