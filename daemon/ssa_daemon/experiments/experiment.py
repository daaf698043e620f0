"""One named experiment: what each call does to its log and to its state in memory."""

from __future__ import annotations

import hashlib
import math
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from ssa_daemon import logs
from ssa_daemon.core import Core
from ssa_daemon.errors import ConflictError, DaemonError, StorageError
from ssa_daemon.experiments import metrics
from ssa_daemon.experiments.amending import amended_spec, claim_like_last_step
from ssa_daemon.experiments.caller import Caller, count
from ssa_daemon.experiments.compiled import CompiledSpec
from ssa_daemon.experiments.footprint import READING_FACTOR
from ssa_daemon.experiments.job import StepJob
from ssa_daemon.experiments.limits import check_record
from ssa_daemon.experiments.live import Frozen, LiveExperiment, recollect
from ssa_daemon.experiments.log import Definition, Entry, Log
from ssa_daemon.experiments.pace import Pace
from ssa_daemon.experiments.quota import Quota
from ssa_daemon.experiments.records import encode_frame, encode_result
from ssa_daemon.experiments.snapshots import write_snapshot
from ssa_daemon.experiments.spec import read_spec, to_json
from ssa_daemon.memory import Pool
from ssa_daemon.processors import Processor
from ssa_daemon.scheduling.job import Priority
from ssa_kernels import NUMERICS_VERSION, Schedule
from ssa_kernels.control import Frame, StepResult, stored
from ssa_kernels.control.recollection import Recollection
from ssa_kernels.errors import LimitError

T = TypeVar("T")


@dataclass(frozen=True)
class OpenRequest:
    spec_text: str
    model: bytes
    seed: int | None
    backend: str | None
    call_id: str

    def experiment_id(self) -> str:
        """Of an experiment that it creates, by which a later try of the call knows its own."""
        return hashlib.sha256(self.call_id.encode() or secrets.token_bytes()).hexdigest()[:32]


@dataclass(frozen=True)
class StepRequest:
    key: str
    frame: Frame
    budget_seconds: float | None


class Outcome(NamedTuple):
    compiled: CompiledSpec
    entry: Entry
    result: StepResult
    write_seconds: float | None
    """None for a key that was in the log already."""
    joules: float | None


