"""What both compilers share: how a kernel's source is put together, and the cache on disk."""

from __future__ import annotations

import hashlib
import tempfile
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from ssa_kernels.runtime.program import Program
from ssa_kernels.runtime.sealing import seal, unseal
from ssa_kernels.version import NATIVE_ID

REDUCTIONS = '#include "tasks/ensemble/reduce.h"\n'
ENSEMBLE_TASK = '#include "tasks/ensemble/ensemble.h"\n'


@dataclass(frozen=True)
class Toolchain(ABC):
    """Small and picklable, so that a child process can do the compiling."""

    cache_dir: Path
    identity: str
    """The compiler's version."""
    options: tuple[str, ...]

    driver: ClassVar[str]
    suffix: ClassVar[str]

    @abstractmethod
    def compile(self, source: str) -> bytes: ...

    def source_of(self, program: Program, task: str = ENSEMBLE_TASK) -> str:
        return self.with_driver(program.source + task)

    def with_driver(self, method_and_task: str) -> str:
        return f'{method_and_task}#include "{self.driver}"\n'

    def prepare(self) -> None:
        """Builds the code that no model has a part in."""
        self.binary(REDUCTIONS)

    def build(self, program: Program, task: str = ENSEMBLE_TASK) -> bytes:
        return self.binary(self.source_of(program, task))

    def is_built(self, program: Program, task: str = ENSEMBLE_TASK) -> bool:
        return self._cached(self.source_of(program, task)) is not None

    def binary(self, source: str) -> bytes:
        binary = self._cached(source)
        if binary is None:
            binary = self.compile(source)
            self.cache_dir.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.cache_dir) as scratch:
                staged = Path(scratch, "binary")
                staged.write_bytes(seal(binary))
                staged.replace(self._path(source))
        return binary

    def _cached(self, source: str) -> bytes | None:
        path = self._path(source)
        try:
            binary = unseal(path.read_bytes())
        except (OSError, ValueError):
            return None
        with suppress(OSError):
            path.touch()  # whoever trims the cache goes by age
        return binary

    def _path(self, source: str) -> Path:
        key = "\0".join([NATIVE_ID, self.identity, *self.options, source])
        return self.cache_dir / (hashlib.sha256(key.encode()).hexdigest()[:32] + self.suffix)
