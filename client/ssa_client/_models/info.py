"""What the daemon tells of its models, as plain records."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ModelInfo:
    """A model that the daemon has stored. `resident` says that its kernels are in memory."""

    id: str
    name: str
    method: str
    species_count: int
    channel_count: int
    molecules_per_unit: float | None
    resident: bool
    dialect: str = ""
    max_pending: int = 0  # 0 for the default


@dataclass(frozen=True)
class Variable:
    name: str
    kind: str  # "species", "boundary species" or "parameter"
    value: float | None  # None if a request must set it
    locked: str  # why a request may not change it; empty if it may
    rate: str = ""  # its rate rule, if it has one


@dataclass(frozen=True)
class Channel:
    name: str
    equation: str
    law: str


@dataclass(frozen=True)
class Event:
    name: str
    trigger: str
    assignments: str
    delay: str = ""


@dataclass(frozen=True)
class ModelDescription:
    """What was understood from a model's file."""

    model: ModelInfo
    variables: tuple[Variable, ...]
    observables: tuple[str, ...]
    default_outputs: tuple[str, ...]
    channels: tuple[Channel, ...]
    events: tuple[Event, ...]
    warnings: tuple[str, ...]
