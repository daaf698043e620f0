"""Compiles kernels for the CPU with the system's C++ compiler."""

from __future__ import annotations

import os
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ssa_kernels.errors import ToolchainError
from ssa_kernels.runtime.devices.toolchain import Toolchain
from ssa_kernels.runtime.packing import INCLUDE_ROOT

# Contraction would fuse products and sums differently on each target, and so change bits.
COMMON_OPTIONS = (
    "-std=c++17",
    "-O2",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fno-exceptions",
    "-fno-asynchronous-unwind-tables",
    "-fvisibility=hidden",
    "-fPIC",
    "-pipe",
)


class InstructionSet(NamedTuple):
    title: str
    lanes: int
    macros: tuple[str, ...]
    options: tuple[str, ...]


INSTRUCTION_SETS = {  # the best first
    "avx512": InstructionSet(
        "AVX-512",
        16,
        ("__AVX512CD__", "__AVX512DQ__", "__AVX512VL__"),
        ("-mavx512cd", "-mavx512dq", "-mavx512vl", "-mfma"),
    ),
    "avx2": InstructionSet("AVX2", 8, ("__AVX2__", "__FMA__"), ("-mavx2", "-mfma")),
    "neon": InstructionSet("NEON", 4, ("__aarch64__",), ()),
    "portable": InstructionSet("portable vectors", 4, (), ()),
}


@dataclass(frozen=True)
class CxxToolchain(Toolchain):
    command: tuple[str, ...]
    instruction_set: InstructionSet

    driver = "runtime/devices/cpu_driver.h"
    suffix = ".so"

    @classmethod
    def find(cls, cache_dir: Path, instruction_set: str | None = None) -> CxxToolchain:
        """Uses $CXX or `c++`, and the named instruction set, $SSA_CPU_ISA or else the best one."""
        command = tuple(shlex.split(os.environ.get("CXX") or "c++"))
        probe = ["-dM", "-E", "-x", "c++", "-"]
        macros = _run(command, probe, "")
        if "__x86_64__" in macros:
            macros = _run(command, ["-march=native", *probe], "")
        usable = {
            name: candidate
            for name, candidate in INSTRUCTION_SETS.items()
            if all(f"#define {macro} " in macros for macro in candidate.macros)
        }
        name = instruction_set or os.environ.get("SSA_CPU_ISA") or next(iter(usable))
        if name not in usable:
            raise ToolchainError(f"this CPU runs {', '.join(usable)}, but not {name!r}")
        identity = "\n".join(sorted(macros.splitlines()))
        return cls(
            cache_dir, identity, COMMON_OPTIONS + usable[name].options, command, usable[name]
        )

    def compile(self, source: str) -> bytes:
        with tempfile.TemporaryDirectory() as scratch:
            library = Path(scratch, "kernel.so")
            linking = ["-shared", "-nostdlib", "-o", str(library), "-lm", "-lc", "-lgcc"]
            _run(
                self.command,
                [*self.options, f"-I{INCLUDE_ROOT}", "-x", "c++", "-", *linking],
                source,
            )
            return library.read_bytes()


def _run(command: tuple[str, ...], arguments: list[str], source: str) -> str:
    try:
        done = subprocess.run([*command, *arguments], input=source, capture_output=True, text=True)
    except OSError as error:
        raise ToolchainError(
            f"the CPU backend needs a C++ compiler, and {command[0]!r} does not run "
            f"({error.strerror}). Install one, as with `sudo apt install g++`, or set CXX"
        ) from None
    if done.returncode:
        raise ToolchainError(f"the C++ compiler {command[0]!r} failed: {done.stderr[-2000:]}")
    return done.stdout
