"""The fields of `Model` (model.h) that both methods share."""

from __future__ import annotations

from graphlib import TopologicalSorter
from itertools import accumulate

from ssa_kernels.methods.kinetics import Kinetics
from ssa_kernels.model.dependence import Dependence
from ssa_kernels.model.network import Kind, Network
from ssa_kernels.runtime.bytecode import Routine
from ssa_kernels.runtime.packing import Table, doubles, integers


def state_variables(network: Network) -> list[int]:
    """What a continuation needs: the species, and whatever else events assign.

    Also what is computed at the start from these or from time, such as `total = A + B`, which a
    continuation must not compute again.
    """
    state = {variable for event in network.events for variable, _ in event.assignments}
    state |= {i for i, variable in enumerate(network.variables) if variable.kind is Kind.SPECIES}
    dependence = Dependence(network.graph, state)
    # One level is enough: what follows from these alone comes out the same again.
    return [
        index
        for index, variable in enumerate(network.variables)
        if index in state or not dependence.is_constant(variable.initial)
    ]


def common_tables(kinetics: Kinetics) -> dict[str, float | Table]:
    """Comes after the method's tables, since it closes the code."""
    channels, slot_of = kinetics.network.channels, kinetics.slot_of
    fields = {"initializers": _initializers(kinetics), **_events(kinetics)}
    return {
        **fields,
        "code": integers(kinetics.assembler.code),
        "literals": doubles(kinetics.assembler.literals),
        "constants": integers(kinetics.assembler.constants),
        "first_change": integers(list(accumulate((len(c.changes) for c in channels), initial=0))),
        "changes": integers([(slot_of[s], amount) for c in channels for s, amount in c.changes]),
        "watched_events": integers(kinetics.watched_events),
        "state_slots": integers([slot_of[index] for index in state_variables(kinetics.network)]),
        "variable_count": len(slot_of),
        "reads_time": kinetics.time.reads_time,
        "times_move": kinetics.time.times_move,
    }


def _initializers(kinetics: Kinetics) -> Table:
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
    return integers(
        [
            (kinetics.slot_of[i], is_count[i], is_count[i] or i in needed, *routines[i])
            for i in order
        ]
    )


def _events(kinetics: Kinetics) -> dict[str, Table]:
    assembler, network = kinetics.assembler, kinetics.network
    events: list[tuple[int, ...]] = []
    assignments: list[tuple[int, ...]] = []
    for index, event in enumerate(network.events):
        first = len(assignments)
        for variable, value in event.assignments:
            is_count = network.variables[variable].kind is Kind.SPECIES
            slots = (kinetics.slot_of[variable], is_count, assembler.allocate())
            assignments.append((*slots, *assembler.routine(value)))
        events.append(
            (
                kinetics.trigger_slots[index],
                assembler.allocate(),
                event.initial_value,
                event.persistent,
                event.uses_trigger_time_values,
                event.priority is not None,
                first,
                len(assignments),
                *assembler.routine(kinetics.triggers[index]),
                *(
                    Routine(0, 0, 0)
                    if event.priority is None
                    else assembler.routine(event.priority)
                ),
            )
        )
    return {"events": integers(events), "assignments": integers(assignments)}
