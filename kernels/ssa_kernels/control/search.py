"""Searches the plans of some levers: for each cell, or for each chamber if the levers are shared.

A round has two parts. Probes, which are random variations of the best plan, show how the mean
signals answer each lever, and descending that linear model gives a leader. Then the leader races
edits of itself and of the best plan so far, by successive halving: each *rung* of the race has half
the plans and twice the trajectories. The race sees the true costs, noise and all, so it overrules
the linear model where that misleads.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ssa_kernels.control.engine import REPAIRING_OPERATIONS
from ssa_kernels.control.rollouts import Candidates, Entrants, OutOfStagesError, Rollouts, Strides
from ssa_kernels.runtime.devices.device import Buffer
from ssa_kernels.runtime.devices.workspace import Workspace
from ssa_kernels.tasks.plan import SEARCH
from ssa_kernels.tasks.stages import Script, side_by_side

_SEARCH = SEARCH.struct("Search")
_QUICK_SHARE = 3 / 16
"""Of the probes, in the pass that goes before the first round."""
_RUNGS = 3
_PERCENT_VARIED = (50, 30, 20)
"""Of a probe's values, in each round. Less is noisier, but stays closer to linear."""


def rung_sizes(plans: int, *, racing: bool) -> list[int]:
    return [plans >> rung for rung in range(_RUNGS if racing else 1) if plans >> rung >= 2]


def probe_stride(probes: int) -> int:
    """Between a probe's values. With a power of two, all would share one set of a cache."""
    return probes + 8


