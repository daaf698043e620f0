"""Named random streams, which hand out each range of indices once, even across a power cut."""

from __future__ import annotations

import secrets
import threading
from dataclasses import dataclass

from ssa_daemon.limits import MAX_STREAMS
from ssa_daemon.storage.store import Store

DEFAULT_STREAM = "default"
_SEED_BITS = 53  # such a seed survives a trip through a double, as in JSON or a spreadsheet
_MAX_INDEX = (1 << 63) - 1  # SQLite's largest integer
_BLOCK_INDICES = 1 << 24
_BLOCK_REQUESTS = 1 << 10
_INTACT = """
    SELECT seed, reserved_end FROM streams
    WHERE name = ?1 AND checksum = checksum(?1, seed, reserved_end)
"""


@dataclass(slots=True)
class _Block:
    """Indices that the store already counts as used."""

    seed: int
    next: int
    end: int


class Streams:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._blocks: dict[str, _Block] = {}
        self._lock = threading.Lock()
        self._reserving = threading.Lock()

    def draw(self, name: str, count: int) -> tuple[int, int]:
        """Returns a seed, and the first of `count` indices that nobody else gets."""
        if drawn := self._take(name, count):
            return drawn
        # Requests that their blocks can serve do not wait for this write.
        with self._reserving:
            while not (drawn := self._take(name, count)):
                self._reserve(name, max(_BLOCK_INDICES, count * _BLOCK_REQUESTS))
        return drawn

    def _take(self, name: str, count: int) -> tuple[int, int] | None:
        with self._lock:
            block = self._blocks.get(name)
            if block is None or block.next + count > block.end:
                return None
            block.next += count
            return block.seed, block.next - count

    def _reserve(self, name: str, count: int) -> None:
        with self._store.transaction() as database:
            row = database.execute(_INTACT, (name,)).fetchone()
            is_usable = row is not None and row[1] + count <= _MAX_INDEX
            seed, start = row if is_usable else (secrets.randbits(_SEED_BITS), 0)
            query = "REPLACE INTO streams VALUES (?1, ?2, ?3, checksum(?1, ?2, ?3))"
            database.execute(query, (name, seed, start + count))
            # A forgotten or damaged stream starts again with a new seed, so it repeats nothing.
            query = "SELECT name FROM streams ORDER BY rowid DESC LIMIT -1 OFFSET ?"
            forgotten = database.execute(query, (MAX_STREAMS,)).fetchall()
            database.executemany("DELETE FROM streams WHERE name = ?", forgotten)
        self._store.checkpoint()
        with self._lock:
            for (other,) in forgotten:
                self._blocks.pop(other, None)
            block = self._blocks.get(name)
            if block is not None and block.seed == seed:
                block.end = start + count
            else:
                self._blocks[name] = _Block(seed, start, start + count)
