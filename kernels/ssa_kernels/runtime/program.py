"""A model as backends need it: generated source, packed tables, and names for people."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ssa_kernels.model.expressions import Node, Op
from ssa_kernels.model.network import Kind
from ssa_kernels.runtime.packing import Header
from ssa_kernels.runtime.sealing import seal, unseal

MODEL = Header("runtime/model.h").struct("Model")


class VariableInfo(NamedTuple):
    name: str
    kind: Kind
    value: float
    """For display. NaN means that a request must set it."""
    locked: str
    only_starts: bool
    """Initial values use it, and nothing else does."""
    is_internal: bool = False
    rate: str = ""
    """Its rate rule, if it has one."""
    is_rate_constant: bool = False
    """A number that laws or rate rules use, and that could be a little different."""


class ChannelInfo(NamedTuple):
    name: str
    equation: str
    """The net change, so without catalysts."""
    law: str


class EventInfo(NamedTuple):
    name: str
    trigger: str
    assignments: tuple[str, ...]
    delay: str = ""


class WorkPerEvent(NamedTuple):
    """Counted from the generated code or the tables, for energy estimates. Not measured."""

    operations: float
    bytes: float


def pack_channels(channels: Sequence[ChannelInfo]) -> bytes:
    return zlib.compress("\n".join(map(json.dumps, channels)).encode(), 1)


@dataclass(frozen=True, eq=False)
class Program:
    name: str
    method: str
    variables: tuple[VariableInfo, ...]
    default_outputs: tuple[str, ...]
    state_names: tuple[str, ...]
    events: tuple[EventInfo, ...]
    warnings: tuple[str, ...]
    channel_count: int
    work_per_event: WorkPerEvent
    packed_channels: bytes
    source: str
    tables: bytes
    slot_count: int
    slot_of: tuple[int, ...]
    observable_nodes: tuple[Node, ...]
    observable_roots: Mapping[str, int]
    spreads: bool = False
    """Few trajectories are much faster on a GPU when they are spread over all its schedulers."""
    tolerance: float = 0.0
    """Of leaping; 0 for an exact method."""

    @property
    def channels(self) -> tuple[ChannelInfo, ...]:
        """Decoded at each use, since a large network's text is most of its size."""
        lines = zlib.decompress(self.packed_channels).splitlines()  # others run between the lines
        return tuple(ChannelInfo._make(json.loads(line)) for line in lines)

    @property
    def accuracy(self) -> dict[str, Any]:
        """For replies and logs, in a request's words."""
        return (
            {"method": "leap", "tolerance": self.tolerance}
            if self.tolerance
            else {"method": "exact"}
        )

    @property
    def observables(self) -> tuple[str, ...]:
        return tuple(self.observable_roots)

    @cached_property
    def index_of(self) -> Mapping[str, int]:
        return {variable.name: index for index, variable in enumerate(self.variables)}

    def slot_named(self, name: str) -> int:
        return self.slot_of[self.index_of[name]]

    def channels_changing(self, variables: Iterable[int]) -> list[int]:
        first_change = MODEL.array(self.tables, "first_change")
        changed = MODEL.array(self.tables, "changes")["slot"]
        hits = np.flatnonzero(np.isin(changed, [self.slot_of[index] for index in variables]))
        return sorted(set((first_change.searchsorted(hits, side="right") - 1).tolist()))

    @property
    def size(self) -> int:
        """Roughly, the bytes that it keeps resident."""
        objects = len(self.variables) + len(self.observable_nodes)
        return len(self.tables) + len(self.packed_channels) + len(self.source) + 300 * objects

    def to_bytes(self) -> bytes:
        plain = {field.name: getattr(self, field.name) for field in fields(self)}
        plain["variables"] = [(name, kind.value, *rest) for name, kind, *rest in self.variables]
        plain["tables"] = len(self.tables)
        del plain["packed_channels"]
        return seal(
            b"".join([json.dumps(plain).encode(), b"\n", self.tables, self.packed_channels])
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> Program:
        """Raises ValueError if the bytes are damaged."""
        text, binary = unseal(data).split(b"\n", 1)
        plain: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in json.loads(text).items()
        }
        plain.update(
            work_per_event=WorkPerEvent(*plain["work_per_event"]),
            variables=tuple(VariableInfo(n, Kind(k), *rest) for n, k, *rest in plain["variables"]),
            events=tuple(
                EventInfo(n, when, tuple(do), lag) for n, when, do, lag in plain["events"]
            ),
            observable_nodes=tuple(
                Node(Op(o), tuple(a), v) for o, a, v in plain["observable_nodes"]
            ),
            packed_channels=binary[plain["tables"] :],
            tables=binary[: plain["tables"]],
        )
        return cls(**plain)
