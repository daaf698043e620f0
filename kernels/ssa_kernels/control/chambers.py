"""The chambers of one step. The cells of each have one value of every shared input."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from ssa_kernels.control.checks import check_count, require
from ssa_kernels.control.commands import constant, last_held, with_applied, with_command
from ssa_kernels.control.frames import Frame
from ssa_kernels.control.rows import row_of
from ssa_kernels.control.setup import ControlSetup
from ssa_kernels.control.state import Chamber, State
from ssa_kernels.runtime.packing import Floats
from ssa_kernels.tasks.ensemble.request import Schedule

MAX_CHAMBERS = 1536
"""The wells of the largest plate."""

Flags = NDArray[np.bool_]
Applied = float | Schedule | None


def new_chamber(setup: ControlSetup) -> Chamber:
    shared = (name for name, each in setup.spec.inputs.items() if each.shared)
    return Chamber({name: constant(setup.safe_values[name]) for name in shared})


class StepChambers:
    def __init__(self, setup: ControlSetup, state: State, frame: Frame) -> None:
        self._setup = setup
        self._frame = frame
        places: dict[str, int] = {}
        self.of = np.zeros(len(frame.cells), np.int64)
        """Each cell's place in `entered`."""
        if frame.chambers or len(state.chambers) > 1:
            self.of[:] = [places.setdefault(each, len(places)) for each in self._names(state)]
            named = len((state.chambers.keys() | places.keys()) - {""})
            check_count("the number of chambers", named, 0, MAX_CHAMBERS)
        self.names = list(places) or [""]
        self.firsts = np.unique(self.of, return_index=True)[1] if places else self.of[:1]
        """Each chamber's first cell."""
        applied = {
            name: self._applied(name, entries)
            for name, entries in frame.applied.items()
            if setup.spec.inputs[name].shared
        }
        self.entered = {
            name: self._entering(
                state.chambers.get(name) or new_chamber(setup),
                {each: entries[place] for each, entries in applied.items()},
            )
            for place, name in enumerate(self.names)
        }
        for name, plans in frame.plans.items():
            require(
                len(plans) == 1
                or not setup.levers[name].shared
                or (plans == plans[self.firsts[self.of]]).all(),
                f"{name} is shared, so its plans must be the same for the cells of a chamber",
            )

    def sums(self, values: NDArray[np.float64 | np.bool_], cells: Flags) -> Floats:
        """[chamber, ...] over those cells, in their order. NumPy's own sums vary in theirs."""
        width, count = values[0].size, len(self.names)
        places = self.of[cells, None] * width + np.arange(width)
        sums = np.bincount(places.ravel(), values[cells].ravel(), count * width)
        return sums.astype(float).reshape(count, *values.shape[1:])

    def counts(self, cells: Flags) -> NDArray[np.int64]:
        return np.bincount(self.of[cells], minlength=len(self.names))

    def means(self, values: NDArray[np.float64 | np.bool_], cells: Flags) -> Floats:
        """Over those cells, or over all of a chamber that has none of them."""
        cells = cells | (self.counts(cells) == 0)[self.of]
        return self.sums(values, cells) / self.counts(cells).reshape(-1, *[1] * (values.ndim - 1))

    def leaving(self, plans: Floats | None, are_new: Sequence[bool]) -> dict[str, Chamber]:
        """`plans` and `are_new` are for each chamber."""
        now, left = self._frame.time, {}
        for place, (name, chamber) in enumerate(self.entered.items()):
            commands, since, plan = chamber
            is_late = plans is None and self._setup.spec.lag and now < since
            if (plans is not None or not plan) and not is_late:
                since = now
            if plans is not None and commands:
                if are_new[place] or not plan:
                    plan = row_of([now, *plans[place].flat])
                actions = zip(self._setup.levers, plans[place, :, 0].tolist(), strict=True)
                commands = commands | {
                    each: with_command(commands[each], now, action)
                    for each, action in actions
                    if each in commands
                }
            left[name] = Chamber(commands, since, plan)
        return left

    def _names(self, state: State) -> list[str]:
        frame, names = self._frame, []
        for cell, given in zip(frame.cells, frame.chambers or [""] * len(self.of), strict=True):
            known = state.cells.get(cell) or state.cells.get(frame.parents.get(cell, cell))
            if known and given and given != known.chamber:
                where = f"the chamber {known.chamber!r}" if known.chamber else "no named chamber"
                require(
                    False,
                    f"the cell {cell!r} {'joined' if cell in state.cells else 'is born'} in "
                    f"{where}, and cannot move to {given!r}; let it join there as a new cell",
                )
            names.append(known.chamber if known else given)
        return names

    def _applied(self, name: str, entries: Sequence[Applied]) -> list[Applied]:
        """Any of a chamber's cells may report for all. A schedule wins over a number."""
        if len(entries) == 1:
            return list(entries) * len(self.names)
        found: list[Applied] = [None] * len(self.names)
        reports = list(zip(self.of.tolist(), entries, strict=True))
        scheduled = {place for place, entry in reports if isinstance(entry, Schedule)}
        for place, entry in reports:
            if isinstance(entry, Schedule) or not (
                entry is None or math.isnan(entry) or place in scheduled
            ):
                require(
                    found[place] is None or _content(found[place]) == _content(entry),
                    f"{name} is shared, so the cells of a chamber cannot differ in what was "
                    "applied",
                )
                found[place] = entry
        return found

    def _entering(self, chamber: Chamber, applied: Mapping[str, Applied]) -> Chamber:
        if chamber.since - self._frame.time > self._setup.longest_pause:
            chamber = Chamber(last_held(chamber.commands))
        commands, since, plan = chamber
        reported = {name: with_applied(commands[name], since, applied[name]) for name in applied}
        return Chamber(commands | reported, since, plan)


def _content(entry: Applied) -> object:
    return (entry.times.tolist(), entry.values.tolist()) if isinstance(entry, Schedule) else entry
