"""The most multiply-adds, and the most bytes, that a device really manages in a second."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from importlib.resources import files
from typing import TYPE_CHECKING, cast

import numpy as np
import psutil

from ssa_bench.machine import usable_cores
from ssa_bench.timing import seconds_of
from ssa_kernels import Backend
from ssa_kernels.runtime.devices.cxx import CxxToolchain
from ssa_kernels.runtime.devices.device import Zeros

if TYPE_CHECKING:
    from ssa_kernels.runtime.devices.cuda import Gpu

_SECONDS = 0.1
_REPEATS = 3
_GPU_THREADS = 2**20
"""Many waves on any GPU, so that the last one hardly counts."""
_GPU_ROUND, _CPU_ROUND = 512, 12
"""The multiply-adds of a lane in one round, as in the sources."""
_MOST_BYTES = 2**30
_SINK = Zeros((1,), np.float32)


def source(name: str) -> str:
    return (files("ssa_bench.evaluation") / name).read_text("utf-8")


def multiply_adds(backend: Backend) -> float:
    toolchain = backend.toolchain
    if not isinstance(toolchain, CxxToolchain):
        gpu = backend.device.module(toolchain.binary(source("ceilings.cu")))
        rounds = _best_rate(lambda n: gpu.call("multiply_add", _GPU_THREADS, [n, _SINK]))
        return rounds * _GPU_ROUND * _GPU_THREADS
    lanes, cores = toolchain.instruction_set.lanes, usable_cores()
    fusing = replace(toolchain, options=(*toolchain.options, "-ffp-contract=fast"))
    cpu = backend.device.module(fusing.binary(f"#define LANES {lanes}\n{source('ceilings.cpp')}"))
    rounds = _on_all_cores(lambda _, n: cpu.call("multiply_add", 1, [n, _SINK]))
    return rounds * _CPU_ROUND * lanes * cores


def bytes_moved(backend: Backend) -> float:
    """Read and written, in copies far larger than any cache."""
    size = min(_MOST_BYTES, psutil.virtual_memory().available // 8)
    if backend.name == "cuda":
        half = min(size, backend.device.chunk_bytes) // 2**11 * 2**10
        gpu = backend.device.module(backend.toolchain.binary(source("ceilings.cu")))
        memory = backend.device.allocate(2 * half)
        # So few threads that all are resident: a later wave would find its part in the cache.
        threads = 1024 * cast("Gpu", backend.device).multiprocessors
        return 2 * half * _best_rate(lambda n: gpu.call("copy", threads, [n, memory.address, half]))
    halves = np.ones((usable_cores(), 2, size // (2 * usable_cores())), np.uint8)

    def copy(core: int, rounds: int) -> None:
        for _ in range(rounds):
            np.copyto(halves[core, 0], halves[core, 1])

    return halves.nbytes * _on_all_cores(copy)


def _on_all_cores(work: Callable[[int, int], object]) -> float:
    cores = usable_cores()
    with ThreadPoolExecutor(cores) as pool:
        return _best_rate(lambda rounds: list(pool.map(work, range(cores), [rounds] * cores)))


def _best_rate(work: Callable[[int], object]) -> float:
    """Rounds a second. The trials give a governor time to raise the clock."""
    work(1)
    rounds = 1
    while seconds_of(partial(work, rounds)) < _SECONDS:
        rounds *= 2
    return rounds / min(seconds_of(partial(work, rounds)) for _ in range(_REPEATS))
