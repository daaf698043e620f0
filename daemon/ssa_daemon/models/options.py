"""How a model's file is to be read. The same file with other options is another model."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ssa_daemon.limits import check_limit
from ssa_kernels.errors import RequestError
from ssa_kernels.model.delays import DEFAULT_MAX_PENDING, MAX_QUEUED_VALUES


@dataclass(frozen=True)
class LoadOptions:
    molecules_per_unit: float | None = None
    dialect: str = ""
    max_pending: int = 0
    """Zero stands for the default."""

    @classmethod
    def checked(
        cls, molecules_per_unit: float | None, dialect: str, max_pending: int
    ) -> LoadOptions:
        """Each has one spelling here, so that a model has one id. The reader checks the dialect."""
        if molecules_per_unit is not None and not 0 < molecules_per_unit < math.inf:
            raise RequestError(
                f"molecules_per_unit must be positive and finite, not {molecules_per_unit}"
            )
        check_limit("pending firings (max_pending)", max_pending, MAX_QUEUED_VALUES)
        is_default = max_pending == DEFAULT_MAX_PENDING
        return cls(molecules_per_unit, dialect.lower(), 0 if is_default else max_pending)

    @property
    def line(self) -> str:
        """What a model's id hashes before its file. Ids are stored, so this must not change."""
        scale = "" if self.molecules_per_unit is None else float(self.molecules_per_unit).hex()
        others = f" {self.dialect!r} {self.max_pending}" if self.dialect or self.max_pending else ""
        return f"{scale}{others}\n"


NO_OPTIONS = LoadOptions()
