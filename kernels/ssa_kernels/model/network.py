"""The reaction network that every model format is read into.

Expressions are indices into `Network.graph`. Variables are referred to by index too, so a user's
names appear only in messages and results.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

from ssa_kernels.model.expressions import Graph


class Kind(Enum):
    SPECIES = "species"
    """A whole number of molecules, from 0 to 2^53. Only these are changed by channels."""
    BOUNDARY = "boundary species"
    """An amount that no reaction changes. It may be fractional, and may be an input."""
    PARAMETER = "parameter"
    """Any other value: parameters, local ones as `reaction.name`, and compartment sizes."""


@dataclass(frozen=True, slots=True)
class Variable:
    name: str
    kind: Kind
    initial: int
    """Its value at the start. A VARIABLE node in it means that variable's initial value, after
    the request's overrides, and no cycle is allowed. NaN means that a request must set it."""
    locked: str = ""
    """Why a request may not change it, such as being part of a stoichiometry; empty if it may."""
    rate: int | None = None
    """How fast a rate rule changes it. A species with one is of the kind BOUNDARY."""
    is_internal: bool = False
    """It is part of the state, but means nothing to the model's author."""


@dataclass(frozen=True, slots=True)
class Observable:
    """A named function of the state: an assignment rule's variable, or a `.net` group."""

    name: str
    expression: int
    is_species: bool = False
    """The file declares it as a species, so it is reported by default, as an amount."""


@dataclass(frozen=True, slots=True)
class Channel:
    """One direction of one reaction."""

    name: str
    law: int
    """The propensity, in firings per unit of time."""
    changes: tuple[tuple[int, int], ...]
    """(species, net change), without zeros."""
    requires: tuple[tuple[int, int], ...] = ()
    """(species, count) below which it cannot fire; only where the law is not provably 0 there."""


@dataclass(frozen=True, slots=True)
class Event:
    """Assignments made at the moment when a trigger turns from false to true, as in SBML."""

    name: str
    trigger: int
    assignments: tuple[tuple[int, int], ...]
    """(variable, new value); for a species, an amount."""
    initial_value: bool = True
    """The trigger's value just before time 0."""
    persistent: bool = True
    uses_trigger_time_values: bool = True
    priority: int | None = None
    delay: int | None = None
    queue: range = range(0)
    """The variables that hold its pending firings, once `delays.with_queues` has made them."""


@dataclass(frozen=True)
class Network:
    name: str
    graph: Graph
    variables: tuple[Variable, ...]
    channels: tuple[Channel, ...]
    observables: tuple[Observable, ...] = ()
    events: tuple[Event, ...] = ()
    warnings: tuple[str, ...] = ()
    stopped: int | None = None
    """A variable that ends the trajectory once it is not 0. Later samples show that last state."""


def run_time_formulas(
    variables: Iterable[Variable],
    channels: Iterable[Channel],
    observables: Iterable[Observable],
    events: Iterable[Event],
) -> list[int]:
    """All but the initial values."""
    roots = [channel.law for channel in channels]
    roots += [variable.rate for variable in variables if variable.rate is not None]
    roots += [observable.expression for observable in observables]
    for event in events:
        roots += [event.trigger, *(value for _, value in event.assignments)]
        roots += [each for each in (event.priority, event.delay) if each is not None]
    return roots
