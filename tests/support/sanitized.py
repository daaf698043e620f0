"""A daemon whose kernels run under AddressSanitizer, in memory with no slack and full of junk."""

import ctypes
import itertools
import os
import subprocess
import sys
import weakref

import numpy as np

from ssa_daemon.cli import main
from ssa_kernels.control import clouds
from ssa_kernels.runtime.devices.cpu import Cpu
from ssa_kernels.runtime.devices.device import Buffer

COMMAND = (sys.executable, "-m", __name__)
_JUNK = itertools.cycle([0xFF, 0x41, 0x01])  # NaN or -1, large, and small


def environment():
    """The C++ library is preloaded too, since the sanitizer looks for its `throw` at the start."""
    libraries = [
        subprocess.check_output(["c++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    return {
        "LD_PRELOAD": " ".join(libraries),
        "CXX": """sh -c 'c++ "$@" -O1 -g1 -fsanitize=address' c++""",
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=0",
        "PYTHONMALLOC": "malloc",
    }


def _exact_buffer(size, data=b""):
    libc, address = ctypes.CDLL(None), ctypes.c_void_p()
    assert not libc.posix_memalign(ctypes.byref(address), *map(ctypes.c_size_t, (64, size)))
    ctypes.memset(address, next(_JUNK), size)
    ctypes.memmove(address, data, len(data))
    memory = (ctypes.c_char * size).from_address(address.value)
    weakref.finalize(memory, libc.free, address).atexit = False
    return Buffer(address.value, np.frombuffer(memory, np.uint8))


if __name__ == "__main__":
    del os.environ["LD_PRELOAD"]  # its children only read and compile, under a memory limit
    Cpu.allocate = staticmethod(_exact_buffer)
    clouds._mapped = _exact_buffer
    main()
