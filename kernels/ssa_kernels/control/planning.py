"""From filtered particles to a decision: a search or the caller's own plans, then a forecast."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ssa_kernels.control.cells import StepCells
from ssa_kernels.control.checks import MAX_PLAN_VALUES, allows, check_count
from ssa_kernels.control.frames import Decision, Frame, PlanStatus, Work
from ssa_kernels.control.rollouts import (
    Candidates,
    Entrants,
    OutOfStagesError,
    Rollouts,
    mean_and_error,
)
from ssa_kernels.control.search import LeverSearch, rung_sizes
from ssa_kernels.control.setup import ControlSetup
from ssa_kernels.control.wishes import idle_periods, voters
from ssa_kernels.runtime.packing import Floats
from ssa_kernels.tasks.stages import Script, in_turn


def _lever_sets(setup: ControlSetup) -> dict[bool, list[int]]:
    """By whether they are shared. Those go first, and the cells' own then adapt to them."""
    levers = list(setup.levers.values())
    sets = {
        shared: [i for i, lever in enumerate(levers) if lever.shared is shared]
        for shared in (True, False)
    }
    return {shared: indices for shared, indices in sets.items() if indices}


def _rounds(setup: ControlSetup) -> int:
    return setup.spec.search.rounds if setup.spec.search.racing else 1


def stage_count(setup: ControlSetup, frame: Frame) -> int:
    """Of a search that is not cut short."""
    if frame.plans:
        return 1
    search = setup.spec.search
    per_round = search.racing + len(rung_sizes(search.plans, racing=search.racing))
    return (search.racing + per_round * _rounds(setup)) * len(_lever_sets(setup))


def check_plan_memory(setup: ControlSetup, frame: Frame) -> None:
    search = setup.spec.search
    plans = max(
        (each.shape[1] for each in frame.plans.values()),
        default=max(search.plans, setup.probes * search.racing),
    )
    values = len(frame.cells) * plans * max(setup.horizon * len(setup.levers), 8)
    check_count("cells x plans x horizon x inputs in one step", values, 1, MAX_PLAN_VALUES)


def bare_decision(
    setup: ControlSetup, plans: Floats, status: PlanStatus, forecast: Floats | None = None
) -> Decision:
    cells, outputs = len(plans), len(setup.tracked) * setup.horizon
    if forecast is None:
        forecast = np.full((cells, outputs, len(setup.spec.quantiles)), math.nan)
    return Decision(
        {name: plans[:, index] for index, name in enumerate(setup.levers)},
        [status] * cells,
        np.full(cells, math.nan),
        np.full(cells, math.nan),
        forecast,
    )


def plan(rollouts: Rollouts, step_cells: StepCells, frame: Frame) -> Script[tuple[Decision, Work]]:
    setup = rollouts.engine.setup
    scores = None
    yield from rollouts.prepare()
    with suppress(OutOfStagesError):
        if frame.plans:
            scores = yield from _score(rollouts, frame)
        else:
            yield from _search(rollouts, step_cells)
    yield from _make_safe(rollouts, step_cells, is_given=bool(frame.plans))
    signals = tuple(setup.tracked) if frame.target_signals else ()
    if not rollouts.stages:
        decision = bare_decision(setup, rollouts.plans, PlanStatus.FALLBACK)
        return replace(decision, signals=signals), Work(0, False)

    forecast = yield from rollouts.forecast()
    is_complete = forecast and rollouts.stages == stage_count(setup, frame)
    status = PlanStatus.COMPLETE if is_complete else PlanStatus.CUT_SHORT
    decision = bare_decision(setup, rollouts.plans, status, forecast[1] if forecast else None)
    if forecast:
        decision.cost[:], decision.cost_error[:] = mean_and_error(
            forecast[0], setup.spec.search.forecast_trajectories
        )
        np.maximum(decision.cost, 0.0, out=decision.cost)  # a pooled one is only right on average
    statuses = np.array([status, PlanStatus.CUT_SHORT, PlanStatus.FALLBACK])
    chosen = np.where(rollouts.is_failing, 2, np.isinf(decision.cost))
    decision = replace(decision, status=statuses[chosen].tolist(), signals=signals)
    if scores:
        decision = replace(decision, plan_costs=scores[0], plan_cost_errors=scores[1])
    return decision, Work(rollouts.stages, forecast is not None)


