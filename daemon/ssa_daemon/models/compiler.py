"""Runs `child` processes, a few at a time, and turns their ends into programs or errors."""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

from ssa_daemon.errors import StoppingError, StorageError
from ssa_daemon.memory import Memory
from ssa_daemon.models import child
from ssa_daemon.models.load_queue import Load, LoadQueue
from ssa_daemon.settings import Settings
from ssa_kernels import Toolchain, errors
from ssa_kernels.runtime.slicing import Pause

_STDERR_TAIL_BYTES = 2000
_WATCH_SECONDS = 0.025
_NICENESS = 5
"""A step gets three quarters of a core that it shares, and a load still ends beside batch work."""


class Compiler:
    def __init__(self, toolchains: Iterable[Toolchain], settings: Settings, memory: Memory) -> None:
        self.toolchains = tuple(toolchains)
        self._max_seconds = settings.max_load_seconds
        self._max_bytes = memory.largest_load
        self._loads = LoadQueue(memory, settings.cpu_threads)
        self._lock = threading.Lock()
        self._children: set[subprocess.Popen[bytes]] = set()
        self._is_closed = False

    def compile(self, file: child.ModelFile, target: child.Target, check: Pause) -> bytes:
        """Builds the model's kernels into the disk cache, and returns its program's bytes."""
        order = child.Order(file, target, self.toolchains, self._max_seconds, self._max_bytes)
        is_for_experiment = target not in (child.ENSEMBLES, child.LOGGED_ENSEMBLES)
        with (
            self._loads.place(check, is_for_experiment=is_for_experiment) as load,
            self._start() as process,
            ThreadPoolExecutor(1, "load") as pool,
        ):
            try:
                talk = pool.submit(process.communicate, pickle.dumps(order))
                deadline = time.monotonic() + self._max_seconds
                while not wait([talk], _WATCH_SECONDS).done:
                    check()
                    self._check_limits(load, process, deadline)
            finally:
                with self._lock:
                    self._children.remove(process)
                    _kill(process)
        answer, chatter = talk.result()
        if process.returncode != 0:
            raise self._failure(process.returncode, answer, chatter[-_STDERR_TAIL_BYTES:])
        return answer

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for process in self._children:
                _kill(process)

    def _check_limits(self, load: Load, process: subprocess.Popen[bytes], deadline: float) -> None:
        if time.monotonic() > deadline:
            raise errors.LimitError(
                f"the model took more than {self._max_seconds:g} s to read and compile, "
                "which is the daemon's max_load_seconds"
            )
        load.measure(process.pid)
        if load.size > self._max_bytes:
            raise self._too_large()
        self._loads.check(load)

    def _too_large(self) -> Exception:
        return errors.LimitError(
            f"the model needs more than {self._max_bytes >> 20} MiB to read and compile, "
            "which is the daemon's max_load_bytes"
        )

    def _start(self) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._is_closed:
                raise StoppingError
            process = subprocess.Popen(
                [sys.executable, "-c", f"from {child.__name__} import main; main()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd="/",  # Python imports from the working directory first
            )
            with suppress(ProcessLookupError):
                niceness = os.getpriority(os.PRIO_PROCESS, 0) + _NICENESS
                os.setpriority(os.PRIO_PROCESS, process.pid, niceness)
            self._children.add(process)
            return process

    def _failure(self, status: int, answer: bytes, chatter: bytes) -> Exception:
        if self._is_closed:
            return StoppingError()
        if status == child.REFUSED:
            name, _, message = answer.decode().partition("\n")
            error_class: type[Exception] = getattr(errors, name, errors.ModelError)
            return error_class(message)
        if status == child.DISK_FAILED:
            return StorageError(f"the daemon cannot use its cache directory: {answer.decode()}")
        if status == child.OUT_OF_MEMORY or b"bad_alloc" in chatter:
            return self._too_large()
        if status < 0:
            return errors.ModelError(
                f"the process that read the model crashed ({signal.strsignal(-status)}); "
                "the file may be damaged, or too large for this machine"
            )
        return RuntimeError(f"the model's reader failed: {chatter.decode(errors='replace')}")


def _kill(process: subprocess.Popen[bytes]) -> None:
    if process.returncode is None:
        process.kill()  # it may not have made its group yet
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
