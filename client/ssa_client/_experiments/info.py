"""What the daemon tells of its experiments, as plain records."""

from dataclasses import dataclass

from ssa_client._ensembles.request import BACKENDS
from ssa_client._records import record
from ssa_proto import experiments_pb2 as wire

BACKEND_NAMES: dict[int, str] = {number: name for name, number in BACKENDS.items() if number}
PLAN_STATUSES = ("", "observed", "complete", "cut short", "fallback")
FILTER_STATUSES = ("", "tracking", "collapsed", "recovered", "restarted")


@dataclass(frozen=True)
class ExperimentInfo:
    """A stored experiment. While it is `open` it is in memory, on `backend`."""

    name: str
    seed: int
    steps: int
    cells: int
    last_key: str
    last_time: float | None
    open: bool
    backend: str | None
    resident_bytes: int
    stored_bytes: int
    created_unix_seconds: float


@dataclass(frozen=True)
class Prior:
    distribution: str
    parameters: tuple[float, ...]


@dataclass(frozen=True)
class Measure:
    expression: str
    absolute_noise: float
    relative_noise: float
    range: tuple[float, ...]
    outliers: float


@dataclass(frozen=True)
class Input:
    choices: tuple[float, ...]
    range: tuple[float, ...]
    delay: float
    safe: float
    shared: bool


@dataclass(frozen=True)
class ExperimentSpec:
    """What the daemon understood from a spec, beside the spec's `text`."""

    text: str
    particles: int
    period: float | None
    horizon: int | None
    priors: dict[str, Prior]
    measures: dict[str, Measure]
    inputs: dict[str, Input]
    track: str
    band: float | None
    estimate_names: tuple[str, ...]
    quantile_levels: tuple[float, ...]
    molecules_per_unit: float | None

    @property
    def decided_inputs(self) -> tuple[str, ...]:
        """The others only follow what was applied."""
        return tuple(name for name, each in self.inputs.items() if each.choices or each.range)


@dataclass(frozen=True)
class Cell:
    time: float
    steps: int
    log_likelihood: float
    filter_status: str
    readings_set_aside: int = 0


@dataclass(frozen=True)
class ExperimentDescription:
    """An experiment, its spec, and each cell as of its latest step."""

    experiment: ExperimentInfo
    spec: ExperimentSpec
    cells: dict[str, Cell]


def experiment_info(message: wire.Experiment) -> ExperimentInfo:
    return record(ExperimentInfo, message, backend=BACKEND_NAMES.get(message.backend))


def experiment_spec(message: wire.ExperimentSpec) -> ExperimentSpec:
    return record(
        ExperimentSpec,
        message,
        priors={each.name: record(Prior, each) for each in message.priors},
        measures={each.name: record(Measure, each) for each in message.measures},
        inputs={each.name: record(Input, each) for each in message.inputs},
    )


def experiment_description(reply: wire.InspectExperimentResponse) -> ExperimentDescription:
    cells = {
        each.id: record(Cell, each, filter_status=FILTER_STATUSES[each.filter_status])
        for each in reply.cells
    }
    return ExperimentDescription(
        experiment_info(reply.experiment), experiment_spec(reply.spec), cells
    )
