"""An ensemble request, checked against its model and packed for `ensemble.h`."""

from __future__ import annotations

import copy
import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ssa_kernels.errors import LimitError, RequestError
from ssa_kernels.model.network import Kind
from ssa_kernels.runtime.devices.device import Placed
from ssa_kernels.runtime.devices.toolchain import ENSEMBLE_TASK
from ssa_kernels.runtime.names import input_variable, settable_variable
from ssa_kernels.runtime.outputs import compile_outputs, default_outputs
from ssa_kernels.runtime.packing import Fields, Floats, Header
from ssa_kernels.runtime.program import Program
from ssa_kernels.runtime.slicing import PIECE_BYTES, Pause, byte_pieces, no_pause, spans
from ssa_kernels.runtime.trajectory.state import INPUT, SOURCE, sources
from ssa_kernels.runtime.variants import STOPPED
from ssa_kernels.tasks.ensemble.moments import REAL_LIMBS, WHOLE_LIMBS

DEFAULT_MAX_EVENTS = 10**9
MAX_TRAJECTORIES = 2**40
MAX_TIME = 1e18
MAX_COUNT = 2**53
LOGGING_TASK = f"#define LOGS_REACTIONS true\n{ENSEMBLE_TASK}"

_FEW_VALUES = 256
"""Python checks these sooner than NumPy does, whose code is seldom in the CPU's cache."""

_TASK = Header("tasks/ensemble/ensemble.h").struct("Task")
_END_OF_SCHEDULE = INPUT.table(time=[math.inf])
_NO_INPUTS = _TASK.arrays(first_input=[0], inputs=_END_OF_SCHEDULE)


class Schedule(NamedTuple):
    """Each value holds from its time until the next."""

    times: Floats
    values: Floats


class Bins(NamedTuple):
    output: int
    edges: Floats


@dataclass
class EnsembleSpec:
    times: Floats
    trajectories: int
    seed: int
    first_index: int = 0
    start_time: float = 0.0
    scenarios: int = 1
    values: Mapping[str, Floats] = field(default_factory=dict)
    """Each of shape (1 or scenarios, 1 or trajectories). NaN keeps the model's value."""
    inputs: Sequence[Mapping[str, Schedule]] = ()
    """None, one for all scenarios, or one for each."""
    outputs: Sequence[str] = ()
    count_values: bool = False
    """Needed for quantiles."""
    bins: Sequence[Bins] = ()
    # The daemon fills each field from here on from the wire's field of the same name.
    max_events: int = DEFAULT_MAX_EVENTS
    """For each trajectory."""
    stop: str = ""
    """The condition of the program's variant."""
    reaction_log: bool = False
    """It needs a kernel of `LOGGING_TASK`, and chunks of one trajectory."""
    independent_scenarios: bool = False
    first_scenario: int = 0
    """The number of its first, if they are independent."""


class Ensemble:
    def __init__(self, program: Program, spec: EnsembleSpec, pause: Pause = no_pause) -> None:
        self.program = program
        self.spec = spec
        _check_sizes(spec)
        _check_times(spec)
        names = tuple(spec.outputs)
        if spec.stop:
            names = (*(names or default_outputs(program)), STOPPED)
        self.compiled_outputs = compile_outputs(program, names)
        self.outputs = self.compiled_outputs.names
        self.reported = self.outputs[:-1] if spec.stop else self.outputs
        """Without the one whose mean is the share that has stopped."""
        words = WHOLE_LIMBS * len(self.outputs) + REAL_LIMBS * len(self.compiled_outputs.real)
        for output, edges in spec.bins:
            words += len(edges) + 1
            _check_increasing(edges, f"the bin edges of {self.outputs[output]}")
        self.summary_row_bytes = 8 * words
        """Of a summary's sums for one scenario and time."""
        self.sample_rows = len(spec.times) * len(self.outputs)
        self.first_log_row = self.sample_rows + len(program.state_names)
        self.result_rows = self.first_log_row + 2 * spec.max_events * spec.reaction_log
        self.task = _TASK.pack(
            start_time=spec.start_time,
            are_independent=spec.independent_scenarios,
            first_scenario=spec.first_scenario,
            times=spec.times,
            **self.compiled_outputs.tables,
            **(_given_values(program, spec, pause) if spec.values else {}),
            **(_schedules(program, spec, pause) if spec.inputs else _NO_INPUTS),
        )
        self.uploads: dict[str, Placed] = {}
        """The task on each device, shared by its chunks there."""

    def with_seed(self, seed: int, first_index: int) -> Ensemble:
        other = copy.copy(self)
        other.spec = EnsembleSpec(**{**vars(self.spec), "seed": seed, "first_index": first_index})
        _check_sizes(other.spec)
        return other


