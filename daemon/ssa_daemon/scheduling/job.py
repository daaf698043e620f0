"""What the scheduler runs. A new kind of work subclasses `Job`."""

from __future__ import annotations

import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import Enum
from queue import Empty, SimpleQueue
from typing import Generic, Protocol, TypeVar

from ssa_daemon.processors import Processor

T = TypeVar("T")


class Priority(Enum):
    """In the order in which they are served."""

    CONTROL = "control"
    BATCH = "batch"


class Task(Protocol):
    """A part of a job that one worker at a time advances, on one processor."""

    def advance(self, seconds: float) -> bool:
        """Works for about that long. Returns True once finished; an exception fails the job."""

    def close(self) -> None:
        """Frees its buffers, finished or not. Called once, by a worker of its processor."""


class Job(ABC):
    """Hands out tasks, and calls `finish` when they have done its work. Times are monotonic."""

    is_reserved = False
    """Such control jobs go before the others, and a full queue admits them: bound their number."""

    def __init__(
        self,
        priority: Priority,
        processors: Sequence[Processor],
        *,
        arrived_at: float,
        stop_at: float = math.inf,
    ) -> None:
        self.priority = priority
        self.processors = processors
        self.arrived_at = arrived_at
        self.stop_at = stop_at
        """No slice starts after this."""
        self.started_at: float | None = None
        self.ended_at: float | None = None
        self.error: BaseException | None = None
        self._busy: dict[str, tuple[Processor, float, int]] = {}
        self._ending = threading.Lock()
        self._changes: SimpleQueue[None] = SimpleQueue()

    @abstractmethod
    def has_task(self, processor: Processor) -> bool:
        """Whether `next_task` has something now. Both run under the scheduler's lock: be quick.

        It is asked again after every slice, and after `Scheduler.wake`.
        """

    @abstractmethod
    def next_task(self, processor: Processor, rivals: int) -> Task:
        """`rivals` other jobs of this priority share the processor and its memory."""

    def work_done(self, processor: Processor) -> tuple[float, float] | None:
        """The operations and bytes of its work there, for an energy estimate. None if unknown."""
        return None

    def count_slice(self, processor: Processor, now: float, change: int) -> None:
        """Under the scheduler's lock: a slice begins (1) or ends (-1)."""
        _, ends_less_starts, running = self._busy.get(processor.name, (processor, 0.0, 0))
        self._busy[processor.name] = (processor, ends_less_starts - change * now, running + change)

    def busy_seconds(self) -> list[tuple[Processor, float]]:
        """The time in slices on each processor that it used. A job ends inside its last slice."""
        used, now = list(self._busy.values()), time.monotonic()
        return [(processor, seconds + running * now) for processor, seconds, running in used]

    @property
    def is_over(self) -> bool:
        return self.ended_at is not None or time.monotonic() >= self.stop_at

    @property
    def durations(self) -> tuple[float, float]:
        """The seconds in the queue, and from the first slice to the end."""
        end = self.ended_at or time.monotonic()
        start = min(self.started_at or end, end)
        return start - self.arrived_at, end - start

    def finish(self, error: BaseException | None = None) -> None:
        """Ends the job, from any thread. The first call decides the outcome."""
        with self._ending:
            if self.ended_at is None:
                self.error = error
                self.ended_at = time.monotonic()
                self.announce_change()

    def announce_change(self) -> None:
        self._changes.put(None)

    def wait_for_change(self, until: float = math.inf) -> None:
        seconds = min(until, self.stop_at) - time.monotonic()
        with suppress(Empty):
            self._changes.get(timeout=min(max(seconds, 0), threading.TIMEOUT_MAX / 2))

    def wait(self) -> None:
        """Returns when the job has ended or its time is up; raises what it failed with."""
        while not self.is_over:
            self.wait_for_change()
        self.finish()
        if self.error is not None:
            try:
                raise self.error
            finally:
                self.error = None  # its traceback refers back to the job and all its arrays


class FunctionJob(Job, Generic[T]):
    """One short call that must be made by a processor's own worker."""

    result: T
    is_reserved = True  # a loop's snapshot or a model's load, whose callers are bounded

    def __init__(self, processor: Processor, function: Callable[[], T]) -> None:
        super().__init__(Priority.CONTROL, [processor], arrived_at=time.monotonic())
        self._function = function
        self._is_taken = False

    def has_task(self, processor: Processor) -> bool:
        return not self._is_taken

    def next_task(self, processor: Processor, rivals: int) -> Task:
        self._is_taken = True
        return self

    def advance(self, seconds: float) -> bool:
        self.result = self._function()
        self.finish()
        return True

    def close(self) -> None:
        """It holds no buffers."""
