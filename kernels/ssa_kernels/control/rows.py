"""A cell keeps its rows of numbers as bytes, which are quick to make and to gather in thousands.

Unlike tuples, they also give the garbage collector nothing to walk.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ssa_kernels.runtime.packing import Floats


def row_of(values: ArrayLike) -> bytes:
    return np.asarray(values, np.float64).tobytes()


def rows_of(table: Floats, time: float | None = None) -> list[bytes]:
    """One for each along the first axis. With a time, each begins with that."""
    table = table.reshape(len(table), -1)
    if time is not None:
        table = np.concatenate([np.full((len(table), 1), time), table], axis=1)
    rows: list[bytes] = np.frombuffer(table.tobytes(), f"V{table[0].nbytes}").tolist()
    return rows


def table_of(rows: Sequence[bytes], blank: bytes) -> Floats:
    """Read-only. `blank` stands in for each row that has another length than its own."""
    size = len(blank)
    joined = b"".join([row if len(row) == size else blank for row in rows])
    return np.frombuffer(joined).reshape(len(rows), size // 8)


def either(is_new: NDArray[np.bool_], new: list[bytes], old: list[bytes]) -> list[bytes]:
    return [a if is_a else b for is_a, a, b in zip(is_new.tolist(), new, old, strict=True)]
