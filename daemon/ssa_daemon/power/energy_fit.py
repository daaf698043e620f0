"""A fitted energy model, as `ssa-bench` saves it and the setting `energy_fit` names it.

The model is Choi and Vuduc's (GTC 2015), once for each clock step:
energy = operations x joules_per_operation + bytes x joules_per_byte + seconds x constant_watts.
Operations and bytes are counted as in `Program.work_per_event`.
"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from ssa_daemon.errors import SettingsError
from ssa_daemon.json_files import read_json

_Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class FitStep(BaseModel, frozen=True):
    backend: Literal["cpu", "cuda"]
    clock_hertz: _Amount | None = None
    """The GPU's clock limit during the runs. None for the CPU."""
    joules_per_operation: _Amount
    joules_per_byte: _Amount
    constant_watts: _Amount
    relative_error: _Amount | None = None
    """The cross-validated mean."""

    def joules(self, operations: float, bytes_moved: float, seconds: float) -> float:
        work = operations * self.joules_per_operation + bytes_moved * self.joules_per_byte
        return work + seconds * self.constant_watts


class EnergyFit(BaseModel, frozen=True):
    version: Literal[1] = 1
    hardware: str
    """`Sensors.name` where it was measured. It is not used on anything else."""
    numerics_version: int
    """Of the kernels that were measured. Others count and spend operations differently."""
    steps: Annotated[tuple[FitStep, ...], Field(min_length=1)]

    @classmethod
    def load(cls, file: Path) -> EnergyFit:
        try:
            return read_json(file, cls)
        except ValueError as why:
            raise SettingsError(
                f"energy_fit: cannot use {file} ({why}); ssa-bench writes such a file"
            ) from None

    def save(self, file: Path) -> None:
        file.write_text(self.model_dump_json(indent=2) + "\n")

    def step_for(self, backend: str, clock_hertz: float | None) -> FitStep | None:
        """The backend's step with the nearest clock, or with the highest if that is unknown."""
        steps = [step for step in self.steps if step.backend == backend]
        if clock_hertz is None:
            return max(steps, key=lambda step: step.clock_hertz or 0, default=None)
        return min(steps, key=lambda step: abs((step.clock_hertz or 0) - clock_hertz), default=None)
