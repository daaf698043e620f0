"""Counts the memory of an ensemble's open chunks."""

from __future__ import annotations

from ssa_daemon.memory import Claim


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
