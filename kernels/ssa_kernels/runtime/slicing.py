"""Cuts work on large arrays into pieces of a millisecond or so, between which others can run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from numpy.typing import NDArray

PIECE_BYTES = 1 << 20

Pause = Callable[[], None]
"""Called between the pieces of a long computation. It may wait, or raise to abandon the work."""


def no_pause() -> None:
    """For a caller with nobody to give way to."""


def spans(length: int, most: int) -> Iterator[slice]:
    step = max(1, most)
    for start in range(0, length, step):
        yield slice(start, min(start + step, length))


def blocks(rows: int, columns: int, most: int) -> Iterator[tuple[slice, slice]]:
    """Covers a grid in order: with several whole rows at a time, or else with parts of one."""
    for some_rows in spans(rows, most // columns):
        for some_columns in spans(columns, most):
            yield some_rows, some_columns


def byte_pieces(array: NDArray[Any], pause: Pause) -> Iterator[bytes]:
    """`tobytes` would keep the interpreter's lock throughout. Joining these does not."""
    flat = array.reshape(-1)
    for span in spans(len(flat), PIECE_BYTES // flat.itemsize):
        pause()
        yield flat[span].tobytes()
