"""Writes what is known of a model into messages."""

from __future__ import annotations

import math
from dataclasses import asdict

from ssa_daemon.limits import check_limit
from ssa_daemon.models.catalog import ModelRecord
from ssa_daemon.models.registry import Model
from ssa_daemon.service.enums import KINDS
from ssa_kernels import Program
from ssa_kernels.runtime.outputs import default_outputs, shown_state
from ssa_kernels.runtime.slicing import Pause
from ssa_proto import MAX_MESSAGE_BYTES
from ssa_proto import simulation_pb2 as pb

_CHANNEL_BYTES = 1500


def model_message(record: ModelRecord, resident: bool = True) -> pb.Model:
    facts = asdict(record)
    return pb.Model(**facts.pop("options"), **facts, resident=resident)


def description_bytes(program: Program, max_channels: int | None) -> int:
    """Roughly the most that `description` takes: the text as objects, a message and its bytes."""
    channels = 0 if max_channels == 0 else _CHANNEL_BYTES * program.channel_count
    return 3 * program.size + channels


def description(model: Model, max_channels: int | None, pause: Pause) -> pb.DescribeModelResponse:
    program = model.program
    reply = pb.DescribeModelResponse(
        model=model_message(model.record),
        observables=program.observables,
        default_outputs=default_outputs(program),
        warnings=program.warnings,
        state_names=shown_state(program),
    )
    for variable in program.variables:
        pause()
        if variable.is_internal:
            continue
        reply.variables.add(
            name=variable.name,
            kind=KINDS[variable.kind],
            value=None if math.isnan(variable.value) else variable.value,
            locked=variable.locked,
            rate=variable.rate,
        )
    if max_channels != 0:  # decoding a large network's channels takes a while
        for channel in program.channels[:max_channels]:
            pause()
            reply.channels.add(name=channel.name, equation=channel.equation, law=channel.law)
    for event in program.events:
        assignments = ", ".join(event.assignments)
        reply.events.add(
            name=event.name, trigger=event.trigger, assignments=assignments, delay=event.delay
        )
    check_limit("bytes in one reply", reply.ByteSize(), MAX_MESSAGE_BYTES, "set max_channels")
    return reply
