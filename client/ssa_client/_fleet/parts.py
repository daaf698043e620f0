"""Cuts an ensemble into parts, each with a spec that holds only its own values."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ssa_client._ensembles.request import scenario_count, scenario_labels
from ssa_client._records import Array, optional
from ssa_proto import simulation_pb2 as wire
from ssa_proto.arrays import read_array, write_array


class Part(NamedTuple):
    """Either whole scenarios, or some of the trajectories of one."""

    scenarios: range
    trajectories: range

    @property
    def size(self) -> int:
        return len(self.scenarios) * len(self.trajectories)


class Parts:
    """Hands out every (scenario, trajectory) of a checked spec once, with the outline's seed."""

    def __init__(self, spec: wire.EnsembleSpec, outline: wire.EnsembleResult) -> None:
        self._trajectories = spec.trajectories
        self.total = self.remaining = scenario_count(spec) * spec.trajectories
        self._shared = shared = wire.EnsembleSpec()
        shared.CopyFrom(spec)
        for field in ("stream", "sweeps", "overrides", "inputs"):
            shared.ClearField(field)
        shared.seed, shared.first_index = outline.seed, outline.first_index

        # By the scenario that they are for, or None. Values are [scenario, trajectory].
        self._overrides: defaultdict[int | None, list[tuple[wire.Override, Array]]]
        self._overrides = defaultdict(list)
        self._inputs: defaultdict[int | None, list[wire.Input]] = defaultdict(list)
        for name, column in (scenario_labels(spec) or {}).items():
            swept = wire.Override(name=name, per_scenario=True)
            self._overrides[None].append((swept, column[:, np.newaxis]))
        for each in spec.overrides:
            columns = spec.trajectories if each.per_trajectory else 1
            values = read_array(each, "values").reshape(-1, columns)
            self._overrides[optional(each, "scenario")].append((each, values))
        for schedule in spec.inputs:
            self._inputs[optional(schedule, "scenario")].append(schedule)

    def take(self, size: int) -> Part:
        """The next part, of at most `size`. Whole scenarios need no merging, so they come first."""
        size, each = min(size, self.remaining), self._trajectories
        scenario, first = divmod(self.total - self.remaining, each)
        count = max(1, size // each) if first == 0 else 1
        part = Part(range(scenario, scenario + count), range(first, min(first + size, each)))
        self.remaining -= part.size
        return part

    def spec(self, part: Part, *, per_trajectory: bool = True) -> wire.EnsembleSpec:
        spec = wire.EnsembleSpec()
        spec.CopyFrom(self._shared)
        spec.scenarios, spec.trajectories = len(part.scenarios), len(part.trajectories)
        spec.first_index += part.trajectories.start
        if spec.independent_scenarios:
            spec.first_scenario += part.scenarios.start
        spec.partial = spec.trajectories < self._trajectories
        rows, columns = map(as_slice, part)
        for scenario in (None, *part.scenarios):
            own = None if scenario is None else scenario - part.scenarios.start
            for each, values in self._overrides.get(scenario, ()):
                if each.per_trajectory and not per_trajectory:
                    continue
                override = spec.overrides.add(
                    name=each.name,
                    per_scenario=each.per_scenario,
                    per_trajectory=each.per_trajectory,
                    scenario=own,
                )
                values = values[rows] if each.per_scenario else values
                write_array(
                    override, "values", values[:, columns] if each.per_trajectory else values
                )
            for schedule in self._inputs.get(scenario, ()):
                spec.inputs.add(
                    name=schedule.name, times=schedule.times, values=schedule.values, scenario=own
                )
        return spec


def as_slice(indices: range) -> slice:
    return slice(indices.start, indices.stop)
