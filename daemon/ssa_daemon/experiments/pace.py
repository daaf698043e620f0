"""Keeps long work on a call's own thread from delaying other experiments' steps."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from ssa_daemon.devices import Device
from ssa_daemon.scheduling.job import Priority
from ssa_daemon.scheduling.scheduler import Scheduler

T = TypeVar("T")

_TURN_SECONDS = 0.001
_RESTS_PER_WORK = 8
_LONGEST_REST_SECONDS = 0.1


class Pace:
    """For one thread. While control work runs, it takes a ninth of a core, and so still ends.

    A step needs the interpreter's lock hundreds of times, and waits each time for a thread that
    is busy in Python. This work also waits for the disk, so it does not belong on a worker.
    """

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._control = scheduler.queues[Priority.CONTROL]
        self._since = time.thread_time()

    def give_way(self) -> None:
        """Call it between short pieces of work."""
        worked = time.thread_time() - self._since
        if worked < _TURN_SECONDS:
            return
        if self._control.jobs:
            time.sleep(min(_RESTS_PER_WORK * worked, _LONGEST_REST_SECONDS))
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
