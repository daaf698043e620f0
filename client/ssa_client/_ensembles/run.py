"""Runs one ensemble over the wire: in one call where it is small, or else as a stream."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ssa_client._connection.channel import Connection
from ssa_client._ensembles.request import scenario_count
from ssa_client._errors import DaemonError, LimitError
from ssa_client._records import Array
from ssa_proto import simulation_pb2 as wire
from ssa_proto.arrays import read_array

RawArrays = dict[str, Array]  # by the wire's field, each [scenario, trajectory, ...]
Outcome = tuple[wire.EnsembleResult, RawArrays]

_MAX_UNARY_RAW_VALUES = 1 << 16
_LAST_RELEASED_FIELD = 22
_LAST_FIELD = max(wire.EnsembleSpec.DESCRIPTOR.fields_by_number)


@dataclass(frozen=True)
class Progress:
    """How far an ensemble has come. `fraction` goes from 0 to 1."""

    fraction: float
    events: int
    elapsed_seconds: float


OnProgress = Callable[[Progress], object]


def run_ensemble(
    connection: Connection,
    spec: wire.EnsembleSpec,
    state_count: int,
    progress: OnProgress | None,
    timeout: float | None,
) -> Outcome:
    wants_raw = spec.include_samples or spec.include_final_states or spec.include_stop_times
    if (
        progress is not None
        or spec.reaction_log
        or (wants_raw and _raw_is_large(spec, state_count))
    ):
        return _stream(connection, spec, progress or (lambda _: None), timeout)
    result = connection.simulation.RunEnsemble(wire.RunEnsembleRequest(spec=spec), timeout).result
    _check_known(spec, result)
    if not wants_raw:
        return result, {}
    shapes = raw_shapes(spec, result, result.trajectories)
    raw = {field: read_array(result, field).reshape(shape) for field, shape in shapes.items()}
    for field in raw:
        result.ClearField(field)  # type: ignore[arg-type]
    return result, raw


def _check_known(spec: wire.EnsembleSpec, result: wire.EnsembleResult) -> None:
    """An older daemon passes over the fields that it does not know, without a word."""
    last = result.last_spec_field or _LAST_RELEASED_FIELD
    if last < _LAST_FIELD and (
        unknown := [f.name for f, _ in spec.ListFields() if f.number > last]
    ):
        raise DaemonError(f"the daemon is of a release that has no {unknown[0]}: upgrade it")


def _raw_is_large(spec: wire.EnsembleSpec, state_count: int) -> bool:
    samples = len(spec.times) * (len(spec.outputs) or state_count)
    each = samples * spec.include_samples + state_count * spec.include_final_states
    each += spec.include_stop_times
    return scenario_count(spec) * spec.trajectories * each > _MAX_UNARY_RAW_VALUES


def raw_shapes(
    spec: wire.EnsembleSpec, axes: wire.EnsembleLayout | wire.EnsembleResult, trajectories: int
) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {}
    if spec.include_samples:
        shapes["samples"] = (axes.scenarios, trajectories, len(spec.times), len(axes.outputs))
    if spec.include_final_states:
        shapes["final_states"] = (axes.scenarios, trajectories, len(axes.state_names))
    if spec.include_stop_times:
        shapes["stop_times"] = (axes.scenarios, trajectories)
    return shapes


def _stream(
    connection: Connection,
    spec: wire.EnsembleSpec,
    progress: OnProgress,
    timeout: float | None,
) -> Outcome:
    raw: RawArrays = {}
    result = None
    logged: list[wire.LoggedReactions] = []
    updates = connection.simulation.StreamEnsemble(wire.StreamEnsembleRequest(spec=spec), timeout)
    try:
        for update in updates:
            match update.WhichOneof("update"):
                case "layout":
                    shapes = raw_shapes(spec, update.layout, spec.trajectories)
                    raw = {field: allocate(shape) for field, shape in shapes.items()}
                case "block":
                    _place(update.block, raw)
                case "reactions":
                    logged.append(update.reactions)
                case "progress":
                    report = update.progress
                    progress(Progress(report.fraction, report.events, report.elapsed_seconds))
                case "result":
                    result = update.result
    finally:
        updates.cancel()
    if result is None:
        raise DaemonError("the daemon ended the stream without a result")
    _check_known(spec, result)
    logged.sort(key=lambda piece: (piece.scenario, piece.trajectory))
    result.reaction_log.extend(each for each in logged if each.trajectory < result.trajectories)
    progress(Progress(1.0, result.events, result.queue_seconds + result.compute_seconds))
    return result, {field: array[:, : result.trajectories] for field, array in raw.items()}


def allocate(shape: tuple[int, ...]) -> Array:
    try:
        return np.empty(shape)
    except (MemoryError, ValueError):
        raise LimitError(
            f"the raw output would take {math.prod(shape) * 8 / 1e9:,.0f} GB, more than this "
            "computer has: ask for fewer trajectories, times or species"
        ) from None


def _place(block: wire.RawBlock, raw: RawArrays) -> None:
    for field, array in raw.items():
        target = array[
            block.first_scenario : block.first_scenario + block.scenarios,
            block.first_trajectory : block.first_trajectory + block.trajectories,
        ]
        if (values := read_array(block, field)).size:  # an older daemon may not know the field
            target[...] = values.reshape(target.shape)
