"""Shares the memory that no pool is using among the processes that load models.

What a load will need cannot be told from its file, so each is measured as it grows, and is given
memory ahead of that.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from ssa_daemon.errors import BusyError
from ssa_daemon.memory import Memory
from ssa_kernels.runtime.slicing import Pause

_MAX_LOADS = 2
"""Of each kind: those of LoadModel, and those of experiments."""
_USUAL_BYTES = 280 << 20
"""A small model's reader and its compiler."""
_HEADROOM_BYTES = 48 << 20
"""What a load may grow by between two measurements."""
_LISTING_SECONDS = 0.25
_WAIT_SECONDS = 0.05


class Load:
    def __init__(self, is_for_experiment: bool) -> None:
        self.is_for_experiment = is_for_experiment
        self.size = 0
        self._processes: list[psutil.Process] = []
        self._list_at = 0.0

    def measure(self, process_id: int) -> None:
        """The process and its compilers. Finding them reads all of /proc, so that is rarer."""
        if (now := time.monotonic()) >= self._list_at:
            self._list_at = now + _LISTING_SECONDS
            with suppress(psutil.Error):
                reader = psutil.Process(process_id)
                self._processes = [reader, *reader.children(recursive=True)]
        size = 0
        for process in self._processes:
            with suppress(psutil.Error):
                size += process.memory_info().rss
        self.size = size


class LoadQueue:
    def __init__(self, memory: Memory, cores: int) -> None:
        self._most = min(_MAX_LOADS, max(1, cores - 1))  # a step's threads wake often: spare a core
        self._memory = memory
        self._loads: list[Load] = []
        self._changed = threading.Condition()

    @contextmanager
    def place(self, check: Pause, *, is_for_experiment: bool) -> Iterator[Load]:
        """Waits for one. An experiment's load never waits for LoadModel's, which give way."""
        load = Load(is_for_experiment)
        with self._changed:
            while not self._may_start(load):
                self._changed.wait(_WAIT_SECONDS)
                check()
            self._loads.append(load)
        try:
            yield load
        finally:
            with self._changed:
                self._loads.remove(load)
                self._changed.notify_all()

    def check(self, load: Load) -> None:
        """Raises BusyError if the loads no longer fit, and this is the one to end."""
        loads, free = self._loads.copy(), self._memory.for_loads
        is_short = sum(each.size + _HEADROOM_BYTES for each in loads) > free
        if is_short and load is max(loads, key=lambda e: (not e.is_for_experiment, e.size)):
            raise BusyError(
                f"the model needs more than {load.size >> 20:,} MiB to read and compile, and other "
                "work holds the rest of the daemon's memory; try again, or close an experiment"
            )

    def _may_start(self, load: Load) -> bool:
        others = [each for each in self._loads if each.is_for_experiment >= load.is_for_experiment]
        needed = sum(max(each.size, _USUAL_BYTES) for each in (load, *others))
        return not others or (len(others) < self._most and needed <= self._memory.for_loads)
