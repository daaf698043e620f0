"""The CPU as a device. Its kernels run on the calling thread, without the interpreter's lock."""

from __future__ import annotations

import _ctypes
import ctypes
import tempfile
import weakref
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ssa_kernels.runtime.devices.cxx import CxxToolchain
from ssa_kernels.runtime.devices.device import (
    TALLY,
    Argument,
    Buffer,
    Device,
    Module,
    Stepper,
    Zeros,
)
from ssa_kernels.runtime.packing import Row


def _address(array: NDArray[Any]) -> int:
    """Several times faster than `array.ctypes.data`, which small calls would notice."""
    return ctypes.addressof(ctypes.c_char.from_buffer(array.data)) if array.size else 0


class Cpu(Device):
    name = "cpu"
    chunk_bytes = 2 * 2**20  # about what a core's caches hold
    most_waves = 2**14

    def __init__(self, cache_dir: Path, instruction_set: str | None) -> None:
        self.toolchain = toolchain = CxxToolchain.find(cache_dir, instruction_set)
        self.description = (
            f"{toolchain.instruction_set.title}, {toolchain.instruction_set.lanes} lanes"
        )

    def module(self, binary: bytes) -> Module:
        # A private copy: damage to the cached file must not reach code that is mapped.
        with tempfile.NamedTemporaryFile(dir=self.toolchain.cache_dir, suffix=".loading") as file:
            file.write(binary)
            file.flush()
            return _Library(ctypes.CDLL(file.name))

    def places(self, width: int, items: int, place_bytes: int) -> int:
        return width

    def interrupt(self) -> None:
        """Slices are short here, as starting one costs next to nothing."""

    def allocate(self, size: int) -> Buffer:
        memory = np.empty(size + 64, np.uint8)
        address = _address(memory)
        return Buffer(address + -address % 64, memory[-address % 64 :])

    def upload(self, data: bytes) -> Buffer:
        return Buffer(ctypes.c_void_p.from_buffer(ctypes.c_char_p(data)).value or 0, data)

    def read(self, buffer: Buffer, offset: int, count: int) -> NDArray[np.float64]:
        return np.frombuffer(buffer.owner, np.float64, count, offset)


class _Library(Module):
    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        # Not at exit, when a worker might still be inside it.
        weakref.finalize(self, _ctypes.dlclose, library._handle).atexit = False

    def width(self, *, is_memory_bound: bool = False) -> int:
        return int(self._library.places())

    @cached_property
    def advance(self) -> Any:
        function = self._library.advance
        function.argtypes = [ctypes.c_char_p, ctypes.c_double, ctypes.c_int32]
        function.restype = None
        return function

    def call(
        self,
        name: str,
        threads: int,
        arguments: Sequence[Argument],
        *,
        spreads: bool = False,
        waits: bool = True,
    ) -> list[NDArray[Any]]:
        results: list[NDArray[Any]] = []
        converted: list[bytes | ctypes.c_int64] = []
        for argument in arguments:
            if isinstance(argument, Zeros):
                results.append(np.zeros(*argument))
                argument = _address(results[-1])
            elif isinstance(argument, np.ndarray):
                argument = argument.tobytes()
            converted.append(argument if isinstance(argument, bytes) else ctypes.c_int64(argument))
        getattr(self._library, name)(*converted)
        return results

    def stepper(self, context: bytes, tally: Buffer, places: int, *, spreads: bool) -> Stepper:
        return _Stepper(self, context, tally)


class _Stepper(Stepper):
    def __init__(self, library: _Library, context: bytes, tally: Buffer) -> None:
        self._library = library
        self._context = context
        self._tally = tally
        self._is_fresh = True

    def advance(self, seconds: float) -> Row:
        self._library.advance(self._context, seconds, self._is_fresh)
        self._is_fresh = False
        return TALLY.read(self._tally.owner)
