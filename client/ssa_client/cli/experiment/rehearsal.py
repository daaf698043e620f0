"""Runs simulated cells under the daemon's control, and again under bang-bang control."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from ssa_client import Decision, Experiment, ExperimentSpec, Model
from ssa_client._records import Array
from ssa_client.cli.experiment.simulated_cells import SimulatedCells

Target = Callable[[Array], Array]
"""From times to [cell, time]."""


@dataclass
class Arm:
    """One controller's run. Its lists have an array of the cells for each step."""

    title: str
    cells: SimulatedCells
    signals: list[Array] = field(default_factory=list)
    actions: list[Mapping[str, Array]] = field(default_factory=list)

    def act(self, actions: Mapping[str, Array], until: float) -> None:
        self.signals.append(self.cells.signal)
        self.actions.append(actions)
        self.cells.command(actions)
        self.cells.run_until(until)


class Rehearsal:
    def __init__(
        self, experiment: Experiment, model: Model, cells: int, target: Target, settling: float
    ) -> None:
        spec, seed = experiment.spec, experiment.info.seed
        assert spec.period and spec.horizon
        self.spec = spec
        self.period = spec.period
        self.target = target
        self.settling = settling
        """Errors count from this time on."""
        self.arms = [
            Arm(title, SimulatedCells(model, spec, cells, seed))
            for title in ("Model-predictive control", "Bang-bang")
        ]
        self.times: list[float] = []
        self._experiment = experiment
        self._ahead = spec.period * np.arange(1.0, spec.horizon + 1)
        self._extremes = _lowering_and_raising(model, spec, self._ahead[-1], seed)

    def step(self, budget: float | None) -> Decision:
        predictive, bang_bang = self.arms
        number = len(self.times)
        now, until = number * self.period, (number + 1) * self.period
        self.times.append(now)
        wanted = self.target(now + self._ahead)
        decision = self._experiment.step(
            key=number,
            time=now,
            cells=range(len(wanted)),
            measured=predictive.cells.read(),
            target=wanted,
            budget=budget,
        )
        predictive.act(decision.action, until)

        shortfall = wanted[:, 0] - bang_bang.cells.read().get(
            self.spec.track, bang_bang.cells.signal
        )
        pooled = np.full_like(shortfall, shortfall.mean())
        actions = {
            name: np.where((pooled if self.spec.inputs[name].shared else shortfall) > 0, up, down)
            for name, (down, up) in self._extremes.items()
        }
        bang_bang.act(actions, until)
        return decision

    def score(self, arm: Arm) -> str:
        times = np.array(self.times)
        errors = (np.array(arm.signals).T - self.target(times))[:, times >= self.settling]
        text = f"RMS error {np.sqrt(np.mean(errors**2)):.3g}"
        if self.spec.band:
            text = f"{np.mean(np.abs(errors) <= self.spec.band):.0%} in the band, {text}"
        return text


def _lowering_and_raising(
    model: Model, spec: ExperimentSpec, duration: float, seed: int
) -> dict[str, tuple[float, float]]:
    """Tries each input's two ends on the same cells, to learn which way it pushes."""
    extremes = {}
    for name in spec.decided_inputs:
        settings = spec.inputs[name]
        values = settings.choices or settings.range
        signals = []
        for value in (min(values), max(values)):
            cells = SimulatedCells(model, spec, 256, seed)
            cells.command({name: np.full(len(cells.signal), value)})
            cells.run_until(settings.delay + duration)
            signals.append((cells.signal.mean(), value))
        extremes[name] = (min(signals)[1], max(signals)[1])
    return extremes
