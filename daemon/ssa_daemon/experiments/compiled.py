"""An experiment's model, spec and seed, compiled and checked, and what they will cost."""

from __future__ import annotations

import hashlib
from functools import partial

from ssa_daemon.core import Core
from ssa_daemon.errors import ConflictError
from ssa_daemon.experiments.log import Definition
from ssa_daemon.experiments.spec import differences, from_json, read_spec
from ssa_daemon.models.child import Target
from ssa_daemon.models.options import LoadOptions
from ssa_daemon.processors import Processor
from ssa_kernels import Program
from ssa_kernels.control import Controller, ControlSetup, Frame
from ssa_kernels.control.engine import CONTROL_FUNCTIONS, RECOVERY_KERNEL, tasks_of

_PERIODS_A_CORE = 200_000
"""The simulated periods that one core gets through in the time of a step's launches on a GPU."""


class CompiledSpec:
    def __init__(self, core: Core, definition: Definition, model: bytes) -> None:
        self.definition = definition
        self.core = core
        self._model_digest = hashlib.sha256(model).digest()
        self.spec = spec = from_json(definition.spec_json)
        self._target = Target(tasks_of(spec), (CONTROL_FUNCTIONS,), (RECOVERY_KERNEL,))
        self._options = LoadOptions.checked(spec.molecules_per_unit, spec.dialect, spec.max_pending)
        self.program = core.models.program(model, self._options, self._target)
        self.setup = ControlSetup(self.program, self.spec)

    def check_same(self, spec_text: str, model: bytes, seed: int | None) -> None:
        """Comments, layout and spelling may differ, in the spec and in the model."""
        other = []
        if seed is not None and str(seed) != self.definition.seed:
            other.append(f"the seed {self.definition.seed}")
        if spec_text:
            # Both are read with today's defaults, which need not be the stored ones.
            if keys := differences(read_spec(spec_text), read_spec(self.definition.spec_text)):
                other.append(f"another spec (in {', '.join(keys)})")
            elif hashlib.sha256(model).digest() != self._model_digest:
                program = self.core.models.program(model, self._options, self._target)
                if _meaning(program) != _meaning(self.program):
                    other.append("another model")
        if other:
            raise ConflictError(
                f"the experiment {self.definition.name!r} exists, with {' and '.join(other)}; "
                "choose another name, or delete it first"
            )

    def controller(self, processor: Processor) -> Controller:
        seed = int(self.definition.seed)
        make = partial(Controller, processor.backend, self.setup, seed, processor.workers)
        return self.core.scheduler.call(processor, make)

    def best_processor(self, cells: int) -> Processor:
        """For steps of that many cells."""
        processors, spec = self.core.processors, self.spec
        if len(processors) == 1:
            return next(iter(processors.values()))
        periods = spec.particles
        if spec.objective:
            search = spec.search
            periods += search.plans * search.trajectories * search.rounds * (spec.horizon or 1)
        is_large = cells * periods > _PERIODS_A_CORE * processors["cpu"].workers
        return processors["cuda" if is_large else "cpu"]

    def result_bytes(self, frame: Frame) -> int:
        levels = len(self.spec.quantiles)
        numbers = len(self.setup.estimate_names) * (2 + levels) + 6
        if frame.target is not None:
            numbers += ((self.spec.horizon or 0) + 1) * (len(self.setup.decided_inputs) + levels)
            numbers += 2 * max((plans.shape[1] for plans in frame.plans.values()), default=0)
        return 8 * numbers * len(frame.cells)


def _meaning(program: Program) -> object:
    names = [variable.name for variable in program.variables]
    return program.source, program.tables, names, program.observable_nodes, program.observables
