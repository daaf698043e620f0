"""The policy above the plain filter: it sets glitches aside, and recovers from a collapse."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ssa_kernels.control.cells import StepCells
from ssa_kernels.control.clouds import Cloud
from ssa_kernels.control.engine import RECOVERY, Engine
from ssa_kernels.control.frames import Estimate, FilterStatus, Frame
from ssa_kernels.control.learner import Learner
from ssa_kernels.control.recovery import review
from ssa_kernels.errors import SimulationError
from ssa_kernels.runtime.devices.device import Zeros
from ssa_kernels.runtime.packing import Fields
from ssa_kernels.runtime.slicing import spans
from ssa_kernels.runtime.trajectory.failures import Failure, explain
from ssa_kernels.tasks.filter import FILTER, RESAMPLED, filter_step
from ssa_kernels.tasks.stages import Effort, Script, Stage, in_turn, side_by_side

Indices = NDArray[np.int64]

_COLLAPSE = RECOVERY.constant("COLLAPSE")
_FIRST_STAGE, _SECOND_STAGE, _SCATTER_STAGE = 0, 1, 2


class Filter:
    def __init__(self, engine: Engine, effort: Effort, step_cells: StepCells, frame: Frame) -> None:
        self._engine = engine
        self._effort = effort
        self._step_cells = step_cells
        self._frame = frame
        setup, count = engine.setup, len(frame.cells)
        missing = np.full(count, np.nan)
        self._readings = np.column_stack(
            [frame.measured.get(name, missing) for name in setup.spec.measures]
        )
        self._is_read = ~np.isnan(self._readings)
        self._is_unexplained = np.zeros_like(self._is_read)
        # Only if every measure has outliers does the likelihood cope with any reading.
        self._tolerates_outliers = all(each.outliers for each in setup.spec.measures.values())
        self.clouds: list[Cloud] = []
        self.described = np.zeros((count, setup.cloud_rows, 2 + len(setup.spec.quantiles)))
        """[cell, row of the cloud, mean and sd and quantiles]"""
        self.addresses = np.zeros(count, np.int64)
        """Of `clouds`."""
        self._outcomes = np.zeros(count, RESAMPLED)
        self._misfits = self._outcomes["least_misfit"]
        """Infinite where every particle failed."""
        self.learner = Learner(engine, step_cells)

    def run(self) -> Script[Estimate]:
        cells, setup = self._step_cells.cells, self._engine.setup
        everyone = np.arange(len(cells))
        yield from in_turn(self._take_clouds, len(cells), self._step_cells.cells_at_once)
        yield from self._weigh(everyone, None, _FIRST_STAGE, self._is_read)
        failed = np.flatnonzero(np.isinf(self._misfits))
        for index in failed.tolist():
            cells[index] = cells[index]._replace(cloud=None, doubts=())
        yield from self._weigh(failed, np.zeros_like(everyone), _SECOND_STAGE, self._is_read)

        first = self._outcomes.copy()
        increments, effective_sizes = first["log_likelihood"], first["effective_size"]
        collapsed = np.flatnonzero(self._misfits > _COLLAPSE)
        set_aside = np.array([cell.readings_set_aside for cell in cells], np.int64)
        if collapsed.size:
            yield from self._find_unexplained(collapsed)
            if not self._tolerates_outliers:
                yield from self._weigh_the_rest(collapsed, increments)
                set_aside += self._is_unexplained.sum(axis=1)
        yield from self._describe(everyone)
        recovered = yield from self._recover()

        status = np.full(len(cells), FilterStatus.TRACKING, np.int64)
        status[collapsed] = FilterStatus.COLLAPSED
        status[recovered] = FilterStatus.RECOVERED
        status[[*failed.tolist(), *self._step_cells.restarted]] = FilterStatus.RESTARTED
        described = self.described[:, setup.estimate_rows]
        return Estimate(
            setup.estimate_names,
            described[..., 0],
            described[..., 1],
            described[..., 2:],
            effective_sizes,
            np.array([cell.log_likelihood for cell in cells]) + increments,
            status,
            set_aside if set_aside.any() else None,
        )

    def _take_clouds(self, part: slice) -> None:
        self.clouds += self._engine.pool.take(part.stop - part.start)
        self.addresses[part] = [cloud.address for cloud in self.clouds[part]]

    def _find_unexplained(self, collapsed: Indices) -> Script[None]:
        """The readings that are too far from every particle, or all if only together they are."""
        engine, setup = self._engine, self._engine.setup
        particles, measures = setup.spec.particles, len(setup.spec.measures)

        def find(part: slice) -> None:
            cells = collapsed[part]
            signals = self.addresses[cells] + 8 * particles * len(setup.columns)
            given = signals, len(cells), particles, setup.measure_table, measures
            found = Zeros((len(cells), measures), np.int64)
            arguments = *given, self._readings[cells], found
            (is_far,) = engine.recovery.module.call(
                "find_unexplained", len(cells) * measures, arguments
            )
            is_any_far = is_far.any(axis=1, keepdims=True)
            self._is_unexplained[cells] = np.where(is_any_far, is_far, self._is_read[cells])

        yield from side_by_side(find, len(collapsed), engine.at_once(4 * particles * measures))

    def _weigh_the_rest(self, collapsed: Indices, increments: NDArray[np.float64]) -> Script[None]:
        """A glitch in one channel costs neither the other channels nor the likelihood."""
        is_used = self._is_read & ~self._is_unexplained
        others = collapsed[is_used[collapsed].any(axis=1)]
        yield from self._weigh(others, self.addresses, _SECOND_STAGE, is_used)
        increments[others] = self._outcomes["log_likelihood"][others]
        unweighed = self._misfits > _COLLAPSE
        increments[unweighed] = 0.0
        self._is_unexplained[unweighed] = self._is_read[unweighed]

    def _recover(self) -> Script[list[int]]:
        """Updates the cells' doubts, and moves clouds to the readings that are now believed."""
        cells, setup = self._step_cells.cells, self._engine.setup
        measures = list(setup.spec.measures.values())
        is_troubled = np.logical_or.reduce(self._is_unexplained, axis=1).tolist()
        troubled = [index for index, cell in enumerate(cells) if cell.doubts or is_troubled[index]]
        lost: dict[tuple[int, ...], list[int]] = {}

        def review_cells(part: slice) -> None:
            for index in troubled[part]:
                believed, doubts = review(
                    measures,
                    cells[index],
                    self._frame.time,
                    self._readings[index].tolist(),
                    self.described[index, setup.measured_rows, 0].tolist(),
                    self._is_unexplained[index].tolist(),
                )
                cells[index] = cells[index]._replace(doubts=doubts)
                if believed:
                    lost.setdefault(believed, []).append(index)

        yield from in_turn(review_cells, len(troubled), self._step_cells.cells_at_once)
        recovered: list[int] = []
        for believed, indices in lost.items():
            is_used = self._is_read & ~self._is_unexplained
            is_used[:, believed] = True
            chosen, channels = np.array(indices), setup.channels_changing(believed)
            yield from self._weigh(chosen, self.addresses, _SCATTER_STAGE, is_used, channels)
            yield from self._describe(chosen)
            for index in chosen[self._misfits[chosen] <= _COLLAPSE].tolist():
                doubts = tuple(each for each in cells[index].doubts if each[0] not in believed)
                cells[index] = cells[index]._replace(doubts=doubts)
                recovered.append(index)
        return recovered

    def _weigh(
        self,
        chosen: Indices,
        sources: Indices | None,
        number: int,
        is_used: NDArray[np.bool_],
        channels: Sequence[int] = (),
    ) -> Script[None]:
        """`sources` and `is_used` cover all the step's cells. See `StepCells.task_fields`."""
        engine, setup = self._engine, self._engine.setup
        header, resident, gate, fields = FILTER, engine.filter, math.inf, Fields()
        if number == _SCATTER_STAGE:
            header, resident, fields = RECOVERY, engine.recovery, {"measured_channels": channels}
        if header is RECOVERY or not self._tolerates_outliers:
            gate = _COLLAPSE
        for block in spans(len(chosen), engine.block_cells):
            cells, look = chosen[block], None
            if number == _FIRST_STAGE:
                fields = self.learner.catching_up(cells)
                look = partial(self.learner.look, cells, self._readings)
            task = header.struct("Task").pack(
                stage=number,
                times=[self._frame.time],
                readings=np.where(is_used[cells], self._readings[cells], np.nan),
                **self.learner.fields,
                **fields,
                **(yield from self._step_cells.task_fields(cells, sources)),
            )
            sizes = len(cells), setup.spec.particles, 2 + setup.cloud_rows
            stage = Stage(engine, self._effort, resident, task, *sizes)
            into = self._step_cells.keys[cells], self.addresses[cells]
            self._outcomes[cells] = yield from filter_step(stage, *into, gate, look)
            if number != _FIRST_STAGE and np.isinf(self._misfits[cells]).any():
                raise self._hopeless(stage.failure)

    def _describe(self, chosen: Indices) -> Script[None]:
        engine, setup = self._engine, self._engine.setup
        particles, count = setup.spec.particles, len(setup.described_rows)

        def describe(part: slice) -> None:
            places, rows = np.divmod(np.arange(part.start, part.stop), count)
            cells, rows = chosen[places], setup.described_rows[rows]
            addresses = self.addresses[cells] + 8 * particles * rows
            self.described[cells, rows] = np.hstack(engine.describe(addresses, particles))

        size = max(1, engine.sizes.piece_values // particles)
        yield from side_by_side(describe, len(chosen) * count, size)

    def _hopeless(self, failure: Failure | None) -> Exception:
        setup = self._engine.setup
        if failure is None:
            return SimulationError(
                "a measure's expression is not finite for any particle of the priors"
            )
        return explain(
            failure, setup.program, (), "every particle of the priors", setup.spec.max_events
        )
