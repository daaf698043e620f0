"""The one definition of what a trajectory can go on from, for `state.h`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ssa_kernels.model.dependence import Dependence
from ssa_kernels.model.network import Kind, Network
from ssa_kernels.runtime.packing import Header, Row
from ssa_kernels.runtime.program import Program

_HEADER = Header("runtime/trajectory/state.h")
SOURCE, INPUT, _STATE = map(_HEADER.struct, ["Source", "Input", "State"])


def state_variables(network: Network) -> list[int]:
    """The species, and whatever else events assign or rate rules change.

    Also the queues of delayed events, and what is drawn or computed at the start from these or from
    time, such as `total = A + B`, which a continuation must not compute again.
    """
    state = {variable for event in network.events for variable, _ in event.assignments}
    state |= {
        index
        for index, each in enumerate(network.variables)
        if each.kind is Kind.SPECIES or each.rate is not None or each.is_internal
    }
    dependence = Dependence(network.graph, state)
    # One level is enough: what follows from these alone comes out the same again.
    return [
        index
        for index, variable in enumerate(network.variables)
        if index in state or not dependence.is_constant(variable.initial)
    ]


class State:
    """A model's state and any other variables in which trajectories differ, as rows of values."""

    def __init__(self, program: Program, others: Iterable[str] = ()) -> None:
        self.names = tuple(dict.fromkeys([*program.state_names, *others]))
        self.tables = _STATE.arrays(saved_slots=[program.slot_named(name) for name in self.names])


def sources(program: Program, given: Mapping[str, Row]) -> NDArray[Any]:
    table = SOURCE.table(first=np.full(len(program.variables), -1))
    for name, source in given.items():
        table[program.slot_named(name)] = source
    return table
