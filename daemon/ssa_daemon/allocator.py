"""Makes the C library's allocator give freed memory back, so that the pools' counts stay true."""

from __future__ import annotations

import ctypes
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ssa_daemon.memory import Memory

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from malloc.h
_HEAPS = 4
"""By default there are eight a core, and each may keep 64 MiB of free memory at its top."""
_KEPT_SHARE, _LEAST_KEPT_BYTES, _MOST_KEPT_BYTES = 1 / 256, 16 << 20, 64 << 20
"""At a heap's top. Fresh pages make a copy of a large reply take three times as long."""
_SETTLING_SECONDS = 0.05
"""A claim ends a moment before its arrays do."""


@contextmanager
def returning_freed_memory(memory: Memory, max_bytes: int) -> Iterator[None]:
    """Enter it before threads start, since each picks its heap at its first allocation."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc, stopped = ctypes.CDLL(None), threading.Event()
    kept = min(max(int(_KEPT_SHARE * max_bytes), _LEAST_KEPT_BYTES), _MOST_KEPT_BYTES)
    libc.mallopt(_M_ARENA_MAX, _HEAPS)
    libc.mallopt(_M_TRIM_THRESHOLD, kept)
    libc.mallopt(_M_MMAP_THRESHOLD, kept // 2)

    def trim() -> None:
        while memory.much_was_freed.wait() and not stopped.wait(_SETTLING_SECONDS):
            memory.much_was_freed.clear()
            libc.malloc_trim(ctypes.c_size_t(0))

    thread = threading.Thread(target=trim, name="trim", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        while thread.is_alive():
            memory.much_was_freed.set()
            thread.join(_SETTLING_SECONDS)
