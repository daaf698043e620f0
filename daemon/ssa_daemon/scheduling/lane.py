"""One processor's workers, and the order in which they serve jobs."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from ssa_daemon import metrics
from ssa_daemon.logs import log
from ssa_daemon.power import Power
from ssa_daemon.processors import Processor
from ssa_daemon.scheduling.job import Job, Priority, Task

_LONGEST_HOLD_SECONDS = 0.1
"""By then a reading or a reload may have changed the governor's answer."""
_TRIM_SECONDS = 1.0
"""Other threads free a GPU's buffers too, so its idle worker looks this often."""


@dataclass(eq=False, slots=True)
class _Entry:
    job: Job
    paused: list[Task] = field(default_factory=list)
    open_tasks: int = 0
    """Those paused and those in a slice."""


class Lane:
    """Control goes before batch, and jobs of one priority take turns, a slice each.

    `processor.workers` slices run at once, on the lane's threads or on callers' own, and none
    starts before the power governor allows it. Methods whose docstring starts with "Locked" need
    the scheduler's lock, which all lanes share.
    """

    def __init__(
        self,
        processor: Processor,
        lock: threading.Lock,
        power: Power,
        on_error: Callable[[BaseException], None],
    ) -> None:
        self.processor = processor
        self.slice_starts: dict[int, float] = {}
        """Of the slices that are running, by thread."""
        self._power = power
        self._on_error = on_error
        self._lock = lock
        self._work_arrived = threading.Condition(lock)
        self._reserved: deque[_Entry] = deque()
        self._control: deque[_Entry] = deque()
        self._batch: deque[_Entry] = deque()
        self._abandoned: list[Task] = []
        self._batch_slices = 0
        self._lone_seconds: float | None = None
        """The length of the running slice, if it is a long one. Such a processor has one worker."""
        self._held_until = 0.0
        self._is_closing = False
        self._trim_seconds = _TRIM_SECONDS if processor.is_integrated_gpu else None
        self._busy_seconds = metrics.BUSY_SECONDS.labels(processor.name)
        self._threads = [
            threading.Thread(target=self._work, name=f"{processor.name}-{number}", daemon=True)
            for number in range(processor.workers)
        ]
        for thread in self._threads:
            thread.start()

    def count(self, priority: Priority) -> int:
        if priority is Priority.BATCH:
            return len(self._batch)
        return len(self._reserved) + len(self._control)

    def add(self, job: Job) -> None:
        """Locked."""
        self._queue(job).append(_Entry(job))
        self._interrupt()

    def remove(self, job: Job) -> None:
        """Locked. The job has ended."""
        queue = self._queue(job)
        entry = next(entry for entry in queue if entry.job is job)
        queue.remove(entry)
        self._abandoned += entry.paused
        self._interrupt()
        self.wake()

    def wake(self) -> None:
        """Locked. Wakes one worker if there is work for it; that one wakes the next."""
        if self._next_entry() or (
            self._abandoned and len(self.slice_starts) < self.processor.workers
        ):
            self._work_arrived.notify()

    def lend_thread(self, job: Job) -> None:
        """Runs one slice of the job here if it is next, which saves two thread switches.

        Control does not wait for batch slices to end, since merging a chunk can make one long.
        """
        with self._lock:
            overtaken = self._batch_slices if job.priority is Priority.CONTROL else 0
            entry = None if self.processor.is_gpu else self._next_entry(overtaken)
            if entry is None or entry.job is not job or self._delay(job):
                self.wake()
                return
            task = self._begin_slice(entry)
        if task is not None:
            self._run_slice(entry, task)
        with self._lock:
            self.wake()

    def close(self) -> None:
        with self._lock:
            self._is_closing = True
            self._interrupt()
            self._work_arrived.notify_all()
        for thread in self._threads:
            thread.join()

    def _work(self) -> None:
        while not self._is_closing:
            self._serve_once()  # a function of its own, so that no job stays referenced while idle
            try:
                if self._trim_seconds:
                    self.processor.backend.device.trim()
            except Exception as error:
                self._on_error(error)

    def _serve_once(self) -> None:
        with self._lock:
            abandoned, self._abandoned = self._abandoned, []
            entry = self._next_entry()
            delay = self._delay(entry.job) if entry else 0.0
            task = self._begin_slice(entry) if entry and not delay else None
            if not (abandoned or self._is_closing):
                if delay:
                    entry = None
                    self._hold(delay)
                elif not entry:
                    self._work_arrived.wait(self._trim_seconds)
        for each in abandoned:
            _close(each)
        if entry and task:
            self._run_slice(entry, task)

    def _interrupt(self) -> None:
        """Locked."""
        if self._lone_seconds:
            self.processor.backend.device.interrupt()

    def _queue(self, job: Job) -> deque[_Entry]:
        if job.priority is Priority.BATCH:
            return self._batch
        return self._reserved if job.is_reserved else self._control

    def _delay(self, job: Job) -> float:
        is_control = job.priority is Priority.CONTROL
        return self._power.governor.delay(self.processor.name, is_control, time.monotonic())

    def _hold(self, seconds: float) -> None:
        """Locked. Waits, unless more urgent work arrives. Workers that wait together count once."""
        start = time.monotonic()
        self._work_arrived.wait(min(seconds, _LONGEST_HOLD_SECONDS))
        start, self._held_until = max(start, self._held_until), time.monotonic()
        self._power.record_hold(self.processor.name, self._held_until - start)

    def _next_entry(self, extra_places: int = 0) -> _Entry | None:
        """Locked."""
        if len(self.slice_starts) >= self.processor.workers + extra_places:
            return None
        # While control runs, batch leaves a core free for its next stage, its write and its reply.
        running = len(self.slice_starts)
        spares_a_core = running > self._batch_slices and running + 1 >= self.processor.workers
        for queue in (self._reserved, self._control, () if spares_a_core else self._batch):
            for entry in queue:
                if entry.job.is_over:
                    continue
                if entry.paused or (entry.job.has_task(self.processor) and self._may_open(entry)):
                    return entry
        return None

    def _may_open(self, entry: _Entry) -> bool:
        """Locked. Open tasks hold buffers, so a crowd of jobs gets only one each."""
        if entry.open_tasks == 0:
            return True
        live = sum(each.open_tasks for each in self._queue(entry.job) if not each.job.is_over)
        return live < 2 * self.processor.workers

    def _begin_slice(self, entry: _Entry) -> Task | None:
        """Locked. Takes a worker's place, and sends the job to the back of its queue."""
        job = entry.job
        queue = self._queue(job)
        queue.remove(entry)
        queue.append(entry)
        if entry.paused:
            task = entry.paused.pop()
        else:
            try:
                task = job.next_task(self.processor, len(queue) - 1)
            except Exception as error:
                job.finish(error)
                return None
            entry.open_tasks += 1
        self.slice_starts[threading.get_ident()] = now = time.monotonic()
        job.started_at = job.started_at or now
        job.count_slice(self.processor, now, 1)
        self._batch_slices += job.priority is Priority.BATCH
        if (lone := self.processor.lone_slice_seconds) and sum(map(self.count, Priority)) == 1:
            self._lone_seconds = min(lone, self._power.governor.longest_slice)
        self.wake()
        return task

    def _run_slice(self, entry: _Entry, task: Task) -> None:
        job, processor, thread = entry.job, self.processor, threading.get_ident()
        start = self.slice_starts[thread]
        seconds = min(self._lone_seconds or processor.slice_seconds, job.stop_at - start)
        try:
            is_done = task.advance(max(0.0, seconds))
        except Exception as error:
            self._on_error(error)  # first: it may end the process, with the call still in flight
            job.finish(error)
            is_done = True
        if is_done:
            _close(task)
        now = time.monotonic()
        self._busy_seconds.inc(now - start)
        is_control = job.priority is Priority.CONTROL
        self._power.governor.charge(processor.name, is_control, now - start, processor.workers, now)
        with self._lock:
            del self.slice_starts[thread]
            job.count_slice(processor, now, -1)
            self._batch_slices -= not is_control
            self._lone_seconds = None
            if is_done:
                entry.open_tasks -= 1
            elif job.ended_at is None:
                entry.paused.append(task)
            else:
                self._abandoned.append(task)


def _close(task: Task) -> None:
    try:
        task.close()
    except Exception:
        log.exception("a task could not be closed")
