"""Runs `child` processes, a few at a time, and turns their ends into programs or errors."""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress

from ssa_daemon.errors import StoppingError, StorageError
from ssa_daemon.memory import Memory
from ssa_daemon.models import child
from ssa_daemon.settings import Settings
from ssa_kernels import Toolchain, errors

_MAX_CHILDREN = 2
_STDERR_TAIL_BYTES = 2000


class Compiler:
    def __init__(self, toolchains: Iterable[Toolchain], settings: Settings, memory: Memory) -> None:
        self.toolchains = tuple(toolchains)
        self._max_seconds = settings.max_load_seconds
        self._max_bytes = memory.largest_load
        self._places = threading.Semaphore(_MAX_CHILDREN)
        self._lock = threading.Lock()
        self._children: set[subprocess.Popen[bytes]] = set()
        self._is_closed = False

    def compile(
        self, content: bytes, molecules_per_unit: float | None, target: child.Target
    ) -> bytes:
        """Builds the model's kernels into the disk cache, and returns its program's bytes."""
        order = child.Order(
            content, molecules_per_unit, target, self.toolchains, self._max_seconds, self._max_bytes
        )
        with self._places, self._start() as process:
            try:
                answer, chatter = process.communicate(pickle.dumps(order), self._max_seconds)
            except subprocess.TimeoutExpired:
                raise errors.LimitError(
                    f"the model took more than {self._max_seconds:g} s to read and compile, "
                    "which is the daemon's max_load_seconds"
                ) from None
            finally:
                with self._lock:
                    self._children.remove(process)
                    _kill(process)
        if process.returncode != 0:
            raise self._failure(process.returncode, answer, chatter[-_STDERR_TAIL_BYTES:])
        return answer

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for process in self._children:
                _kill(process)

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
                start_new_session=True,  # so that its compilers can be killed with it
            )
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
            return errors.LimitError(
                f"the model needs more than {self._max_bytes >> 20} MiB to read and compile, "
                "which is the daemon's max_load_bytes"
            )
        if status < 0:
            return errors.ModelError(
                f"the process that read the model crashed ({signal.strsignal(-status)}); "
                "the file may be damaged, or too large for this machine"
            )
        return RuntimeError(f"the model's reader failed: {chatter.decode(errors='replace')}")


def _kill(process: subprocess.Popen[bytes]) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
