"""Means and standard deviations from the exact sums that `reduce.h` makes."""

from __future__ import annotations

import math
import struct
from array import array
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ssa_kernels.runtime.packing import Floats, Header
from ssa_kernels.runtime.slicing import Pause

Limbs = NDArray[np.int64]

HEADER = Header("tasks/ensemble/reduce.h")
WHOLE_LIMBS, _WHOLE_SQUARES, REAL_LIMBS, _REAL_SQUARES, _FIXED_POINT = map(
    HEADER.constant, ["WHOLE_LIMBS", "WHOLE_SQUARES", "REAL_LIMBS", "REAL_SQUARES", "FIXED_POINT"]
)
_BASE = 2**32

VALUES_BETWEEN_CARRIES = 2**27
_LARGE_LIMB = VALUES_BETWEEN_CARRIES * 2**34
"""A value adds less than 2^34 to a limb, so limbs stay far from overflowing."""

_FEW_CELLS = 256
"""Up to here, Python's integers finish before NumPy's code would have reached the CPU's cache."""
_WHOLE = struct.Struct(f"{WHOLE_LIMBS}q")
_LOW_WORDS = np.array([[1, 0], [_BASE, 0], [0, 1], [0, _BASE], [0, 0], [0, 0]])
_SQUARE_WEIGHTS = np.array([0, 0, *(float(_BASE) ** digit for digit in range(4))])
_WEIGHTS = np.array([_BASE**digit for digit in range(REAL_LIMBS)], dtype=object)


def carry(whole: Limbs, real: Limbs) -> None:
    for limbs, squares in ((whole, _WHOLE_SQUARES), (real, _REAL_SQUARES)):
        for digit in range(limbs.shape[-1] - 1):
            if digit + 1 != squares:
                limbs[..., digit + 1] += limbs[..., digit] >> 32
                limbs[..., digit] &= _BASE - 1


def carry_if_large(whole: Limbs, real: Limbs) -> None:
    if whole.max() > _LARGE_LIMB or (real.size and np.abs(real).max() > _LARGE_LIMB):
        carry(whole, real)


def mean_and_sd(
    counts: NDArray[np.int64], whole: Limbs, real: Limbs, real_outputs: Sequence[int], pause: Pause
) -> tuple[Floats, Floats]:
    """Each cell's result is a function of its exact sums, whichever way it is computed here."""
    is_few = len(counts) == 1 and not real_outputs and whole.size <= _FEW_CELLS * WHOLE_LIMBS
    if is_few and (count := counts.item()) > 1:
        return _of_few_cells(count, whole)

    total, squares = (whole @ _LOW_WORDS).transpose(3, 0, 1, 2)
    n = counts[:, None, None]
    mean = total / np.where(n > 0, n, np.nan)
    spread = (n * squares - total * total).astype(np.float64)
    is_large = whole @ _SQUARE_WEIGHTS * n >= 2.0**62
    if real_outputs:
        is_large[:, :, real_outputs] |= real.any(axis=-1)
    if is_large.any():
        places = {output: place for place, output in enumerate(real_outputs)}
        for scenario, time, output in np.argwhere(is_large).tolist():
            pause()
            cell = scenario, time, output
            exact_total, exact_squares = _sums(whole[cell], _WHOLE_SQUARES)
            exact_total <<= _FIXED_POINT
            exact_squares <<= 2 * _FIXED_POINT
            if output in places:
                real_total, real_squares = _sums(
                    real[scenario, time, places[output]], _REAL_SQUARES
                )
                exact_total += real_total
                exact_squares += real_squares
            count = int(counts[scenario])
            mean[cell] = exact_total / (count << _FIXED_POINT)
            spread[cell] = (count * exact_squares - exact_total**2) / (1 << 2 * _FIXED_POINT)
    return mean, np.sqrt(spread / np.where(n > 1, n * (n - 1.0), np.nan))


def _of_few_cells(count: int, whole: Limbs) -> tuple[Floats, Floats]:
    means, sds, pairs = array("d"), array("d"), count * (count - 1.0)
    for low, high, first, second, third, fourth in _WHOLE.iter_unpack(whole.tobytes()):
        total = low + (high << 32)
        squares = first + ((second + ((third + (fourth << 32)) << 32)) << 32)
        means.append(total / count)
        sds.append(math.sqrt((count * squares - total * total) / pairs))
    shape = whole.shape[:-1]
    return np.ndarray(shape, np.float64, means), np.ndarray(shape, np.float64, sds)


def _sums(limbs: Limbs, squares: int) -> tuple[int, int]:
    digits = limbs.astype(object)
    return digits[:squares] @ _WEIGHTS[:squares], digits[squares:] @ _WEIGHTS[
        : len(digits) - squares
    ]
