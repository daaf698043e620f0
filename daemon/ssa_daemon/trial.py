"""`python -m ssa_daemon.trial BACKEND [CACHE_DIR]` runs a kernel, and prints one line.

That is the hardware with status 0, or the trouble with status 1. It is a process of its own because
CUDA remembers a failed start, and because a driver that does not fit may crash.
"""

from __future__ import annotations

import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from ssa_kernels import CpuBackend, CudaBackend, Ensemble, EnsembleSpec, KernelsError, lower

_MOLECULES, _TRAJECTORIES = 10, 256
_DECAY = f"X => ; X\nX = {_MOLECULES}".encode()
_MAX_SECONDS = 120


def start_trial(backend: str, cache_dir: Path | None = None) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [sys.executable, "-m", __name__, backend, *([cache_dir.absolute()] if cache_dir else [])],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        encoding="utf-8",
        cwd="/",  # Python imports from the working directory first
    )


def _try(name: str, cache_dir: Path) -> str:
    backend = CudaBackend(cache_dir) if name == "cuda" else CpuBackend(cache_dir)

    from ssa_kernels.readers import read_model  # slow, and most trials have failed by now

    program = lower(read_model(_DECAY))
    ensemble = Ensemble(program, EnsembleSpec(np.array([0.0, 1000.0]), _TRAJECTORIES, 0))
    chunk = backend.load(program).start(ensemble, range(1), range(_TRAJECTORIES))
    while not chunk.advance(0.01):
        pass
    if not (chunk.samples()[..., 0] == [_MOLECULES, 0]).all():
        raise RuntimeError("a kernel ran, but gave a wrong result")
    return backend.description


def main(name: str, cache_dir: str | None = None) -> int:
    signal.alarm(_MAX_SECONDS)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            status, line = 0, _try(name, Path(cache_dir or scratch))
        except (KernelsError, OSError, RuntimeError) as error:
            status, line = 1, " ".join(str(error).split())
    sys.stdout.buffer.write(f"{line}\n".encode(errors="replace"))
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