class Experiment:
    """Whoever changes it holds `turn`, so that a retry waits for the first try's outcome.

    Readers take none of its locks, and have a connection to the log of their own.
    """

    def __init__(self, core: Core, quota: Quota, name: str, folder: Path) -> None:
        self.name = name
        self.quota = quota
        self.log = Log(folder, name)
        self.log_for_readers = Log(folder, name)
        self.live: LiveExperiment | None = None
        self.turn = threading.Lock()
        self.used_at = time.monotonic()
        self._core = core
        self._saving = threading.Lock()  # taken before `turn`, and held for longer

    def compiled_spec(self, log: Log, caller: Caller, pool: Pool) -> CompiledSpec:
        if live := self.live:
            return live.compiled
        definition, amendment = log.definition(), log.amendment(log.amendment_at())
        count(caller, pool, 3 * log.model_bytes())
        compiled = CompiledSpec(self._core, definition, log.model(), amendment)
        count(caller, pool, compiled.program.size)
        return compiled

    def open(self, request: OpenRequest, caller: Caller) -> tuple[CompiledSpec, bool]:
        """Also returns whether this call created it, in this try or in an earlier one."""
        processor = self._core.processors[request.backend] if request.backend else None
        with self.turn:
            try:
                if request.spec_text and not self.log.folder.exists():
                    return self._create(request, processor), True
                compiled = self._own_spec(caller)
                compiled.check_same(self.log, request.spec_text, request.model, request.seed)
                live = self.live or self._resume(compiled, processor)
                live.move_to(processor or live.processor, may_wait=True)
                self.log.set_backend(request.backend)
                live.is_pinned = processor is not None
                return compiled, compiled.definition.id == request.experiment_id()
            finally:
                self._account()

    def step(self, request: StepRequest, caller: Caller, reply: Callable[[Outcome], T]) -> T:
        """`reply` runs here, because its time counts against the next steps' budgets."""
        # A schedule for all cells is stored for each, if one of them has its own.
        check_record("frame", repeated := _schedule_bytes(request.frame))
        count(caller, self._core.memory.control, 3 * repeated)
        content = encode_frame(request.frame)
        check_record("frame", len(content))
        with self.turn:
            if (number := self.log.find(request.key)) is not None:
                return reply(self._repeat(number, request.frame, content, caller))
            try:
                live = self.live or self._resume(self._own_spec(caller), self._pinned_processor())
                self._claim_step(live, request, len(content), caller)
                return self._advance(live, request, content, caller, reply)
            finally:
                self._account()

    def amend(self, spec_text: str, model: bytes, caller: Caller) -> CompiledSpec:
        log, pool = self.log_for_readers, self._core.memory.control
        claim = partial(count, caller, pool)
        seen = self.compiled_spec(log, caller, pool)
        claim(3 * log.model_bytes())
        # No step waits for this compiling, nor for the log to be read.
        if (new := amended_spec(seen, log, spec_text, model)) is seen:
            return seen
        found, pace = Recollection(seen.setup, new.setup), Pace(self._core.scheduler)
        with pool.claim() as reading:
            recollect(found, log, log.tail().steps, pace, reading.resize)
        claim(found.size)
        self.save()  # lest a resume filter old steps again, and carry them over
        with self.turn:
            try:
                old = self._own_spec(caller)
                is_as_seen = (old.definition, old.amendment) == (seen.definition, seen.amendment)
                if not is_as_seen or self.log.tail().steps != new.amendment.step:
                    new = amended_spec(old, self.log, spec_text, model)
                if new is not old:
                    self._take_on(old, new, found if is_as_seen else None, claim)
                return new
            finally:
                self._account()

    def save(self) -> None:
        """Overwrites the snapshot. Steps go on meanwhile."""
        with self._saving:
            with self.turn:
                write = self._capture()
            write()

    def checkpoint(self) -> None:
        """Steps go on meanwhile. A failure costs only time, later."""
        with self._saving, suppress(StorageError):
            self.log.checkpoint()

    def close(self, unused_since: float = math.inf) -> None:
        self.save()  # first, lest a step that comes now wait for the disk
        with self._saving, self.turn:
            if self.live is None:
                self.log.definition()  # an unknown name is an error
            elif self.used_at <= unused_since:
                self._capture()()
                self._unload()

    def delete(self) -> None:
        with self.turn:
            if self.live:
                self.live.end_snapshot(may_wait=False)
        with self._saving, self.turn:
            self._unload()
            self.log.delete(self.log_for_readers)
            self.quota.forget_stored()

    def disconnect(self) -> None:
        self.log_for_readers.close()
        self.log.close()

    def _take_on(
        self,
        old: CompiledSpec,
        new: CompiledSpec,
        begun: Recollection | None,
        claim: Callable[[int], None],
    ) -> None:
        live = self.live or self._resume(old, self._pinned_processor())
        live = live.amended(new, self.log, begun)
        claim_like_last_step(live, self.log, claim)
        self.log.amend(new.amendment)
        self.live = live
        if old.amendment.number and old.amendment.step == new.amendment.step:
            # Amendments with no step between them count as one, as they do in a replay.
            del live
            self.live = None
            self._resume(new, self._pinned_processor())

    def _own_spec(self, caller: Caller) -> CompiledSpec:
        return self.compiled_spec(self.log, caller, self._core.memory.control)

    def _create(self, request: OpenRequest, processor: Processor | None) -> CompiledSpec:
        definition = Definition(
            id=request.experiment_id(),
            name=self.name,
            seed=str(secrets.randbits(53) if request.seed is None else request.seed),
            created_unix_seconds=time.time(),
            backend=processor.name if processor else None,
            spec_text=request.spec_text,
            spec_json=to_json(read_spec(request.spec_text)),
        )
        compiled = CompiledSpec(self._core, definition, request.model)
        with self.quota.storing():
            live = self._allocate(compiled, processor, 0)
            self.log.create(definition, request.model)
        self.live = live
        return compiled

    def _pinned_processor(self) -> Processor | None:
        """A backend that has gone since is no reason to stop an experiment."""
        return self._core.processors.get(self.log.definition().backend or "")

    def _resume(self, compiled: CompiledSpec, processor: Processor | None) -> LiveExperiment:
        live = self._allocate(compiled, processor, self.log.tail().cell_count)
        live.catch_up(self.log)
        self.live = live
        return live

    def _allocate(
        self, compiled: CompiledSpec, processor: Processor | None, cells: int
    ) -> LiveExperiment:
        claim = partial(self.quota.claim, self.name)
        live = LiveExperiment(compiled, processor or compiled.best_processor(cells), claim)
        live.is_pinned = processor is not None
        return live

    def _repeat(self, number: int, frame: Frame, content: bytes, caller: Caller) -> Outcome:
        pool = self._core.memory.control
        entry, logged, result = self.log.step(
            number, lambda size: count(caller, pool, READING_FACTOR * size)
        )
        if entry.frame != content:
            raise _conflict(entry, logged, frame)
        metrics.DUPLICATES.inc()
        return Outcome(self._own_spec(caller), entry, result, None, None)

    def _claim_step(
        self, live: LiveExperiment, request: StepRequest, frame_bytes: int, caller: Caller
    ) -> None:
        frame, may_wait = request.frame, request.budget_seconds is None
        live.controller.check_new(frame)
        reply_bytes = live.compiled.result_bytes(frame)
        check_record("reply", reply_bytes)
        readable = self._core.memory.batch.largest // READING_FACTOR  # or no export could give it
        check_record("frame and its reply", frame_bytes + reply_bytes, readable)
        count(caller, self._core.memory.control, reply_bytes)  # it can outlast the step
        if not (live.is_pinned or live.processor.is_gpu):
            with suppress(LimitError):  # without memory for the move, it is slower where it is
                live.move_to(live.compiled.best_processor(len(frame.cells)), may_wait=may_wait)
        live.claim_step(frame, may_wait=may_wait)

    def _advance(
        self,
        live: LiveExperiment,
        request: StepRequest,
        content: bytes,
        caller: Caller,
        reply: Callable[[Outcome], T],
    ) -> T:
        frame, budget = request.frame, request.budget_seconds or math.inf
        size = live.compiled.result_bytes(frame)
        plan_until = caller.arrived_at + budget - live.reserve.seconds(size, budget)
        effort = 1.0 if frame.target is None else self._core.power.effort()
        step = live.controller.begin(frame, plan_until=plan_until, effort=effort)
        job = StepJob(live.compiled, Priority.CONTROL, live.processor, caller.arrived_at)
        caller.own(job)
        result = job.run_alone(step)

        planned_at = time.monotonic()
        entry = Entry(
            live.steps,
            request.key,
            frame.time,
            step.cell_count,
            request.budget_seconds,
            effort,
            NUMERICS_VERSION,
            live.processor.name,
            *job.durations,
            time.time(),
            content,
            encode_result(result),
        )
        self.log.append(entry)
        write_seconds = time.monotonic() - planned_at
        try:
            live.commit(step, frame)
        except BaseException:
            self.live = None  # the next call resumes from the log
            raise

        metrics.count_step(self.name, result)
        metrics.WRITE_SECONDS.observe(write_seconds)
        if effort < 1:
            metrics.POWER_LIMITED.inc()
        joules = self._core.power.estimate_joules(job)
        answer = reply(Outcome(live.compiled, entry, result, write_seconds, joules))
        # Work that overran counts too, unless it was late before it began.
        began_in_time = result.decision and (job.started_at or planned_at) < plan_until
        due = min(planned_at, plan_until) if began_in_time else planned_at
        live.reserve.learn(size, time.monotonic() - due)
        if request.budget_seconds:
            metrics.count_margin(caller.arrived_at + budget - time.monotonic())
        return answer

    def _capture(self) -> Callable[[], None]:
        """Returns what writes the present state. A failure costs only time, later."""
        live = self.live
        if live is None or live.saved_steps == live.steps:
            return lambda: None
        return partial(self._write, live.compiled.definition.id, live.freeze())

    def _write(self, experiment_id: str, frozen: Frozen) -> None:
        try:
            write_snapshot(self.log.folder, experiment_id, frozen.steps, frozen.pieces())
            self.log.checkpoint()
        except stored.GivenUpError:
            logs.log.info("a snapshot gave way to a step", experiment=self.name)
        except (OSError, DaemonError, LimitError) as error:
            metrics.SNAPSHOT_FAILURES.inc()
            logs.log.warning("a snapshot was not written", experiment=self.name, why=str(error))
        finally:
            frozen.release()

    def _unload(self) -> None:
        self.live = None
        self._account()

    def _account(self) -> None:
        self.used_at = time.monotonic()
        if live := self.live:
            live.trim()
            self.quota.correct(self.name, len(live.cell_ids), live.size)
        else:
            self.quota.release(self.name)


def _schedule_bytes(frame: Frame) -> int:
    commands = (command for each in frame.applied.values() for command in each)
    return sum(2 * each.times.nbytes for each in commands if isinstance(each, Schedule))


def _conflict(entry: Entry, logged: Frame, frame: Frame) -> ConflictError:
    alike = replace(frame, applied=logged.applied)
    why = (
        "which is done, but with other applied inputs, as after a fallback; go on to the next frame"
        if encode_frame(alike) == entry.frame
        else "whose content was different; give each frame its own key"
    )
    return ConflictError(
        f"the key {entry.key!r} belongs to step {entry.number}, at time {entry.time:g}, {why}"
    )
