"""An NVIDIA GPU as a device, through CuPy."""

from __future__ import annotations

import math
import os
import re
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ssa_kernels.errors import DeviceError, LimitError, ToolchainError
from ssa_kernels.runtime.devices.device import (
    TALLY,
    Argument,
    Buffer,
    Device,
    Module,
    Stepper,
    Zeros,
)
from ssa_kernels.runtime.devices.nvrtc import NvrtcToolchain
from ssa_kernels.runtime.packing import Row

try:
    import cupy
    from cupy.cuda import driver, nvrtc, runtime
except ImportError as error:
    raise ToolchainError(
        f"the CUDA backend needs CuPy ({error}). Install this package with the extra cuda11, "
        "cuda12 or cuda13, whichever matches `nvcc --version`, as in `pip install '.[cuda12]'`"
    ) from None

_OUT_OF_MEMORY = 2
_FULL = "the GPU's memory is full. Try again, or use the CPU backend"
_BLOCK = 128
_WARP = 32
_PER_SLICE_TALLY_BYTES = 32
_PORTABLE_AND_MAPPED = 3
_MAX_THREADS_PER_BLOCK = 0
_SMALL_PINNED_BYTES = 2**24
_MOST_UNCOPIED_BYTES = 2**22
_MOST_IDLE_BYTES = 2**24
"""On an integrated GPU, where nobody has counted them: in the pool, and again in pinned memory."""
_MEASURABLE_SECONDS = 0.002
_LONGEST_SPIN = 0.01
"""Seconds, judged by the last wait. Waking up takes 0.3 ms, and a step waits some twenty times."""
_LONGEST_LAUNCH = 0.1
"""Seconds. A Jetson's driver resets a channel that is busy for five."""
_LONGEST_DRAINING_LAUNCH = 0.02
"""While warps run out of work, each launch spreads the rest evenly over the schedulers again."""
_SCHEDULERS = 4
_THIN = 2
"""Warps on a scheduler. With fewer, it often has no instruction that is ready."""
_MEMORY_BOUND_BLOCKS = 2
"""For each multiprocessor. With more, a kernel that lives in memory loses to cache misses."""


