"""The fields of `Model` (model.h) that all methods share."""

from __future__ import annotations

from graphlib import TopologicalSorter
from itertools import accumulate

from ssa_kernels.methods.kinetics import Kinetics
from ssa_kernels.model.network import Kind
from ssa_kernels.runtime.bytecode import INTERPRETER, Routine
from ssa_kernels.runtime.packing import Fields, Row

_Change, _Initializer, _Assignment, _Event = (
    INTERPRETER.struct(name).row for name in ("Change", "Initializer", "Assignment", "Event")
)


def common_tables(kinetics: Kinetics) -> Fields:
    """Comes after the method's tables, since it closes the code."""
    channels, slot_of = kinetics.network.channels, kinetics.slot_of
    fields = {"initializers": _initializers(kinetics), **_events(kinetics)}
    return {
        **fields,
        "code": kinetics.assembler.code,
        "literals": kinetics.assembler.literals,
        "constants": kinetics.assembler.constants,
        "first_change": list(accumulate((len(c.changes) for c in channels), initial=0)),
        "changes": [_Change(slot=slot_of[s], amount=n) for c in channels for s, n in c.changes],
        "watched_events": kinetics.watched_events,
        "variable_count": len(slot_of),
        "reads_time": kinetics.time.reads_time,
        "times_move": kinetics.time.times_move,
    }


def _initializers(kinetics: Kinetics) -> list[Row]:
    network, graph = kinetics.network, kinetics.graph
    variables = network.variables
    # Routines first, as they stop a model whose formulas share too much before it costs much.
    routines = [kinetics.assembler.routine(v.initial, hoist=False) for v in variables]
    inputs = {index: graph.variables_in(v.initial) for index, v in enumerate(variables)}
    order = list(TopologicalSorter(inputs).static_order())
    assigned = (value for event in network.events for _, value in event.assignments)
    priorities = (event.priority for event in network.events if event.priority is not None)
    needed = graph.variables_in(*kinetics.laws, *kinetics.triggers, *assigned, *priorities)
    is_count = [variable.kind is Kind.SPECIES for variable in variables]
    return [
        _Initializer(
            slot=kinetics.slot_of[i],
            is_count=is_count[i],
            is_needed=is_count[i] or i in needed,
            value=routines[i],
        )
        for i in order
    ]


def _events(kinetics: Kinetics) -> Fields:
    assembler, network = kinetics.assembler, kinetics.network
    events: list[Row] = []
    assignments: list[Row] = []
    for index, event in enumerate(network.events):
        assignments += [
            _Assignment(
                slot=kinetics.slot_of[variable],
                is_count=network.variables[variable].kind is Kind.SPECIES,
                staging_slot=assembler.allocate(),
                value=assembler.routine(value),
            )
            for variable, value in event.assignments
        ]
        events.append(
            _Event(
                trigger_slot=kinetics.trigger_slots[index],
                pending_slot=assembler.allocate(),
                initial_value=event.initial_value,
                persistent=event.persistent,
                uses_trigger_time_values=event.uses_trigger_time_values,
                has_priority=event.priority is not None,
                first_assignment=len(assignments) - len(event.assignments),
                end_assignment=len(assignments),
                trigger=assembler.routine(kinetics.triggers[index]),
                priority=Routine() if event.priority is None else assembler.routine(event.priority),
            )
        )
    return {"events": events, "assignments": assignments}
