"""What an experiment keeps on its device."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from ssa_kernels.control.clouds import CloudPool
from ssa_kernels.control.setup import ControlSetup
from ssa_kernels.control.spec import ControlSpec
from ssa_kernels.methods.grouped import GROUPED, layout
from ssa_kernels.methods.tables import features
from ssa_kernels.runtime.devices.device import Zeros
from ssa_kernels.runtime.packing import Fields, Floats, Header
from ssa_kernels.tasks.backend import Backend
from ssa_kernels.tasks.ensemble.value_counts import rank_of
from ssa_kernels.tasks.filter import FILTER, RESAMPLING
from ssa_kernels.tasks.plan import PLAN, SEARCH, SPACE, sprint_fields
from ssa_kernels.tasks.stages import Simulator

RECOVERY = Header("control/recovery.h")
SAMPLES = Header("control/cultures/samples.h")
DESCRIBING = Header("tasks/filter/describing.h")
DIVISION = Header("control/division.h")
PREDICTING = Header("control/learning/predicting.h")
CONTROL_TASK = FILTER.include
CONTROL_FUNCTIONS = "".join(
    each.include for each in (RESAMPLING, DESCRIBING, SEARCH, SAMPLES, DIVISION, PREDICTING)
)
_ANY_MODEL = features(delays=True, draws=True) + layout(interleaved=True) + GROUPED.header.include
RECOVERY_KERNEL = _ANY_MODEL + RECOVERY.include


REPAIRING_OPERATIONS = 2**19
"""For one group's descent of its linear model, which is never divided."""


def tasks_of(spec: ControlSpec) -> tuple[str, ...]:
    return (FILTER.include, PLAN.include) if spec.objective else (FILTER.include,)


def _space_fields(setup: ControlSetup, varied: Sequence[int]) -> Fields:
    rows = setup.lever_rows(varied)
    return SPACE.arrays(
        levers=[rows[index] for index in varied],
        choices=[choice for lever in setup.levers.values() for choice in lever.choices],
    ) | {
        "horizon": setup.horizon,
        "signals": len(setup.tracked),
        "period": setup.period,
        "band": setup.band,
        "most_repairs": REPAIRING_OPERATIONS // max(1, setup.repair_operations),
        "head_starts": 3 * setup.pools_trajectories,
    }


class Engine(Simulator):
    def __init__(self, backend: Backend, setup: ControlSetup, workers: int) -> None:
        device, toolchain, spec = backend.device, backend.toolchain, setup.spec
        functions = device.module(toolchain.binary(CONTROL_FUNCTIONS))
        super().__init__(device, functions, workers, setup.slot_count, spec.max_events)
        self.setup = setup
        kernels = [backend.resident(setup.program, task) for task in tasks_of(spec)]
        self.filter, self.plan = kernels[0], kernels[-1]
        module = device.module(toolchain.binary(toolchain.with_driver(RECOVERY_KERNEL)))
        self.recovery = replace(
            self.filter, module=module, width=module.width(is_memory_bound=True)
        )
        self.lever_table = cache(
            lambda varied: PLAN.struct("Task").arrays(levers=setup.lever_rows(varied))
        )
        tracked = list(setup.tracked.values())
        self.sprint_fields = sprint_fields(setup.program, setup.input_slots.values(), tracked)
        self.space_fields = cache(partial(_space_fields, setup))
        self.space = device.place(SPACE.pack(**self.space_fields(range(len(setup.levers)))))
        """Of all the levers."""
        self._ranks = cache(
            lambda length: np.array([rank_of(q, length) - 1 for q in spec.quantiles], np.int64)
        )
        self.pool = CloudPool(device, setup.cloud_rows * spec.particles)
        self.seconds_per_rollout = 0.0
        """When last measured. It decides only how far a search gets within a budget."""
        values = setup.probes * max(1, setup.horizon * len(setup.levers))
        self.block_cells = max(1, min(self.sizes.block_cells, self.sizes.block_values // values))
        """A stage takes a step's cells in blocks, which bounds its tables and its probes."""

    def describe(self, rows: NDArray[np.int64], length: int) -> list[Floats]:
        """For the address of each row of values: their mean and their sd, and their quantiles."""
        ranks = self._ranks(length)
        scratch = self.device.allocate(8 * rows.size * length)
        described = (Zeros((*rows.shape, each), np.float64) for each in (2, len(ranks)))
        arguments = rows, rows.size, length, ranks, len(ranks)
        return self.call_teams("describe", rows.size, *arguments, scratch.address, *described)
