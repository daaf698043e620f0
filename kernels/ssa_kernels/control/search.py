"""Searches the plans of some levers: for each cell, or one for all cells if the levers are shared.

A round has two parts. Probes, which are random variations of the best plan, show how the mean
signal answers each lever, and descending that linear model gives a leader. Then the leader races
edits of itself and of the best plan so far, by successive halving: each *rung* of the race has half
the plans and twice the trajectories. The race sees the true costs, noise and all, so it overrules
the linear model where that misleads.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ssa_kernels.control.rollouts import Candidates, Rollouts, mean_and_error
from ssa_kernels.control.spec import PROBES
from ssa_kernels.control.wishes import pooled
from ssa_kernels.runtime.devices.device import Buffer, Zeros
from ssa_kernels.runtime.devices.workspace import Workspace
from ssa_kernels.runtime.packing import Floats
from ssa_kernels.tasks.plan import SPACE
from ssa_kernels.tasks.stages import Script, side_by_side

_QUICK_PROBES = 48
_RUNGS = 3
_PERCENT_VARIED = (50, 30, 20)
"""Of a probe's values, in each round. Less is noisier, but stays closer to linear."""
_UPSET = 1.0
"""By how many standard errors a plan must beat the leader."""


def rung_sizes(plans: int, *, racing: bool) -> list[int]:
    return [plans >> rung for rung in range(_RUNGS if racing else 1) if plans >> rung >= 2]


