"""Readings that come after later frames: their cells go back, and are filtered again from there.

Each pass is an ordinary step, so a late reading is treated exactly as it would have been on time.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from ssa_kernels.control.checks import require
from ssa_kernels.control.commands import with_applied
from ssa_kernels.control.frames import Frame, StepResult
from ssa_kernels.control.moments import Moment, frame_of, readings_of
from ssa_kernels.control.setup import ControlSetup
from ssa_kernels.control.state import Cell, State
from ssa_kernels.tasks.filter.portions import Portion
from ssa_kernels.tasks.stages import PAUSE, Script, in_turn

KEPT_CLOUDS = 3
"""Of a cell's earlier ones, however many frames the lag spans."""

Advance = Callable[[State, Frame, Mapping[str, float]], Script[tuple[State, StepResult]]]
"""An ordinary step. It is also told how far each cell that has gone back had come."""

_DECIDED = ("commands", "plan", "wanted")
"""The fields of a cell that no reading changes."""
_CELLS_AT_ONCE = 128
_ROUNDING = 1e-9


def _earliest(time: float, lag: float) -> float:
    return time - lag - _ROUNDING * lag - 1e-15 * abs(time)


def late_cells(setup: ControlSetup, state: State, frame: Frame) -> list[str]:
    """Those that are past the frame's time. It raises unless all of them can go back to it."""
    lag, known, late = setup.spec.lag, state.cells, []
    for name in frame.cells if lag else ():
        cell, left = known.get(name), state.retired.get(name, -np.inf)
        if cell is None and frame.time <= left and frame.target is None:
            require(
                False,
                f"cell {name!r} was retired at {left:.12g}, so it takes no reading for the time "
                f"{frame.time:.12g}. Nothing has changed: leave that reading out",
            )
        if cell is None or not 0 < cell.time - frame.time <= setup.longest_pause:
            continue
        late.append(name)
        if frame.time < _earliest(cell.time, lag):
            require(
                False,
                f"the time {frame.time:.12g} is {cell.time - frame.time:g} before cell {name!r} "
                f"was last seen, which is more than the spec's lag of {lag:g}. Nothing has "
                "changed: leave that reading out, and amend the lag if more will be so late",
            )
        if frame.time < (first := (cell.past or (cell,))[0].time):
            require(
                False,
                f"the time {frame.time:.12g} is before {first:.12g}, when cell {name!r} joined or "
                "its lag began. Nothing has changed: leave that reading out",
            )
    if late:
        require(
            frame.target is None,
            f"the time {frame.time:.12g} is before cell {late[0]!r} was last seen, so this step "
            "can only observe; give the target in a step at the present time",
        )
        for name in sorted(set(frame.cells) - known.keys())[:1]:
            require(
                False,
                f"the time {frame.time:.12g} is before cell {late[0]!r} was last seen, so no cell "
                f"can join or be born in this step. Bring {name!r} in with a step of its own",
            )
    return late


def recently_retired(old: State, frame: Frame, lag: float) -> dict[str, float]:
    """After the frame. A late reading would otherwise bring such an id back as a new cell."""
    if not lag:
        return {}
    earliest, known, cells = _earliest(frame.time, lag), old.cells, set(frame.cells)
    retired = {name: time for name, time in old.retired.items() if time >= earliest}
    for name in frame.retired:
        if name in known or name in cells:
            retired[name] = max(frame.time, known[name].time if name in known else frame.time)
    return retired


def remember(
    old: State,
    new: State,
    frame: Frame,
    lag: float,
    portions: Mapping[str, tuple[Portion, ...]],
    reached: Mapping[str, float],
) -> Script[None]:
    """Gives the frame's cells in `new` their past, as far back as a reading may still come."""

    def remember_cells(part: slice) -> None:
        for name, readings in zip(frame.cells[part], readings_of(frame, part), strict=True):
            before, cell = old.cells.get(name), new.cells.get(name)
            if before and cell and before.time <= cell.time:  # else its last time was wrong
                kept = before._replace(past=(), commands={}, plan=b"", portions=())
                earliest = _earliest(reached.get(name, cell.time), lag)
                moment = Moment(frame.time, readings, portions.get(name, ()))
                cell = cell._replace(past=(*before.past, kept), moments=(moment,))
                new.cells[name] = _thinned(cell, earliest)

    yield from in_turn(remember_cells, len(frame.cells), _CELLS_AT_ONCE)


