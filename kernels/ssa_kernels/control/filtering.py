"""A bootstrap particle filter for each cell of a step, and its ways back from a collapse."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ssa_kernels.control.clouds import Cloud
from ssa_kernels.control.frames import Estimate, FilterStatus, Frame
from ssa_kernels.control.recovery import review
from ssa_kernels.control.roster import Roster
from ssa_kernels.control.stages import Effort, Engine, Script, Stage, in_turn, parts, side_by_side
from ssa_kernels.errors import SimulationError
from ssa_kernels.runtime.devices.device import Zeros
from ssa_kernels.runtime.devices.workspace import Workspace
from ssa_kernels.runtime.packing import Table, doubles, integers
from ssa_kernels.runtime.trajectory.failures import Failure, explain

Indices = NDArray[np.int64]

_FILTER, _SCATTER = 0, 1
"""`Mode` in filter.h."""
_FIRST_STAGE, _SECOND_STAGE, _SCATTER_STAGE = 0, 1, 2


class _Verdict(IntEnum):
    """As in clouds.h."""

    WEIGHED = 0
    COLLAPSED = 1
    ALL_FAILED = 2


class Filter:
    def __init__(self, engine: Engine, effort: Effort, roster: Roster, frame: Frame) -> None:
        self._engine = engine
        self._effort = effort
        self._roster = roster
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
        self._addresses = np.zeros(count, np.int64)
        self._outcomes = np.zeros((count, 3))
        self._verdicts = self._outcomes[:, 0]
        self._failure: Failure | None = None

    def run(self) -> Script[Estimate]:
        cells, setup = self._roster.cells, self._engine.setup
        everyone = np.arange(len(cells))
        yield from in_turn(self._take_clouds, len(cells), self._roster.cells_at_once)
        yield from self._weigh(everyone, None, _FIRST_STAGE, self._is_read)
        failed = np.flatnonzero(self._verdicts == _Verdict.ALL_FAILED)
        for index in failed.tolist():
            cells[index] = cells[index]._replace(cloud=None, doubts=())
        yield from self._weigh(failed, [None] * len(cells), _SECOND_STAGE, self._is_read)

        _, increments, effective_sizes = self._outcomes.T.copy()
        collapsed = np.flatnonzero(self._verdicts == _Verdict.COLLAPSED)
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
        status[[*failed.tolist(), *self._roster.restarted]] = FilterStatus.RESTARTED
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
        self.clouds += [self._engine.pool.take() for _ in range(part.start, part.stop)]
        self._addresses[part] = [cloud.address for cloud in self.clouds[part]]

    def _find_unexplained(self, collapsed: Indices) -> Script[None]:
        """The readings that are too far from every particle, or all if only together they are."""
        engine, setup = self._engine, self._engine.setup
        particles, measures = setup.spec.particles, len(setup.spec.measures)

        def find(part: slice) -> None:
            cells = collapsed[part]
            signals = self._addresses[cells] + 8 * particles * len(setup.columns)
            given = signals, len(cells), particles, setup.measure_table, measures
            found = Zeros((len(cells), measures), np.int64)
            (is_far,) = engine.call(
                "find_unexplained", len(cells) * measures, *given, self._readings[cells], found
            )
            is_any_far = is_far.any(axis=1, keepdims=True)
            self._is_unexplained[cells] = np.where(is_any_far, is_far, self._is_read[cells])

        yield from side_by_side(find, len(collapsed), engine.at_once(4 * particles * measures))

    def _weigh_the_rest(self, collapsed: Indices, increments: NDArray[np.float64]) -> Script[None]:
        """A glitch in one channel costs neither the other channels nor the likelihood."""
        is_used = self._is_read & ~self._is_unexplained
        others = collapsed[is_used[collapsed].any(axis=1)]
        yield from self._weigh(others, self.clouds, _SECOND_STAGE, is_used)
        increments[others] = self._outcomes[others, 1]
        unweighed = self._verdicts == _Verdict.COLLAPSED
        increments[unweighed] = 0.0
        self._is_unexplained[unweighed] = self._is_read[unweighed]

    def _recover(self) -> Script[list[int]]:
        """Updates the cells' doubts, and moves clouds to the readings that are now believed."""
        cells, setup = self._roster.cells, self._engine.setup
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

        yield from in_turn(review_cells, len(troubled), self._roster.cells_at_once)
        recovered: list[int] = []
        for believed, indices in lost.items():
            is_used = self._is_read & ~self._is_unexplained
            is_used[:, believed] = True
            chosen, channels = np.array(indices), setup.channels_changing(believed)
            yield from self._weigh(chosen, self.clouds, _SCATTER_STAGE, is_used, channels)
            yield from self._describe(chosen)
            for index in chosen[self._verdicts[chosen] == _Verdict.WEIGHED].tolist():
                doubts = tuple(each for each in cells[index].doubts if each[0] not in believed)
                cells[index] = cells[index]._replace(doubts=doubts)
                recovered.append(index)
        return recovered

    def _weigh(
        self,
        chosen: Indices,
        sources: Sequence[Cloud | None] | None,
        number: int,
        is_used: NDArray[np.bool_],
        channels: Sequence[int] = (),
    ) -> Script[None]:
        """`sources` and `is_used` cover all the step's cells. See `Roster.task_fields`."""
        engine, setup = self._engine, self._engine.setup
        is_scatter = number == _SCATTER_STAGE
        for block in parts(len(chosen), engine.block_cells):
            cells = chosen[block]
            fields: dict[str, float | Table] = {
                "mode": _SCATTER if is_scatter else _FILTER,
                "stage": number,
                "times": doubles([self._frame.time]),
                "readings": doubles(np.where(is_used[cells], self._readings[cells], np.nan)),
                "measured_channels": integers(channels),
                **(yield from self._roster.task_fields(cells.tolist(), sources)),
            }
            stage = Stage(
                engine, self._effort, len(cells), setup.spec.particles, 2 + setup.cloud_rows, fields
            )
            tolerates_outliers = self._tolerates_outliers and not is_scatter
            yield from stage.run(partial(self._resample, cells, tolerates_outliers))
            self._failure = stage.failure
            if number != _FIRST_STAGE and (self._verdicts[cells] == _Verdict.ALL_FAILED).any():
                raise self._hopeless()

    def _resample(
        self, block: Indices, tolerates_outliers: bool, workspace: Workspace, part: range
    ) -> None:
        cells, setup = block[part.start : part.stop], self._engine.setup
        (self._outcomes[cells],) = self._engine.call(
            "resample",
            len(cells),
            workspace.results,
            workspace.stride,
            len(cells),
            setup.spec.particles,
            setup.cloud_rows,
            self._roster.keys[cells],
            self._addresses[cells],
            int(tolerates_outliers),
            Zeros((len(cells), 3), np.float64),
        )

    def _describe(self, chosen: Indices) -> Script[None]:
        engine, setup = self._engine, self._engine.setup
        particles = setup.spec.particles

        def describe(part: slice) -> None:
            places, rows = np.divmod(np.arange(part.start, part.stop), setup.cloud_rows)
            cells = chosen[places]
            addresses = self._addresses[cells] + 8 * particles * rows
            self.described[cells, rows] = engine.describe(addresses, particles)

        size = max(1, engine.piece_values // particles)
        yield from side_by_side(describe, len(chosen) * setup.cloud_rows, size)

    def _hopeless(self) -> Exception:
        setup = self._engine.setup
        if self._failure is None:
            return SimulationError(
                "a measure's expression is not finite for any particle of the priors"
            )
        return explain(
            self._failure, setup.program, (), "every particle of the priors", setup.spec.max_events
        )
