"""Keeps our kernels busy in this process, at a steady rate, on models of varied intensity."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import numpy as np

from ssa_bench.machine import usable_cores
from ssa_bench.workloads import GENE, ISOMERIZATION, VILAR, ring
from ssa_daemon.processors import LONE_GPU_SLICE_SECONDS
from ssa_kernels import Backend, Ensemble, EnsembleSpec, Kernel, Program, lower
from ssa_kernels.readers import read_model

_CPU_SLICE_SECONDS = 0.04
"""Long enough that the threads seldom wait for Python's lock."""
_GPU_WAVES = 32
"""Of a full load. They outlast a measurement, which so never sees the last one drain."""
_MOST_OF_CHUNK = 0.25
"""The part of a chunk's capacity that waves may take, since a Jetson pins their results."""
_RING_MOLECULES = 100


class Model(NamedTuple):
    content: bytes
    until: float
    """Some million events, so that starting a trajectory costs next to nothing."""


def _ring(size: int) -> Model:
    """Too large for registers, so every event goes through memory."""
    return Model(ring(size, _RING_MOLECULES).encode(), 1e6 / (size * _RING_MOLECULES))


MODELS = {
    "isomerization": Model(ISOMERIZATION.content, ISOMERIZATION.until),
    "gene": Model(GENE.content, 1e5),
    "vilar": Model(VILAR.content, 1e3),
    "ring_256": _ring(256),
    "ring_1024": _ring(1024),
}


@cache
def program_of(model: str) -> Program:
    return lower(read_model(MODELS[model].content))


class Loads:
    def __init__(self, backend: Backend) -> None:
        self._is_gpu = backend.name == "cuda"
        programs = {name: program_of(name) for name in MODELS}
        with ThreadPoolExecutor(min(4, usable_cores())) as pool:
            list(pool.map(backend.toolchain.build, programs.values()))
        self._kernels = {name: backend.load(program) for name, program in programs.items()}

    @property
    def shares(self) -> list[float]:
        """Parts of the device to fill. An eighth of a GPU's threads does half its work or more."""
        if self._is_gpu:
            return [1, 1 / 8, 1 / 32]
        cores = usable_cores()
        return [count / cores for count in sorted({cores, -(-cores // 2), 1}, reverse=True)]

    @contextmanager
    def running(self, model: str, share: float) -> Iterator[Callable[[], float]]:
        """Gives a function that returns the events a second since its last call."""
        kernel, stop = self._kernels[model], threading.Event()
        if self._is_gpu:
            # A part of the GPU gets one wave, since more trajectories would fill the rest.
            wave, waves = max(1, round(kernel.width * share)), _GPU_WAVES if share == 1 else 1
            workers = [_Worker(kernel, model, 0, wave, waves, LONE_GPU_SLICE_SECONDS)]
        else:
            seeds = range(round(share * usable_cores()))
            workers = [
                _Worker(kernel, model, s, kernel.width, 1, _CPU_SLICE_SECONDS) for s in seeds
            ]

        def rate_since() -> float:
            for worker in workers:  # all first, or each would add a slice to the wait
                worker.sliced.clear()
            return sum(worker.rate() for worker in workers)

        with ThreadPoolExecutor(len(workers)) as pool:
            try:
                running = [pool.submit(worker.run, stop) for worker in workers]
                yield rate_since
            finally:
                stop.set()
        for each in running:
            each.result()


class _Worker:
    def __init__(
        self, kernel: Kernel, model: str, seed: int, wave: int, waves: int, slice_seconds: float
    ) -> None:
        program = program_of(model)
        times = np.array([0, MODELS[model].until], np.float64)
        spec = EnsembleSpec(times, wave * waves, seed, outputs=program.default_outputs[:1])
        self._kernel = kernel
        self._ensemble = Ensemble(program, spec)
        capacity = kernel.capacity(self._ensemble)
        waves = max(1, min(waves, int(_MOST_OF_CHUNK * capacity / wave)))
        self._trajectories = range(min(wave * waves, capacity))
        self._slice_seconds = slice_seconds
        self.sliced = threading.Event()
        self._latest = self._asked = (0, time.perf_counter())
        self._has_ended = False

    def run(self, stop: threading.Event) -> None:
        try:
            while not stop.is_set():
                before, is_finished = self._latest[0], False
                chunk = self._kernel.start(self._ensemble, range(1), self._trajectories)
                while not (is_finished or stop.is_set()):
                    is_finished = chunk.advance(self._slice_seconds)
                    self._latest = (before + chunk.events, time.perf_counter())
                    self.sliced.set()
                chunk.close()
        finally:
            self._has_ended = True

    def rate(self) -> float:
        """Waits for `sliced`: at a slice's end the count and the time belong together."""
        while not self.sliced.wait(self._slice_seconds):
            if self._has_ended:
                return 0  # `running` raises the cause
        (before, then), (events, now) = self._asked, self._latest
        self._asked = (events, now)
        return (events - before) / (now - then)