def _thinned(cell: Cell, earliest: float) -> Cell:
    line = [*cell.past, cell]
    while len(line) > 2 and line[1].time <= earliest:
        del line[0]
    if line[0].moments:
        line[0] = line[0]._replace(moments=())
    if len(line) > KEPT_CLOUDS + 1:

        def worth(index: int) -> tuple[bool, float]:
            """Readings that are all equally late then go back to a cloud that has the last one."""
            span = line[index + 1].time - line[index - 1].time
            return bool(line[index].moments[-1].readings), span

        index = min(range(1, len(line) - 1), key=worth)
        moments = line.pop(index).moments + line[index].moments
        line[index] = line[index]._replace(moments=moments)
    return line[-1]._replace(past=tuple(line[:-1]))


class LateStep:
    """Its result describes the frame's time, with the running totals of the present."""

    def __init__(self, advance: Advance, state: State, frame: Frame, late: list[str]) -> None:
        self._advance = advance
        self._state = state
        self._frame = frame
        self._present = {name: state.cells[name] for name in late}
        self._reached = {name: cell.time for name, cell in self._present.items()}
        self._cells: dict[str, Cell] = {}
        self._rounds: dict[tuple[float, int], dict[str, Moment]] = {}
        """By their time, and their place among a cell's frames of that time."""
        self._events = self._trajectories = 0

    def run(self) -> Script[tuple[State, StepResult]]:
        frame, old = self._frame, self._state
        yield from in_turn(self._go_back, len(frame.cells), _CELLS_AT_ONCE)
        rounds = sorted(self._rounds)
        for each in rounds:
            if each[0] <= frame.time:
                yield from self._filter_again(old, each)
        state = replace(old, cells=old.cells | self._cells)
        state, result = yield from self._advance(state, self._own_frame(), self._reached)
        yield from self._take_from(state, self._present)
        for each in rounds:
            if each[0] > frame.time:
                yield from self._filter_again(state, each)
        for name, cell in self._cells.items():
            state.cells[name] = cell._replace(portions=self._present[name].portions)
        result = self._with_totals(result, [state.cells[name] for name in frame.cells])
        for name in frame.retired:
            state.cells.pop(name, None)
        return state, result

    def _go_back(self, part: slice) -> None:
        frame = self._frame
        for index, name in enumerate(frame.cells[part], part.start):
            if (cell := self._present.get(name)) is None:
                continue
            commands = dict(cell.commands)
            for each in commands.keys() & frame.applied.keys():
                entries = frame.applied[each]
                applied = entries[index % len(entries)]
                commands[each] = with_applied(commands[each], cell.time, applied)
            self._present[name] = cell._replace(commands=commands)
            place = sum(each.time <= frame.time for each in cell.past) - 1
            self._put(name, cell.past[place]._replace(past=cell.past[:place]))
            turn = -np.inf, 0
            for later in (*cell.past[place + 1 :], cell):
                for moment in later.moments:
                    turn = moment.time, turn[1] + 1 if moment.time == turn[0] else 0
                    self._rounds.setdefault(turn, {})[name] = moment

    def _own_frame(self) -> Frame:
        """What was applied to a late cell follows its latest step, and is in its commands."""
        frame, applied = self._frame, dict(self._frame.applied)
        for name in applied.keys() & next(iter(self._present.values())).commands.keys():
            entries = applied[name]
            applied[name] = [
                None if cell in self._present else entries[index % len(entries)]
                for index, cell in enumerate(frame.cells)
            ]
        return replace(frame, applied=applied, retired=())

    def _filter_again(self, state: State, turn: tuple[float, int]) -> Script[None]:
        """Only the cells keep the outcome, so that nothing shared learns from a reading twice."""
        moments = self._rounds[turn]
        cells = {name: self._cells[name] for name in moments}
        for name, moment in moments.items():
            if moment.portions:
                cells[name] = cells[name]._replace(portions=moment.portions)
        frame = frame_of(turn[0], moments)
        state, result = yield from self._advance(replace(state, cells=cells), frame, self._reached)
        self._events += result.events
        self._trajectories += result.trajectories
        yield from self._take_from(state, moments)

    def _take_from(self, state: State, names: Mapping[str, object]) -> Script[None]:
        for name in names:
            self._put(name, state.cells.pop(name))
        yield PAUSE  # the piece that ended this pass still holds the clouds that it began with

    def _put(self, name: str, cell: Cell) -> None:
        decided = {field: getattr(self._present[name], field) for field in _DECIDED}
        self._cells[name] = cell._replace(**decided)

    def _with_totals(self, result: StepResult, cells: list[Cell]) -> StepResult:
        set_aside = np.array([cell.readings_set_aside for cell in cells], np.int64)
        estimate = replace(
            result.estimate,
            log_likelihood=np.array([cell.log_likelihood for cell in cells]),
            readings_set_aside=set_aside if set_aside.any() else None,
        )
        return replace(
            result,
            estimate=estimate,
            events=result.events + self._events,
            trajectories=result.trajectories + self._trajectories,
            tracking_error=None,
        )
