"""The backends that work on this machine, and how each is best driven."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from ssa_daemon import metrics
from ssa_daemon.errors import StartError
from ssa_daemon.logs import log
from ssa_daemon.power.jetson import is_jetson
from ssa_daemon.settings import Settings
from ssa_kernels import Backend, CpuBackend, CudaBackend
from ssa_kernels.errors import KernelsError, ToolchainError

LONE_GPU_SLICE_SECONDS = 0.1


@dataclass(frozen=True)
class Processor:
    name: str
    backend: Backend
    workers: int
    slice_seconds: float
    is_gpu: bool
    """Only its own worker may use it."""
    lone_slice_seconds: float | None = None
    """A longer slice, for a job that is alone there. Another's arrival interrupts it."""

    @property
    def is_integrated_gpu(self) -> bool:
        return self.is_gpu and self.backend.device.is_integrated


class Processors(dict[str, Processor]):
    def __missing__(self, name: str) -> Processor:
        raise ToolchainError(
            f"this daemon has no {name} backend, only {' and '.join(self)}; "
            "its log and its --backend flag say why"
        )


def expected_backends(settings: Settings) -> list[str]:
    """Those whose absence is a fault. Whoever installs CuPy means to use a GPU."""
    if settings.backend != "auto":
        return [settings.backend]
    return ["cpu", "cuda"] if is_jetson(settings.sensor_root) or find_spec("cupy") else ["cpu"]


def open_processors(settings: Settings, cache_dir: Path) -> Processors:
    names = [name for name in ("cpu", "cuda") if settings.backend in ("auto", name)]
    with ThreadPoolExecutor() as pool:
        attempts = {name: pool.submit(_open, name, settings, cache_dir) for name in names}
    processors, failures = Processors(), {}
    for name, attempt in attempts.items():
        try:
            processors[name] = attempt.result()
        except (KernelsError, OSError, RuntimeError) as error:  # CuPy's are RuntimeErrors
            failures[name] = str(error)
    if not processors:
        raise StartError("; ".join(f"no {name} backend: {why}" for name, why in failures.items()))
    expected = expected_backends(settings)
    for name, why in failures.items():
        report = log.warning if name in expected else log.info
        report("backend unavailable", backend=name, why=why)
    for name in {*expected, *processors}:
        metrics.BACKEND_UP.labels(name).set(name in processors)
    for name, processor in processors.items():
        metrics.BACKEND.labels(name).info({"description": processor.backend.description})
        metrics.WORKERS.labels(name).set(processor.workers)
        for reason in metrics.THROTTLE_REASONS:
            metrics.THROTTLED_SECONDS.labels(name, reason)  # a rate needs the zero first
    return processors


def _open(name: str, settings: Settings, cache_dir: Path) -> Processor:
    if name == "cpu":
        processor = Processor(
            name, CpuBackend(cache_dir), settings.cpu_threads, 0.002, is_gpu=False
        )
    else:
        backend = CudaBackend(cache_dir, settings.results_memory)
        processor = Processor(
            name, backend, 1, 0.003, is_gpu=True, lone_slice_seconds=LONE_GPU_SLICE_SECONDS
        )
    processor.backend.toolchain.prepare()
    return processor
