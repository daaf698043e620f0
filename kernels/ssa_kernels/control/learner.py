"""One step's learning: it looks at the particles before they are weighed, and then concludes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ssa_kernels.control.cells import StepCells
from ssa_kernels.control.engine import PREDICTING, Engine
from ssa_kernels.control.frames import ModelCheck
from ssa_kernels.control.learning.adapting import Evidence, belief_for, evidence_of, updated
from ssa_kernels.control.learning.flags import Watch
from ssa_kernels.control.learning.memory import Belief
from ssa_kernels.control.learning.parameters import RETURN_FRAMES
from ssa_kernels.control.learning.sums import total
from ssa_kernels.control.rows import either, rows_of, table_of
from ssa_kernels.control.setup import ControlSetup
from ssa_kernels.runtime.devices.device import Zeros
from ssa_kernels.runtime.devices.workspace import Workspace
from ssa_kernels.runtime.packing import Fields, Floats
from ssa_kernels.tasks.stages import Script, in_turn

_PREDICTED, _SENSITIVITY = map(PREDICTING.dtype, ["Predicted", "Sensitivity"])
_FIRST_ROW = 2
"""Of a cloud, in the filter task's results."""
_PRODUCTS_AT_ONCE = 2**19


class Learner:
    def __init__(self, engine: Engine, step_cells: StepCells) -> None:
        self._engine, self._setup, self._step_cells = engine, engine.setup, step_cells
        learned, cells = step_cells.learned, step_cells.cells
        setup, count = engine.setup, len(cells)
        belief = belief_for(setup.adapted, learned.belief, count) if setup.adapted else None
        self.learned = learned._replace(belief=belief)
        self.fields = setup.weighing_fields
        """For the filter's task."""
        if belief:
            self.fields = self.fields | {"priors": _prior_table(setup, belief)}
        measures = len(setup.spec.measures)
        self.predicted = np.full((count, measures), np.nan, _PREDICTED)
        self._sensed = np.zeros((count, len(setup.adapted), measures), _SENSITIVITY)
        self._draws = np.full((count, len(setup.lasting_draws)), np.inf)

    def catching_up(self, cells: NDArray[np.int64]) -> Fields:
        """The factors that take those cells' particles along with the shared values."""
        if not (belief := self.learned.belief):
            return {}
        factors: dict[int, list[float]] = {}  # cells of one frame have one object
        seen = [self._step_cells.cells[index].pushes for index in cells.tolist()]
        for old in seen:
            if id(old) not in factors:
                factors[id(old)] = [now / old.get(n, now) for n, now in belief.pushes.items()]
        return {"factors": np.array([factors[id(old)] for old in seen]).T.copy()}

    def look(
        self, cells: NDArray[np.int64], readings: Floats, workspace: Workspace, part: range
    ) -> None:
        """At a piece of the stage that has moved `cells` on. `readings` cover the whole step."""
        setup, call, cells = self._setup, self._engine.call, cells[part.start : part.stop]
        results = workspace.results, workspace.stride, len(cells), setup.spec.particles
        measures = _FIRST_ROW + len(setup.columns), setup.measure_table, len(setup.measure_table)
        given = readings[cells]
        (predicted,) = call(
            "predict", given.size, *results, *measures, given, Zeros(given.shape, _PREDICTED)
        )
        self.predicted[cells] = predicted
        if belief := self.learned.belief:
            shared = self._rows(list(belief.values)), np.array(list(belief.values.values()))
            sensed = Zeros((len(cells), *self._sensed.shape[1:]), _SENSITIVITY)
            arguments = *results, *measures, predicted, *shared, len(belief.values), sensed
            (self._sensed[cells],) = call("sense", given.size * len(belief.values), *arguments)
        if count := len(setup.lasting_draws):
            rows, draws = self._rows(setup.lasting_draws), Zeros((len(cells), count), np.float64)
            (self._draws[cells],) = call(
                "count_draws", len(cells) * count, *results, rows, count, draws
            )

    def conclude(self) -> Script[ModelCheck]:
        """Also tells the step's cells what to remember."""
        setup, belief, step_cells = self._setup, self.learned.belief, self._step_cells
        is_read = np.logical_or.reduce(~np.isnan(self.predicted["surprise"]), axis=1)
        last_turns = np.array([cell.turn for cell in step_cells.cells], np.int64)
        share = _share(self.learned.turns, last_turns[is_read], step_cells.known)
        turns = self.learned.turns + int(np.count_nonzero(is_read))
        step_cells.turns = np.where(is_read, turns, last_turns).tolist()
        step_cells.biases = biases = [cell.biases for cell in step_cells.cells]
        step_cells.pushes = belief.pushes if belief else {}
        if is_read.any():
            own = rows_of(self._watch(share, biases))
            step_cells.biases = either(is_read, own, biases)
        if belief and is_read.any():
            belief = updated(setup.adapted, belief, (yield from self._evidence(belief)), share)
        # Its inertia goes by the number of cells that are first read.
        kept = belief if turns else None
        step_cells.learned = self.learned._replace(turns=turns, belief=kept)
        return ModelCheck(
            tuple(setup.spec.measures),
            self.predicted["mean"],
            self.predicted["sd"],
            self.predicted["surprise"],
            tuple(self.learned.flags),
            tuple(zip(belief.values, belief.values.values(), belief.spreads, strict=True))
            if belief
            else (),
        )

    def _watch(self, share: float, biases: Sequence[bytes]) -> Floats:
        """Returns the cells' own biases, as [cell, measure]."""
        measures, watch = self._setup.spec.measures, Watch(self.learned, share)
        own = table_of(biases, bytes(8 * len(measures))).copy()
        for index, (name, measure) in enumerate(measures.items()):
            surprises = self.predicted["surprise"][:, index]
            own[:, index] = watch.surprises(name, surprises, own[:, index], measure.outliers)
        for name, counts in zip(self._setup.lasting_draws, self._draws.T, strict=True):
            watch.draws(name, counts)
        self._watch_samples(watch)
        self.learned = watch.learned()
        return own

    def _watch_samples(self, watch: Watch) -> None:
        """Only cultures have any."""

    def _evidence(self, belief: Belief) -> Script[Evidence]:
        variances, parts = np.square(belief.spreads), list[Evidence]()

        def add(part: slice) -> None:
            predicted, sensed = self.predicted[part], self._sensed[part].swapaxes(1, 2)
            is_used = np.isfinite(predicted["surprise"]) & np.isfinite(predicted["sd"])
            predicted, sensed = predicted[is_used], sensed[is_used]
            slopes = sensed["covariance"] / variances / predicted["sd"][:, None]
            parts.append(evidence_of(slopes, sensed["offset"], predicted["surprise"]))

        size = max(1, _PRODUCTS_AT_ONCE // (self._sensed[0].size * len(variances)))
        yield from in_turn(add, len(self._sensed), size)
        return Evidence(*(total(np.array(each)) for each in zip(*parts, strict=True)))

    def _rows(self, names: Sequence[str]) -> NDArray[np.int64]:
        return np.array([_FIRST_ROW + self._setup.columns.index(name) for name in names], np.int64)


def _prior_table(setup: ControlSetup, belief: Belief) -> NDArray[Any]:
    table, period = setup.prior_table.copy(), setup.period
    for place, (name, spread) in enumerate(zip(belief.values, belief.spreads, strict=True)):
        row = table[setup.program.slot_named(name)]
        row["adapted"], row["first"], row["spread"] = place + 1, belief.values[name], spread
        if name not in setup.spec.wander:
            step = spread * math.sqrt(2 / (RETURN_FRAMES * (period or 1.0)))
            row["wander" if period else "wander_a_frame"] = step
    return table


def _share(turns: int, last_turns: NDArray[np.int64], known: int) -> float:
    """Of the cells that are being read. The others have each had a turn since these had theirs."""
    latest = int(last_turns.max(initial=0))
    others = max(0, turns - latest) if latest else min(known, turns)
    return len(last_turns) / max(1, len(last_turns) + others)
