"""Keeps long work on a call's own thread from delaying other experiments' steps."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from ssa_daemon.processors import Processor
from ssa_daemon.scheduling.job import Priority
from ssa_daemon.scheduling.scheduler import Scheduler

T = TypeVar("T")

_WORK_A_REST_SECONDS = 0.001
_REST_SECONDS = 0.003
_MOST_RESTS = 12


class Pace:
    """For one thread, which rests while control jobs run, in proportion to what it has done.

    A reader waits in line with batch work, but unlike a `Pacer` it never keeps its turn, because it
    also waits for the disk. Snapshots and resumes skip the line: a step may be waiting for them.
    """

    def __init__(self, scheduler: Scheduler, *, is_reader: bool = False) -> None:
        self._scheduler = scheduler
        self._is_reader = is_reader
        self._control = scheduler.queues[Priority.CONTROL]
        self._since = time.thread_time()

    def give_way(self) -> None:
        """Call it between short pieces of work."""
        rests = int((time.thread_time() - self._since) / _WORK_A_REST_SECONDS)
        if not rests:
            return
        for _ in range(min(rests, _MOST_RESTS)):
            if not self._control.jobs:
                break
            if self._is_reader:
                self._scheduler.turns.begin()
                self._scheduler.turns.end()
            else:
                time.sleep(_REST_SECONDS)
        self._since = time.thread_time()

    def over(self, pieces: Iterable[T]) -> Iterator[T]:
        for piece in pieces:
            self.give_way()
            yield piece

    def on(self, processor: Processor) -> Callable[[Callable[[], T]], T]:
        """Returns what makes short calls that use the processor."""

        def run(function: Callable[[], T]) -> T:
            self.give_way()
            return self._scheduler.call(processor, function)

        return run