class LeverSearch:
    """All that it knows stays on the device, as `groups.h` has it."""

    def __init__(
        self,
        rollouts: Rollouts,
        varied: Sequence[int],
        group_of: NDArray[np.int64],
        keys: NDArray[np.uint64],
    ) -> None:
        """`keys` has one for each group: a cell or, for shared levers, a chamber."""
        self._rollouts = rollouts
        self._engine = engine = rollouts.engine
        self._varied = varied
        self._groups = groups = len(keys)
        self._rows = rollouts.cells if groups > 1 else 1
        """Of candidates: each cell has a copy of its group's, unless one serves all."""
        setup, members = engine.setup, group_of.argsort(kind="stable")
        starts = group_of[members].searchsorted(np.arange(groups + 1))
        self._members = int(np.diff(starts).max())
        self._size = size = len(varied) * setup.horizon
        self._lags = len(setup.tracked) * size
        self._model_size = (
            3 * self._lags + 2 * (rollouts.outputs + setup.horizon) + size + len(varied)
        )
        self._models = self._allocate(groups * self._model_size * setup.spec.search.racing)
        self._leaders, self._earlier = (self._allocate(groups * size) for _ in range(2))
        self._voting = self._allocate(rollouts.cells)
        self._group_of = engine.device.upload(group_of.tobytes())
        packed = _SEARCH.pack(
            **engine.space_fields(tuple(varied)),
            varied=varied,
            members=members,
            starts=starts,
            group_of=self._group_of.address,
            has_wish=rollouts.has_wish,
            keys=keys,
            histories=rollouts.limiter.histories(members[starts[:-1]], varied),
            wishes=rollouts.wishes.address,
            previous=rollouts.previous.address,
            incumbents=rollouts.incumbents.address,
            failing=rollouts.failing.address,
            voting=self._voting.address,
            all_levers=len(setup.levers),
        )
        self._placed = engine.device.place(packed)
        self._search = engine.device.upload(self._placed.struct)
        self._rounds = self._fits = 0

    def run_round(self) -> Script[None]:
        both = self._leaders.address, self._earlier.address
        yield from self._run("take_incumbents", self._groups * self._size, 1, *both)
        if self._engine.setup.spec.search.racing:
            probes = self._engine.setup.probes
            if not self._rounds:  # a rough plan early, should time run out
                yield from self._propose(int(_QUICK_SHARE * probes))
                yield from self._adopt(self._leaders)
            yield from self._propose(probes)
            if not self._rounds:
                yield from self._adopt(self._leaders)
        yield from self._race()
        self._rounds += 1

    def _allocate(self, values: int) -> Buffer:
        return self._engine.device.allocate(8 * values)

    def _run(self, kernel: str, count: int, operations: int, *arguments: int) -> Script[None]:
        size = self._engine.at_once(operations)
        launch = self._engine.call if count > size else self._engine.start

        def run_part(part: slice) -> None:
            length = part.stop - part.start
            launch(kernel, length, self._search.address, part.start, length, *arguments)

        yield from side_by_side(run_part, count, size)

    def _adopt(self, plans: Buffer, chosen: int = 0) -> Script[None]:
        yield from self._run(
            "adopt_plans", self._rollouts.cells * self._size, 1, plans.address, chosen
        )

    def _choose_voters(
        self, outcomes: Buffer, cell_stride: int, entrants: Entrants, width: int
    ) -> Script[None]:
        count, failures = entrants.count, Buffer(0, None)
        given = outcomes.address, cell_stride, entrants.address, width, count
        if self._members > 1:
            failures = self._allocate(self._groups * count)
            counting = self._groups * count, self._members, *given, failures.address
            yield from self._run("count_failures", *counting)
        choosing = self._rollouts.cells, 1 + count // 8, *given, failures.address
        yield from self._run("choose_voters", *choosing)

    def _propose(self, tries: int) -> Script[None]:
        """Improves the leaders."""
        rollouts, size = self._rollouts, self._size
        rollouts.check_allowance(tries)
        means, sums = yield from self._probe(tries)
        yield from self._choose_voters(means, rollouts.outputs + 2 * size, Entrants(1), 1)
        models = self._models.address, self._model_size
        fitting = means.address, sums.address, self._fits, *models
        yield from self._run("fit_models", self._groups * self._lags, 2 * self._members, *fitting)
        self._fits += 1
        repairing = min(128 * size * rollouts.limiter.operations, REPAIRING_OPERATIONS)
        operations = 8 * size * rollouts.outputs + repairing
        yield from self._run(
            "improve_plans", self._groups, operations, *models, self._leaders.address
        )

    def _probe(self, tries: int) -> Script[tuple[Buffer, Buffer]]:
        """Each cell's means and sums, as `response.h` has them."""
        rollouts, start, search = self._rollouts, self._engine.start, self._search.address
        rows, size, lags = self._rows, self._size, self._lags
        stride, call_teams = probe_stride(tries), self._engine.call_teams
        strides = Strides(size * stride * (rows > 1), 1, stride)
        buffer = self._allocate(min(rows, self._engine.block_cells) * size * stride)
        percent = _PERCENT_VARIED[min(self._rounds, len(_PERCENT_VARIED) - 1)]
        width = rollouts.outputs + 2 * size
        means, sums = (self._allocate(rollouts.cells * each) for each in (width, 2 * lags))

        def make(block: slice) -> int:
            if count := len(range(rows)[block]):  # one row serves the later blocks too
                making = self._leaders.address, rollouts.stage_number, tries, percent, stride
                start(
                    "make_probes",
                    count * tries,
                    search,
                    block.start,
                    count,
                    *making,
                    buffer.address,
                )
            return buffer.address

        def collect(workspace: Workspace, part: slice, first_probe: int) -> None:
            count, probes = part.stop - part.start, (first_probe, strides.cell_stride, stride)
            tried = search, workspace.results, workspace.stride, *probes, count, tries
            into = means.address + 8 * width * part.start, sums.address + 16 * lags * part.start
            call_teams("average_probes", count * (width - size), *tried, into[0])
            call_teams("correlate_probes", count * lags, *tried, *into)

        yield from rollouts.probe(Candidates(make, tries, self._varied, strides), collect)
        return means, sums

    def _race(self) -> Script[None]:
        rollouts, search, groups = self._rollouts, self._engine.setup.spec.search, self._groups
        width, tried = search.plans, 0
        rollouts.check_allowance(width * search.trajectories)
        plans = self._allocate(self._rows * width * self._size)
        field = Candidates.held_in(plans, (self._rows, width, self._size), self._varied)
        making = self._leaders.address, self._earlier.address, rollouts.stage_number, width
        operations = 1 + self._size // 4 + rollouts.limiter.operations
        yield from self._run("make_field", self._rows * width, operations, *making, plans.address)

        sums = self._allocate(2 * rollouts.cells * width)
        scores = self._allocate(2 * groups * width)
        orders, entrants = list[Buffer](), Entrants(width)
        try:
            for rung, count in enumerate(rung_sizes(width, racing=search.racing)):
                length, running = search.trajectories << rung, entrants
                if rung:
                    rollouts.check_allowance(count * length)
                    orders.append(self._allocate(groups * width))
                    yield from self._rank(scores, entrants, orders[-1])
                    running = Entrants(count, orders[-1].address, self._group_of.address)
                yield from rollouts.costs(field, running, length, sums)
                entrants, tried = running, tried + length
                yield from self._choose_voters(sums, 2 * width, entrants, width)
                scoring = sums.address, tried, entrants.address, width, count, scores.address
                yield from self._run("score_entrants", groups * count, self._members, *scoring)
        except OutOfStagesError:
            if tried:
                yield from self._adopt_winners(plans, scores, entrants)
            raise
        yield from self._adopt_winners(plans, scores, entrants)

    def _rank(self, scores: Buffer, entrants: Entrants, order: Buffer) -> Script[None]:
        width, count = self._engine.setup.spec.search.plans, entrants.count
        ranking = scores.address, entrants.address, width, count, order.address
        yield from self._run("rank_entrants", self._groups * count, 1 + count // 16, *ranking)

    def _adopt_winners(self, plans: Buffer, scores: Buffer, entrants: Entrants) -> Script[None]:
        search, winners = self._engine.setup.spec.search, self._allocate(self._groups)
        running = entrants.address, search.plans, entrants.count
        picking = scores.address, int(search.racing), *running, winners.address
        yield from self._run("pick_winners", self._groups, 1 + entrants.count // 16, *picking)
        yield from self._adopt(plans, winners.address)
