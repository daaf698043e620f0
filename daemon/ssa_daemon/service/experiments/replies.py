"""Experiments, their specs and their steps' results as messages."""

from __future__ import annotations

import json
from typing import Any

from google.protobuf.message import Message

from ssa_daemon.experiments.compiled import CompiledSpec
from ssa_daemon.experiments.log import Amendment, Entry
from ssa_daemon.service.enums import BACKENDS, METHODS
from ssa_daemon.service.transport.encoding import Draft
from ssa_kernels.control import (
    Decision,
    Distribution,
    FilterStatus,
    ModelCheck,
    PlanStatus,
    StepResult,
)
from ssa_kernels.control.learning.flags import advice
from ssa_proto import experiments_pb2 as pb

FILTER_STATUSES = {
    each.value: pb.FilterStatus.Value(f"FILTER_STATUS_{each.name}") for each in FilterStatus
}
_PLAN_STATUSES = {each: pb.PlanStatus.Value(f"PLAN_STATUS_{each.name}") for each in PlanStatus}


def spec_message(compiled: CompiledSpec) -> pb.ExperimentSpec:
    spec, setup = compiled.spec, compiled.setup
    message = pb.ExperimentSpec(
        text=compiled.amendment.spec_text,
        particles=spec.particles,
        period=spec.period,
        horizon=spec.horizon,
        track=next(iter(setup.tracked), ""),
        band=spec.objective.band if spec.objective else None,
        estimate_names=setup.estimate_names,
        quantile_levels=spec.quantiles,
        molecules_per_unit=spec.molecules_per_unit,
        dialect=spec.dialect,
        method=METHODS[spec.method],
        tolerance=compiled.program.tolerance,
        max_pending=spec.max_pending,
        adapt=list(setup.adapted),
        cultures=spec.cultures,
        lag=spec.lag,
        divide=spec.divide,
    )
    for (name, expression), weight in zip(setup.tracked.items(), setup.signal_weights, strict=True):
        message.tracked.add(name=name, expression=expression, weight=weight)
    for name, prior in spec.priors.items():
        kind = prior.distribution.name.lower()
        takes_one = prior.distribution in (Distribution.FIXED, Distribution.POISSON)
        parameters = [prior.first] if takes_one else [prior.first, prior.second]
        message.priors.add(name=name, distribution=kind, parameters=parameters)
    for name in {**spec.spread, **spec.wander}:
        spread, wander = spec.spread.get(name), spec.wander.get(name)
        message.variations.add(name=name, spread=spread, wander=wander)
    for name, measure in spec.measures.items():
        keys = _keys_in(pb.Measure, measure) | {"degrees": measure.tail_degrees}
        message.measures.add(name=name, **keys)
    for name, each in spec.inputs.items():
        keys = _keys_in(pb.ControlInput, each) | {"safe": setup.safe_values[name]}
        message.inputs.add(name=name, **keys)
    return message


def amendment_message(amendment: Amendment, earlier_track: str = "") -> pb.Amendment:
    return pb.Amendment(
        step=amendment.step,
        changes=json.loads(amendment.changes),
        unix_seconds=amendment.unix_seconds,
        earlier_track=earlier_track,
    )


def _keys_in(kind: type[Message], table: object) -> dict[str, Any]:
    """Those of a spec's table for which the message has a field of the same name."""
    return {k: v for k, v in vars(table).items() if k in kind.DESCRIPTOR.fields_by_name}


def write_result(
    draft: Draft[pb.StepResult], compiled: CompiledSpec, entry: Entry, result: StepResult
) -> None:
    message, write, estimate = draft.message, draft.write_array, result.estimate
    message.MergeFrom(
        pb.StepResult(
            step=entry.number,
            key=entry.key,
            estimate_names=estimate.names,
            quantile_levels=compiled.spec.quantiles,
            filter_status=[FILTER_STATUSES[each] for each in estimate.status.tolist()],
            tracking_error=result.tracking_error,
            events=result.events,
            trajectories=result.trajectories,
            search_stages=result.work.stages,
            power_limited=entry.effort < 1,
            numerics_version=entry.numerics_version,
            method=METHODS[compiled.spec.method],
            tolerance=compiled.program.tolerance,
            backend=BACKENDS[entry.backend],
            queue_seconds=entry.queue_seconds,
            compute_seconds=entry.compute_seconds,
            unix_seconds=entry.unix_seconds,
        )
    )
    for field in ("mean", "sd", "quantiles", "effective_sample_size", "log_likelihood"):
        write(field, getattr(estimate, field))
    if estimate.readings_set_aside is not None:
        message.readings_set_aside.extend(estimate.readings_set_aside.tolist())
    if check := result.check:
        message.measure_names.extend(check.measures)
        for field in ("predicted", "predicted_sd", "surprise"):
            write(field, getattr(check, field))
        write_findings(message, check)
    if result.decision:
        _write_plans(draft, result.decision)
        for field in ("cost", "cost_error", "forecast", "plan_costs", "plan_cost_errors"):
            if (values := getattr(result.decision, field)) is not None:
                write(field, values)
    elif cells := len(estimate.status):
        message.status.extend([pb.PLAN_STATUS_OBSERVED] * cells)
    else:  # a loop needs no special case for a frame in which no cell was found
        message.inputs.extend(pb.InputDecision(name=name) for name in compiled.setup.decided_inputs)


def write_findings(
    message: pb.StepResult | pb.InspectExperimentResponse, check: ModelCheck
) -> None:
    for flag in check.flags:
        message.flags.add(name=flag, advice=advice(flag, is_adapting=bool(check.adapted)))
    for name, value, spread in check.adapted:
        message.adapted.add(name=name, value=value, spread=spread)


def _write_plans(draft: Draft[pb.StepResult], decision: Decision) -> None:
    draft.message.status.extend([_PLAN_STATUSES[each] for each in decision.status])
    draft.message.forecast_signals.extend(decision.signals)
    for name, plan in decision.plan.items():
        decided = Draft(pb.InputDecision(name=name))
        decided.write_array("action", plan[:, 0])
        decided.write_array("plan", plan)
        draft.write_bytes("inputs", decided.pieces())
