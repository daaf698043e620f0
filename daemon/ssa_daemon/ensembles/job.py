"""Runs an ensemble's chunks as tasks, and merges what they produce."""

from __future__ import annotations

import math
import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from prometheus_client import Counter

from ssa_daemon import metrics
from ssa_daemon.ensembles.chunks import ChunkMemory, Sizer, Tile, Tiler
from ssa_daemon.ensembles.reaction_log import ReactionLog
from ssa_daemon.ensembles.request import REPLY_COPIES, EnsembleRequest
from ssa_daemon.ensembles.totals import Totals
from ssa_daemon.errors import DeadlineError
from ssa_daemon.models.registry import Model
from ssa_daemon.processors import Processor
from ssa_daemon.scheduling.job import Job, Task
from ssa_kernels import Chunk, Summary
from ssa_kernels.runtime.slicing import Pause, no_pause

RAW_BUFFER_BYTES = 16 << 20
"""Raw output in the making, and again raw output that waits to be sent."""
_REPLY_SECONDS = 0.005
"""Kept back from a budget, to build and send the reply; at most a tenth of it."""
_SMALL_BYTES = 1 << 19
"""The chunks of so small an ensemble are not counted one by one."""
_CPU_CAUTION = 4
"""Beside a GPU, the CPU may be this much slower than expected without holding up the end."""


@dataclass(frozen=True, slots=True)
class RawOutput:
    tile: Tile
    samples: NDArray[np.float64] | None
    final_states: NDArray[np.float64] | None
    stop_times: NDArray[np.float64] | None


