"""Shares out a mother's molecules at a birth, before she and her daughters go on to the frame."""

from __future__ import annotations

import hashlib
import struct

import numpy as np

from ssa_kernels.control.cells import StepCells
from ssa_kernels.control.engine import Engine
from ssa_kernels.control.frames import Frame
from ssa_kernels.control.state import State
from ssa_kernels.tasks.filter.portions import PORTION, Portion, heirs
from ssa_kernels.tasks.stages import Script, in_turn

Portions = dict[str, tuple[Portion, ...]]

_OPERATIONS_A_ROW = 32


def portions_due(state: State, frame: Frame, seed: int) -> Portions:
    """Of the frame's cells, and of mothers that skip it, who take theirs at their next step."""
    known = state.cells
    due = {name: known[name].portions for name in frame.cells if name in known}
    births = {name: mother for name, mother in frame.parents.items() if name not in known}
    ended = set(frame.retired) - set(frame.cells)
    # A daughter names the division, since her mother's count of steps changes with late readings.
    named_by = {mother: name for name, mother in sorted(births.items())}
    for name, (mother, heir, count) in heirs(births, ended).items():
        data = struct.pack("<Qd", seed, frame.time + 0.0) + named_by[mother].encode()
        digest = hashlib.blake2b(data, digest_size=8, person=b"division").digest()
        due[name] = (*known[mother].portions, (int.from_bytes(digest, "little"), heir, count))
    return {name: portions for name, portions in due.items() if portions}


def take_portions(
    engine: Engine, step_cells: StepCells, frame: Frame, due: Portions
) -> Script[None]:
    """Gives the step's cells that have portions due a cloud of their own to start from."""
    setup, cells = engine.setup, step_cells.cells
    chosen = [i for i, name in enumerate(frame.cells) if name in due and cells[i].cloud]
    particles, rows = setup.spec.particles, setup.cloud_rows

    def take(part: slice) -> None:
        turns: dict[int, list[tuple[int, int, Portion]]] = {}
        for index, target in zip(chosen[part], engine.pool.take(len(chosen[part])), strict=True):
            source = cells[index].cloud
            assert source
            cells[index] = cells[index]._replace(cloud=target, portions=())
            for turn, portion in enumerate(due[frame.cells[index]]):
                row = (target if turn else source).address, target.address, portion
                turns.setdefault(turn, []).append(row)
        for taken in turns.values():
            sources, targets, portions = zip(*taken, strict=True)
            table = np.array(list(portions), PORTION.dtype)
            clouds = np.array(sources, np.int64), np.array(targets, np.int64)
            arguments = *clouds, table, len(taken), setup.sharings, rows, particles
            engine.call("take_portions", len(taken) * particles, *arguments)

    size = engine.at_once(particles * (rows + _OPERATIONS_A_ROW * len(setup.spec.divide)))
    yield from in_turn(take, len(chosen), min(size, step_cells.cells_at_once))


def leave_portions(state: State, frame: Frame, due: Portions) -> None:
    """With the mothers that skipped the frame, in the state that follows it."""
    for name in (due.keys() - set(frame.cells)) & state.cells.keys():
        state.cells[name] = state.cells[name]._replace(portions=due[name])