def _check_sizes(spec: EnsembleSpec) -> None:
    if spec.trajectories < 1 or spec.scenarios < 1:
        raise RequestError("an ensemble needs at least one trajectory")
    if spec.trajectories > MAX_TRAJECTORIES:
        raise LimitError(f"an ensemble has at most {MAX_TRAJECTORIES:,} trajectories")
    if not (0 <= spec.seed < 2**64 and 0 <= spec.first_index < 2**64 - spec.trajectories):
        raise RequestError("the seed and the trajectories' indices must lie from 0 to 2^64 - 1")
    if spec.first_scenario and not spec.independent_scenarios:
        raise RequestError("first_scenario needs independent_scenarios")
    if spec.first_scenario + spec.scenarios > 2**32:
        raise RequestError("the scenarios' numbers must lie from 0 to 2^32 - 1")


def _check_increasing(values: Floats, what: str) -> None:
    if not len(values):
        raise RequestError(f"{what} are empty")
    if len(values) <= _FEW_VALUES:
        listed = values.tolist()
        if all(map(operator.lt, [-math.inf, *listed], [*listed, math.inf])):
            return
    if not np.isfinite(values).all():
        raise RequestError(f"{what} must be finite, not {values[~np.isfinite(values)][0]}")
    if not (rising := values[1:] > values[:-1]).all():
        earlier, later = values[rising.argmin() :][:2]
        raise RequestError(f"{what} must increase, but {later:g} follows {earlier:g}")


def _check_times(spec: EnsembleSpec) -> None:
    _check_increasing(spec.times, "the sample times")
    if not math.isfinite(spec.start_time):
        raise RequestError(f"the start time must be finite, not {spec.start_time}")
    if spec.times.item(0) < spec.start_time:
        raise RequestError(
            f"the sample time {spec.times[0]:g} is before the start time {spec.start_time:g}"
        )
    if spec.start_time < -MAX_TIME or spec.times.item(-1) > MAX_TIME:
        raise LimitError(f"times are limited to {MAX_TIME:g} in size")


def check_values(program: Program, index: int, values: Floats) -> None:
    """NaN passes: it stands for the model's own value."""
    name, kind = program.variables[index][:2]
    if np.isinf(values).any():
        raise RequestError(f"the value of {name} must be finite")
    if kind is Kind.SPECIES:
        wrong = (np.abs(values - np.rint(values)) > 1e-9) | (values < 0) | (values > MAX_COUNT)
        if wrong.any():
            raise RequestError(
                f"{name} is a species, so its value is a whole number of molecules from 0 to "
                f"2^53, not {values[wrong][0]:.17g}"
            )


def _given_values(program: Program, spec: EnsembleSpec, pause: Pause) -> Fields:
    first, pieces, given = 0, [], {}
    for name, values in spec.values.items():
        index = settable_variable(program, name)
        rows, columns = values.shape
        if rows not in (1, spec.scenarios) or columns not in (1, spec.trajectories):
            raise RequestError(
                f"{name} has {rows} x {columns} values, for {spec.scenarios} scenarios of "
                f"{spec.trajectories} trajectories"
            )
        flat = np.asarray(values, np.float64).reshape(-1)
        for span in spans(len(flat), PIECE_BYTES // 8):
            pause()
            check_values(program, index, flat[span])
            pieces.append(flat[span].tobytes())
        given[name] = SOURCE.row(
            first=first, scenario_stride=columns * (rows > 1), trajectory_stride=columns > 1
        )
        first += values.size
    return {"sources": sources(program, given), "values": b"".join(pieces)}


def _schedules(program: Program, spec: EnsembleSpec, pause: Pause) -> Fields:
    if len(spec.inputs) not in (1, spec.scenarios):
        raise RequestError(
            f"there are {len(spec.inputs)} sets of inputs for {spec.scenarios} scenarios"
        )
    # Scenarios usually share their schedules, which are then checked and stored once.
    starts: dict[tuple[tuple[str, int], ...], int] = {}
    pieces: list[bytes] = []
    firsts, length = [], 0
    for schedules in spec.inputs:
        pause()
        key = tuple((name, id(schedule)) for name, schedule in schedules.items())
        if key not in starts:
            starts[key] = length
            rows = _merged(program, schedules)
            pieces += byte_pieces(rows, pause)
            length += len(rows)
        firsts.append(starts[key])
    return {"first_input": firsts, "inputs": b"".join(pieces)}


def check_schedule(name: str, schedule: Schedule) -> None:
    times, values = schedule
    if len(times) != len(values):
        raise RequestError(f"the input {name} has {len(times)} times but {len(values)} values")
    _check_increasing(times, f"the times of the input {name}")
    if not np.isfinite(values).all():
        raise RequestError(f"the values of the input {name} must be finite")


def _merged(program: Program, schedules: Mapping[str, Schedule]) -> NDArray[Any]:
    parts = [_END_OF_SCHEDULE]
    for name, (times, values) in schedules.items():
        slot = program.slot_of[input_variable(program, name)]
        check_schedule(name, schedules[name])
        parts.append(INPUT.table(time=times, value=values, variable=slot))
    rows = np.concatenate(parts)
    return rows[rows["time"].argsort(kind="stable")]
