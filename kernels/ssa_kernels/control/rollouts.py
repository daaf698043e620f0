"""Tries plans on the cells' particles, stage by stage, while the time or the logged work lasts."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ssa_kernels.control.cells import StepCells
from ssa_kernels.control.chambers import Flags
from ssa_kernels.control.engine import Engine
from ssa_kernels.control.frames import Frame, Work
from ssa_kernels.control.limiter import Limiter
from ssa_kernels.control.objective import targets_of
from ssa_kernels.runtime.devices.device import Buffer
from ssa_kernels.runtime.devices.workspace import Workspace
from ssa_kernels.runtime.packing import Fields, Floats
from ssa_kernels.runtime.slicing import spans
from ssa_kernels.tasks.plan import MOVE, PLAN
from ssa_kernels.tasks.stages import PAUSE, Effort, Script, Stage, in_turn

_TASK = PLAN.struct("Task")
_FORECAST_STAGE, _FIRST_STAGE = 3, 4
_CAUTION = 1.2
_NUDGE = 0.05


class OutOfStagesError(Exception):
    """The search must end with the best plans so far."""


class Strides(NamedTuple):
    """In values. A cell's is 0 if all have the same candidates."""

    cell_stride: int
    candidate_stride: int
    value_stride: int


@dataclass(frozen=True)
class Candidates:
    """On the device. Each has a value for each varied lever and each period of the horizon."""

    address: Callable[[slice], int]
    """Of those of a block's first cell. The next block's may take their place."""
    count: int
    varied: Sequence[int]
    strides: Strides

    @classmethod
    def held_in(
        cls, buffer: Buffer, shape: tuple[int, int, int], varied: Sequence[int]
    ) -> Candidates:
        """`shape` is the groups, their candidates, and a candidate's values."""
        groups, count, size = shape
        stride = count * size * (groups > 1)
        strides = Strides(stride, size, 1)
        return cls(lambda block: buffer.address + 8 * block.start * stride, count, varied, strides)


@dataclass(frozen=True)
class Entrants:
    """Of a race's candidates, on the device. Without an address, the first so many."""

    count: int
    address: int = 0
    """[group, candidate]"""
    group_of: int = 0
    """[cell]"""


class Allowance(NamedTuple):
    until: float = math.inf
    stages: float = math.inf
    work: Work | None = None