class LeverSearch:
    def __init__(self, rollouts: Rollouts, varied: Sequence[int], keys: NDArray[np.uint64]) -> None:
        """One key for each cell, or one for all."""
        self._rollouts = rollouts
        self._engine = engine = rollouts.engine
        self._varied = varied
        self._keys = keys
        self._groups = len(keys)
        self._horizon = engine.setup.horizon
        self._size = len(varied) * self._horizon
        rows = engine.setup.lever_rows(varied)
        choices = [choice for lever in engine.setup.levers.values() for choice in lever.choices]
        levers = [rows[index] for index in varied]
        self._space = engine.device.place(
            SPACE.pack(levers=levers, choices=choices, horizon=self._horizon)
        )
        self._correlations = np.zeros((self._groups, self._size, 2))
        self._rounds = 0
        self._is_shared = bool(engine.setup.is_shared[varied[0]])
        self._voters = rollouts.has_wish

    def run_round(self) -> Script[None]:
        earlier = leaders = self._rollouts.plans[: self._groups, self._varied]
        if self._engine.setup.spec.search.racing:
            if not self._rounds:  # a rough plan early, should time run out
                leaders = yield from self._propose(leaders, _QUICK_PROBES)
                self._adopt(leaders)
            leaders = yield from self._propose(leaders, PROBES)
            if not self._rounds:
                self._adopt(leaders)
        yield from self._race(leaders, earlier)
        self._rounds += 1

    def _adopt(self, plans: Floats) -> None:
        self._rollouts.plans[:, self._varied] = plans

    def _of_groups(self, values: Floats) -> Floats:
        return pooled(values, self._voters) if self._is_shared else values

    def _allocate(self, plans: int) -> Buffer:
        return self._engine.device.allocate(8 * plans * self._size)

    def _propose(self, plans: Floats, tries: int) -> Script[Floats]:
        self._rollouts.check_allowance(tries)
        means, correlations = yield from self._probe(plans, tries)
        rollouts, horizon, size = self._rollouts, self._horizon, self._size
        self._voters = rollouts.judge(np.isnan(means[:, :1]), is_shared=self._is_shared)
        self._correlations += self._of_groups(correlations)
        band = self._engine.setup.band
        # Against the penalties, missing by the width of a band counts as leaving it.
        weights = rollouts.weights * (0.25 / (band * band) if band else 1.0)
        model = (
            self._of_groups(weights),
            self._of_groups(rollouts.previous[:, self._varied]),
            self._misses(means[:, :horizon] - rollouts.targets),
        )
        mean_plans, improved = self._of_groups(means[:, horizon:]), np.empty_like(plans)

        def improve(part: slice) -> None:
            groups = part.stop - part.start
            products, squares = np.moveaxis(self._correlations[part], 2, 0)
            responses = products / np.where(squares > 0, squares, np.inf)
            given = plans[part], mean_plans[part], responses, *(each[part] for each in model)
            results = Zeros((groups, horizon), np.float64), Zeros(plans[part].shape, np.float64)
            improved[part] = self._engine.call(
                "improve_plans", groups, self._space.struct, groups, *given, *results
            )[1]

        yield from side_by_side(improve, self._groups, self._engine.at_once(8 * size * horizon))
        return improved

    def _misses(self, misses: Floats) -> Floats:
        """Where the cells of a group wish for different periods, only the wishes count."""
        weights = self._rollouts.weights
        if not self._is_shared or (weights[self._voters] == weights[self._voters][:1]).all():
            return self._of_groups(misses)
        total = self._of_groups(weights)
        return self._of_groups(weights * misses) / np.where(total > 0, total, np.inf)

    def _probe(self, plans: Floats, tries: int) -> Script[tuple[Floats, Floats]]:
        """Each cell's means and correlations, as response.h has them."""
        rollouts, call, space = self._rollouts, self._engine.call, self._space.struct
        groups, size = self._groups, self._size
        buffer = self._allocate(min(groups, self._engine.block_cells) * tries)
        percent = _PERCENT_VARIED[min(self._rounds, len(_PERCENT_VARIED) - 1)]
        means = np.empty((rollouts.cells, self._horizon + size))
        correlations = np.empty((rollouts.cells, size, 2))

        def make(block: slice) -> int:
            if count := len(keys := self._keys[block]):  # shared probes serve the later blocks too
                making = plans[block], keys, rollouts.stage_number, count, tries, percent
                call("make_probes", count * tries, space, *making, buffer.address)
            return buffer.address

        def collect(workspace: Workspace, part: slice, first_probe: int) -> None:
            stride, count = tries * size * (groups > 1), part.stop - part.start
            tried = space, workspace.results, workspace.stride, first_probe, stride, count, tries
            (means[part],) = call(
                "average_probes", means[part].size, *tried, Zeros(means[part].shape, np.float64)
            )
            sums = Zeros((count, size, 2), np.float64)
            (correlations[part],) = call(
                "correlate_probes", count * size, *tried, means[part], sums
            )

        yield from rollouts.probe(Candidates(make, groups, tries, self._varied), collect)
        return means, correlations

    def _race(self, leaders: Floats, earlier: Floats) -> Script[None]:
        rollouts, search, groups = self._rollouts, self._engine.setup.spec.search, self._groups
        rollouts.check_allowance(search.plans * search.trajectories)
        buffer = self._allocate(groups * search.plans)
        field = Candidates.held_in(buffer, (groups, search.plans, self._size), self._varied)

        def make(part: slice) -> None:
            count, space = part.stop - part.start, self._space.struct
            making = leaders[part], earlier[part], self._keys[part], rollouts.stage_number
            sizes = count, search.plans, field.address(part)
            self._engine.call("make_field", count * search.plans, space, *making, *sizes)

        yield from side_by_side(make, groups, self._engine.at_once(search.plans * self._size // 4))

        entrants = np.broadcast_to(np.arange(search.plans), (groups, search.plans))
        sums = means = np.empty(0)
        tried, rows = 0, np.arange(groups)
        for rung, count in enumerate(rung_sizes(search.plans, racing=search.racing)):
            length = search.trajectories << rung
            if rung:
                rollouts.check_allowance(count * length)
                means[:, 0] = -np.inf  # the leader runs to the end
                kept = means.argsort(axis=1, kind="stable")[:, :count]
                entrants = np.take_along_axis(entrants, kept, axis=1)
                sums = np.take_along_axis(sums, kept[..., None], axis=1)
            fresh = yield from rollouts.costs(field, entrants, length)
            sums = sums + fresh if rung else fresh
            tried += length
            self._voters = rollouts.judge(np.isinf(sums[..., 0]), is_shared=self._is_shared)
            means = self._of_groups(sums[..., 0] / tried)
            best = means.argmin(axis=1)
            if search.racing:
                best = np.where(self._is_upset(sums, tried, means, best), best, 0)
            self._adopt(self._fetch(buffer, rows * search.plans + entrants[rows, best]))

    def _is_upset(
        self, sums: Floats, tried: int, means: Floats, best: NDArray[np.int64]
    ) -> NDArray[np.bool_]:
        rows, errors = np.arange(self._groups), mean_and_error(sums, tried)[1]
        share = 1 / max(1, int(self._voters.sum())) if self._is_shared else 1.0
        variances = self._of_groups(np.nan_to_num(errors * errors)) * share
        margins = _UPSET * np.sqrt(variances[:, 0] + variances[rows, best])
        is_upset: NDArray[np.bool_] = means[rows, best] + margins < means[:, 0]
        return is_upset

    def _fetch(self, field: Buffer, chosen: NDArray[np.int64]) -> Floats:
        groups, size = self._groups, self._size
        addresses = field.address + 8 * size * chosen
        copies = Zeros((groups, len(self._varied), self._horizon), np.float64)
        return self._engine.call("copy_plans", groups * size, addresses, groups, size, copies)[0]
