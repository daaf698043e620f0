"""Keeps long work on a call's own thread from delaying other experiments' steps."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from ssa_daemon.devices import Device
from ssa_daemon.scheduling.job import Priority
from ssa_daemon.scheduling.scheduler import Scheduler

T = TypeVar("T")

_WORK_A_TURN_SECONDS = 0.001
_MOST_TURNS = 12


class Pace:
    """For one thread. While control jobs run, it waits in line for the work that it has done.

    Unlike a `Pacer` it never keeps its turn, because this work also waits for the disk. And it
    rests only for jobs, because a step that is merely being served may be waiting for this work.
    """

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._control = scheduler.queues[Priority.CONTROL]
        self._since = time.thread_time()

    def give_way(self) -> None:
        """Call it between short pieces of work."""
        worked = time.thread_time() - self._since
        if worked < _WORK_A_TURN_SECONDS:
            return
        for _ in range(min(int(worked / _WORK_A_TURN_SECONDS), _MOST_TURNS)):
            if self._control.jobs:
                self._scheduler.turns.begin()
                self._scheduler.turns.end()
        self._since = time.thread_time()

    def over(self, pieces: Iterable[T]) -> Iterator[T]:
        for piece in pieces:
            self.give_way()
            yield piece

    def on(self, device: Device) -> Callable[[Callable[[], T]], T]:
        """Returns what makes short calls that use the device."""

        def run(function: Callable[[], T]) -> T:
            self.give_way()
            return self._scheduler.call(device, function)

        return run
