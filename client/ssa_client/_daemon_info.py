"""What the daemon tells of itself, as plain records."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BackendInfo:
    description: str
    workers: int


@dataclass(frozen=True)
class QueueInfo:
    jobs: int
    max_jobs: int


@dataclass(frozen=True)
class PowerInfo:
    """Of a Jetson's module, or else of the GPU. What is not measured is None."""

    watts: float | None
    budget_watts: float | None
    idle_watts: float | None
    hottest_celsius: float | None
    mode: str | None  # nvpmodel's
    problems: tuple[str, ...]


@dataclass(frozen=True)
class DaemonInfo:
    """A daemon's version, hardware, load and limits."""

    address: str
    version: str
    numerics_version: int
    process_id: int
    uptime_seconds: float
    backends: dict[str, BackendInfo]
    queues: dict[str, QueueInfo]  # by priority
    stored_models: int
    resident_models: int
    limits: dict[str, float]
    power: PowerInfo