def _make_safe(rollouts: Rollouts, step_cells: StepCells, *, is_given: bool) -> Script[None]:
    """Falls back where no plan was scored, and rests the inputs that can serve no wish."""
    setup = rollouts.engine.setup
    is_failing = rollouts.is_failing | (not rollouts.stages)
    chambers = rollouts.chambers
    deciding = chambers.counts(rollouts.has_wish & ~is_failing)
    is_undecided = ((chambers.counts(is_failing) > 0) & (deciding == 0))[chambers.of]
    falls_back = np.where(setup.is_shared, is_undecided[:, None], is_failing[:, None])[..., None]
    is_idle = idle_periods(setup, chambers, rollouts.is_wanted)
    if is_given:  # the caller's own plans stand as they are
        is_idle = is_idle & falls_back

    def fall_back(part: slice) -> None:
        rest = step_cells.remaining_plans(part, then_safe=True)
        for index, lever in enumerate(setup.levers.values()):
            # A plan from an older log may hold a default that the spec does not allow.
            rest[:, index][~allows(lever, rest[:, index])] = setup.safe_levers[index]
        np.copyto(rollouts.plans[part], rest, where=falls_back[part])

    yield from in_turn(fall_back, rollouts.cells * int(falls_back.any()), step_cells.cells_at_once)
    if is_idle.any():
        np.copyto(rollouts.plans, setup.safe_levers, where=is_idle)
    yield from rollouts.limiter.limit(rollouts.plans)


def _search(rollouts: Rollouts, step_cells: StepCells) -> Script[None]:
    setup = rollouts.engine.setup
    searches = [
        LeverSearch(rollouts, varied, rollouts.chambers.of, step_cells.chamber_keys)
        if shared
        else LeverSearch(rollouts, varied, np.arange(rollouts.cells), step_cells.keys)
        for shared, varied in _lever_sets(setup).items()
    ]
    _snap_to_allowed(setup, rollouts.plans)
    yield from rollouts.limiter.limit(rollouts.plans)
    rollouts.send_plans()
    with suppress(OutOfStagesError):
        for _ in range(_rounds(setup)):
            for search in searches:
                yield from search.run_round()
    rollouts.fetch_plans()


def _snap_to_allowed(setup: ControlSetup, plans: Floats) -> None:
    """A search starts from the safe value, which need not be one that it may choose."""
    for index, lever in enumerate(setup.levers.values()):
        values = plans[:, index]
        if lever.range:
            values[:] = np.clip(values, lever.range[0], lever.range[1])
        else:
            values[~np.isin(values, lever.choices)] = lever.choices[0]


def _score(rollouts: Rollouts, frame: Frame) -> Script[tuple[Floats, Floats]]:
    setup = rollouts.engine.setup
    plans = np.stack(
        np.broadcast_arrays(*(frame.plans[name] for name in setup.levers)), axis=2, dtype=np.float64
    )
    groups, count = plans.shape[:2]
    length = max(setup.spec.search.trajectories, setup.spec.search.forecast_trajectories)
    rollouts.check_allowance(count * length)
    buffer = rollouts.engine.device.upload(plans.tobytes())
    candidates = Candidates.held_in(
        buffer, (groups, count, plans[0, 0].size), range(len(setup.levers))
    )
    sums = rollouts.engine.device.allocate(16 * rollouts.cells * count)
    yield from rollouts.costs(candidates, Entrants(count), length, sums)
    means, errors = mean_and_error(rollouts.read(sums, rollouts.cells, count, 2), length)
    chambers, is_shared = rollouts.chambers, bool(setup.is_shared.any())
    if setup.limited_levers:
        is_barred = yield from rollouts.limiter.breaches(plans)
        means[is_barred], errors[is_barred] = math.inf, math.nan
    rollouts.is_failing = np.logical_and.reduce(np.isinf(means), axis=1)
    scores, has_wish = means, rollouts.has_wish
    if is_shared:
        chosen = voters(chambers, has_wish, np.isinf(means))
        rollouts.is_failing |= has_wish & ~chosen
        scores = chambers.means(means, chosen)[chambers.of]
        has_wish = chambers.counts(has_wish)[chambers.of] > 0
    if not has_wish.all():
        sizes = np.abs(plans - setup.safe_levers).reshape(groups, count, -1).cumsum(axis=2)[..., -1]
        if is_shared and groups > 1:
            sizes = chambers.means(sizes, chosen)[chambers.of]
        if setup.limited_levers:
            sizes = np.where(np.isinf(scores), math.inf, sizes)
        scores = np.where(has_wish[:, None], scores, sizes)
    rollouts.plans[:] = plans[np.arange(groups), scores.argmin(axis=1)]
    return np.maximum(means, 0.0), errors
