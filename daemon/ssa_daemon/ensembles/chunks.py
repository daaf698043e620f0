"""Cuts an ensemble into chunks, and counts the memory of those that are open.

A *round* is a range of trajectories in every scenario, and is tiled by chunks. Without a budget
there is one round. With one, only whole rounds count, in order, so they start small.
"""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass
from typing import NamedTuple

from ssa_daemon.memory import Claim

_WORTH_A_THREAD_SECONDS = 2e-4
_EFFICIENT_SECONDS = 2e-3
"""Beside a chunk this long, the cost of starting and merging it is small."""
_BUDGET_SHARE = 1 / 3
"""Of the time left, for one chunk. Three times slower than expected, it still finishes."""
_DISTRUST = 30
"""How much slower this request may be than the one before it."""
_MAX_GROWTH = 16


class Tile(NamedTuple):
    scenarios: range
    trajectories: range
    round: range
    """The trajectories of its round."""

    @property
    def size(self) -> int:
        return len(self.scenarios) * len(self.trajectories)


class Tiler:
    """Hands out every (scenario, trajectory) once, round after round."""

    def __init__(self, scenarios: int, trajectories: int) -> None:
        self.remaining = scenarios * trajectories
        self._scenarios = scenarios
        self._trajectories = trajectories
        self._round = range(0)
        self._scenario = scenarios
        self._trajectory = 0

    @property
    def is_between_rounds(self) -> bool:
        return self._scenario == self._scenarios

    def take(self, size: int, round_length: int) -> Tile:
        """A tile of at most `size`. `round_length` matters only between rounds."""
        if self.is_between_rounds:
            start = self._round.stop
            self._round = range(start, min(start + round_length, self._trajectories))
            self._scenario, self._trajectory = 0, start
        # Few scenarios and many trajectories: a summary's cost grows only with the former.
        first, start, whole = self._scenario, self._trajectory, self._round
        count = max(1, size // len(whole)) if start == whole.start else 1
        scenarios = range(first, min(first + count, self._scenarios))
        tile = Tile(scenarios, range(start, min(start + size, whole.stop)), whole)
        if tile.trajectories.stop == whole.stop:
            self._scenario, self._trajectory = scenarios.stop, whole.start
        else:
            self._trajectory = tile.trajectories.stop
        self.remaining -= tile.size
        return tile


@dataclass(slots=True)
class Sizer:
    """Decides how many trajectories one processor gets at a time."""

    total: int
    workers: int
    width: int
    smallest: int
    """Fewer than this would take just as long."""
    seconds_each: float | None
    """One trajectory's share of a worker's time, going by earlier requests."""
    capacity: int = sys.maxsize
    """The most that one chunk may hold."""
    portion: float = 1.0
    """The most of what is left that it may claim at once. It is less where processors share."""
    largest_done: int = 0

    def learn(self, size: int, seconds: float) -> None:
        if size >= self.largest_done // _MAX_GROWTH:  # a small one tells mostly of the overhead
            self.seconds_each = max(seconds, 1e-9) / size
        self.largest_done = max(self.largest_done, size)

    def balanced(self, remaining: int) -> int:
        """Large at first, and smaller towards the end so that the workers finish together."""
        remaining = math.ceil(remaining * self.portion)
        if self.workers == 1:
            return remaining
        size = remaining / (2 * self.workers)
        if each := self.seconds_each:
            share = min(self.total / self.workers, _EFFICIENT_SECONDS / each)
            size = max(size, share, _WORTH_A_THREAD_SECONDS / each)
        # Where a narrower wave is quicker, the waves are evened out so that every worker has some.
        per_worker = self.total / self.workers
        wave = max(self.smallest, math.ceil(per_worker / math.ceil(per_worker / self.width)))
        return math.ceil(size / wave) * wave

    def affordable(self, seconds_left: float) -> int:
        """What one worker can be trusted to finish well within the time."""
        if self.seconds_each is None:
            return self.smallest
        size = seconds_left * _BUDGET_SHARE / self.seconds_each
        size = min(size, self.largest_done * _MAX_GROWTH) if self.largest_done else size / _DISTRUST
        return max(self.smallest, int(min(size, self.total)))

    def aligned(self, size: int, remaining: int) -> int:
        """Rounds down to whole widths, unless that would leave a part of the last one behind."""
        return size - size % self.width if self.width < size < remaining else max(size, 1)


class ChunkMemory:
    """The smallest chunk is claimed from the start, so the job can always go on.

    Larger ones, and more at once, take at most half of what the pool has free.
    """

    def __init__(self, claim: Claim, smallest: int, *, besides: int) -> None:
        claim.grow(smallest + besides)
        self._claim = claim
        self._smallest = smallest
        self._held = 0

    @property
    def free(self) -> int:
        return max(0, self._smallest - self._held) + max(0, self._claim.pool.free_bytes) // 2

    @property
    def fits_another(self) -> bool:
        return not self._held or self.free >= self._smallest

    def count(self, change: int) -> None:
        claim, smallest = self._claim, self._smallest
        with claim.pool.lock:
            before, self._held = self._held, self._held + change
            if extra := max(smallest, self._held) - max(smallest, before):
                claim.correct(claim.size + extra)
