"""Runs a step as a script of stages, each cut into pieces that threads advance in slices.

A script is a generator that yields a stage's pieces, and goes on when all of them have ended.
"""

from __future__ import annotations

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from ssa_kernels.control.clouds import CloudPool
from ssa_kernels.control.setup import ControlSetup
from ssa_kernels.control.spec import PROBES
from ssa_kernels.runtime.devices.device import Argument, Module, Placed, Zeros
from ssa_kernels.runtime.devices.workspace import HEAD_BYTES, Resident, Workspace
from ssa_kernels.runtime.packing import Layout, Table, doubles
from ssa_kernels.runtime.trajectory.failures import Failure
from ssa_kernels.tasks.ensemble.request import Floats
from ssa_kernels.tasks.ensemble.value_counts import rank_of

T = TypeVar("T")

_TASK = Layout("tasks/filter/filter.h", "Task")
_NO_MOVES = doubles([(math.inf, 0, 0)])
_LEAST_PIECE = 1024


class _Sizes(NamedTuple):
    """How much a device takes on at a time. None of it changes a result."""

    piece_values: int
    """Of the results that one piece writes, and then sums up in one go."""
    call_operations: int
    block_cells: int
    block_values: int
    """Of a block's candidate plans."""


_CPU_SIZES = _Sizes(2**17, 2**17, 256, 2**20)
_GPU_SIZES = _Sizes(2**23, 2**26, 4096, 2**25)


class Piece(Protocol):
    def advance(self, seconds: float) -> bool: ...

    def close(self) -> None: ...


Script = Generator[Sequence[Piece], None, T]


def parts(count: int, size: int) -> list[slice]:
    return [slice(first, min(first + size, count)) for first in range(0, count, size)]


def in_turn(work: Callable[[slice], None], count: int, size: int) -> Script[None]:
    """Does it part by part, and lets other jobs have the worker in between."""
    for part in parts(count, size):
        if count > size:
            yield [_Call(partial(work, part))]
        else:
            work(part)


def side_by_side(work: Callable[[slice], None], count: int, size: int) -> Script[None]:
    """For parts that are independent, and spend their time in a kernel."""
    if count > size:
        yield [_Call(partial(work, part)) for part in parts(count, size)]
    else:
        yield from in_turn(work, count, size)


