"""The models that are measured, and how the client runs them."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Any, cast

import numpy as np

from ssa_bench.timing import Run, Simulator
from ssa_client import Client, Fleet


@dataclass(frozen=True)
class Workload:
    name: str
    until: float
    points: int
    net_file: Path | None = None
    """None for a shipped example."""

    @property
    def content(self) -> bytes:
        example = files("ssa_client") / "examples" / f"{self.name}.ant"
        return (self.net_file or example).read_bytes()

    def shortened(self, factor: float) -> Workload:
        return replace(self, until=self.until / factor)

    def __str__(self) -> str:
        return f"{self.name} until {self.until:g}, {self.points} points"


ISOMERIZATION = Workload("isomerization", until=1000, points=11)
VILAR = Workload("vilar", until=200, points=11)
GENE = Workload("gene", until=60, points=13)


class EnoughError(Exception):
    """Raised from a progress report, it cancels the ensemble."""


def through_daemon(client: Client | Fleet, workload: Workload, backend: str = "auto") -> Simulator:
    """Loads the model. A run is timed from the client's call until it holds the statistics."""
    model = client.load(workload.content, name=workload.name)

    def simulate(trajectories: int, seed: int) -> Run:
        start = time.perf_counter()
        result = model.ensemble(
            until=workload.until,
            points=workload.points,
            trajectories=trajectories,
            seed=seed,
            backend=cast(Any, backend),
        )
        means, sds = result.mean, result.sd
        seconds = time.perf_counter() - start
        mean, sd = (np.array([each[-1] for each in table.values()]) for table in (means, sds))
        variance = np.nan_to_num(sd) ** 2 * (trajectories - 1) / trajectories
        return Run(trajectories, seconds, result.events, mean, variance)

    return simulate
