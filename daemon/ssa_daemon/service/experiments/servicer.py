"""ssa.v1.ExperimentService."""

# ruff: noqa: N802 (the methods' names are the wire's)

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from typing import Any

from grpc import ServicerContext

from ssa_daemon.core import Core
from ssa_daemon.experiments.caller import count
from ssa_daemon.experiments.experiment import Experiment, OpenRequest, Outcome
from ssa_daemon.experiments.latest import signal_names
from ssa_daemon.experiments.reading import Reader
from ssa_daemon.experiments.registry import Experiments, Overview, Use, overview
from ssa_daemon.experiments.replay import replay
from ssa_daemon.service.enums import BACKENDS, read_enum
from ssa_daemon.service.experiments import replies
from ssa_daemon.service.experiments.frames import read_step, write_frame
from ssa_daemon.service.transport.calls import Call
from ssa_daemon.service.transport.encoding import Draft
from ssa_kernels import NUMERICS_VERSION
from ssa_kernels.control.cultures.cautions import cautions
from ssa_kernels.errors import RequestError
from ssa_proto import experiments_pb2 as pb
from ssa_proto import experiments_pb2_grpc

_ID_BYTES, _COMMAND_BYTES, _SCHEDULE_BYTES = 100, 48, 600
"""What each takes as Python's objects."""


