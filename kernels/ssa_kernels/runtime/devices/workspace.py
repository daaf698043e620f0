"""The memory of a chunk of trajectories on a device, and their progress, whatever their task."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ssa_kernels.runtime.devices.device import TALLY, TRAJECTORY, Buffer, Device, Module, Placed
from ssa_kernels.runtime.program import Program
from ssa_kernels.runtime.trajectory.failures import Failure

HEAD_BYTES, _PROGRESS_UNIT, _STRUCT_WORDS = map(
    TRAJECTORY.constant, ["HEAD_BYTES", "PROGRESS_UNIT", "STRUCT_WORDS"]
)
_LAUNCH = TRAJECTORY.struct("Launch")
_MOST_LANES = 16


@dataclass(frozen=True)
class Resident:
    """A model's code for one task, and its tables, on a device."""

    program: Program
    device: Device
    module: Module
    tables: Placed
    width: int

    def capacity(self, result_rows: int) -> int:
        """The most trajectories that one chunk should hold."""
        fitting = self.device.chunk_bytes // (8 * result_rows)
        if self.width <= _MOST_LANES:  # idle lanes cost more than a larger buffer
            fitting = max(
                fitting, min(self.width, 16 * self.device.chunk_bytes // (8 * result_rows))
            )
        return max(1, min(fitting, self.device.most_waves * self.width))

    def workspace_bytes(self, items: int, slot_count: int, result_rows: int) -> int:
        place_bytes = HEAD_BYTES + 8 * slot_count
        places = self.device.places(self.width, items, place_bytes)
        return places * place_bytes + 8 * result_rows * _stride(items)


def _stride(items: int) -> int:
    # Not a multiple of 64, lest one trajectory's samples all fall in one set of a CPU's cache.
    return items if items < _MOST_LANES else -(-items // 16) * 16 + 8


def _aligned(size: int) -> int:
    return -(-size // 64) * 64


class Workspace:
    def __init__(
        self,
        resident: Resident,
        task: Placed,
        items: int,
        slot_count: int,
        result_rows: int,
        allocate_results: Callable[[int], Buffer],
        **launch: int,
    ) -> None:
        self._resident = resident
        self._task = task
        self._items = items
        self.tally = TALLY.row()
        self.stride = _stride(items)
        places = resident.device.places(resident.width, items, HEAD_BYTES + 8 * slot_count)
        heads = _aligned(TALLY.size + 8 * len(resident.program.variables))
        slots = heads + _aligned(HEAD_BYTES * places)
        self._state = resident.device.allocate(slots + 8 * slot_count * places)
        self.result_buffer = allocate_results(8 * result_rows * self.stride)
        self.results = self.result_buffer.address
        address = self._state.address
        packed = _LAUNCH.to_bytes(
            tally=address,
            heads=address + heads,
            slots=address + slots,
            results=self.results,
            slot_count=slot_count,
            result_stride=self.stride,
            items=items,
            **launch,
        )
        # Kernels copy a context whole, so it has its full size.
        structs = (each.struct.ljust(8 * _STRUCT_WORDS, b"\0") for each in (resident.tables, task))
        context = packed + b"".join(structs)
        self._stepper = resident.module.stepper(
            context, self._state, places, spreads=resident.program.spreads
        )

    def advance(self, seconds: float) -> Failure | None:
        self.tally = tally = self._stepper.advance(seconds)
        if not tally.failed:
            return None
        variables = len(self._resident.program.variables)
        slots = self._resident.device.read(self._state, TALLY.size, variables).tolist()
        return Failure(tally, slots)

    @property
    def finished(self) -> bool:
        return bool(self.tally.finished == self._items)

    @property
    def progress(self) -> float:
        return min(1.0, (self.tally.finished + self.tally.progress / _PROGRESS_UNIT) / self._items)
