"""Admits jobs to bounded queues, one for each priority, and puts them in processors' lanes."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

from ssa_daemon import metrics
from ssa_daemon.errors import BusyError, StoppingError
from ssa_daemon.memory import Memory, Pool
from ssa_daemon.power import Power
from ssa_daemon.processors import Processor
from ssa_daemon.scheduling.job import FunctionJob, Job, Priority
from ssa_daemon.scheduling.lane import Lane
from ssa_daemon.scheduling.turns import Turns

T = TypeVar("T")


class Queue:
    """The jobs of one priority, waiting or running."""

    def __init__(self, priority: Priority, max_jobs: int, pool: Pool) -> None:
        self.priority = priority
        self.max_jobs = max_jobs
        self.jobs: set[Job] = set()
        self.pool = pool
        self._queue_seconds = metrics.QUEUE_SECONDS.labels(priority.value)
        self._compute_seconds = metrics.COMPUTE_SECONDS.labels(priority.value)
        metrics.JOBS.labels(priority.value).set_function(lambda: len(self.jobs))

    def add(self, job: Job) -> None:
        if len(self.jobs) >= self.max_jobs and not job.is_reserved:
            raise BusyError(
                f"the {self.priority.value} queue is full, with {len(self.jobs)} jobs; "
                "try again later"
            )
        self.jobs.add(job)

    def remove(self, job: Job) -> None:
        self.jobs.remove(job)
        queue_seconds, compute_seconds = job.durations
        self._queue_seconds.observe(queue_seconds)
        if job.started_at is not None:
            self._compute_seconds.observe(compute_seconds)


class Scheduler:
    def __init__(
        self,
        processors: Iterable[Processor],
        max_jobs: Mapping[Priority, int],
        memory: Memory,
        power: Power,
    ) -> None:
        self.memory = memory
        self.power = power
        self.on_error: Callable[[BaseException], None] = lambda error: None
        """Called on the slice's thread with whatever a slice raises, before its job fails."""
        self._lock = threading.Lock()
        self._lanes = {
            processor.name: Lane(processor, self._lock, power, lambda error: self.on_error(error))
            for processor in processors
        }
        pools = {Priority.CONTROL: memory.control, Priority.BATCH: memory.batch}
        self.queues = {each: Queue(each, max_jobs[each], pools[each]) for each in Priority}
        self.turns = Turns(self.queues[Priority.CONTROL].jobs.__len__)
        self._is_closed = False

    @contextmanager
    def running(self, job: Job) -> Iterator[None]:
        """The job runs while the block does. Its first slice may run on this thread, on entry."""
        lanes = [self._lanes[processor.name] for processor in job.processors]
        queue = self.queues[job.priority]
        with self._lock:
            if self._is_closed:
                raise StoppingError
            queue.add(job)
            for lane in lanes:
                lane.add(job)
        try:
            for lane in lanes:
                lane.lend_thread(job)
            yield
        finally:
            job.finish()
            with self._lock:
                queue.remove(job)
                for lane in lanes:
                    lane.remove(job)

    def call(self, processor: Processor, function: Callable[[], T]) -> T:
        """Makes a short call that uses a processor, on a thread that may."""
        if not processor.is_gpu:
            return function()
        job = FunctionJob(processor, function)
        with self.running(job):
            job.wait()
        return job.result

    def wake(self, job: Job) -> None:
        """Says that the job may have a task again, for a reason other than one of its slices."""
        with self._lock:
            for processor in job.processors:
                self._lanes[processor.name].wake()

    def count(self, processor: Processor, priority: Priority) -> int:
        return self._lanes[processor.name].count(priority)

    def stalled_seconds(self) -> float:
        """How long the oldest of the running slices has run. It is 0 when idle or paced."""
        with self._lock:
            starts = [each for lane in self._lanes.values() for each in lane.slice_starts.values()]
        return time.monotonic() - min(starts) if starts else 0.0

    def close(self) -> None:
        """Fails every job, and returns once the workers have left their slices."""
        with self._lock:
            self._is_closed = True
            for queue in self.queues.values():
                for job in queue.jobs:
                    job.finish(StoppingError())
        for lane in self._lanes.values():
            lane.close()