class ExperimentService(experiments_pb2_grpc.ExperimentServiceServicer):
    def __init__(self, core: Core, experiments: Experiments) -> None:
        self._core = core
        self._experiments = experiments

    def OpenExperiment(
        self, request: pb.OpenExperimentRequest, context: ServicerContext
    ) -> pb.OpenExperimentResponse:
        with self._call("OpenExperiment", request.name, context) as (call, experiment):
            if bool(request.spec) != bool(request.model):
                raise RequestError("give both the spec and its model's file, or to resume, neither")
            has_seed = request.seed or (request.HasField("seed") and not request.any_seed)
            seed = request.seed if has_seed else None
            backend = read_enum("backend", request.backend, BACKENDS)
            opening = OpenRequest(request.spec, request.model, seed, backend, request.call_id)
            compiled, created = experiment.open(opening, call)
            call.note_accuracy(compiled.program)
            call.facts.update(created=created, seed=int(compiled.definition.seed))
            return pb.OpenExperimentResponse(
                experiment=_experiment_message(overview(experiment.log, experiment.live)),
                spec=replies.spec_message(compiled),
                created=created,
                warnings=compiled.warnings(request.spec),
            )

    def StepExperiment(self, request: pb.StepExperimentRequest, context: ServicerContext) -> Any:
        with self._call("StepExperiment", request.name, context) as (call, experiment):
            count(call, self._core.memory.control, _frame_bytes(request.frame))
            step = read_step(request, self._core.settings.max_experiment_cells)
            call.facts.update(key=step.key, cells=len(step.frame.cells))

            def reply(outcome: Outcome) -> Any:
                compiled, entry, result, write_seconds, joules = outcome
                response = pb.StepExperimentResponse(
                    duplicate=write_seconds is None,
                    write_seconds=write_seconds,
                    request_id=call.id,
                    estimated_joules=joules,
                    warnings=cautions(compiled.setup, step.frame),
                )
                draft = Draft(response.result)
                replies.write_result(draft, compiled, entry, result)
                if compiled.amendment.number and compiled.amendment.step == entry.number:
                    response.spec.CopyFrom(replies.spec_message(compiled))
                call.note_accuracy(compiled.program)
                call.facts.update(
                    step=entry.number,
                    duplicate=response.duplicate,
                    backend=entry.backend,
                    events=result.events,
                    numerics_version=entry.numerics_version,
                )
                return draft.within(response, "result")

            return experiment.step(step, call, reply)

    def AmendExperiment(
        self, request: pb.AmendExperimentRequest, context: ServicerContext
    ) -> pb.AmendExperimentResponse:
        with self._call("AmendExperiment", request.name, context) as (call, experiment):
            compiled = experiment.amend(request.spec, request.model, call)
            call.facts.update(amendment=compiled.amendment.number, step=compiled.amendment.step)
            return pb.AmendExperimentResponse(
                amendment=replies.amendment_message(compiled.amendment),
                spec=replies.spec_message(compiled),
                warnings=compiled.warnings(),
            )

    def InspectExperiment(
        self, request: pb.InspectExperimentRequest, context: ServicerContext
    ) -> pb.InspectExperimentResponse:
        with self._call("InspectExperiment", request.name, context, Use.READ) as (call, experiment):
            reader = Reader(self._core, experiment, call)
            compiled = reader.compiled_spec()
            cells = reader.cells(compiled) if request.include_cells else {}
            found = overview(experiment.log_for_readers, experiment.live)
            response = pb.InspectExperimentResponse(
                experiment=_experiment_message(found), spec=replies.spec_message(compiled)
            )
            for each in reader.amendments(compiled):
                response.amendments.append(replies.amendment_message(*each))
            if request.include_cells and (check := reader.last_check()):
                replies.write_findings(response, check)
            latest = reader.latest(compiled, cells) if cells else None
            values = latest.values if latest else {}
            response.signal_names.extend(signal_names(compiled.setup))
            for row, (name, cell) in enumerate(reader.pace.over(cells.items())):
                response.cells.add(
                    id=name,
                    time=cell.time,
                    steps=cell.steps,
                    log_likelihood=cell.log_likelihood,
                    filter_status=replies.FILTER_STATUSES[cell.status],
                    readings_set_aside=cell.readings_set_aside,
                    chamber=cell.chamber,
                    **{field: each[row].tolist() for field, each in values.items()},
                )
            return response

    def ListExperiments(
        self, request: pb.ListExperimentsRequest, context: ServicerContext
    ) -> pb.ListExperimentsResponse:
        with Call("ListExperiments", context, self._core.activity):
            response = pb.ListExperimentsResponse()
            for found in self._experiments.listing():
                if isinstance(found, str):
                    response.unreadable.append(found)
                else:
                    response.experiments.append(_experiment_message(found))
            response.experiments.sort(key=lambda each: each.name)
            return response

    def CloseExperiment(
        self, request: pb.CloseExperimentRequest, context: ServicerContext
    ) -> pb.CloseExperimentResponse:
        with self._call("CloseExperiment", request.name, context) as (_, experiment):
            experiment.close()
            return pb.CloseExperimentResponse()

    def DeleteExperiment(
        self, request: pb.DeleteExperimentRequest, context: ServicerContext
    ) -> pb.DeleteExperimentResponse:
        with self._call("DeleteExperiment", request.name, context) as (_, experiment):
            experiment.delete()
            return pb.DeleteExperimentResponse()

    def ReadExperimentLog(
        self, request: pb.ReadExperimentLogRequest, context: ServicerContext
    ) -> pb.ReadExperimentLogResponse:
        with self._call("ReadExperimentLog", request.name, context, Use.READ) as (call, experiment):
            reader, response = Reader(self._core, experiment, call), pb.ReadExperimentLogResponse()
            compiled_spec = cache(reader.compiled_spec)
            for step in reader.page(request.first_step, skip_damaged=request.skip_damaged):
                response.next_step = (response.next_step or request.first_step) + 1
                if isinstance(step, int):
                    response.damaged_steps.append(step)
                    continue
                logged = response.steps.add(budget_seconds=step.entry.budget_seconds)
                write_frame(logged.frame, step.frame)
                draft = Draft(pb.StepResult())
                replies.write_result(draft, compiled_spec(), step.entry, step.result)
                logged.result.ParseFromString(b"".join(draft.pieces()))
            return response

    def ReplayExperiment(
        self, request: pb.ReplayExperimentRequest, context: ServicerContext
    ) -> Iterator[pb.ReplayExperimentResponse]:
        with self._call("ReplayExperiment", request.name, context, Use.REPLAY) as (call, found):
            backend = read_enum("backend", request.backend, BACKENDS)
            with closing(replay(self._core, found, backend, call)) as steps:
                for step in steps:
                    fields = step._asdict()
                    for name in ("backend", "logged_backend"):
                        fields[name] = BACKENDS[fields[name]]
                    yield pb.ReplayExperimentResponse(**fields, numerics_version=NUMERICS_VERSION)

    @contextmanager
    def _call(
        self, method: str, name: str, context: ServicerContext, use: Use = Use.CHANGE
    ) -> Iterator[tuple[Call, Experiment]]:
        with (
            Call(method, context, self._core.activity) as call,
            self._experiments.using(name, use) as found,
        ):
            call.facts["experiment"] = name
            yield call, found


def _frame_bytes(frame: pb.Frame) -> int:
    """What reading and encoding it will take."""
    cells, schedules = len(frame.cells), frame.applied_schedules
    objects = _ID_BYTES * (cells + len(frame.chambers) + len(frame.retired) + 2 * len(frame.births))
    objects += _COMMAND_BYTES * sum(len(each.values) for each in frame.applied)
    objects += _SCHEDULE_BYTES * len(schedules)
    return objects + 4 * frame.ByteSize()


def _experiment_message(found: Overview) -> pb.Experiment:
    definition, tail, stored_bytes, live = found
    message = pb.Experiment(
        name=definition.name,
        seed=int(definition.seed),
        steps=tail.steps,
        cells=tail.cell_count,
        last_key=tail.key,
        last_time=tail.time,
        stored_bytes=stored_bytes,
        created_unix_seconds=definition.created_unix_seconds,
    )
    if live:
        message.open = True
        message.backend = BACKENDS[live.processor.name]
        message.resident_bytes = live.size
    return message
