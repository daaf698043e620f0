"""Holds the logged reactions of an ensemble until they are sent, within their limits."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from ssa_daemon.ensembles.chunks import Tile
from ssa_daemon.ensembles.request import MAX_ARRAY_BYTES, REPLY_COPIES, EnsembleRequest
from ssa_daemon.limits import MAX_LOGGED_REACTIONS, check_limit
from ssa_kernels import Chunk
from ssa_kernels.runtime.packing import Floats

_PIECE_REACTIONS = 1 << 16
_REACTION_BYTES = 16


class Piece(NamedTuple):
    scenario: int
    trajectory: int
    reactions: Floats
    """[reaction, time or channel]"""


class ReactionLog:
    """Its size is known only as trajectories end, so that is when it is claimed."""

    def __init__(self, request: EnsembleRequest) -> None:
        self._request = request
        self._lock = threading.Lock()
        self._count = 0
        self.pieces: deque[Piece] = deque()

    @property
    def unsent_bytes(self) -> int:
        return sum(each.reactions.nbytes for each in self.pieces.copy())

    def gather(self, tile: Tile, chunk: Chunk) -> Iterator[bool]:
        request = self._request
        with self._lock:
            self._count += chunk.events
        advice = "ask for fewer trajectories, or end sooner"
        check_limit("events in the reaction log", self._count, MAX_LOGGED_REACTIONS, advice)
        if not request.is_streamed:
            size = request.reply_bytes + _REACTION_BYTES * self._count
            advice = "use StreamEnsemble, which sends the reaction log in pieces"
            check_limit("bytes in one reply", size, MAX_ARRAY_BYTES, advice)
        copies = 1 if request.is_streamed else REPLY_COPIES
        request.claim.grow(copies * _REACTION_BYTES * chunk.events)
        for reactions in chunk.logged_reactions(_PIECE_REACTIONS):
            self.pieces.append(Piece(tile.scenarios.start, tile.trajectories.start, reactions))
            yield True

    def take(self) -> Piece:
        """The next to be streamed."""
        piece = self.pieces.popleft()
        self._request.claim.grow(-piece.reactions.nbytes)
        return piece
