"""The GPU's copies, on a simulated CUDA that is as late with them as its documentation allows."""

import ctypes
import importlib.util
import sys
from unittest.mock import MagicMock

import numpy as np
import pytest

from ssa_kernels.runtime.devices.nvrtc import NvrtcToolchain


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    pending, cupy = [], MagicMock()

    def synchronize():
        while pending:
            ctypes.memmove(*pending.pop(0))

    def allocate(size):
        memory = np.zeros(size, np.uint8)
        return MagicMock(ptr=memory.ctypes.data, memory=memory)

    cuda = cupy.cuda
    cuda.runtime.getDeviceProperties.return_value = {
        **dict.fromkeys(["major", "minor", "multiProcessorCount", "integrated"], 1),
        **{"name": b"late", "totalGlobalMem": 2**32},
    }
    cuda.runtime.memcpyAsync = lambda target, source, size, *_: pending.append(
        (target, source, size)
    )
    cuda.Stream().synchronize = cuda.Event().synchronize = synchronize
    cuda.MemoryPool().malloc, cuda.MemoryPool().free_bytes = allocate, lambda: 0
    cuda.alloc_pinned_memory = bytearray
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setitem(sys.modules, "cupy.cuda", cuda)
    monkeypatch.setattr(NvrtcToolchain, "at", MagicMock())
    spec = importlib.util.find_spec("ssa_kernels.runtime.devices.cuda")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module._loaded_nvrtc = MagicMock()
    return module.Gpu(tmp_path, "device")


@pytest.mark.parametrize("length", [40, 200_000])
def test_what_was_uploaded_is_read_back_though_its_source_was_dropped(gpu, length):
    buffers = [gpu.upload(np.full(length, float(number)).tobytes()) for number in range(8)]
    for number, buffer in enumerate(buffers):
        assert (gpu.read(buffer, 0, length) == number).all()
