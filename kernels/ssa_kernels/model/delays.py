"""Gives delayed events the variables that hold their pending firings, as part of the state."""

from __future__ import annotations

from dataclasses import replace

from ssa_kernels.errors import LimitError
from ssa_kernels.model.network import Event, Kind, Network, Variable

DEFAULT_MAX_PENDING = 256
"""For each event."""
MAX_QUEUED_VALUES = 100_000


def with_queues(network: Network, max_pending: int) -> Network:
    """A queue is its length, and then for each firing its time and any values that it keeps."""
    delayed = [event for event in network.events if event.delay is not None]
    size = sum(1 + max_pending * firing_size(event) for event in delayed)
    if size > MAX_QUEUED_VALUES:
        raise LimitError(
            f"the delayed events would keep {size:,} values a trajectory, and the limit is "
            f"{MAX_QUEUED_VALUES:,}. Load the model with a smaller max_pending"
        )
    variables, events = list(network.variables), []
    for event in network.events:
        if event.delay is not None:
            names = [f"{event.name}.pending"]
            names += [f"{names[0]}[{n}]" for n in range(max_pending * firing_size(event))]
            event = replace(event, queue=range(len(variables), len(variables) + len(names)))
            zero = network.graph.number(0)
            variables += [Variable(name, Kind.PARAMETER, zero, is_internal=True) for name in names]
        events.append(event)
    return replace(network, variables=tuple(variables), events=tuple(events))


def firing_size(event: Event) -> int:
    return 1 + len(event.assignments) * event.uses_trigger_time_values
