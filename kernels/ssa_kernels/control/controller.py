"""An experiment's particle filters and planner, resident on one device."""

from __future__ import annotations

import io
import math
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from ssa_kernels.control import stored
from ssa_kernels.control.cells import StepCells
from ssa_kernels.control.chambers import new_chamber
from ssa_kernels.control.checks import check_frame, require
from ssa_kernels.control.conclusion import Conclusion
from ssa_kernels.control.cultures.filtering import CultureFilter
from ssa_kernels.control.division import leave_portions, portions_due, take_portions
from ssa_kernels.control.engine import Engine
from ssa_kernels.control.filtering import Filter
from ssa_kernels.control.footprint import step_bytes
from ssa_kernels.control.frames import FilterStatus, Frame, PlanStatus, StepResult, Work
from ssa_kernels.control.late import LateStep, late_cells, recently_retired, remember
from ssa_kernels.control.planning import bare_decision, check_plan_memory, plan, stage_count
from ssa_kernels.control.rollouts import Allowance, Rollouts
from ssa_kernels.control.setup import ControlSetup
from ssa_kernels.control.state import State
from ssa_kernels.control.times import check_times
from ssa_kernels.runtime.packing import Floats
from ssa_kernels.tasks.backend import Backend
from ssa_kernels.tasks.stages import Effort, Script, ScriptRunner


class CellInfo(NamedTuple):
    time: float
    steps: int
    log_likelihood: float
    status: FilterStatus
    readings_set_aside: int = 0
    chamber: str = ""


class Controller:
    """Draws are keyed by the seed, the cell's id, its step count and the time: there is no other
    random state. `workers` is how many threads will run a step's tasks, which changes no result.
    """

    def __init__(self, backend: Backend, setup: ControlSetup, seed: int, workers: int = 1) -> None:
        require(0 <= seed < 2**64, "the seed must lie from 0 to 2^64 - 1")
        self.seed = seed
        self.engine = Engine(backend, setup, workers)
        self.state = State({"": new_chamber(setup)})

    def check_new(self, frame: Frame) -> None:
        """What only a new frame must pass: a logged one has happened, whatever its times."""
        self._check(frame)
        check_times(self.state, frame, self.engine.setup.longest_pause)

    def step_bytes(self, frame: Frame) -> int:
        """The most that the step of a checked frame will hold, besides the clouds."""
        return step_bytes(self.engine, self.state, frame)

    def begin(
        self,
        frame: Frame,
        plan_until: float = math.inf,
        work: Work | None = None,
        effort: float = 1.0,
        decided: Mapping[str, Floats] | None = None,
    ) -> Step:
        """Checks the frame. Nothing changes until the step is committed.

        Planning ends by `plan_until` on the monotonic clock, and after the share `effort` of its
        stages; filtering always completes. To replay a step, give its `work`. To recover one
        without planning, give its plan as `decided`.
        """
        setup = self.engine.setup
        self._check(frame)
        allowance = Allowance(work=work)
        if frame.target is not None and work is None:
            allowance = Allowance(plan_until, math.ceil(effort * stage_count(setup, frame)))
        return Step(self, frame, allowance, decided)

    def _check(self, frame: Frame) -> None:
        setup = self.engine.setup
        check_frame(setup.spec, setup.levers, frame)
        if frame.target is not None:
            check_plan_memory(setup, frame)

    @property
    def cells(self) -> Mapping[str, CellInfo]:
        cells = self.state.cells.items()
        return {
            name: CellInfo(
                c.time, c.steps, c.log_likelihood, c.status, c.readings_set_aside, c.chamber
            )
            for name, c in cells
        }

    @property
    def size(self) -> int:
        """Roughly, the bytes that it keeps resident: a cell's cloud, and room for its next."""
        return len(self.state.cells) * (2 * self.engine.pool.cloud_bytes + 1000)

    def snapshot(self) -> bytes:
        parted, _ = stored.take_apart(self.state, self.engine.pool, lambda work: work())
        return b"".join(stored.encode(parted, self.engine.setup))

    def restore(self, data: bytes) -> None:
        """From any backend's snapshot. Raises ValueError if it is damaged."""
        parted = stored.decode(io.BytesIO(data), self.engine.setup)
        self.state = stored.put_together(parted, self.engine.pool, lambda work: work())


class Step(ScriptRunner):
    def __init__(
        self,
        controller: Controller,
        frame: Frame,
        allowance: Allowance,
        decided: Mapping[str, Floats] | None,
    ) -> None:
        self._controller = controller
        self._next_state = controller.state
        self.result: StepResult | None = None
        state, advance = controller.state, partial(self._script_of, allowance, decided)
        late = late_cells(controller.engine.setup, state, frame)
        script = LateStep(advance, state, frame, late).run() if late else advance(state, frame, {})
        super().__init__(self._keeping(script, frame))

    def run(self) -> StepResult:
        """Does all of it on this thread."""
        while self.result is None:
            task = self.next_task()
            while not task.advance(0.01):
                pass
        return self.result

    @property
    def cell_count(self) -> int:
        """Of the whole experiment, once the step has its result."""
        return len(self._next_state.cells)

    def commit(self) -> None:
        self._controller.state = self._next_state

    def _keeping(self, script: Script[tuple[State, StepResult]], frame: Frame) -> Script[None]:
        state, result = yield from script
        lag = self._controller.engine.setup.spec.lag
        state.retired = recently_retired(self._controller.state, frame, lag)
        self._next_state, self.result = state, result

    def _script_of(
        self,
        allowance: Allowance,
        decided: Mapping[str, Floats] | None,
        old: State,
        frame: Frame,
        reached: Mapping[str, float],
    ) -> Script[tuple[State, StepResult]]:
        engine, effort = self._controller.engine, Effort()
        setup, seed = engine.setup, self._controller.seed
        step_cells = StepCells(setup, old, frame, seed)
        yield from step_cells.enter()
        if portions := portions_due(old, frame, seed) if setup.spec.divide else {}:
            yield from take_portions(engine, step_cells, frame, portions)
        filters = (CultureFilter if setup.spec.cultures else Filter)(
            engine, effort, step_cells, frame
        )
        estimate = yield from filters.run()
        check = yield from filters.learner.conclude()
        decision, work, plans = None, Work(0, False), None
        if frame.target is not None and decided:
            plans = np.stack([decided[name] for name in setup.levers], axis=1)
            decision = bare_decision(setup, plans, PlanStatus.COMPLETE)
        elif frame.target is not None:
            rollouts = Rollouts(engine, effort, step_cells, frame, filters.addresses, allowance)
            decision, work = yield from plan(rollouts, step_cells, frame)
            plans = np.stack(list(decision.plan.values()), axis=1)
        conclusion, error = Conclusion(setup, old, frame, step_cells), None
        if setup.tracked:
            error = conclusion.tracking_error(filters.described[:, setup.tracked_rows, 0])
        state = yield from conclusion.next_state(filters.clouds, estimate, plans)
        if portions:
            leave_portions(state, frame, portions)
        if setup.spec.lag:
            yield from remember(old, state, frame, setup.spec.lag, portions, reached)
        return state, StepResult(
            estimate, decision, work, effort.events, effort.trajectories, error, check
        )
