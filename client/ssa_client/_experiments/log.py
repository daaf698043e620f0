"""The steps of an experiment's log, as they were and as they replay."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ssa_client._connection.channel import Connection
from ssa_client._errors import DaemonError
from ssa_client._experiments.decision import Decision
from ssa_client._records import Array, optional
from ssa_proto import experiments_pb2 as wire
from ssa_proto.arrays import read_array
from ssa_proto.experiments_pb2_grpc import ExperimentServiceStub

Command = float | dict[float, float] | None

_DAMAGED_STEPS_NAMED = 20


@dataclass(frozen=True)
class LoggedStep:
    """A step's arguments, and its `decision`, which has its key, its time and its cells.

    `target` is [cell, 1] or [cell, horizon]. `applied` has an entry for each cell: a value, a
    schedule, or None for the daemon's advice. For cultures, `samples` tells `measured` apart.
    Targets that were given by name are in `targets`,
    and `target` is the first. `chambers` has the cells for which the step named one.
    """

    decision: Decision
    measured: dict[str, Array]
    target: Array | None
    applied: dict[str, list[Command]]
    parents: dict[str, str]
    retired: tuple[str, ...]
    plans: dict[str, Array]
    budget: float | None
    sample_sizes: tuple[int, ...] = ()
    targets: dict[str, Array] = field(default_factory=dict)
    chambers: dict[str, str] = field(default_factory=dict)

    def samples(self, measure: str) -> list[Array]:
        """Each culture's readings of that measure."""
        sizes = self.sample_sizes or [1] * len(self.decision.cells)
        readings = self.measured.get(measure, np.empty(0))
        return np.split(readings, np.cumsum(sizes, dtype=int))[:-1]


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


def read_log(connection: Connection, name: str, first_step: int) -> Iterator[LoggedStep]:
    """Gives every step that can be read, and then raises DaemonError if any could not."""
    request = wire.ReadExperimentLogRequest(name=name, first_step=first_step, skip_damaged=True)
    read = partial(ExperimentServiceStub(connection.channel).ReadExperimentLog, request)
    damaged: list[int] = []
    while (page := connection.call(read)).steps or page.damaged_steps:
        yield from map(logged_step, page.steps)
        damaged += page.damaged_steps
        request.first_step += len(page.steps) + len(page.damaged_steps)
    if damaged:
        named = ", ".join(map(str, damaged[:_DAMAGED_STEPS_NAMED]))
        if more := damaged[_DAMAGED_STEPS_NAMED:]:
            named += f" and {len(more)} more up to {more[-1]}"
        which = f"steps {named} are" if damaged[1:] else f"step {named} is"
        raise DaemonError(f"in the log of {name!r}, {which} damaged; all the others were read")


def with_joined(steps: Iterable[LoggedStep]) -> Iterator[tuple[LoggedStep, set[str]]]:
    """With each step, the cells that the experiment did not have before it."""
    known: set[str] = set()
    for step in steps:
        yield step, (joined := set(step.decision.cells) - known)
        known |= joined
        known -= set(step.retired)


def logged_step(message: wire.LoggedStep) -> LoggedStep:
    frame, cells = message.frame, len(message.frame.cells)
    targets = [each.repeat(cells // len(each), axis=0) for each in read_targets(frame)]
    return LoggedStep(
        decision=Decision(frame.time, frame.cells, message.result),
        measured={each.measure: read_array(each, "values") for each in frame.measured},
        target=targets[0] if targets else None,
        applied=read_applied(frame),
        parents={each.cell: each.parent for each in frame.births},
        retired=tuple(frame.retired),
        plans={
            each.input: read_array(each, "values").reshape(*[cells] * each.per_cell, each.count, -1)
            for each in frame.plans
        },
        budget=optional(message, "budget_seconds"),
        sample_sizes=tuple(frame.sample_sizes),
        targets=dict(zip(frame.target_signals, targets, strict=False)),
        chambers={cell: to for cell, to in zip(frame.cells, frame.chambers, strict=False) if to},
    )


def read_targets(frame: wire.Frame) -> list[Array]:
    """For each signal, [1 or cell, 1 or horizon]."""
    shape = len(frame.target_signals) or 1, len(frame.cells) if frame.target_per_cell else 1, -1
    return list(read_array(frame, "target").reshape(shape)) if frame.target else []


def read_applied(frame: wire.Frame) -> dict[str, list[Command]]:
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
