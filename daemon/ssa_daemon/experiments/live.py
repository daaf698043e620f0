"""An experiment in memory: its controller on one processor, level with its log."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, KeysView
from contextlib import suppress
from copy import copy
from functools import partial
from typing import BinaryIO

from ssa_daemon import logs
from ssa_daemon.experiments.compiled import CompiledSpec
from ssa_daemon.experiments.footprint import READING_FACTOR, Footprint
from ssa_daemon.experiments.job import StepJob
from ssa_daemon.experiments.log import Log, LoggedStep
from ssa_daemon.experiments.pace import Pace
from ssa_daemon.experiments.reserve import Reserve
from ssa_daemon.experiments.snapshots import read_snapshot
from ssa_daemon.processors import Processor
from ssa_daemon.scheduling.job import Priority
from ssa_kernels.control import Controller, Frame, Step, StepResult, stored
from ssa_kernels.control.amending import carried
from ssa_kernels.control.recollection import Recollection
from ssa_kernels.errors import LimitError


class Frozen:
    """The state after some steps, which one thread reads while later steps run."""

    def __init__(self, live: LiveExperiment, pace: Pace) -> None:
        self.steps = live.steps
        self.is_released = threading.Event()
        controller = live.controller
        parted, self._let_go = stored.take_apart(
            controller.state, controller.engine.pool, pace.on(live.processor)
        )
        self._pieces = stored.encode(parted, live.compiled.setup)

    def pieces(self) -> Iterator[bytes]:
        yield from self._pieces
        self.release()

    def release(self) -> None:
        """Frees the clouds that it has not read. If there are any, `pieces` fails."""
        self._let_go()
        self.is_released.set()


class LiveExperiment:
    """`claim(cells, bytes)` is asked before it takes memory, and raises if there is none."""

    def __init__(
        self, compiled: CompiledSpec, processor: Processor, claim: Callable[[int, int], None]
    ) -> None:
        self.compiled = compiled
        self.processor = processor
        self.is_pinned = False
        """Its backend was named, so it stays there."""
        self.steps = 0
        self.saved_steps = 0
        """Those in the last snapshot that was tried."""
        self.reserve = Reserve()
        self._scheduler = compiled.core.scheduler
        self._claim = claim
        self._footprint = Footprint(compiled)
        self._schedule_bytes = 0
        self._step_bytes = 0
        """For its largest step so far. They stay claimed, so that nobody can crowd out the next."""
        self._frozen: Frozen | None = None
        claim(0, self._footprint.bytes(0, 0))
        self.controller = compiled.controller(processor)

    @property
    def cell_ids(self) -> KeysView[str]:
        return self.controller.state.cells.keys()

    @property
    def size(self) -> int:
        return self._bytes_with(len(self.cell_ids)) + self._step_bytes

    def catch_up(self, log: Log) -> None:
        """Restores the snapshot, and filters the later steps again without planning."""
        start, logged = time.monotonic(), log.tail().steps
        restore = partial(self._restore, log)
        if found := read_snapshot(log.folder, self.compiled.definition.id, logged, restore):
            self.steps = self.saved_steps = found[0]
        job = StepJob(self.compiled, Priority.CONTROL, self.processor, start)
        with job.running():
            while self.steps < logged:
                _, frame, result = self.read_next(log)
                step = begin_as_logged(self.controller, frame, result)
                job.run(step)
                self.commit(step, frame)
        logs.log.info(
            "experiment resumed",
            experiment=self.compiled.definition.name,
            steps=logged,
            refiltered=logged - self.saved_steps,
            seconds=round(time.monotonic() - start, 6),
        )
        if self._follow(log, logged):
            self.saved_steps = logged

    def read_next(self, log: Log) -> LoggedStep:
        """The logged step that follows, with memory claimed for doing it again."""
        self._follow(log, self.steps)
        logged = log.step(
            self.steps, lambda size: self._claim_for(len(self.cell_ids), READING_FACTOR * size)
        )
        self.claim_step(logged.frame, may_wait=False)
        return logged

    def claim_step(self, frame: Frame, *, may_wait: bool) -> None:
        """A snapshot that holds clouds which the step needs is waited for, or else given up."""
        known = self.cell_ids
        cells = len(known) + len(frame.cells) - sum(map(known.__contains__, frame.cells))
        replying = READING_FACTOR * self.compiled.result_bytes(frame)
        self._claim_for(cells, self.controller.step_bytes(frame) + replying)
        needed = len(frame.cells) * self._footprint.clouds_a_step
        if self.controller.engine.pool.used + needed > self._footprint.clouds(cells):
            self.end_snapshot(may_wait=may_wait)

    def commit(self, step: Step, frame: Frame) -> None:
        touched = dict.fromkeys([*frame.cells, *frame.retired]) if frame.retired else frame.cells
        if self._schedule_bytes:
            self._schedule_bytes -= self._schedule_bytes_of(touched)
        step.commit()
        self._schedule_bytes += self._schedule_bytes_of(touched)
        self.steps += 1
        self.trim()

    def trim(self) -> None:
        """Gives back the memory of cells that have retired, or that never came to join."""
        self.controller.engine.pool.trim(self._footprint.places(len(self.cell_ids)))

    def freeze(self) -> Frozen:
        # A commit replaces the controller's state, and changes nothing of the old one.
        self._frozen = frozen = Frozen(self, Pace(self._scheduler))
        self.saved_steps = self.steps
        return frozen

    def end_snapshot(self, *, may_wait: bool) -> None:
        if frozen := self._frozen:
            if may_wait:
                frozen.is_released.wait()
            frozen.release()
            self._frozen = None

    def move_to(self, processor: Processor, *, may_wait: bool) -> None:
        if processor is not self.processor:
            self.end_snapshot(may_wait=may_wait)
            self.controller, self.processor = self._copy(self.compiled, processor), processor

    def amended(
        self, compiled: CompiledSpec, log: Log, begun: Recollection | None
    ) -> LiveExperiment:
        """A copy under another spec. No snapshot is taken of it until it has had a step."""
        self.end_snapshot(may_wait=True)
        other = copy(self)
        other._take_on(compiled, log, begun)
        other.saved_steps = self.steps
        return other

    def _follow(self, log: Log, step: int) -> bool:
        """Takes on the spec of that step, and returns whether that is another."""
        compiled = self.compiled.at(log, step, partial(self._claim_for, len(self.cell_ids)))
        if is_other := compiled is not self.compiled:
            self._take_on(compiled, log)
        return is_other

    def _take_on(self, compiled: CompiledSpec, log: Log, begun: Recollection | None = None) -> None:
        found = begun or Recollection(self.compiled.setup, compiled.setup)
        claim = partial(self._claim_for, len(self.cell_ids))
        recollect(found, log, self.steps, Pace(self._scheduler), claim)
        self.controller = self._copy(compiled, self.processor)
        self.controller.state = found.added_to(self.controller.state)
        self.compiled, self._footprint = compiled, Footprint(compiled)
        self._schedule_bytes = self._schedule_bytes_of(self.cell_ids)

    def _copy(self, compiled: CompiledSpec, processor: Processor) -> Controller:
        old, cells, pace = self.controller, len(self.cell_ids), Pace(self._scheduler)
        pool, footprint = old.engine.pool, Footprint(compiled)
        pool.trim(0)
        clouds = sum(1 + len(cell.past) for cell in old.state.cells.values())
        places = clouds + math.ceil(pool.places * pool.cloud_bytes / footprint.cloud_bytes)
        self._claim(cells, max(footprint.bytes(cells, places) + self._schedule_bytes, self.size))
        new = compiled.controller(processor)
        if self.steps:
            parted, _ = stored.take_apart(old.state, pool, pace.on(self.processor))
            if compiled is not self.compiled:
                parted = carried(parted, self.compiled.setup, compiled.setup)
            new.state = stored.put_together(parted, new.engine.pool, pace.on(processor))
        return new

    def _bytes_with(self, cells: int) -> int:
        places = self.controller.engine.pool.places
        shared = self._footprint.shared_bytes(self.controller.state)
        return self._footprint.bytes(cells, places) + self._schedule_bytes + shared

    def _claim_for(self, cells: int, step_bytes: int) -> None:
        held = self._bytes_with(cells)
        if step_bytes > self._step_bytes:
            with suppress(LimitError):  # some to spare, since a loop's steps differ a little
                self._claim(cells, held + step_bytes * 9 // 8)
                step_bytes = step_bytes * 9 // 8
        step_bytes = max(step_bytes, self._step_bytes)
        self._claim(cells, held + step_bytes)
        self._step_bytes = step_bytes

    def _schedule_bytes_of(self, names: Iterable[str]) -> int:
        cells = self.controller.state.cells
        return self._footprint.schedule_bytes(filter(None, map(cells.get, names)))

    def _restore(self, log: Log, steps: int, file: BinaryIO) -> None:
        self._follow(log, steps - 1)
        parted, pace = stored.decode(file, self.compiled.setup), Pace(self._scheduler)
        self._claim_for(parted.cell_count, 0)
        state = stored.put_together(parted, self.controller.engine.pool, pace.on(self.processor))
        self.controller.state = state
        self._schedule_bytes = self._footprint.schedule_bytes(pace.over(state.cells.values()))


def recollect(
    found: Recollection, log: Log, steps: int, pace: Pace, hold: Callable[[int], object]
) -> None:
    """Takes it up to that many steps. `hold` gets all the bytes that it needs, and may refuse."""
    for number in pace.over(range(found.steps, steps) if found.names else ()):
        step = log.step(number, lambda size: hold(found.size + READING_FACTOR * size))
        found.take(step.frame, step.result)


def begin_as_logged(controller: Controller, frame: Frame, result: StepResult) -> Step:
    return controller.begin(frame, decided=result.decision.plan if result.decision else None)
