"""Chooses the processor, or the two, on which an ensemble is expected to finish first."""

from __future__ import annotations

from typing import NamedTuple

from ssa_daemon.ensembles.request import BOTH, EnsembleRequest
from ssa_daemon.models.costs import Costs
from ssa_daemon.processors import Processor, Processors
from ssa_daemon.scheduling.job import Priority
from ssa_daemon.scheduling.scheduler import Scheduler

_WORTH_SPLITTING_SECONDS = 0.05
_SPLIT_GAIN = 1.05
"""Busy cores delay the GPU's launches and other calls, so a smaller gain is not worth having."""


class Placement(NamedTuple):
    processor: Processor
    partner: Processor | None = None
    """The CPU, where it shares the work with a GPU."""
    duty: float = 1.0
    """The share of the time that pacing leaves it. It matters only under a time budget."""


def place(
    request: EnsembleRequest, costs: Costs, processors: Processors, scheduler: Scheduler
) -> Placement:
    if request.backend == BOTH:
        return Placement(processors["cuda"], processors["cpu"])
    if request.backend is not None:
        processor = processors[request.backend]
    elif len(processors) == 1:
        (processor,) = processors.values()
    elif request.ensemble.spec.reaction_log:  # its chunks of one trajectory would idle a GPU
        processor = processors["cpu"]
    else:
        return _fastest(request, costs, processors, scheduler)
    if request.budget_seconds is None:
        return Placement(processor)
    return Placement(processor, duty=_duty(request, processor, scheduler))


def _duty(request: EnsembleRequest, processor: Processor, scheduler: Scheduler) -> float:
    return 1.0 if request.priority is Priority.CONTROL else scheduler.power.duty([processor.name])


def _fastest(
    request: EnsembleRequest, costs: Costs, processors: Processors, scheduler: Scheduler
) -> Placement:
    spec = request.ensemble.spec
    steps, size = costs.steps(spec), spec.scenarios * spec.trajectories

    def seconds(processor: Processor, trajectories: float) -> float:
        control = scheduler.count(processor, Priority.CONTROL)
        batch = scheduler.count(processor, Priority.BATCH)
        rivals = control if request.priority is Priority.CONTROL else control + batch
        wait = processor.slice_seconds / processor.workers if control + batch else 0.0
        total = wait + costs.seconds(processor, trajectories, steps) * (1 + rivals)
        if total < processor.slice_seconds:  # a call within one slice is never paced midway
            return total
        return total / _duty(request, processor, scheduler)

    def rank(processor: Processor) -> tuple[float, float]:
        # Throughput is no use if the budget ends before one trajectory of each scenario does.
        lateness = 0.0
        if request.budget_seconds is not None:
            lateness = max(0.0, 2 * seconds(processor, spec.scenarios) - request.budget_seconds)
        return lateness, seconds(processor, size)

    (_, alone), name = min((rank(processor), name) for name, processor in processors.items())
    if request.budget_seconds is not None:
        return Placement(processors[name], duty=_duty(request, processors[name], scheduler))
    if alone > _WORTH_SPLITTING_SECONDS and costs.is_measured:
        shares = costs.shares(processors.values())
        together = max(seconds(each, size * shares[name]) for name, each in processors.items())
        if together * _SPLIT_GAIN < alone and scheduler.power.duty(processors) == 1:
            return Placement(processors["cuda"], processors["cpu"])
    return Placement(processors[name])
