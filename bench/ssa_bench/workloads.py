"""The models that are measured, and how the client runs them."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import Any, cast

import numpy as np

from ssa_bench.mass_action import first_species
from ssa_bench.timing import Run, Simulator
from ssa_client import Client, Fleet


@dataclass(frozen=True)
class Workload:
    name: str
    until: float
    points: int
    file: Path | None = None
    """A published model's file, in any format. None for a shipped example, or for `text`."""
    edits: Mapping[str, str] = field(default_factory=dict)
    """Parts of the model's text, and what replaces each."""
    inputs: Mapping[str, Mapping[float, float]] = field(default_factory=dict)
    variant: str = ""
    """What the edits and the inputs do, in words."""
    text: str = ""
    is_one_species: bool = False
    """Only the first species that reactions can change is sampled."""

    @property
    def content(self) -> bytes:
        example = files("ssa_client") / "examples" / f"{self.name}.ant"
        content = self.text.encode() or (self.file or example).read_bytes()
        for old, new in self.edits.items():
            if content.count(old.encode()) != 1:
                raise ValueError(f"{self.name} does not have {old!r} once")
            content = content.replace(old.encode(), new.encode())
        return content

    def shortened(self, factor: float) -> Workload:
        return replace(self, until=self.until / factor)

    def __str__(self) -> str:
        title = f"{self.name} {self.variant}".strip()
        points = f"{self.points} points" + " of one species" * self.is_one_species
        return f"{title} until {self.until:g}, {points}"


ISOMERIZATION = Workload("isomerization", until=1000, points=11)
VILAR = Workload("vilar", until=200, points=11)
GENE = Workload("gene", until=60, points=13)
TOGGLE = Workload("toggle", until=600, points=11)
DIVIDING_CELL = Workload("dividing-cell", until=240, points=11)


def ring(size: int, molecules: int) -> str:
    """Every species is equally busy."""
    lines = (
        f"substanceOnly species X{i} = {molecules}; X{i} => X{(i + 1) % size}; k*X{i}"
        for i in range(size)
    )
    return "\n".join([*lines, "k = 1"])


def lattice(side: int) -> str:
    """Two species diffuse on a torus and destroy each other, with a few molecules at each site."""
    lines = []
    for x, y in product(range(side), repeat=2):
        a, b = f"A{x}_{y}", f"B{x}_{y}"
        for right, up in ((1, 0), (-1, 0), (0, 1), (0, -1)):
            site = f"{(x + right) % side}_{(y + up) % side}"
            lines += [f"{a} => A{site}; {a}", f"{b} => B{site}; 0.5*{b}"]
        lines += [f"=> {a}; 0.3", f"=> {b}; 0.3", f"{a} + {b} => ; 0.1*{a}*{b}"]
        lines.append(f"{a} = 2; {b} = 2")
    return "\n".join(lines)


class EnoughError(Exception):
    """Raised from a progress report, it cancels the ensemble."""


def through_daemon(
    client: Client | Fleet, workload: Workload, backend: str = "auto", method: Any = None
) -> Simulator:
    """Loads the model. A run is timed from the client's call until it holds the statistics."""
    model = client.load(workload.content, name=workload.name)
    species = [first_species(workload.content)] if workload.is_one_species else None

    def simulate(trajectories: int, seed: int) -> Run:
        start = time.perf_counter()
        result = model.ensemble(
            until=workload.until,
            points=workload.points,
            trajectories=trajectories,
            seed=seed,
            species=species,
            inputs=workload.inputs or None,
            backend=cast(Any, backend),
            method=method,
        )
        means, sds = result.mean, result.sd
        seconds = time.perf_counter() - start
        mean, sd = (np.array([each[-1] for each in table.values()]) for table in (means, sds))
        variance = np.nan_to_num(sd) ** 2 * (trajectories - 1) / trajectories
        return Run(trajectories, seconds, result.events, mean, variance)

    return simulate
