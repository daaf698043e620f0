"""The bytes that an experiment holds between its steps, by its spec and its number of cells."""

from __future__ import annotations

import math
from collections.abc import Iterable

from ssa_daemon.experiments.compiled import CompiledSpec
from ssa_kernels.control.clouds import SLAB_BYTES
from ssa_kernels.control.late import KEPT_CLOUDS
from ssa_kernels.control.state import Cell, State

READING_FACTOR = 5
"""A logged step is held as its row, its checked copies, its arrays, a message and its bytes."""

_FIXED_BYTES = 400 << 10
"""Two connections to its log with their caches, and the code that it has loaded."""
_CELL_BYTES, _COMMAND_BYTES, _HISTORY_BYTES, _RETIRED_BYTES = 900, 128, 200, 400


class Footprint:
    """Each cell counts twice: as it is, and as a step makes it or a snapshot still reads it."""

    def __init__(self, compiled: CompiledSpec) -> None:
        spec, setup = compiled.spec, compiled.setup
        self.cloud_bytes = 8 * spec.particles * setup.cloud_rows
        self._kept = 1 + KEPT_CLOUDS * bool(spec.lag)
        self.clouds_a_step = self._kept + bool(spec.lag) + bool(spec.divide)
        """The most that a step takes for each of its cells."""
        own = [each for each in spec.inputs.values() if not each.shared]
        waiting = [min(each.delay / (setup.period or math.inf), setup.horizon) for each in own]
        self._usual_commands = sum(2 + math.ceil(periods) for periods in waiting)
        plan_bytes = 8 * setup.horizon * len(setup.levers)
        self._cell_bytes = _CELL_BYTES + plan_bytes + _COMMAND_BYTES * self._usual_commands
        history = _HISTORY_BYTES + 32 * len(spec.measures) + 80 * len(setup.adapted)
        self._cell_bytes += _CELL_BYTES * (self._kept - 1) + history * self._kept
        self._chamber_bytes = _CELL_BYTES + plan_bytes
        self._fixed_bytes = _FIXED_BYTES + 2 * compiled.program.size

    def clouds(self, cells: int) -> int:
        """How many may be in use. A small experiment has room for a step beside a snapshot."""
        each = self._kept + self.clouds_a_step
        return each * cells + min(cells, 2 * SLAB_BYTES // self.cloud_bytes)

    def places(self, cells: int) -> int:
        """For those clouds, in whole slabs."""
        return self.clouds(cells) + min(self._kept * cells, SLAB_BYTES // self.cloud_bytes)

    def bytes(self, cells: int, places: int) -> int:
        """`places` are those that it has now, which can be more after cells have retired."""
        snapshot_parts = 3 * min(cells, max(1, SLAB_BYTES // self.cloud_bytes)) * self._kept
        clouds = max(places, self.places(cells)) + snapshot_parts
        return self._fixed_bytes + clouds * self.cloud_bytes + 2 * cells * self._cell_bytes

    def schedule_bytes(self, cells: Iterable[Cell]) -> int:
        """Beyond `bytes`, for schedules far ahead, and what a lag or a limit has cells keep."""
        sizes: dict[int, int] = {}  # most cells share their commands
        surplus = moments = 0
        for cell in cells:
            if (key := id(cell.commands)) not in sizes:
                sizes[key] = max(0, cell.command_count - self._usual_commands)
            surplus += sizes[key]
            if cell.past:
                moments += cell.moment_bytes
        return 2 * (_COMMAND_BYTES * surplus + moments)

    def shared_bytes(self, state: State) -> int:
        """Of all but the cells."""
        commands = (sum(map(len, each.commands.values())) for each in state.chambers.values())
        chambers = sum(2 * self._chamber_bytes + _COMMAND_BYTES * count for count in commands)
        return chambers + _RETIRED_BYTES * len(state.retired)
