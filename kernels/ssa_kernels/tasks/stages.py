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
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

from numpy.typing import NDArray

from ssa_kernels.runtime.devices.device import Argument, Device, Module, Placed
from ssa_kernels.runtime.devices.workspace import HEAD_BYTES, Resident, Workspace
from ssa_kernels.runtime.packing import Header
from ssa_kernels.runtime.slicing import spans
from ssa_kernels.runtime.trajectory.failures import Failure

T = TypeVar("T")

_LEAST_PIECE = 1024
_TEAM = Header("tasks/teams.h").constant("TEAM")


class _Sizes(NamedTuple):
    """How much a device takes on at a time. None of it changes a result."""

    piece_values: int
    """Of the results that one piece writes, and then sums up in one go."""
    call_operations: int
    block_cells: int
    block_values: int
    """Of a block's candidate plans."""
    piece_items: int = 2**23


_CPU_SIZES = _Sizes(2**17, 2**17, 256, 2**20)
_GPU_SIZES = _Sizes(2**23, 2**26, 4096, 2**25)
_LARGE_GPU_SIZES = _Sizes(2**25, 2**26, 16384, 2**26)
"""Such a card ends a smaller piece in about the time that the host takes to start the next."""
_LARGE_CHUNK_BYTES = 2**31


class Piece(Protocol):
    def advance(self, seconds: float) -> bool: ...

    def close(self) -> None: ...


Script = Generator[Sequence[Piece], None, T]


def in_turn(work: Callable[[slice], None], count: int, size: int) -> Script[None]:
    """Does it part by part, and lets other jobs have the worker in between."""
    for part in spans(count, size):
        if count > size:
            yield [_Call(partial(work, part))]
        else:
            work(part)


def side_by_side(work: Callable[[slice], None], count: int, size: int) -> Script[None]:
    """For parts that are independent, and spend their time in a kernel."""
    if count > size:
        yield [_Call(partial(work, part)) for part in spans(count, size)]
    else:
        yield from in_turn(work, count, size)


@dataclass
class Simulator:
    """What all the stages of one job share. `workers` is how many threads may run their pieces."""

    device: Device
    functions: Module
    workers: int
    slot_count: int
    max_events: int

    @property
    def sizes(self) -> _Sizes:
        if self.device.name == "cpu":
            return _CPU_SIZES
        is_large = not self.device.is_integrated and self.device.chunk_bytes >= _LARGE_CHUNK_BYTES
        return _LARGE_GPU_SIZES if is_large else _GPU_SIZES

    def at_once(self, operations: int) -> int:
        """How many items one call should take, at so many operations of some 20 ns each."""
        return max(1, self.sizes.call_operations // operations)

    def piece_items(self, resident: Resident, rows: int) -> int:
        sizes = self.sizes
        return max(1, min(resident.capacity(rows), sizes.piece_values // rows, sizes.piece_items))

    def stage_bytes(self, resident: Resident, scenarios: int, length: int, rows: int) -> int:
        """The most that a stage's workspaces hold together, of the host's memory."""
        if not self.device.is_integrated:
            return 0
        pieces = self.workers + 1  # a caller's thread may add a worker
        items = min(scenarios * length, self.piece_items(resident, rows) + length)
        place_bytes = HEAD_BYTES + 8 * self.slot_count
        places = resident.device.places(resident.width, items, place_bytes)
        results = min(scenarios * length, pieces * items) + 24 * pieces
        return 8 * rows * results + pieces * places * place_bytes

    def call(self, name: str, threads: int, *arguments: Argument) -> list[NDArray[Any]]:
        """For a function whose threads do not work together."""
        return self.functions.call(name, threads, arguments, spreads=True)

    def start(self, name: str, threads: int, *arguments: Argument) -> None:
        """The same for a brief one without `Zeros`. Whatever uses the device next waits for it."""
        self.functions.call(name, threads, arguments, spreads=True, waits=False)

    def call_teams(self, name: str, teams: int, *arguments: Argument) -> list[NDArray[Any]]:
        """For a brief function that uses `teams.h`. It waits only to read its `Zeros`."""
        return self.functions.call(name, _TEAM * teams, arguments, waits=False)


@dataclass
class Effort:
    events: int = 0
    trajectories: int = 0


@dataclass
class Stage:
    """`length` trajectories for each of so many scenarios, with `rows` of results."""

    simulator: Simulator
    effort: Effort
    resident: Resident
    packed_task: bytes
    scenarios: int
    length: int
    rows: int
    until: float = math.inf
    failure: Failure | None = None
    """One of those of its trajectories, if any failed."""

    def run(self, collect: Callable[[Workspace, range], None], together: int = 1) -> Script[bool]:
        """Hands each piece's results to `collect`. False if the time ran out first.

        A piece holds a multiple of `together` scenarios.
        """
        workers, task = self.simulator.workers, self.simulator.device.place(self.packed_task)
        total = self.scenarios * self.length
        size = self.simulator.piece_items(self.resident, self.rows)
        if workers > 1:
            size = min(size, max(_LEAST_PIECE, -(-total // (2 * workers))))
        step = max(1, -(-size // (self.length * together))) * together
        scenarios = range(self.scenarios)
        pieces = [
            _Simulation(self, task, scenarios[first : first + step], collect)
            for first in scenarios[::step]
        ]
        yield pieces
        self.effort.events += sum(piece.events for piece in pieces)
        self.effort.trajectories += sum(piece.trajectories for piece in pieces)
        return all(piece.is_collected for piece in pieces)


@dataclass
class _Simulation:
    _stage: Stage
    _task: Placed
    _scenarios: range
    _collect: Callable[[Workspace, range], None]
    _workspace: Workspace | None = None
    events: int = 0
    trajectories: int = 0
    is_collected: bool = False

    def advance(self, seconds: float) -> bool:
        stage = self._stage
        left = stage.until - time.monotonic()
        if left <= 0:
            return True
        workspace = self._workspace = self._workspace or Workspace(
            stage.resident,
            self._task,
            items=len(self._scenarios) * stage.length,
            slot_count=stage.simulator.slot_count,
            result_rows=stage.rows,
            allocate_results=stage.simulator.device.allocate,  # they never reach the host
            items_per_scenario=stage.length,
            first_scenario=self._scenarios.start,
            max_events=stage.simulator.max_events,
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
