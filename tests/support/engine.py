"""Runs the kernels without a daemon, for tests of what the wire does not expose."""

import functools
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ssa_kernels import CpuBackend, CudaBackend, Ensemble, EnsembleSpec, Summary, lower
from ssa_kernels.methods.direct import MAX_CHANNELS
from ssa_kernels.readers import read_model

_ROOT = os.environ.get("SSA_TEST_CACHE") or Path(__file__).parents[2] / "build"
CACHE = Path(_ROOT, "ssa-compiled")
"""Where the test run's daemons keep their kernels."""


def for_method(text, method):
    """Adds so many idle channels that a small Antimony model gets a method for larger ones.

    The blocked method takes no windows, and no change as large as the last one's.
    """
    idle = "".join(f"\nidle{n}: idle => ; idle" for n in range(MAX_CHANNELS))
    if method == "grouped":
        idle += "\nflood: idle => 100000 idle; idle"
    return text if method == "direct" else f"{text}{idle}\nidle = 0\n"


def laid_out(lines, is_interleaved=False):
    """A model for the grouped method, in one of its two layouts on a GPU.

    Idle channels among unrelated species scatter a group's rows, so a GPU interleaves them.
    """
    pairs = np.random.default_rng(1).integers(0, 150, (600 * is_interleaved, 2))
    idle = [f"A{a} + B{b} => ; {(a + b) % 99 + 1}*A{a}*B{b}" for a, b in pairs]
    idle += [f"A{n} = 0; B{n} = 0" for n in range(150 * is_interleaved)]
    text = for_method("\n".join([*lines, *idle]), "grouped")
    assert ("INTERLEAVES_SLOTS = true" in lower(read_model(text.encode())).source) == is_interleaved
    return text


@functools.cache
def backend_named(name):
    """ "cuda", "cuda pinned", "cpu", or a CPU instruction set such as "avx2"."""
    if name.startswith("cuda"):
        return CudaBackend(CACHE, "pinned" if name == "cuda pinned" else "device")
    return CpuBackend(CACHE, None if name == "cpu" else name)


@functools.lru_cache(64)
def kernel_of(content, backend="cpu", tolerance=0.0):
    content = content.encode() if isinstance(content, str) else content
    return (backend_named(backend) if isinstance(backend, str) else backend).load(
        lower(read_model(content), tolerance=tolerance)
    )


@dataclass
class Run:
    outputs: tuple
    summary: Summary
    samples: np.ndarray  # [scenario, trajectory, time, output]

    def __getitem__(self, output):
        """[trajectory, time] of the first scenario."""
        return self.samples[0, :, :, self.outputs.index(output)]


def simulate(content, times, trajectories, seed=1, backend="cpu", chunk=None, seconds=0.05, **spec):
    kernel = kernel_of(content, backend, spec.pop("tolerance", 0.0))
    spec = EnsembleSpec(np.asarray(times, float), trajectories, seed, **spec)
    ensemble = Ensemble(kernel.resident.program, spec)
    summary, samples = Summary.empty(ensemble), []
    size = chunk or max(1, kernel.capacity(ensemble) // spec.scenarios)
    for first in range(0, trajectories, size):
        part = kernel.start(
            ensemble, range(spec.scenarios), range(first, min(first + size, trajectories))
        )
        while not part.advance(seconds):
            pass
        summary.merge(part.summarize())
        samples.append(part.samples())
    return Run(ensemble.outputs, summary, np.concatenate(samples, axis=1))
