"""What the rest of the package needs from a CPU or a GPU: memory, reductions and simulation."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ssa_kernels.runtime.devices.toolchain import Toolchain
from ssa_kernels.runtime.packing import Header, Row, located


class Buffer(NamedTuple):
    """Memory where the kernels run, for as long as this is referred to."""

    address: int
    owner: Any


class Placed(NamedTuple):
    """A struct whose arrays are on a device."""

    struct: bytes
    arrays: Buffer


class Zeros(NamedTuple):
    """An argument that a kernel fills in."""

    shape: tuple[int, ...]
    dtype: DTypeLike


Argument = int | bytes | NDArray[Any] | Zeros

TRAJECTORY = Header("runtime/trajectory/trajectory.h")
TALLY = TRAJECTORY.struct("Tally")


class Stepper(ABC):
    """Advances the trajectories of one launch."""

    @abstractmethod
    def advance(self, seconds: float) -> Row:
        """Returns the tally."""


class Module(ABC):
    """Compiled code, loaded."""

    @abstractmethod
    def call(
        self,
        name: str,
        threads: int,
        arguments: Sequence[Argument],
        *,
        spreads: bool = False,
        waits: bool = True,
    ) -> list[NDArray[Any]]:
        """Runs a function to its end, and returns what it wrote to its `Zeros`.

        `threads` is how many a GPU starts; on a CPU the function loops. Where it `spreads`,
        few threads get smaller blocks, and so all multiprocessors. Unless it `waits`, it may return
        as soon as the function is next in line.
        """

    @abstractmethod
    def width(self, *, is_memory_bound: bool = False) -> int:
        """How many trajectories its `advance` runs at once, at full speed."""

    @abstractmethod
    def stepper(self, context: bytes, tally: Buffer, places: int, *, spreads: bool) -> Stepper:
        """`spreads` is as in `Program`."""


class Device(ABC):
    name: str
    description: str
    toolchain: Toolchain
    chunk_bytes: int
    """The memory that one chunk's results may take."""
    most_waves: int
    """A chunk holds at most this many times a module's width."""
    is_integrated = True
    """Its memory is the host's."""

    @abstractmethod
    def module(self, binary: bytes) -> Module: ...

    @abstractmethod
    def places(self, width: int, items: int, place_bytes: int) -> int:
        """How many of a chunk's trajectories get memory for their state at the same time."""

    @abstractmethod
    def interrupt(self) -> None:
        """Ends a long slice early, from any thread."""

    @abstractmethod
    def allocate(self, size: int) -> Buffer:
        """Uninitialised, and aligned to 64 bytes."""

    def allocate_results(self, size: int) -> Buffer:
        """For what kernels write once, and the host may read."""
        return self.allocate(size)

    def trim(self) -> None:  # noqa: B027 (most devices keep nothing)
        """Gives back the freed memory that it keeps for reuse."""

    @abstractmethod
    def upload(self, data: bytes) -> Buffer: ...

    def place(self, packed: bytes) -> Placed:
        buffer = self.upload(packed)
        return Placed(located(packed, buffer.address), buffer)

    @abstractmethod
    def read(self, buffer: Buffer, offset: int, count: int) -> NDArray[np.float64]:
        """`count` values from `offset` bytes into the buffer. It may be a view."""
