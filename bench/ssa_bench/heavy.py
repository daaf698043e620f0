"""Calls that strain a daemon's memory and its interpreter, each at a size of the caller's."""

from __future__ import annotations

import itertools
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from ssa_bench.control.cells import CCASR
from ssa_bench.control.scenarios import shipped_spec
from ssa_client import Client, Experiment, LimitError

_BATCH_CELLS = 1000
_LEAST_SEARCH = "[search]\nplans = 4\ntrajectories = 2\nrounds = 1\nforecast_trajectories = 2\n"
_serial = itertools.count()


def wide_quantiles(client: Client, times: int) -> None:
    """Each of 3,900 trajectories has a count of its own at every time, so no tally merges."""
    counts = np.arange(3900)
    client.load("gene").ensemble(
        until=0.001,
        points=times,
        quantiles=[0.5],
        trajectories=len(counts),
        per_trajectory={"P": counts},
        seed=1,
    )


def summary(client: Client, values: int) -> None:
    rates, points = np.linspace(1, 2, 100), max(2, values // 200)  # of two species
    client.load("gene").ensemble(
        until=1, points=points, sweep={"k_p": rates}, trajectories=8, seed=1
    )


def sweep(client: Client, scenarios: int) -> None:
    rates = np.linspace(1, 2, scenarios)
    client.load("gene").ensemble(until=1, points=2, sweep={"k_p": rates}, trajectories=8, seed=1)


def histogram(client: Client, bins: int) -> None:
    edges = {"P": np.arange(bins)}
    client.load("gene").ensemble(until=1, points=1000, histograms=edges, trajectories=64, seed=1)


def raw(client: Client, trajectories: int) -> None:
    client.load("gene").ensemble(until=1, raw=True, trajectories=trajectories, seed=1)


def large_request(client: Client, trajectories: int) -> None:
    starts = {"P": np.arange(trajectories) % 100}
    client.load("gene").ensemble(
        until=0.001, points=2, per_trajectory=starts, trajectories=trajectories, seed=1
    )


def new_model(client: Client, reactions: int) -> None:
    """A ring whose length this process has not used before, so that no cache has it."""
    size = reactions + next(_serial)
    lines = itertools.chain(
        ["begin parameters", "1 k 1", "end parameters", "begin species"],
        (f"{n} S{n}() 1" for n in range(1, size + 1)),
        ["end species", "begin reactions"],
        (f"{n} {n} {n % size + 1} k" for n in range(1, size + 1)),
        ["end reactions"],
    )
    client.unload(client.load("\n".join(lines).encode()))


@dataclass
class Crowd:
    """An experiment of many `ccasr` cells, with frames so close that simulating costs little."""

    run: Experiment
    cells: int = 0
    _frames: itertools.count[int] = field(default_factory=itertools.count)

    @classmethod
    def open(cls, client: Client, particles: int) -> Crowd:
        spec = shipped_spec(CCASR).replace("particles = 512", f"particles = {particles}")
        return cls(client.experiment("crowd", (spec + _LEAST_SEARCH).encode(), seed=1))

    def grow(self, most: int) -> None:
        """To that many cells, or to the last one that the daemon admits."""
        batch = _BATCH_CELLS
        while batch := min(batch, most - self.cells):
            try:
                self.step(range(self.cells, self.cells + batch))
                self.cells += batch
            except LimitError:
                batch //= 2

    def step(self, cells: range, target: float | None = None) -> None:
        frame, measured = next(self._frames), {"gfp": np.full(len(cells), 100.0)}
        self.run.step(key=frame, time=frame / 1000, cells=cells, measured=measured, target=target)

    def snapshot(self) -> None:
        self.run.close()

    def resume(self) -> None:
        self.step(range(1))

    def export(self) -> None:
        """The calls of an export. Without its formatting, they come closer together."""
        deque(self.run.log(), maxlen=0)