@dataclass
class Engine:
    """What an experiment keeps on its device, besides the clouds."""

    setup: ControlSetup
    resident: Resident
    functions: Module
    pool: CloudPool
    workers: int
    seconds_per_rollout: float = 0.0
    """When last measured. It decides only how far a search gets within a budget."""

    @cached_property
    def _sizes(self) -> _Sizes:
        return _CPU_SIZES if self.resident.device.name == "cpu" else _GPU_SIZES

    @property
    def piece_values(self) -> int:
        return self._sizes.piece_values

    @cached_property
    def block_cells(self) -> int:
        """A stage takes a step's cells in blocks, which bounds its tables and its probes."""
        values = PROBES * max(1, self.setup.horizon * len(self.setup.levers))
        return max(1, min(self._sizes.block_cells, self._sizes.block_values // values))

    def at_once(self, operations: int) -> int:
        """How many items one call should take, at so many operations of some 20 ns each."""
        return max(1, self._sizes.call_operations // operations)

    def piece_items(self, rows: int) -> int:
        return max(1, min(self.resident.capacity(rows), self.piece_values // rows))

    def stage_bytes(self, scenarios: int, length: int, rows: int) -> int:
        """The most that a stage's workspaces hold together. A caller's thread may add a worker."""
        resident, pieces = self.resident, self.workers + 1
        items = min(scenarios * length, self.piece_items(rows) + length)
        place_bytes = HEAD_BYTES + 8 * self.setup.slot_count
        places = resident.device.places(resident.width, items, place_bytes)
        results = min(scenarios * length, pieces * items) + 24 * pieces
        return 8 * rows * results + pieces * places * place_bytes

    def call(self, name: str, threads: int, *arguments: Argument) -> list[NDArray[Any]]:
        return self.functions.call(name, threads, arguments)

    def describe(self, rows: NDArray[np.int64], length: int) -> Floats:
        """For the address of each row of values: their mean, their sd and their quantiles."""
        ranks = np.array(
            [rank_of(level, length) - 1 for level in self.setup.spec.quantiles], np.int64
        )
        scratch = self.resident.device.allocate(8 * rows.size * length)
        described = Zeros((*rows.shape, 2 + len(ranks)), np.float64)
        arguments = rows, rows.size, length, ranks, len(ranks)
        return self.call("describe", rows.size, *arguments, scratch.address, described)[0]


@dataclass
class Effort:
    events: int = 0
    trajectories: int = 0


class Stage:
    """`length` trajectories for each of so many scenarios, with `rows` of results."""

    def __init__(
        self,
        engine: Engine,
        effort: Effort,
        scenarios: int,
        length: int,
        rows: int,
        fields: dict[str, float | Table],
        until: float = math.inf,
    ) -> None:
        self.engine = engine
        self.length = length
        self.rows = rows
        self.until = until
        self.failure: Failure | None = None
        """One of those of its trajectories, if any failed."""
        self._effort = effort
        self._scenarios = scenarios
        self._fields = fields

    def run(self, collect: Callable[[Workspace, range], None], together: int = 1) -> Script[bool]:
        """Hands each piece's results to `collect`. False if the time ran out first.

        A piece holds a multiple of `together` scenarios.
        """
        engine = self.engine
        fields = {"moves": _NO_MOVES, **engine.setup.task_fields, **self._fields}
        task = engine.resident.device.place(_TASK, _TASK.pack(**fields))
        total = self._scenarios * self.length
        size = engine.piece_items(self.rows)
        if engine.workers > 1:
            size = min(size, max(_LEAST_PIECE, -(-total // (2 * engine.workers))))
        step = max(1, -(-size // (self.length * together))) * together
        scenarios = range(self._scenarios)
        pieces = [
            _Simulation(self, task, scenarios[first : first + step], collect)
            for first in scenarios[::step]
        ]
        yield pieces
        self._effort.events += sum(piece.events for piece in pieces)
        self._effort.trajectories += sum(piece.trajectories for piece in pieces)
        return all(piece.is_collected for piece in pieces)


class _Simulation:
    def __init__(
        self,
        stage: Stage,
        task: Placed,
        scenarios: range,
        collect: Callable[[Workspace, range], None],
    ) -> None:
        self._stage = stage
        self._task = task
        self._scenarios = scenarios
        self._collect = collect
        self._workspace: Workspace | None = None
        self.events = self.trajectories = 0
        self.is_collected = False

    def advance(self, seconds: float) -> bool:
        stage = self._stage
        left = stage.until - time.monotonic()
        if left <= 0:
            return True
        workspace = self._workspace = self._workspace or Workspace(
            stage.engine.resident,
            self._task,
            items=len(self._scenarios) * stage.length,
            slot_count=stage.engine.setup.slot_count,
            result_rows=stage.rows,
            allocate_results=stage.engine.resident.device.allocate,  # they never reach the host
            items_per_scenario=stage.length,
            first_scenario=self._scenarios.start,
            max_events=stage.engine.setup.spec.max_events,
            tolerates_failure=True,
        )
        stage.failure = workspace.advance(min(seconds, left)) or stage.failure
        self.events, self.trajectories = workspace.tally.events, workspace.tally.finished
        if workspace.finished:
            self._collect(workspace, self._scenarios)
            self.is_collected = True
        return workspace.finished

    def close(self) -> None:
        self._workspace = None


class _Call:
    def __init__(self, work: Callable[[], None]) -> None:
        self._work = work

    def advance(self, seconds: float) -> bool:
        self._work()
        return True

    def close(self) -> None:
        """It holds nothing."""


PAUSE = (_Call(lambda: None),)
"""Yielding it lets other jobs have the worker."""


class ScriptRunner:
    """Hands out a script's pieces as tasks. Whichever ends a stage last takes the script on."""

    def __init__(self, script: Script[None]) -> None:
        self._script = script
        self._ready: deque[Piece] = deque(PAUSE)  # to start on a worker
        self._unfinished = 1
        self._lock = threading.Lock()

    def has_task(self) -> bool:
        return bool(self._ready)

    def next_task(self) -> Piece:
        return _Task(self._ready.popleft(), self._piece_ended)

    def close(self) -> None:
        """Frees what an unfinished script holds. None of its tasks may be in a slice."""
        self._ready.clear()
        self._script.close()

    def _piece_ended(self) -> None:
        with self._lock:
            self._unfinished -= 1
            if self._unfinished:
                return
        pieces = next(filter(None, self._script), ())
        self._unfinished = len(pieces)
        self._ready.extend(pieces)


class _Task:
    def __init__(self, piece: Piece, ended: Callable[[], None]) -> None:
        self._piece = piece
        self._ended = ended

    def advance(self, seconds: float) -> bool:
        if not self._piece.advance(seconds):
            return False
        self._piece.close()
        self._ended()
        return True

    def close(self) -> None:
        self._piece.close()
