"""Turns a request's sweeps, overrides and inputs into arrays with a row for each scenario."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ssa_daemon.limits import MAX_EXPANDED_VALUES, MAX_SCENARIOS, check_limit
from ssa_kernels import Schedule
from ssa_kernels.errors import RequestError
from ssa_proto import simulation_pb2 as pb
from ssa_proto.arrays import read_array

Array = NDArray[np.float64]
Setting = TypeVar("Setting", pb.Override, pb.Input)


def count_scenarios(spec: pb.EnsembleSpec) -> int:
    product = 1
    for sweep in spec.sweeps:
        if not sweep.values:
            raise RequestError(f"the sweep of {sweep.name!r} has no values")
        product *= len(sweep.values)
        check_limit("scenarios", product, MAX_SCENARIOS)
    if not spec.HasField("scenarios"):
        return product
    if spec.scenarios == 0:
        raise RequestError("scenarios must be at least 1")
    if spec.sweeps and spec.scenarios != product:
        raise RequestError(f"scenarios is {spec.scenarios}, but the sweeps make {product}")
    check_limit("scenarios", spec.scenarios, MAX_SCENARIOS)
    return spec.scenarios


def read_values(spec: pb.EnsembleSpec, scenarios: int) -> dict[str, Array]:
    """Arrays of shape (1 or scenarios, 1 or trajectories), with NaN where nothing is set."""
    if not (spec.sweeps or spec.overrides):
        return {}
    grouped = _by_name_and_scenario(spec.overrides, "override", scenarios)
    given = {
        name: {key: _read_override(each, scenarios, spec.trajectories) for key, each in own.items()}
        for name, own in grouped.items()
    }
    shapes = {name: _shape(rows, scenarios) for name, rows in given.items()}
    total = len(spec.sweeps) * scenarios + sum(map(math.prod, shapes.values()))
    check_limit("values in sweeps and overrides", total, MAX_EXPANDED_VALUES)

    values = {name: _combine(rows, shapes[name]) for name, rows in given.items()}
    repeats = scenarios
    for sweep in spec.sweeps:
        if sweep.name in values:
            raise RequestError(f"{sweep.name!r} is swept, so it cannot be set or swept again")
        points = _finite(read_array(sweep, "values"), f"the sweep of {sweep.name!r}")
        repeats //= len(points)
        cycle = np.repeat(points, repeats)
        values[sweep.name] = np.tile(cycle, scenarios // len(cycle)).reshape(scenarios, 1)
    return values


def read_inputs(spec: pb.EnsembleSpec, scenarios: int) -> list[dict[str, Schedule]]:
    """No mapping, one for all scenarios, or one for each."""
    if not spec.inputs:
        return []
    schedules: defaultdict[int | None, dict[str, Schedule]] = defaultdict(dict)
    for name, own in _by_name_and_scenario(spec.inputs, "input", scenarios).items():
        for scenario, each in own.items():
            schedules[scenario][name] = Schedule(
                read_array(each, "times"), read_array(each, "values")
            )
    shared = schedules.pop(None, {})
    for sweep in spec.sweeps:
        if sweep.name in shared and (shared[sweep.name].times[:1] <= spec.start_time).any():
            raise RequestError(
                f"{sweep.name!r} is swept, but its input replaces it from the start: "
                "begin the schedule later, or give each scenario its own"
            )
    if not schedules:
        return [shared]
    copies = scenarios * sum(len(schedule.times) for schedule in shared.values())
    check_limit("input values over all scenarios", copies, MAX_EXPANDED_VALUES)
    return [shared | schedules.get(scenario, {}) for scenario in range(scenarios)]


def _by_name_and_scenario(
    settings: Sequence[Setting], kind: str, scenarios: int
) -> dict[str, dict[int | None, Setting]]:
    grouped: defaultdict[str, dict[int | None, Setting]] = defaultdict(dict)
    for each in settings:
        scenario = each.scenario if each.HasField("scenario") else None
        if scenario is not None and scenario >= scenarios:
            raise RequestError(
                f"the {kind} of {each.name!r} is for scenario {scenario}, "
                f"but the scenarios are 0 to {scenarios - 1}"
            )
        if scenario in grouped[each.name]:
            raise RequestError(f"the {kind} of {each.name!r} is given twice")
        grouped[each.name][scenario] = each
    return grouped


def _read_override(override: pb.Override, scenarios: int, trajectories: int) -> Array:
    what = f"the override of {override.name!r}"
    if override.per_scenario and override.HasField("scenario"):
        raise RequestError(f"{what} has both per_scenario and scenario")
    rows = scenarios if override.per_scenario else 1
    columns = trajectories if override.per_trajectory else 1
    if len(override.values) != rows * columns:
        raise RequestError(
            f"{what} has {len(override.values)} values, but its per_scenario and per_trajectory "
            f"call for {rows * columns}"
        )
    return _finite(read_array(override, "values"), what).reshape(rows, columns)


def _shape(rows: dict[int | None, Array], scenarios: int) -> tuple[int, int]:
    height = len(rows[None]) if rows.keys() == {None} else scenarios
    return height, max(each.shape[1] for each in rows.values())


def _combine(rows: dict[int | None, Array], shape: tuple[int, int]) -> Array:
    if rows.keys() == {None}:
        return rows[None]
    combined = np.full(shape, rows.get(None, np.nan))
    for scenario, row in rows.items():
        if scenario is not None:
            combined[scenario] = row[0]
    return combined


def _finite(values: Array, what: str) -> Array:
    """To the engine, NaN would mean that the value is not set."""
    is_finite = np.isfinite(values)
    if not is_finite.all():
        raise RequestError(f"{what} must be finite, not {values[~is_finite][0]}")
    return values