class Rollouts:
    def __init__(
        self,
        engine: Engine,
        effort: Effort,
        step_cells: StepCells,
        frame: Frame,
        clouds: NDArray[np.int64],
        allowance: Allowance,
    ) -> None:
        setup = engine.setup
        self.engine = engine
        self.cells = len(clouds)
        self.chambers = step_cells.chambers
        self.limiter = Limiter(engine, step_cells, frame.time)
        self.outputs = len(setup.tracked) * setup.horizon
        """Each tracked signal at each period."""
        self.stages = 0
        """Those completed."""
        self._effort = effort
        self._allowance = allowance
        self._nudge = 0.0 if frame.plans else _NUDGE  # costs that are reported never have it
        self._step_cells = step_cells
        self._clouds = clouds
        self.plans = np.empty((self.cells, len(setup.levers), setup.horizon))
        """[cell, lever, horizon]: the best so far."""
        self.incumbents = engine.device.allocate(self.plans.nbytes)
        """The same on the device, where a search keeps them until `fetch_plans`."""
        self.failing = engine.device.allocate(8 * self.cells)
        self.previous = engine.device.allocate(8 * self.cells * len(setup.levers))
        targets = targets_of(frame, setup.tracked, setup.horizon)
        is_wanted = ~np.isnan(targets)
        shares = setup.signal_weights[:, None] / np.maximum(is_wanted.sum(2, keepdims=True), 1)
        wishes = np.stack([np.where(is_wanted, targets, 0.0), is_wanted * shares], 3)
        copies = self.cells // len(targets)
        self.is_wanted = is_wanted.repeat(copies, axis=0)
        """[cell, signal, horizon]"""
        self.wishes = engine.device.upload(wishes.tobytes() * copies)
        self.has_wish: Flags = is_wanted.any(axis=(1, 2)).repeat(copies)
        self.is_failing = np.zeros(self.cells, bool)
        """The cells whose costs could rank no plan in the latest stage."""
        moves = [
            MOVE.row(
                time=frame.time + period * setup.period + lever.delay, lever=index, period=period
            )
            for index, lever in enumerate(setup.levers.values())
            for period in range(setup.acting_periods(lever))
        ]
        times = frame.time + setup.period * np.arange(1, setup.horizon + 1)
        self._fields = setup.plan_fields | _TASK.arrays(
            times=times, moves=[*sorted(moves), MOVE.row(time=math.inf)]
        )
        self._fields |= {"is_pooled": setup.pools_trajectories, "period": setup.period}
        self._fields |= engine.sprint_fields
        self._blocks: list[tuple[slice, Fields]] = []

    def prepare(self) -> Script[None]:
        step_cells, previous = self._step_cells, np.zeros(self.plans.shape[:2])

        def recall(part: slice) -> None:
            self.plans[part] = step_cells.remaining_plans(part, then_safe=False)
            if self._fields["has_penalties"]:
                previous[part] = step_cells.latest_values(part)

        yield from in_turn(recall, self.cells, step_cells.cells_at_once)
        self._write(previous, self.previous)
        yield from self.limiter.prepare()
        for block in spans(self.cells, self.engine.block_cells):
            cells = np.arange(block.start, block.stop)
            tables = yield from step_cells.task_fields(cells, self._clouds, planning=True)
            addresses = {
                "previous": self.previous.address + previous[: block.start].nbytes,
                "incumbents": self.incumbents.address + self.plans[: block.start].nbytes,
                "wishes": self.wishes.address + 16 * self.outputs * block.start,
            }
            self._blocks.append((block, _TASK.arrays(**tables) | addresses))
            if block.stop < self.cells:
                yield PAUSE

    def send_plans(self) -> None:
        self._write(self.plans, self.incumbents)

    def fetch_plans(self) -> None:
        """With `is_failing`."""
        self.plans[:] = self.read(self.incumbents, *self.plans.shape)
        if self.stages:
            self.is_failing = self.read(self.failing, self.cells) > 0

    def read(self, buffer: Buffer, *shape: int) -> Floats:
        return self.engine.device.read(buffer, 0, math.prod(shape)).reshape(shape)

    def _write(self, values: Floats, buffer: Buffer) -> None:
        self.engine.start("copy_values", values.size, values, values.size, buffer.address)

    @property
    def stage_number(self) -> int:
        """Of the next stage, which keys its random numbers."""
        return _FIRST_STAGE + self.stages

    def check_allowance(self, rollouts_per_cell: int) -> None:
        """Keeps back the time for a forecast, except that a first stage is always tried."""
        until, stages, work = self._allowance
        rollouts = self.cells * (
            rollouts_per_cell + self.engine.setup.spec.search.forecast_trajectories
        )
        expected = _CAUTION * rollouts * self.engine.seconds_per_rollout if self.stages else 0
        if self.stages >= (work.stages if work else stages) or time.monotonic() + expected >= until:
            raise OutOfStagesError

    def costs(
        self, candidates: Candidates, entrants: Entrants, length: int, sums: Buffer
    ) -> Script[None]:
        """Into [cell, candidate, sum and sum of squares]. Those of named entrants grow."""
        count, nudge = entrants.count, self._nudge

        def collect(block: slice, address: int, workspace: Workspace, part: range) -> None:
            places = range(block.start * count, block.stop * count)[part.start : part.stop]
            self._sum_costs(workspace, places, entrants, candidates.count, length, nudge, sums)

        yield from self._search_stage(candidates, entrants, length, collect, is_probe=False)

    def probe(
        self, candidates: Candidates, collect: Callable[[Workspace, slice, int], None]
    ) -> Script[None]:
        """One trajectory for each candidate, with its signals.

        `collect` gets some of the cells, and the address of the first one's candidates.
        """
        count, stride = candidates.count, candidates.strides.cell_stride

        def collect_cells(block: slice, address: int, workspace: Workspace, part: range) -> None:
            first, end = part.start // count, part.stop // count
            cells = slice(block.start + first, block.start + end)
            collect(workspace, cells, address + 8 * first * stride)

        yield from self._search_stage(candidates, Entrants(count), 1, collect_cells, is_probe=True)

    def forecast(self) -> Script[tuple[Floats, Floats] | None]:
        """The best plans' cost sums and quantiles, from trajectories that did not choose them."""
        if self._allowance.work and not self._allowance.work.forecast:
            return None
        setup = self.engine.setup
        length, outputs = setup.spec.search.forecast_trajectories, self.outputs
        self.send_plans()
        buffer, only = self.engine.device.allocate(16 * self.cells), Entrants(1)
        quantiles = np.empty((self.cells, outputs, len(setup.spec.quantiles)))

        def collect(block: slice, workspace: Workspace, part: range) -> None:
            cells = slice(block.start + part.start, block.start + part.stop)
            self._sum_costs(workspace, range(cells.start, cells.stop), only, 1, length, 0.0, buffer)
            rows = workspace.results + 8 * workspace.stride * np.arange(1, outputs + 1)
            starts = rows + 8 * length * np.arange(len(part))[:, None]
            moments, quantiles[cells] = self.engine.describe(starts, length)
            if setup.pools_trajectories:
                errors = _normal_quantiles(setup.spec.quantiles) / math.sqrt(length)
                quantiles[cells] = moments[..., :1] + moments[..., 1:] * errors

        fields = {"stage": _FORECAST_STAGE, "draws": length, "keeps_signals": True}
        for block, tables in self._blocks:
            stage = self._stage(block, (), only, length, 1 + outputs, {**fields, **tables})
            if not (yield from stage.run(partial(collect, block))):
                return None
        sums = self.read(buffer, self.cells, 2)
        quantiles[np.isinf(sums[:, 0])] = np.nan
        return sums, quantiles

    def _search_stage(
        self,
        candidates: Candidates,
        entrants: Entrants,
        length: int,
        collect: Callable[[slice, int, Workspace, range], None],
        *,
        is_probe: bool,
    ) -> Script[None]:
        engine, count = self.engine, entrants.count
        keeps_signals = is_probe or engine.setup.pools_trajectories
        rows = 1 + self.outputs * keeps_signals
        began = time.monotonic()
        for block, tables in self._blocks:
            address = candidates.address(block)
            fields: Fields = {
                "stage": self.stage_number,
                "candidates": address,
                "width": candidates.count,
                **candidates.strides._asdict(),
                "draws": count if is_probe else length,
                "keeps_signals": keeps_signals,
                "nudge": self._nudge,
                **tables,
            }
            stage = self._stage(block, candidates.varied, entrants, length, rows, fields)
            together = count if is_probe else 1
            if not (yield from stage.run(partial(collect, block, address), together)):
                raise OutOfStagesError
        engine.seconds_per_rollout = (time.monotonic() - began) / (self.cells * count * length)
        self.stages += 1

    def _stage(
        self,
        block: slice,
        varied: Sequence[int],
        entrants: Entrants,
        length: int,
        rows: int,
        more: Fields,
    ) -> Stage:
        fields: Fields = {
            **self._fields,
            **self.engine.lever_table(tuple(varied)),
            "entrants": entrants.address,
            "group_of": entrants.group_of + 8 * block.start,
            "entrants_per_cell": entrants.count,
            **more,
        }
        task, sizes = (
            _TASK.pack(**fields),
            ((block.stop - block.start) * entrants.count, length, rows),
        )
        return Stage(
            self.engine, self._effort, self.engine.plan, task, *sizes, self._allowance.until
        )

    def _sum_costs(
        self,
        workspace: Workspace,
        scenarios: range,
        entrants: Entrants,
        width: int,
        length: int,
        nudge: float,
        sums: Buffer,
    ) -> None:
        """`scenarios` count from the step's first cell."""
        engine, count = self.engine, len(scenarios)
        sizes = scenarios.start, count, length, entrants.count
        if engine.setup.pools_trajectories:
            wishes = self.wishes.address, engine.space.struct, np.array([nudge])
            engine.call("pool_costs", count, workspace.results, workspace.stride, *sizes, *wishes)
        into = entrants.address, entrants.group_of, width, sums.address
        engine.start("sum_costs", count, workspace.results, *sizes, *into)


def _normal_quantiles(levels: Sequence[float]) -> Floats:
    """Rounded, since the last bits depend on the system's logarithm."""
    return np.array([round(NormalDist().inv_cdf(min(max(q, 1e-6), 1 - 1e-6)), 6) for q in levels])


def mean_and_error(sums: Floats, count: int) -> tuple[Floats, Floats]:
    """From [..., sum and sum of squares]. A plan with a failed trajectory costs infinity."""
    mean = sums[..., 0] / count
    with np.errstate(invalid="ignore", over="ignore"):
        variance = np.maximum(sums[..., 1] / count - mean * mean, 0) / (count - 1)
    return mean, np.where(np.isnan(variance), np.nan, np.sqrt(variance))
