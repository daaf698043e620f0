"""What a frame's targets ask of the inputs, and whose costs choose a shared input's plan."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ssa_kernels.control.setup import ControlSetup
from ssa_kernels.runtime.packing import Floats

Flags = NDArray[np.bool_]


def idle_periods(setup: ControlSetup, is_wanted: Flags) -> Flags:
    """[cell, lever, horizon]: those that begin to act only after the last wish is due.

    A wish for the horizon's end leaves none, since the targets presumably go on from there.
    """
    periods = np.arange(setup.horizon)
    last = np.where(is_wanted, periods, -1).max(axis=1, keepdims=True)
    last = np.where(setup.is_shared, last.max(), last)[..., None]
    lags = [[setup.horizon - setup.acting_periods(each)] for each in setup.levers.values()]
    is_idle: Flags = (periods + np.array(lags) > last) & (last < setup.horizon - 1)
    return is_idle


def voters(has_wish: Flags, has_failed: Flags) -> Flags:
    """The cells with a wish that survive the plan which most survive. `has_failed`: [cell, plan].

    One infinite cost would otherwise make every plan's mean the same.
    """
    safest = has_failed[has_wish].sum(axis=0).argmin()
    chosen: Flags = has_wish & ~has_failed[:, safest]
    return chosen


def pooled(values: Floats, cells: Flags) -> Floats:
    """The mean over those cells, or all if there is none. NumPy's sums in an order that varies."""
    chosen = values[cells] if cells.any() else values
    total: Floats = np.cumsum(chosen, axis=0)[-1:]
    return total / len(chosen)
