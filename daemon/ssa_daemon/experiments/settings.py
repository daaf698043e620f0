"""The settings of experiments. docs/control.md describes them."""

from __future__ import annotations

from pydantic import BaseModel, Field, PositiveInt


class ExperimentSettings(BaseModel):
    max_stored_experiments: PositiveInt = 1000
    max_open_experiments: int = Field(default=64, ge=1, le=256)
    max_experiment_bytes: PositiveInt | None = None
    max_experiment_cells: PositiveInt = 20_000
    experiment_idle_seconds: float = Field(default=3600, gt=0, le=1e6)
    experiment_snapshot_steps: PositiveInt = 16
