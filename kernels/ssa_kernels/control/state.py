"""All that an experiment remembers between steps."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ssa_kernels.control.clouds import Cloud
from ssa_kernels.control.commands import Commands
from ssa_kernels.control.frames import FilterStatus
from ssa_kernels.control.learning.memory import Learned
from ssa_kernels.control.moments import Moment, moment_bytes
from ssa_kernels.control.rows import row_of
from ssa_kernels.tasks.filter.portions import Portion

Plan = bytes
"""A row: the time at which it was made, and then [lever, horizon]. Empty if there is none."""


class Cell(NamedTuple):
    cloud: Cloud | None
    time: float
    commands: dict[str, Commands]
    """For the inputs that are its own."""
    steps: int = 0
    log_likelihood: float = 0.0
    status: FilterStatus = FilterStatus.TRACKING
    plan: Plan = b""
    wanted: bytes = row_of([math.nan, math.nan])
    """A row: the time of the last target's first period, and its value for each tracked signal."""
    readings_set_aside: int = 0
    """Those that `log_likelihood` leaves out."""
    doubts: tuple[tuple[int, float, float], ...] = ()
    """(measure, time, reading): the latest unexplained ones, until that measure fits again."""
    inputs_seen: tuple[float, ...] = ()
    """Each input's value as the cloud's triggers last saw it. Only for a model with events."""
    chamber: str = ""
    portions: tuple[Portion, ...] = ()
    """Of divisions in frames that it skipped, and still to be taken from the cloud."""
    past: tuple[Cell, ...] = ()
    """With a lag: itself as it was at a few earlier steps, the oldest first."""
    moments: tuple[Moment, ...] = ()
    """The frames that led to it from the last of those."""
    turn: int = 0
    """`Learned.turns` after it was last read."""
    biases: bytes = b""
    """A row: for each measure, its recent mean surprise less that of all cells."""
    pushes: Mapping[str, float] = {}
    """`Belief.pushes`, as far as its particles have had them."""

    @property
    def oldest_time(self) -> float:
        return self.past[0].time if self.past else self.time

    @property
    def moment_bytes(self) -> int:
        return sum(moment_bytes(each.moments) for each in (*self.past, self)) if self.past else 0

    def with_clouds(self, clouds: Iterator[Cloud | None]) -> Cell:
        """Takes those of its past, and then its own."""
        past = tuple([each._replace(cloud=next(clouds)) for each in self.past])
        return self._replace(past=past, cloud=next(clouds))

    @property
    def command_count(self) -> int:
        return sum(map(len, self.commands.values()))


class Chamber(NamedTuple):
    commands: dict[str, Commands]
    """For the shared inputs."""
    since: float = -math.inf
    """When they were last decided or, until they are, last reported."""
    plan: Plan = b""


@dataclass
class State:
    chambers: dict[str, Chamber]
    """The one without a name is always there, and has the cells that were given no other."""
    cells: dict[str, Cell] = field(default_factory=dict)
    recent_times: tuple[float, ...] = ()
    """The last two distinct times of frames, the latest last."""
    learned: Learned = field(default_factory=Learned)
    retired: dict[str, float] = field(default_factory=dict)
    """When each cell left for which a late reading may still come."""
