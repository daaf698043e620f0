"""Carries an experiment's state over to an amended spec, with its particles."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ssa_kernels.control.rows import row_of
from ssa_kernels.control.setup import ControlSetup
from ssa_kernels.control.state import Cell, Plan
from ssa_kernels.control.stored import Part, Parted
from ssa_kernels.model.network import Kind
from ssa_kernels.runtime.program import Program

_OF_THE_MODEL = ("measures", "priors", "spread", "wander", "adapt")
"""When one of these changes, what spoke against the model was about another."""


def carried(parted: Parted, old: ControlSetup, new: ControlSetup) -> Parted:
    """A row that is left NaN is drawn at the cell's next step, as for a new cell."""
    carried_on = set(old.columns) - restarted(old, new)
    kept = [name for name in new.columns if name in carried_on]
    sources, targets = ([each.columns.index(name) for name in kept] for each in (old, new))
    particles = new.spec.particles

    def carry_cell(cell: Cell) -> Cell:
        time, *values = np.frombuffer(cell.wanted).tolist()
        wishes = dict(zip(old.tracked, values, strict=False))
        wanted = row_of([time, *(wishes.get(name, np.nan) for name in new.tracked)])
        cell = cell._replace(plan=_replanned(cell.plan, old, new), wanted=wanted)
        return cell if new.spec.lag else cell._replace(past=(), moments=())

    def carry(part: Part) -> Part:
        before = np.frombuffer(part.clouds, "<f8").reshape(-1, old.cloud_rows, particles)
        if not new.spec.lag:  # a cell's own cloud follows those of its past
            before = before[np.cumsum([1 + len(cell.past) for cell in part.cells.values()]) - 1]
        after = np.full((len(before), new.cloud_rows, particles), np.nan, "<f8")
        after[:, targets] = before[:, sources]
        return Part({name: carry_cell(cell) for name, cell in part.cells.items()}, after.tobytes())

    chambers = {
        name: each._replace(plan=_replanned(each.plan, old, new))
        for name, each in parted.rest.chambers.items()
    }
    rest = replace(parted.rest, chambers=chambers)
    if any(getattr(old.spec, key) != getattr(new.spec, key) for key in _OF_THE_MODEL):
        rest.learned = rest.learned._replace(biases={}, evidence={}, flags=())
    return Parted(rest, parted.cell_count, map(carry, parted.parts))


def restarted(old: ControlSetup, new: ControlSetup) -> set[str]:
    """The parameters whose values in the particles no longer follow from the spec."""
    before, after = old.spec, new.spec
    return {
        name
        for name in {*old.columns, *new.columns} - _changing(new.program)
        if before.priors.get(name) != after.priors.get(name)
        or before.spread.get(name, 0) != after.spread.get(name, 0)
        or (name in old.adapted) != (name in new.adapted)
        or (before.wander.get(name) and not after.wander.get(name))
    }


def _changing(program: Program) -> set[str]:
    """What the model itself changes. A prior says only where these begin."""
    assigned = (text for event in program.events for text in event.assignments)
    return {text.partition(" = ")[0] for text in assigned} | {
        each.name for each in program.variables if each.kind is Kind.SPECIES or each.rate
    }


def _replanned(plan: Plan, old: ControlSetup, new: ControlSetup) -> Plan:
    """The same course of inputs, in the new periods. It is safe where the old one says nothing."""
    if not plan:
        return plan
    row = np.frombuffer(plan)
    periods = np.floor(np.arange(new.horizon) * (new.period / old.period) + 1e-9)
    periods = periods[periods < old.horizon].astype(int)
    values = np.repeat(new.safe_levers, new.horizon, axis=1)
    for name, planned in zip(old.levers, row[1:].reshape(-1, old.horizon), strict=True):
        values[list(new.levers).index(name), : len(periods)] = planned[periods]
    return row_of([row[0], *values.flat])
