"""Runs a controller's steps under the scheduler."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ssa_daemon import metrics
from ssa_daemon.experiments.compiled import CompiledSpec
from ssa_daemon.processors import Processor
from ssa_daemon.scheduling.job import Job, Priority, Task
from ssa_kernels.control import Step, StepResult


class StepJob(Job):
    """One step, or several in turn that keep one place in the queue."""

    def __init__(
        self, compiled: CompiledSpec, priority: Priority, processor: Processor, arrived_at: float
    ) -> None:
        super().__init__(priority, [processor], arrived_at=arrived_at)
        self.is_reserved = priority is Priority.CONTROL  # the registry bounds these calls itself
        self._scheduler = compiled.core.scheduler
        self._work_per_event = compiled.program.work_per_event
        self._events = 0
        self._step: Step | None = None
        self._slices = 0
        self._slice_ended = threading.Condition()

    def has_task(self, processor: Processor) -> bool:
        return (step := self._step) is not None and step.has_task()

    def next_task(self, processor: Processor, rivals: int) -> Task:
        assert self._step is not None
        return _StepTask(self, self._step, self._step.next_task())

    def work_done(self, processor: Processor) -> tuple[float, float]:
        operations, bytes_moved = self._work_per_event
        return self._events * operations, self._events * bytes_moved

    def run_alone(self, step: Step) -> StepResult:
        """The job's whole life. A small step runs on this thread."""
        self._step = step
        with self.running():
            return self._result_of(step)

    def run(self, step: Step) -> StepResult:
        """Within `running`."""
        self._step = step
        self._scheduler.wake(self)
        return self._result_of(step)

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            with self._scheduler.running(self):
                yield
        finally:
            self.let_go()

    def let_go(self) -> None:
        """Frees the step of a job that has ended, before the controller's next one begins."""
        with self._slice_ended:
            self._slice_ended.wait_for(lambda: not self._slices)
            step, self._step = self._step, None
        if step:
            step.close()

    def advance_task(self, task: Task, seconds: float) -> bool:
        with self._slice_ended:
            if self.ended_at is not None:
                return True
            self._slices += 1
        try:
            return task.advance(seconds)
        finally:
            with self._slice_ended:
                self._slices -= 1
                self._slice_ended.notify_all()

    def _result_of(self, step: Step) -> StepResult:
        while step.result is None:
            if self.is_over:
                self.wait()  # it ends early only with an error, which this raises
            self.wait_for_change()
        self._events += step.result.events
        metrics.EVENTS.labels(self.processors[0].name).inc(step.result.events)
        metrics.TRAJECTORIES.labels(self.processors[0].name).inc(step.result.trajectories)
        return step.result


class _StepTask:
    def __init__(self, job: StepJob, step: Step, task: Task) -> None:
        self._job = job
        self._step = step
        self._task = task

    def advance(self, seconds: float) -> bool:
        is_done = self._job.advance_task(self._task, seconds)
        if self._step.result is not None:
            self._job.announce_change()
        return is_done

    def close(self) -> None:
        self._task.close()
