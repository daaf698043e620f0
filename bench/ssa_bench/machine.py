"""The hardware and software that a run was made on."""

from __future__ import annotations

import os
import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import psutil

from ssa_bench.results import UnmeasurableError
from ssa_kernels import BUILD_ID, NUMERICS_VERSION

_PACKAGES = (
    "ssa-service",
    "numpy",
    "grpcio",
    "protobuf",
    *(f"cupy-cuda{major}x" for major in (11, 12, 13)),
)


def usable_cores() -> int:
    return len(psutil.Process().cpu_affinity() or ())


def require_two_cores() -> None:
    if usable_cores() < 2:
        raise UnmeasurableError("only one core is available")


def require_gpu() -> None:
    try:
        import cupy

        cupy.cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError) as error:
        raise UnmeasurableError(f"no GPU: {str(error).strip().splitlines()[0]}") from None


def hardware() -> dict[str, object]:
    named = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    board = Path("/proc/device-tree/model")
    return {
        "board": board.read_text().rstrip("\0") if board.exists() else None,
        "cpu": named[1] if named else None,
        "architecture": platform.machine(),
        "cores": usable_cores(),
        "memory_bytes": psutil.virtual_memory().total,
        "load_average": os.getloadavg()[0],
    }


def versions() -> dict[str, object]:
    found: dict[str, object] = {
        "numerics": NUMERICS_VERSION,
        "kernels_build": BUILD_ID,
        "python": platform.python_version(),
        "system": platform.platform(),
    }
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found
