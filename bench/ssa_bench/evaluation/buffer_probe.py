"""Measures one kind of result buffer, and prints JSON. Arguments: kind, cache directory, repeats.

It is a process of its own with one thread, because a Tegra ends a process that touches managed
memory while a kernel runs.
"""

from __future__ import annotations

import ctypes
import hashlib
import json
import sys
import time
from pathlib import Path
from typing import Any

import cupy
import numpy as np
import psutil
from cupy.cuda import runtime

from ssa_bench.timing import Floats
from ssa_bench.workloads import GENE
from ssa_daemon.processors import LONE_GPU_SLICE_SECONDS
from ssa_kernels import Backend, Chunk, Ensemble, EnsembleSpec, lower
from ssa_kernels.readers import read_model
from ssa_kernels.runtime.devices.cuda import Gpu
from ssa_kernels.runtime.devices.device import Buffer

_POINTS = 101
_TRAJECTORIES = 2**16
"""About 106 MB."""
_MOST_OF_FREE = 0.1


class _ProbedGpu(Gpu):
    """Adds managed results, and holds on to what was read, so that the peak can be seen."""

    def __init__(self, cache_dir: Path, kind: str) -> None:
        super().__init__(cache_dir, "pinned" if kind == "pinned" else "device")
        self.last_read: Floats | None = None
        self._is_managed = kind == "managed"
        self._managed: Any = None

    def allocate_results(self, size: int) -> Buffer:
        if not self._is_managed:
            return super().allocate_results(size)
        if self._managed is None or self._managed.mem.size < size:  # kept, as the others are
            self._managed = cupy.cuda.malloc_managed(size)
        return Buffer(self._managed.ptr, self._managed)

    def read(self, buffer: Buffer, offset: int, count: int) -> Floats:
        if self._is_managed and buffer.owner is self._managed:
            view = (ctypes.c_double * count).from_address(buffer.address + offset)
            self.last_read = np.frombuffer(memoryview(view), np.float64)
        else:
            self.last_read = super().read(buffer, offset, count)
        return self.last_read


def _used_bytes() -> tuple[int, int]:
    free, total = runtime.memGetInfo()
    return total - free, psutil.Process().memory_info().rss


def probe(kind: str, cache_dir: Path, repeats: int) -> dict[str, object]:
    gpu, program = _ProbedGpu(cache_dir, kind), lower(read_model(GENE.content))
    kernel = Backend(gpu).load(program)
    times = np.linspace(0, GENE.until, _POINTS)
    ensemble = Ensemble(program, EnsembleSpec(times, _TRAJECTORIES, seed=1))
    free = min(runtime.memGetInfo()[0], psutil.virtual_memory().available)
    if 8 * ensemble.sample_rows * _TRAJECTORIES > _MOST_OF_FREE * free:
        sys.exit(f"only {free / 1e6:.0f} MB are free")

    def simulate(trajectories: int) -> Chunk:
        gpu.last_read = None
        chunk = kernel.start(ensemble, range(1), range(trajectories))
        while not chunk.advance(LONE_GPU_SLICE_SECONDS):
            pass
        return chunk

    simulate(1).samples()
    before = _used_bytes()
    chunk = simulate(_TRAJECTORIES)
    samples = chunk.samples()
    on_gpu, on_host = (now - then for now, then in zip(_used_bytes(), before, strict=True))
    is_integrated = runtime.getDeviceProperties(0)["integrated"]
    found: dict[str, object] = {
        "digest": hashlib.sha256(samples.data).hexdigest(),
        "output_bytes": samples.nbytes,
        "gpu_bytes": on_gpu,
        "host_bytes": on_host,
        # What an integrated GPU reports is the whole system's memory.
        "total_bytes": on_gpu if is_integrated else on_gpu + on_host,
    }
    del samples

    written, held = [], []
    for _ in range(repeats):
        chunk.close()
        start = time.perf_counter()
        chunk = simulate(_TRAJECTORIES)
        written.append(time.perf_counter() - start)
        chunk.samples()
        held.append(time.perf_counter() - start)
    return found | {"kernel_time": written, "time": held}


if __name__ == "__main__":
    print(json.dumps(probe(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))))
