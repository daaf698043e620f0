"""A daemon of the benchmark's own: temporary directories, a Unix socket, and no other client."""

from __future__ import annotations

import math
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

import ssa_client
from ssa_daemon.settings import ENVIRONMENT_PREFIX

_START_SECONDS = 120
_STOP_SECONDS = 10
_ORPHAN_SECONDS = 1800
"""Idle for this long, a daemon has lost its benchmark and exits."""
_SAMPLING_SECONDS = 0.02


@dataclass
class MemoryWatch:
    peak: int = 0
    """The most resident bytes seen so far, those of child processes included."""


@dataclass(frozen=True)
class Daemon:
    client: ssa_client.Client
    process: psutil.Process
    description: str
    """Of its backend, such as "AVX2, 8 lanes"."""
    workers: int

    def peak_megabytes(self, work: Callable[[], object]) -> float:
        with self.watching_memory() as watch:
            work()
        return watch.peak / 1e6

    @contextmanager
    def watching_memory(self, cap: float = math.inf) -> Iterator[MemoryWatch]:
        """Past `cap` bytes it kills the daemon. The block fails if the daemon has gone."""
        done, watch = threading.Event(), MemoryWatch()

        def sample() -> None:
            while True:
                is_last = done.wait(_SAMPLING_SECONDS)
                if self.process.status() == psutil.STATUS_ZOMBIE:
                    break
                resident = max(self._resident_bytes(), self._high_water_bytes())
                watch.peak = max(watch.peak, resident)
                if watch.peak > cap:
                    self.process.kill()
                    break
                if is_last:
                    return
            self.client.close()  # so that no call waits for a restart
            ending = "passed its cap" if watch.peak > cap else "died"
            raise RuntimeError(f"the daemon {ending}, with a peak of {watch.peak / 1e6:.0f} MB")

        with ThreadPoolExecutor(1) as pool:
            sampling = pool.submit(sample)
            try:
                yield watch
            finally:
                done.set()
                sampling.result()

    def _high_water_bytes(self) -> int:
        """Linux's own record of the main process, which misses no spike between samples."""
        with suppress(OSError):
            status = Path(f"/proc/{self.process.pid}/status").read_text()
            if found := re.search(r"VmHWM:\s+(\d+) kB", status):
                return 1024 * int(found[1])
        return 0

    def _resident_bytes(self) -> int:
        total: int = self.process.memory_info().rss
        for child in self.process.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                total += child.memory_info().rss
        return total


@contextmanager
def running_daemon(
    backend: str, cache_dir: Path, settings: Mapping[str, object], environment: Mapping[str, str]
) -> Iterator[Daemon]:
    with tempfile.TemporaryDirectory(prefix="ssa-bench-") as directory:
        socket, log_path = Path(directory, "ssa.sock"), Path(directory, "daemon.log")
        settings = {
            "backend": backend,
            "listen": f"unix:{socket}",
            "metrics": "off",
            "state_dir": Path(directory, "state"),
            "cache_dir": cache_dir,
            "idle_exit": _ORPHAN_SECONDS,
            **settings,
        }
        variables = {k: v for k, v in os.environ.items() if not k.startswith(ENVIRONMENT_PREFIX)}
        variables |= {ENVIRONMENT_PREFIX + k.upper(): str(v) for k, v in settings.items()}
        with log_path.open("wb") as log:
            command = [sys.executable, "-m", "ssa_daemon"]
            process = subprocess.Popen(command, env={**variables, **environment}, stderr=log)
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not socket.exists():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"the daemon did not start: {last_words(log_path)}")
                time.sleep(0.01)
            with ssa_client.connect(f"unix:{socket}") as client:
                device = client.info().backends[backend]
                watched = psutil.Process(process.pid)
                yield Daemon(client, watched, device.description, device.workers)
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_SECONDS)
            process.kill()
            process.wait()


def last_words(log_path: Path) -> str:
    return log_path.read_text(errors="replace").strip()[-1000:]