class EnsembleJob(Job):
    """Beside a GPU, the CPU may take chunks too, as its `partner`, if there is no time budget.

    `duty` is the share of the time in which pacing is expected to let it run.
    """

    def __init__(
        self,
        request: EnsembleRequest,
        model: Model,
        processor: Processor,
        arrived_at: float,
        partner: Processor | None = None,
        duty: float = 1.0,
    ) -> None:
        budget = request.budget_seconds or math.inf
        super().__init__(
            request.priority,
            [processor, partner] if partner else [processor],
            arrived_at=arrived_at,
            stop_at=arrived_at + budget - min(_REPLY_SECONDS, budget / 10),
        )
        self.request = request
        self.model = model
        self.events = {each.name: 0 for each in self.processors}
        """So far on each processor, in finished chunks or not."""
        self.raw: deque[RawOutput] = deque()
        """Filled by the workers. Whoever empties it calls `Scheduler.wake`."""
        self.reaction_log = ReactionLog(request)

        spec = request.ensemble.spec
        self._tiler = Tiler(spec.scenarios, spec.trajectories)
        self._size = self._tiler.remaining
        self._sizers = {each.name: self._make_sizer(each) for each in self.processors}
        self._duty = duty
        self._partner = partner
        if partner:
            shares = model.costs.shares(self.processors)
            self._sizers[processor.name].portion = shares[processor.name]
            self._sizers[partner.name].portion = shares[partner.name] / _CPU_CAUTION

        self._counting = threading.Lock()
        self._advanced = 0.0
        self._totals = Totals(request.ensemble, request.claim)
        self._most_rounds = 1
        self.memory = self._claim_memory()

    def has_task(self, processor: Processor) -> bool:
        if not self._tiler.remaining:
            return False
        # Summaries wait for every earlier round, so a slow one must hold the later ones back.
        if self._tiler.is_between_rounds and self._totals.open_rounds >= self._most_rounds:
            return False
        if self.memory and not self.memory.fits_another:
            return False
        if self._partner and processor is not self._partner and self._is_rest_for(self._partner):
            return False
        if not self.request.is_streamed:
            return True
        unsent = sum(each.tile.size for each in self.raw.copy()) * self.request.raw_bytes_each
        return unsent + self.reaction_log.unsent_bytes < RAW_BUFFER_BYTES

    def next_task(self, processor: Processor, rivals: int) -> Task:
        spec, remaining = self.request.ensemble.spec, self._tiler.remaining
        sizer = self._sizers[processor.name]
        sharers = 1 + rivals if processor.is_gpu else 1  # a GPU's own memory is in no pool
        size = min(sizer.balanced(remaining), sizer.capacity // sharers)
        size = max(size, min(sizer.smallest, sizer.capacity))
        round_length = spec.trajectories
        if self.request.budget_seconds is not None:
            seconds_left = (self.stop_at - time.monotonic()) * self._duty
            affordable = sizer.affordable(seconds_left / (1 + rivals))
            size = min(size, affordable)
            round_length = min(size, affordable * processor.workers // spec.scenarios)
            round_length = sizer.aligned(round_length, remaining // spec.scenarios)
        size, held = sizer.aligned(size, remaining), 0
        if self.memory:
            free = self.memory.free
            while (held := self._chunk_bytes(processor, min(size, remaining))) > free and size > 1:
                size = sizer.aligned(min(size, remaining) // 2, remaining)
            self.memory.count(held)
        starts_round = self._tiler.is_between_rounds
        tile = self._tiler.take(size, round_length)
        if starts_round:
            self._totals.open_round(tile.round)
        return _ChunkTask(self, processor, tile, held)

    def work_done(self, processor: Processor) -> tuple[float, float]:
        operations, bytes_moved = self.model.program.work_per_event
        return self.events[processor.name] * operations, self.events[processor.name] * bytes_moved

    @property
    def progress(self) -> float:
        elapsed = (time.monotonic() - self.arrived_at) / (self.stop_at - self.arrived_at)
        return min(1.0, max(self._advanced / self._size, elapsed))

    def outcome(self, pause: Pause = no_pause) -> tuple[Summary, int]:
        """Waits for the end. Returns the summary, and the trajectories in each scenario of it."""
        self.wait()
        if (total := self._totals.take(pause)) is None:
            raise DeadlineError(
                f"the budget of {self.request.budget_seconds:g} s ended before the first "
                "trajectories were complete; allow more time, or simulate less"
            )
        return total, self._totals.complete

    def close(self) -> None:
        """Frees what it has gathered, whoever still refers to it."""
        self._totals.close()
        self.raw.clear()
        self.reaction_log.pieces.clear()

    def record_slice(self, processor: Processor, events: int, trajectories: float) -> None:
        with self._counting:
            self.events[processor.name] += events
            self._advanced += trajectories

    def gather(self, tile: Tile, chunk: Chunk) -> Iterator[bool]:
        """Takes what it needs from a finished chunk. It yields between short pieces of work."""
        request, totals = self.request, self._totals
        for part in chunk.parts():
            totals.add(tile, part)
            yield True
        if request.include_samples or request.include_final_states or request.include_stop_times:
            samples = chunk.samples() if request.include_samples else None
            final_states = chunk.final_states() if request.include_final_states else None
            stop_times = chunk.stop_times() if request.include_stop_times else None
            self.raw.append(RawOutput(tile, samples, final_states, stop_times))
            self.announce_change()
        if request.ensemble.spec.reaction_log:
            yield from self.reaction_log.gather(tile, chunk)
            self.announce_change()
        chunk.close()
        totals.end_tile(tile)
        while totals.open_rounds and totals.join_some():
            yield True

    def record_chunk(self, processor: Processor, tile: Tile, events: int, seconds: float) -> None:
        spec = self.request.ensemble.spec
        self._sizers[processor.name].learn(tile.size, seconds)
        self.model.costs.learn(processor, spec, tile.size, events, seconds)
        if self._totals.complete == spec.trajectories:
            self.finish()

    def _claim_memory(self) -> ChunkMemory | None:
        """All that can be known beforehand. Tallies and larger chunks are claimed as they come."""
        request, ensemble = self.request, self.request.ensemble
        sums = ensemble.spec.scenarios * len(ensemble.spec.times) * ensemble.summary_row_bytes
        size = sums + REPLY_COPIES * request.reply_bytes
        if request.budget_seconds is not None:
            fitting = request.claim.pool.limit // 8 // sums
            self._most_rounds = max(1, min(2 * self.processors[0].workers + 1, fitting))
            size += self._most_rounds * sums
        if request.is_streamed:
            size += min(self._size * request.raw_bytes_each, 2 * RAW_BUFFER_BYTES)
        if self.processors[0].is_gpu:
            size += len(ensemble.task)
        whole = self._chunk_bytes(self.processors[0], self._size)
        if whole <= _SMALL_BYTES and not self._partner:
            request.claim.grow(size + 2 * whole)  # however it is cut, which rounds sizes up
            return None
        smallest = max(self._chunk_bytes(each, 1) for each in self.processors)
        return ChunkMemory(request.claim, smallest, besides=size)

    def _chunk_bytes(self, processor: Processor, size: int) -> int:
        request, kernel = self.request, self.model.kernels[processor.name]
        raw = size * request.raw_bytes_each  # once more, while it is put in order
        return kernel.host_bytes(request.ensemble, size, is_raw=request.is_raw) + raw

    def _is_rest_for(self, partner: Processor) -> bool:
        """Whether it would finish all that is left before the other could finish any of it."""
        costs = self.model.costs
        steps = costs.steps(self.request.ensemble.spec)
        least = costs.seconds(self.processors[0], 1, steps)
        return costs.seconds(partner, self._tiler.remaining, steps) < least

    def _make_sizer(self, processor: Processor) -> Sizer:
        costs = self.model.costs
        speed = costs.speeds[processor.name]
        seconds_each = None
        if costs.is_measured:
            steps = costs.steps(self.request.ensemble.spec)
            seconds_each = speed.work_seconds(speed.width, steps) / speed.width
        smallest = math.ceil(speed.width * speed.smallest_load)
        capacity = self.model.kernels[processor.name].capacity(self.request.ensemble)
        if raw_bytes_each := self.request.raw_bytes_each:
            capacity = min(capacity, RAW_BUFFER_BYTES // processor.workers // raw_bytes_each)
        return Sizer(self._size, processor.workers, speed.width, smallest, seconds_each, capacity)


class _ChunkTask:
    def __init__(self, job: EnsembleJob, processor: Processor, tile: Tile, held: int) -> None:
        self._job = job
        self._processor = processor
        self._tile = tile
        self._held = held
        self._chunk: Chunk | None = None
        self._gathering: Iterator[bool] | None = None
        self._events = 0
        self._progress = 0.0
        self._seconds = 0.0

    def advance(self, seconds: float) -> bool:
        start, is_done = time.monotonic(), False
        if self._gathering is None:
            self._simulate(seconds)
        if self._gathering is not None:
            # Nothing would interrupt a long slice here, so this one is always short.
            until = time.monotonic() + self._processor.slice_seconds
            while not (is_done := not next(self._gathering, False)) and time.monotonic() < until:
                pass
        self._seconds += time.monotonic() - start
        if is_done:
            self._job.record_chunk(self._processor, self._tile, self._events, self._seconds)
        return is_done

    def close(self) -> None:
        if self._chunk is not None:
            self._chunk.close()
        self._gathering = None
        if self._job.memory:
            self._job.memory.count(-self._held)

    def _simulate(self, seconds: float) -> None:
        job, tile = self._job, self._tile
        if self._chunk is None:
            kernel = job.model.kernels[self._processor.name]
            ensemble, is_raw = job.request.ensemble, job.request.is_raw
            self._chunk = kernel.start(ensemble, tile.scenarios, tile.trajectories, is_raw=is_raw)
        chunk = self._chunk
        is_finished = chunk.advance(seconds)

        events_counter, trajectories_counter = _counters(self._processor.name)
        events, progress = chunk.events, 1.0 if is_finished else chunk.progress
        new_events = max(0, events - self._events)
        events_counter.inc(new_events)
        job.record_slice(self._processor, new_events, (progress - self._progress) * tile.size)
        self._events, self._progress = self._events + new_events, progress
        if is_finished:
            trajectories_counter.inc(tile.size)
            self._gathering = job.gather(tile, chunk)


@cache
def _counters(backend: str) -> tuple[Counter, Counter]:
    return metrics.EVENTS.labels(backend), metrics.TRAJECTORIES.labels(backend)
