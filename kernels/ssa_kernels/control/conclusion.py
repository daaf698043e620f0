"""The end of a step: how near its cells came to their targets, and what they remember."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import repeat

import numpy as np

from ssa_kernels.control.cells import StepCells
from ssa_kernels.control.clouds import Cloud
from ssa_kernels.control.commands import Commands, still_acting, with_command
from ssa_kernels.control.frames import Estimate, FilterStatus, Frame
from ssa_kernels.control.objective import targets_of
from ssa_kernels.control.rows import either, row_of, rows_of, table_of
from ssa_kernels.control.setup import ControlSetup
from ssa_kernels.control.state import Cell, State
from ssa_kernels.control.times import recent_times
from ssa_kernels.runtime.packing import Floats
from ssa_kernels.tasks.stages import Script, in_turn

_STATUSES = tuple(FilterStatus)
_new_cell = partial(tuple.__new__, Cell)  # twice as quick as `_make`


class Conclusion:
    def __init__(
        self, setup: ControlSetup, state: State, frame: Frame, step_cells: StepCells
    ) -> None:
        self._setup, self._state, self._frame, self._step_cells = setup, state, frame, step_cells
        self._cells, self._chambers = step_cells.cells, step_cells.chambers
        self._left_commands: dict[object, dict[str, Commands]] = {}
        """Cells that were told the same share one object, and so the work on it."""

    def tracking_error(self, signals: Floats) -> float | None:
        """`signals` is [cell, tracked signal]. Each counts by its weight."""
        unknown = row_of([math.nan] * (1 + signals.shape[1]))
        wanted = table_of([cell.wanted for cell in self._cells], unknown)
        misses = signals - wanted[:, 1:]
        is_due = np.abs(wanted[:, :1] - self._frame.time) <= self._setup.period / 2
        counts = is_due & np.isfinite(misses)
        if not counts.any():
            return None
        weights = np.broadcast_to(self._setup.signal_weights, misses.shape)[counts]
        squares = weights * misses[counts] * misses[counts]
        return math.sqrt(math.fsum(squares.tolist()) / math.fsum(weights.tolist()))

    def next_state(
        self, clouds: Sequence[Cloud], estimate: Estimate, plans: Floats | None
    ) -> Script[State]:
        frame, old, setup = self._frame, self._state, self._setup
        times = (*(each for each in recent_times(old) if each != frame.time), frame.time)[-2:]
        firsts = self._chambers.firsts
        are_new = [False] * len(firsts)
        if plans is not None and setup.is_shared.any():
            last = [each.plan for each in self._chambers.entered.values()]
            rests = self._step_cells.rest_of(last, then_safe=True)
            are_new = (plans[firsts] != rests)[:, setup.is_shared].any(axis=(1, 2)).tolist()
        chambers = self._chambers.leaving(None if plans is None else plans[firsts], are_new)
        state = replace(
            old, chambers=old.chambers | chambers, cells=dict(old.cells), recent_times=times
        )
        state.learned = self._step_cells.learned
        wishes = np.empty((len(self._cells), len(setup.tracked)))
        if plans is not None:
            wishes[:] = targets_of(frame, setup.tracked, 1)[..., 0]
        commands_after = cache(self._commands_after)

        def leave(part: slice) -> None:
            cells = self._leaving(part, clouds, estimate, plans, wishes[part], commands_after)
            state.cells.update(zip(frame.cells[part], cells, strict=True))

        yield from in_turn(leave, len(self._cells), self._step_cells.cells_at_once)
        for name in frame.retired:
            state.cells.pop(name, None)
        return state

    def _leaving(
        self,
        part: slice,
        clouds: Sequence[Cloud],
        estimate: Estimate,
        plans: Floats | None,
        wishes: Floats,
        commands_after: Callable[..., dict[str, Commands]],
    ) -> list[Cell]:
        """A column at a time, which is several times faster than a cell at a time."""
        cells, now, set_aside = self._cells[part], self._frame.time, estimate.readings_set_aside
        kept, wanted = [cell.plan for cell in cells], [cell.wanted for cell in cells]
        actions: Iterable[bytes] = repeat(b"")
        if plans is not None:
            # A plan that is only the rest of the last one keeps that one's clock.
            rests = self._step_cells.remaining_plans(part, then_safe=True)
            kept = either((plans[part] != rests).any(axis=(1, 2)), rows_of(plans[part], now), kept)
            wanted, actions = rows_of(wishes, now + self._setup.period), rows_of(plans[part, :, 0])
        oldest = [cell.oldest_time for cell in cells] if self._setup.spec.lag else repeat(now)
        seen = map(self._step_cells.seen_now, cells)
        columns = {
            "cloud": clouds[part],
            "time": repeat(now),
            "commands": map(commands_after, self._step_cells.alike[part].tolist(), actions, oldest),
            "steps": [cell.steps + 1 for cell in cells],
            "log_likelihood": estimate.log_likelihood[part].tolist(),
            "status": map(_STATUSES.__getitem__, estimate.status[part].tolist()),
            "plan": kept,
            "wanted": wanted,
            "readings_set_aside": repeat(0) if set_aside is None else set_aside[part].tolist(),
            "doubts": [cell.doubts for cell in cells],
            "inputs_seen": seen if self._setup.program.events else repeat(()),
            "chamber": [cell.chamber for cell in cells],
            "turn": self._step_cells.turns[part],
            "biases": self._step_cells.biases[part],
            "pushes": repeat(self._step_cells.pushes),
        }
        ordered = (
            columns[n] if n in columns else repeat(Cell._field_defaults[n]) for n in Cell._fields
        )
        return list(map(_new_cell, zip(*ordered, strict=False)))

    def _commands_after(self, index: int, actions: bytes, oldest: float) -> dict[str, Commands]:
        """`actions` is the row of the levers', or empty."""
        setup = self._setup
        commands = {
            name: still_acting(held, setup.memories[name], oldest)
            for name, held in self._cells[index].commands.items()
        }
        for name, action in zip(setup.levers, memoryview(actions).cast("d"), strict=False):
            if name in commands:
                commands[name] = with_command(commands[name], self._frame.time, action)
        return self._left_commands.setdefault(tuple(commands.items()), commands)