class Gpu(Device):
    name = "cuda"
    most_waves = 256

    def __init__(self, cache_dir: Path, results_memory: str) -> None:
        try:
            properties = runtime.getDeviceProperties(0)
            nvrtc.getVersion()
            self.stream = cupy.cuda.Stream(non_blocking=True)
        except (RuntimeError, OSError) as error:
            raise ToolchainError(
                f"CUDA does not start ({error}). It needs an NVIDIA GPU with its driver, access "
                "to its device files, and the CUDA toolkit's NVRTC"
            ) from None
        architecture = f"sm_{properties['major']}{properties['minor']}"
        self.description = f"{properties['name'].decode()}, {architecture}"
        self.toolchain = NvrtcToolchain.at(_loaded_nvrtc(), architecture, cache_dir)
        self.multiprocessors = int(properties["multiProcessorCount"])
        self.chunk_bytes = min(properties["totalGlobalMem"] // 16, 4 * 2**30)
        self.fastest_clock = 1e3 * runtime.deviceGetAttribute(runtime.cudaDevAttrClockRate, 0)
        self.clock = self.fastest_clock
        """In hertz, as it seemed in the last slice."""
        self._pool = cupy.cuda.MemoryPool()
        self.is_integrated = bool(properties["integrated"])
        self.pins_results = (
            self.is_integrated if results_memory == "auto" else results_memory == "pinned"
        )
        self._uncopied: list[bytes] = []
        """Sources of copies that may still be running: CUDA does not promise that they are done."""
        self._uncopied_bytes = 0
        self._done = cupy.cuda.Event(block=True, disable_timing=True)
        self._last_wait = 0.0
        self._spare_pinned: list[Any] = []
        self.interruption = self.upload(bytes(4))
        self._is_interrupted = False
        self._side_stream = cupy.cuda.Stream(non_blocking=True)
        self._one = cupy.cuda.alloc_pinned_memory(4)
        np.frombuffer(self._one, np.uint32, 1)[0] = 1

    def places(self, width: int, items: int, place_bytes: int) -> int:
        blocks = min(-(-min(items, width) // _BLOCK), self.chunk_bytes // (_BLOCK * place_bytes))
        return max(1, blocks) * _BLOCK

    def interrupt(self) -> None:
        # A copy, since a kernel could not start while the slice fills the GPU.
        with suppress(runtime.CUDARuntimeError):  # the slice itself will report that
            target, stream = self.interruption.address, self._side_stream.ptr
            runtime.memcpyAsync(target, self._one.ptr, 4, runtime.memcpyHostToDevice, stream)
        self._is_interrupted = True

    def end_interruption(self) -> None:
        if self._is_interrupted:
            self._is_interrupted = False
            self._side_stream.synchronize()
            self.clear(self.interruption.address, 4)

    def module(self, binary: bytes) -> Module:
        with _translated_errors():
            module = cupy.cuda.function.Module()
            module.load(binary)
            return _Cubin(self, module)

    def allocate(self, size: int) -> Buffer:
        with _translated_errors(), self.stream:
            self.trim()
            if self._pool.free_bytes() > self.chunk_bytes + size:
                self._pool.free_all_blocks()
            # Few distinct sizes, so that the pool can hand the same blocks out again.
            step = 1 << max(9, size.bit_length() - (6 if self.is_integrated else 3))
            memory = self._pool.malloc(-(-max(size, 1) // step) * step)
        return Buffer(memory.ptr, memory)

    def trim(self) -> None:
        if not self.is_integrated:
            return
        if self._pool.free_bytes() > _MOST_IDLE_BYTES:
            with _translated_errors():
                self._pool.free_all_blocks()
        if sum(block.size for block in self._spare_pinned) > _MOST_IDLE_BYTES:
            self._spare_pinned.clear()

    def allocate_results(self, size: int) -> Buffer:
        if not self.pins_results:
            return self.allocate(size)
        # Pinning is slow, so the last block is kept for the next chunk. CuPy's pool would round
        # each up to a power of two, and keep them all.
        block = self._spare_pinned.pop() if self._spare_pinned else None
        if block is None or not size <= block.size <= max(4 * size, _SMALL_PINNED_BYTES):
            block = None  # freed before its successor is made
            with _translated_errors():
                block = cupy.cuda.PinnedMemory(max(size, 1), _PORTABLE_AND_MAPPED)
        lease = cupy.cuda.PinnedMemoryPointer(block, 0)
        memory = np.frombuffer(lease, np.uint8)
        weakref.finalize(memory, self._spare_pinned.__setitem__, slice(None), [block])
        return Buffer(block.ptr, memory)  # addresses are unified, so the GPU's is the same

    def upload(self, data: bytes) -> Buffer:
        buffer = self.allocate(len(data))
        with _translated_errors():
            self.copy_to_device(buffer.address, data)
        return buffer

    def read(self, buffer: Buffer, offset: int, count: int) -> NDArray[np.float64]:
        if isinstance(buffer.owner, np.ndarray):
            return np.frombuffer(buffer.owner, np.float64, count, offset)
        return self.download(buffer.address + offset, Zeros((count,), np.float64))

    def download(self, address: int, layout: Zeros) -> NDArray[Any]:
        array = np.empty(*layout)
        if array.size:
            with _translated_errors():
                self.copy_to_host(array.ctypes.data, address, array.nbytes)
                self.stream.synchronize()  # too brief to be worth sleeping for
        return array

    def copy_to_device(self, address: int, data: bytes) -> None:
        self._uncopied.append(data)
        self._uncopied_bytes += len(data)
        source = np.frombuffer(data, np.uint8).ctypes.data
        runtime.memcpyAsync(address, source, len(data), runtime.memcpyHostToDevice, self.stream.ptr)
        if self._uncopied_bytes > _MOST_UNCOPIED_BYTES:
            self.wait()

    def copy_to_host(self, target: int, address: int, size: int) -> None:
        """Wait before reading the target."""
        runtime.memcpyAsync(target, address, size, runtime.memcpyDeviceToHost, self.stream.ptr)

    def clear(self, address: int, size: int) -> None:
        runtime.memsetAsync(address, 0, size, self.stream.ptr)

    def wait(self) -> None:
        """Until the stream is idle. An integrated GPU's host sleeps, as they share their power."""
        began = time.perf_counter()
        if self.is_integrated or self._last_wait > _LONGEST_SPIN:
            self._done.record(self.stream)
            self._done.synchronize()
        else:
            self.stream.synchronize()
        self._last_wait = time.perf_counter() - began
        self._uncopied, self._uncopied_bytes = [], 0


class _Cubin(Module):
    def __init__(self, gpu: Gpu, module: Any) -> None:
        self.gpu = gpu
        self._module = module
        self._function = cache(module.get_function)
        self._context = b""

    def width(self, *, is_memory_bound: bool = False) -> int:
        advance, block = self._function("advance"), self.advance_block
        blocks = int(driver.occupancyMaxActiveBlocksPerMultiprocessor(advance.ptr, block, 0))
        if is_memory_bound:
            blocks = min(blocks, _MEMORY_BOUND_BLOCKS)
        return blocks * block * self.gpu.multiprocessors

    @cached_property
    def advance_block(self) -> int:
        """How many threads its method wants in a block."""
        advance = self._function("advance")
        return int(driver.funcGetAttribute(_MAX_THREADS_PER_BLOCK, advance.ptr))

    def select(self, context: bytes) -> None:
        """Puts a chunk's context in constant memory, for the launches that follow."""
        if context != self._context:
            self.gpu.copy_to_device(self._module.get_global_var("context"), context)
            self._context = context

    def launch(self, name: str, threads: int, *arguments: np.generic, block: int = _BLOCK) -> None:
        grid = (-(-threads // block), 1, 1)
        self._function(name)(grid, (block, 1, 1), arguments, stream=self.gpu.stream)

    def call(
        self,
        name: str,
        threads: int,
        arguments: Sequence[Argument],
        *,
        spreads: bool = False,
        waits: bool = True,
    ) -> list[NDArray[Any]]:
        gpu = self.gpu
        buffers: list[Buffer] = []
        values: list[int] = []
        results: list[tuple[int, Zeros]] = []
        with _translated_errors():
            for argument in arguments:
                if isinstance(argument, Zeros):
                    size = math.prod(argument.shape) * np.dtype(argument.dtype).itemsize
                    buffers.append(gpu.allocate(size))
                    gpu.clear(buffers[-1].address, size)
                    results.append((buffers[-1].address, argument))
                elif not isinstance(argument, int):
                    buffers.append(
                        gpu.upload(argument if isinstance(argument, bytes) else argument.tobytes())
                    )
                values.append(argument if isinstance(argument, int) else buffers[-1].address)
            share = threads // (gpu.multiprocessors * (_SCHEDULERS if gpu.is_integrated else 16))
            block = min(_BLOCK, 1 << share.bit_length()) if spreads else _BLOCK
            self.launch(name, threads, *map(np.int64, values), block=block)
            if waits:
                gpu.wait()
        return [gpu.download(*result) for result in results]

    def stepper(self, context: bytes, tally: Buffer, places: int, *, spreads: bool) -> Stepper:
        return _Stepper(self, context, tally, places, spreads)


class _Stepper(Stepper):
    def __init__(
        self, cubin: _Cubin, context: bytes, tally: Buffer, places: int, spreads: bool
    ) -> None:
        self._cubin = cubin
        self._context = context
        self._tally = tally
        self._pinned = cupy.cuda.alloc_pinned_memory(TALLY.size)
        self._places = places
        self._work_lists = cubin.gpu.allocate(2 * 4 * places)
        self._work_list, self._next_list = (self._work_lists.address + 4 * n for n in (0, places))
        self._is_fresh = True
        self._spreads = spreads
        self._longest_launch = _LONGEST_LAUNCH

    def advance(self, seconds: float) -> Row:
        gpu = self._cubin.gpu
        cycles = int(min(seconds, self._longest_launch) * gpu.clock)
        schedulers = gpu.multiprocessors * _SCHEDULERS
        per_warp = max(1, min(_WARP, -(-self._places // schedulers))) if self._spreads else _WARP
        warps = max(1, -(-self._places // per_warp))
        began = time.perf_counter()
        with _translated_errors():
            gpu.clear(self._tally.address, TALLY.size if self._is_fresh else _PER_SLICE_TALLY_BYTES)
            self._cubin.select(self._context)
            arguments = (
                np.int64(cycles),
                np.int64(gpu.interruption.address),
                np.int32(self._places),
                np.int32(per_warp),
                np.int32(self._places // 3 if warps > schedulers else 0),
                np.int32(warps < _THIN * schedulers),
                np.int64(0 if self._is_fresh else self._work_list),
                np.int64(self._next_list),
            )
            self._cubin.launch(
                "advance", warps * _WARP, *arguments, block=self._cubin.advance_block
            )
            gpu.copy_to_host(self._pinned.ptr, self._tally.address, TALLY.size)
            gpu.wait()
            gpu.end_interruption()
        tally = TALLY.read(self._pinned)
        is_draining = schedulers * _WARP < tally.busy_places < 0.97 * self._places
        self._longest_launch = _LONGEST_DRAINING_LAUNCH if is_draining else _LONGEST_LAUNCH
        self._is_fresh, self._places = False, tally.busy_places
        # A warp waits for each trajectory's samples and events, so the last ones are spread thinly.
        # Doing that sooner would take up to four times the energy, as thin warps draw power too.
        self._spreads |= tally.finished > 0
        self._work_list, self._next_list = self._next_list, self._work_list
        # A Jetson's clock follows its load. A slice that ends early only errs towards the fastest.
        if seconds >= _MEASURABLE_SECONDS:
            seeming = cycles / (time.perf_counter() - began)
            gpu.clock = min(max(seeming, gpu.fastest_clock / 10), gpu.fastest_clock)
        return tally


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except cupy.cuda.memory.OutOfMemoryError:
        raise LimitError(_FULL) from None
    except (runtime.CUDARuntimeError, driver.CUDADriverError) as error:
        if error.status == _OUT_OF_MEMORY:
            raise LimitError(_FULL) from None
        raise DeviceError(f"the GPU failed: {error}", error.status) from None


def _loaded_nvrtc() -> Path:
    """The NVRTC that CuPy found, which matches its CUDA version."""
    found = re.search(
        r" (/.*/libnvrtc\.so[.\d]*)$",
        os.fsdecode(Path("/proc/self/maps").read_bytes()),
        re.MULTILINE,
    )
    if found is None:
        raise ToolchainError("CuPy has not loaded NVRTC. Install the CUDA toolkit")
    return Path(found[1])
