"""The steps of an experiment's log, as they were and as they replay."""

import math
from dataclasses import dataclass

from ssa_client._decision import Decision
from ssa_client._experiment_info import BACKEND_NAMES
from ssa_client._records import optional, record
from ssa_client._request import Array
from ssa_proto import experiments_pb2 as wire
from ssa_proto.arrays import read_array

Command = float | dict[float, float] | None


@dataclass(frozen=True)
class LoggedStep:
    """A step's arguments, and its `decision`, which has its key, its time and its cells.

    `target` is [cell, 1] or [cell, horizon]. `applied` has an entry for each cell: a value, a
    schedule, or None for the daemon's advice.
    """

    decision: Decision
    measured: dict[str, Array]
    target: Array | None
    applied: dict[str, list[Command]]
    parents: dict[str, str]
    retired: tuple[str, ...]
    plans: dict[str, Array]
    budget: float | None


@dataclass(frozen=True)
class ReplayedStep:
    """One of `steps`. Its `difference` is empty if every bit came out as logged.

    The bits hold only if the two numerics versions are equal, here and at every earlier step.
    """

    step: int
    steps: int
    key: str
    difference: str
    logged_numerics_version: int
    numerics_version: int
    logged_backend: str
    backend: str


def logged_step(message: wire.LoggedStep) -> LoggedStep:
    frame, target = message.frame, None
    cells = len(frame.cells)
    if frame.target:
        target = read_array(frame, "target").reshape(cells if frame.target_per_cell else 1, -1)
        target = target.repeat(cells // len(target), axis=0)
    return LoggedStep(
        decision=Decision(frame.time, frame.cells, message.result),
        measured={each.measure: read_array(each, "values") for each in frame.measured},
        target=target,
        applied=_applied(frame),
        parents={each.cell: each.parent for each in frame.births},
        retired=tuple(frame.retired),
        plans={
            each.input: read_array(each, "values").reshape(*[cells] * each.per_cell, each.count, -1)
            for each in frame.plans
        },
        budget=optional(message, "budget_seconds"),
    )


def replayed_step(message: wire.ReplayExperimentResponse) -> ReplayedStep:
    backends = {
        name: BACKEND_NAMES[getattr(message, name)] for name in ("logged_backend", "backend")
    }
    return record(ReplayedStep, message, **backends)


def _applied(frame: wire.Frame) -> dict[str, list[Command]]:
    places = {cell: place for place, cell in enumerate(frame.cells)}
    applied: dict[str, list[Command]] = {}
    for each in frame.applied:
        values: list[Command] = [None if math.isnan(value) else value for value in each.values]
        applied[each.input] = values * (len(places) // len(values))
    for schedule in frame.applied_schedules:
        commands = applied.setdefault(schedule.input, [None] * len(places))
        for place in [places[schedule.cell]] if schedule.cell else places.values():
            commands[place] = dict(zip(schedule.times, schedule.values, strict=True))
    return applied
