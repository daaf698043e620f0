"""The most memory that a step holds while it runs, apart from a discrete GPU's workspaces."""

from __future__ import annotations

from collections.abc import Iterable

from ssa_kernels.control.commands import still_acting
from ssa_kernels.control.cultures.filtering import matching_bytes
from ssa_kernels.control.engine import Engine
from ssa_kernels.control.frames import Frame
from ssa_kernels.control.late import KEPT_CLOUDS
from ssa_kernels.control.search import probe_stride
from ssa_kernels.control.state import State
from ssa_kernels.tasks.ensemble.request import Schedule

_STEP_BYTES = 2**17
_CELL_BYTES = 1700
"""Python's objects for one cell, as it enters and as it leaves."""
_COMMAND_BYTES = 320
"""As objects, and as rows of a task."""
_DOUBT_BYTES = 200
_KNOWN_CELL_BYTES = 64
_PLAN_COPIES = 26
_SCORE_COPIES = 12


def step_bytes(engine: Engine, state: State, frame: Frame) -> int:
    """With the result's arrays, and without the clouds."""
    setup, cells = engine.setup, len(frame.cells)
    spec, block = setup.spec, min(cells, engine.block_cells)
    described = 2 + len(spec.quantiles)
    values = cells * (2 * setup.cloud_rows * described + 4 * len(spec.measures))
    values += cells * len(spec.measures) * (12 + 12 * len(setup.adapted))  # predicting, adapting
    stages = [engine.stage_bytes(engine.filter, block, spec.particles, 2 + setup.cloud_rows)]
    stages.append(
        engine.stage_bytes(engine.filter, cells * setup.cloud_rows, spec.particles, 1)
    )  # describing
    if spec.cultures and frame.measured:
        stages.append(matching_bytes(engine, frame))
    if frame.target is not None:
        search, horizon = spec.search, setup.horizon
        size, outputs = horizon * len(setup.levers), horizon * len(setup.tracked)
        given = [plans.shape[:2] for plans in frame.plans.values()]
        groups, count = max(given, default=(cells, search.plans))
        values += cells * (
            _PLAN_COPIES * size * len(setup.tracked)
            + 2 * outputs * described
            + _SCORE_COPIES * count
        )
        values += groups * count * size * (3 if given else 1)
        length = max(4 * search.trajectories, search.forecast_trajectories)
        stages.append(
            engine.stage_bytes(
                engine.plan, block * count, length, 1 + outputs * setup.pools_trajectories
            )
        )
        stages.append(
            2 * engine.stage_bytes(engine.plan, block, search.forecast_trajectories, 1 + outputs)
        )
        if given and setup.limited_levers:
            stages.append(2 * min(8 * cells * count * size, engine.sizes.block_values + 8 * size))
        if search.racing and not given:
            probes = 8 * block * probe_stride(setup.probes) * (size + 2)
            probes *= engine.device.is_integrated
            stages.append(
                probes + engine.stage_bytes(engine.plan, block, setup.probes, 1 + outputs)
            )
    objects = (
        cells * (_CELL_BYTES + _DOUBT_BYTES * len(spec.measures))
        + _COMMAND_BYTES * _command_count(engine, state, frame)
        + _CELL_BYTES * len(set(frame.chambers))
        + _KNOWN_CELL_BYTES * len(state.cells)
    )
    if spec.lag:  # the cells' pasts, and the frames that a late step makes of them
        objects += _KNOWN_CELL_BYTES * (len(state.retired) + 2 * len(frame.retired))
        objects += cells * (2 + KEPT_CLOUDS) * _CELL_BYTES
        objects += 2 * sum(state.cells[n].moment_bytes for n in frame.cells if n in state.cells)
        objects += 3 * sum(each.nbytes for each in frame.measured.values())
    return _STEP_BYTES + objects + 8 * values + max(stages)


def _command_count(engine: Engine, state: State, frame: Frame) -> int:
    """Each cell has rows of its own even for a schedule or an input that all of them share."""
    cells, inputs = len(frame.cells), engine.setup.spec.inputs
    names: Iterable[str] = (*frame.cells, *frame.parents.values())
    known = list(filter(None, map(state.cells.get, names)))
    earliest = min([cell.time for cell in known], default=frame.time)
    count = cells * len(inputs) + sum([len(c) for cell in known for c in cell.commands.values()])
    chambers = {*frame.chambers, *[cell.chamber for cell in known], ""} & state.chambers.keys()
    for name in state.chambers[""].commands:
        held = (state.chambers[each].commands[name] for each in chambers)
        memory = engine.setup.memories[name]
        count += cells * max(len(still_acting(each, memory, earliest)) for each in held)
    for entries in frame.applied.values():
        given = sum(len(each.times) for each in entries if isinstance(each, Schedule))
        count += given * (cells if len(entries) == 1 else 1)
    return count
