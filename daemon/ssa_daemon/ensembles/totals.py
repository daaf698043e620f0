"""Adds up the parts of an ensemble's summary, from any thread and one part at a time."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from ssa_daemon.ensembles.chunks import Tile
from ssa_daemon.memory import Claim
from ssa_kernels import Ensemble, Summary
from ssa_kernels.runtime.slicing import Pause
from ssa_kernels.tasks.ensemble.summary import Part
from ssa_kernels.tasks.ensemble.value_counts import TALLY_BYTES, Tallies, ValueCounts

_WASTE = 1.25
"""Small runs of tallies have their objects, and leave gaps in the heap once merged."""


@dataclass(slots=True)
class _Round:
    trajectories: range
    missing: int
    summary: Summary | None = None


class TallyMemory:
    """Claims memory for tallies as they grow.

    It gives none back, so a long job whose values have all been seen cannot be refused later.
    """

    def __init__(self, claim: Claim) -> None:
        self._claim = claim
        self._claimed = 0
        self.held = 0

    def need(self, extra: int) -> None:
        if (missing := int(_WASTE * (self.held + extra)) - self._claimed) > 0:
            self._claim.grow(missing)
            self._claimed += missing

    def add(self, summary: Summary, part: Part) -> None:
        if not isinstance(part, Tallies):
            summary.add(part)
            return
        self.need(TALLY_BYTES * len(part.keys))
        before = summary.tally_bytes
        summary.add(part)
        self.held += summary.tally_bytes - before


class Totals:
    """Each round has a summary of its own, which joins the total once all before it have."""

    def __init__(self, ensemble: Ensemble, claim: Claim) -> None:
        self._ensemble = ensemble
        self._memory = TallyMemory(claim)
        self._lock = threading.Lock()
        self._rounds: dict[int, _Round] = {}  # the unfinished ones, by their first trajectory
        self._joining: deque[tuple[Summary, Iterator[Part]]] = deque()
        self._total: Summary | None = None
        self._is_closed = False
        self.complete = 0
        """The trajectories of each scenario in the rounds that count."""

    @property
    def open_rounds(self) -> int:
        return len(self._rounds) + len(self._joining)

    def open_round(self, trajectories: range) -> None:
        size = self._ensemble.spec.scenarios * len(trajectories)
        self._rounds[trajectories.start] = _Round(trajectories, size)

    def add(self, tile: Tile, part: Part) -> None:
        with self._lock:
            if self._is_closed:
                return
            own, spec = self._rounds[tile.round.start], self._ensemble.spec
            if own.summary is None:
                assert isinstance(part, Summary)
                if part.whole_sums.shape[:2] == (spec.scenarios, len(spec.times)):
                    own.summary = part
                    part.value_counts = ValueCounts() if spec.count_values else None
                    return
                own.summary = Summary.empty(self._ensemble)
            self._memory.add(own.summary, part)

    def end_tile(self, tile: Tile) -> None:
        with self._lock:
            if self._is_closed:
                return
            self._rounds[tile.round.start].missing -= tile.size
            while (first := self._rounds.get(self.complete)) and not first.missing:
                assert first.summary
                if self._total is None:
                    self._total = first.summary
                else:
                    self._joining.append((first.summary, first.summary.parts()))
                del self._rounds[self.complete]
                self.complete = first.trajectories.stop

    def join_some(self) -> bool:
        """Moves a part of a finished round to the total. False if there was none left."""
        with self._lock:
            if not (self._joining and self._total):
                return False
            summary, parts = self._joining[0]
            if (part := next(parts, None)) is not None:
                self._memory.add(self._total, part)
            else:
                self._joining.popleft()
                self._memory.held -= summary.tally_bytes
            return True

    def take(self, pause: Pause) -> Summary | None:
        """The total, which the caller then has to itself."""
        with self._lock:
            self._is_closed = True
        while self.join_some():
            pause()
        return self._total

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._total = None
            self._rounds.clear()
            self._joining.clear()
