"""The cells of one step: where each starts, and what its inputs do."""

from __future__ import annotations

import hashlib
import math
import struct
from collections.abc import Mapping, Sequence
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from ssa_kernels.control.chambers import StepChambers
from ssa_kernels.control.checks import require
from ssa_kernels.control.commands import (
    Commands,
    constant,
    last_held,
    still_acting,
    value_at,
    with_applied,
)
from ssa_kernels.control.frames import Frame
from ssa_kernels.control.rows import row_of, table_of
from ssa_kernels.control.setup import ControlSetup
from ssa_kernels.control.state import Cell, Plan, State
from ssa_kernels.runtime.packing import Fields, Floats
from ssa_kernels.runtime.trajectory.state import INPUT
from ssa_kernels.tasks.ensemble.request import Schedule
from ssa_kernels.tasks.filter import CELL
from ssa_kernels.tasks.stages import Script, in_turn

_Change = tuple[float, float, int]
"""(time, value, slot). Named tuples would take as long as all else that a cell costs."""
_TIME = itemgetter(0)
_CELLS_AT_ONCE = 512
_COMMANDS_AT_ONCE = 8192


class StepCells:
    def __init__(self, setup: ControlSetup, state: State, frame: Frame, seed: int) -> None:
        self._setup = setup
        self._frame = frame
        self._seed = seed
        self._state = state
        self.chambers = StepChambers(setup, state, frame)
        for child in frame.parents.keys() - set(frame.cells):
            require(False, f"the cell {child!r} has a parent, but is not in this step")
        commands = 1 + sum(
            max((len(each.times) for each in entries if isinstance(each, Schedule)), default=0)
            for entries in frame.applied.values()
        )
        remembered = (setup.memories[name] / setup.period for name in setup.limited_levers.values())
        commands += int(sum(remembered))
        self.cells_at_once = min(_CELLS_AT_ONCE, 1 + _COMMANDS_AT_ONCE // commands)
        """For a few milliseconds of Python."""
        self.cells: list[Cell] = []
        self.keys = np.zeros(len(frame.cells), np.uint64)
        self.alike = np.zeros(len(frame.cells), np.int64)
        """For each cell, the first with the same past of inputs, whose work on them serves both."""
        own = (name for name, each in setup.spec.inputs.items() if not each.shared)
        self._safe_commands = {name: constant(setup.safe_values[name]) for name in own}
        self.restarted: list[int] = []
        """The cells whose last time must have been wrong."""
        self.learned, self.known = state.learned, len(state.cells)
        self.turns: list[int] = []
        self.biases: list[bytes] = []
        self.pushes: Mapping[str, float] = {}
        """These three and `learned` are as the step's readings leave them."""

    def enter(self) -> Script[None]:
        """Fills `cells`, `keys` and `alike`."""
        known, now, inputs = self._state.cells, self._frame.time, self._setup.spec.inputs
        is_as_advised = all(inputs[name].shared for name in self._frame.applied)
        firsts: dict[object, int] = {}

        def enter_cells(part: slice) -> None:
            names = self._frame.cells[part]
            cells = [
                cell
                if (cell := known.get(name)) and cell.time <= now and is_as_advised
                else self._entering(index, name)
                for index, name in enumerate(names, part.start)
            ]
            self.keys[part] = self._keys(names, [cell.steps for cell in cells])
            self.alike[part] = [
                firsts.setdefault((id(c.commands), c.chamber, c.time, c.inputs_seen), index)
                for index, c in enumerate(cells, part.start)
            ]
            self.cells += cells

        yield from in_turn(enter_cells, len(self.keys), self.cells_at_once)

    @property
    def chamber_keys(self) -> NDArray[np.uint64]:
        return self._keys(self.chambers.names, [2**64 - 1] * len(self.chambers.names))

    def commands_of(self, cell: Cell) -> dict[str, Commands]:
        """For every input."""
        return cell.commands | self.chambers.entered[cell.chamber].commands

    def task_fields(
        self,
        indices: NDArray[np.int64],
        clouds: NDArray[np.int64] | None,
        *,
        planning: bool = False,
    ) -> Script[Fields]:
        """The chosen cells, with their inputs from the start on. A plan replaces later commands.

        Each starts at the frame's time from its address in `clouds`, or else from its last step.
        The address 0 stands for the priors.
        """
        if clouds is None:
            last = [self.cells[index].cloud for index in indices.tolist()]
            sources = np.array([cloud.address if cloud else 0 for cloud in last], np.int64)
        else:
            sources = clouds[indices]
        resumes = (sources != 0) & bool(self._setup.program.events)
        kinds, kind_of = np.unique(2 * self.alike[indices] + resumes, return_inverse=True)
        seen_by = self._seen_before if clouds is None else self.seen_now
        starts, places, inputs = list[float](), [0], list[bytes]()

        def add_kinds(part: slice) -> None:
            changes: list[_Change] = []
            for kind in kinds[part].tolist():
                cell = self.cells[kind // 2]
                starts.append(cell.time if clouds is None else self._frame.time)
                seen = seen_by(cell) if kind % 2 else ()
                changes += (own := self._input_changes(cell, starts[-1], seen, planning))
                places.append(places[-1] + len(own))
            times, values, slots = np.array(changes).T
            inputs.append(INPUT.table(time=times, value=values, variable=slots).tobytes())

        yield from in_turn(add_kinds, len(kinds), self.cells_at_once)
        cells = CELL.table(
            cloud=sources,
            key=self.keys[indices],
            start=np.array(starts)[kind_of],
            first_input=np.array(places)[kind_of],
        )
        return {"cells": cells, "inputs": b"".join(inputs)}

    def latest_values(self, part: slice) -> Floats:
        """[cell, lever]: what a plan's first period would replace."""
        names = self._setup.levers
        commands = map(self.commands_of, self.cells[part])
        return np.array([[each[name][-1][1] for name in names] for each in commands])

    def remaining_plans(self, part: slice, *, then_safe: bool) -> Floats:
        """[cell, lever, horizon]: the rest of each plan, then the safe input or its last value."""
        own = self.rest_of([cell.plan for cell in self.cells[part]], then_safe)
        if not self._setup.is_shared.any():
            return own
        places, of = np.unique(self.chambers.of[part], return_inverse=True)
        chambers = (self.chambers.entered[self.chambers.names[each]] for each in places.tolist())
        shared = self.rest_of([each.plan for each in chambers], then_safe)
        return np.where(self._setup.is_shared[:, None], shared[of], own)

    def rest_of(self, plans: Sequence[Plan], then_safe: bool) -> Floats:
        setup, now = self._setup, self._frame.time
        rows = table_of(plans, row_of(now) + row_of(setup.safe_levers.repeat(setup.horizon)))
        values = rows[:, 1:].reshape(len(plans), -1, setup.horizon)
        elapsed = (now - rows[:, 0]) / setup.period
        shifts = np.clip(np.floor(elapsed + 0.5), 0, setup.horizon).astype(int)
        rests = np.empty_like(values)
        rests[:] = setup.safe_levers if then_safe else values[..., -1:]
        for shift in (distinct := set(shifts.tolist())):
            chosen = shifts == shift if len(distinct) > 1 else slice(None)
            rests[chosen, :, : setup.horizon - shift] = values[chosen, :, shift:]
        return rests

    def _input_changes(
        self, cell: Cell, start: float, seen: Sequence[float], planning: bool
    ) -> list[_Change]:
        inputs, slots, now = self._setup.spec.inputs, self._setup.input_slots, self._frame.time
        changes = [
            (time + inputs[name].delay, value, slots[name])
            for name, commands in self.commands_of(cell).items()
            for time, value in still_acting(commands, inputs[name].delay, start)
            if time < now or not (planning and name in self._setup.levers)
        ]
        if len(inputs) > 1:
            changes.sort(key=_TIME)
        if seen:  # triggers resume from these, so a change that the cloud has seen fires nothing
            held = zip(seen, slots.values(), strict=True)
            before = [(-math.inf, value, slot) for value, slot in held]
            changes = before + [(max(time, start), value, slot) for time, value, slot in changes]
        changes.append((math.inf, 0, 0))
        return changes

    def seen_now(self, cell: Cell) -> tuple[float, ...]:
        commands, inputs = self.commands_of(cell), self._setup.spec.inputs.items()
        return tuple(
            value_at(commands[name], each.delay, self._frame.time) for name, each in inputs
        )

    def _seen_before(self, cell: Cell) -> tuple[float, ...]:
        """Older snapshots do not say. Their clouds saw all but the action of their own step."""
        commands, just_before = self.commands_of(cell), math.nextafter(cell.time, -math.inf)
        return cell.inputs_seen or tuple(
            value_at(commands[name], each.delay, cell.time if each.delay else just_before)
            for name, each in self._setup.spec.inputs.items()
        )

    def _is_far_ahead(self, time: float) -> bool:
        return time - self._frame.time > self._setup.longest_pause

    def _entering(self, index: int, name: str) -> Cell:
        frame, known = self._frame, self._state.cells
        cell = known.get(name)
        if cell is None and name in frame.parents:
            require(
                frame.parents[name] in known,
                f"the parent {frame.parents[name]!r} of {name!r} is not known",
            )
            parent = known[frame.parents[name]]
            cell = parent._replace(steps=0, log_likelihood=0.0, readings_set_aside=0)
        since = cell.time if cell else -math.inf
        if cell is None:
            chamber = frame.chambers[index] if frame.chambers else ""
            cell = Cell(None, frame.time, self._safe_commands, chamber=chamber)
        elif self._is_far_ahead(since):
            self.restarted.append(index)
            since, held = -math.inf, last_held(cell.commands)
            cell = cell._replace(cloud=None, time=frame.time, commands=held, plan=b"", doubts=())
        elif since > frame.time:
            require(
                False,
                f"the time {frame.time:.12g} is before cell {name!r} was last seen, at "
                f"{since:.12g}; only a reading can come late, and only if the spec has a lag",
            )
        for each, entries in frame.applied.items():
            if each in cell.commands:
                commands = with_applied(cell.commands[each], since, entries[index % len(entries)])
                cell = cell._replace(commands=cell.commands | {each: commands})
        return cell

    def _keys(self, names: Sequence[str], steps: Sequence[int]) -> NDArray[np.uint64]:
        heads = {n: struct.pack("<QQd", self._seed, n, self._frame.time + 0.0) for n in set(steps)}
        begun = {count: hashlib.blake2b(head, digest_size=8) for count, head in heads.items()}
        digests = []
        for name, count in zip(names, steps, strict=True):
            key = begun[count].copy()  # twice as quick as a new one
            key.update(name.encode())
            digests.append(key.digest())
        return np.frombuffer(b"".join(digests), "<u8")
