"""Fits the energy model to our kernels, at each GPU clock that a Jetson lets us set."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ssa_bench.evaluation import energy_model
from ssa_bench.evaluation.energy_model import ClockCost, EnergyRun
from ssa_bench.evaluation.loads import MODELS, program_of
from ssa_bench.evaluation.published import KANG_EVENTS
from ssa_bench.evaluation.subject import Subject
from ssa_bench.results import Measurement, Omission, Result, UnmeasurableError, at_most
from ssa_daemon.power import GpuClock, Jetson

JOB = "2^14 trajectories of the isomerization"
_JOB_MODEL, _JOB_EVENTS = "isomerization", 2**14 * KANG_EVENTS
_DEFAULT_SLACK = 2
"""Without a deadline, the job may take this many times its shortest time."""


def measure(subject: Subject) -> Iterator[Result]:
    step = subject.bench.step
    costs: list[ClockCost] = []
    try:
        clock = _settable_clock(subject)
    except UnmeasurableError as error:
        yield from step("energy.cuda", _fit, subject, "cuda", costs)
        yield Omission("energy.clock_cap", str(error))
    else:
        steps = clock.steps()
        if subject.quick:
            steps = sorted({steps[0], steps[len(steps) // 2], steps[-1]})
        for hertz in reversed(steps):
            name = f"energy.cuda_{hertz / 1e6:.0f}MHz"
            yield from step(name, _fit_capped, subject, clock, hertz, costs)
        yield from step("energy.clock_cap", _recommend, subject, costs)
    yield from step("energy.cpu", _fit, subject, "cpu", [])


def _settable_clock(subject: Subject) -> GpuClock:
    subject.bench.require("cuda")
    if not isinstance(subject.sensors, Jetson):
        raise UnmeasurableError("only a Jetson's clock is ever set")
    subject.meter("cuda")
    clock = GpuClock(subject.sensors, subject.choices.clock_record)
    if not (clock.is_writable() and clock.steps()):
        raise UnmeasurableError("setting the clock needs write access to the GPU's max_freq")
    return clock


@contextmanager
def _capped(clock: GpuClock, hertz: int) -> Iterator[None]:
    try:
        clock.cap(hertz)
        yield
        if clock.limit() != hertz:
            raise RuntimeError("something else changed the clock's cap during the runs")
    finally:
        clock.restore()


def _fit_capped(
    subject: Subject, clock: GpuClock, hertz: int, costs: list[ClockCost]
) -> list[Measurement]:
    """Not a generator, which could be left suspended with the cap in place."""
    found: list[ClockCost] = []
    with _capped(clock, hertz):
        measurements = list(_fit(subject, "cuda", found))
    costs += found
    return measurements


def _fit(subject: Subject, backend: str, costs: list[ClockCost]) -> Iterator[Measurement]:
    subject.bench.require(backend)
    sensors = subject.meter(backend).sensors
    shares = subject.loads(backend).shares
    runs = [_run(subject, backend, model, share) for model in MODELS for share in shares]
    per_operation, per_byte, watts = coefficients = energy_model.fit(runs)
    predictions = energy_model.held_out_predictions(runs, range(len(runs)))
    error = energy_model.mean_error(runs, predictions)
    hertz = sensors.read_status().gpu_limit_hertz if backend == "cuda" else None
    fit_step = {
        "backend": backend,
        "clock_hertz": hertz,
        "joules_per_operation": per_operation,
        "joules_per_byte": per_byte,
        "constant_watts": watts,
        "relative_error": error,
    }
    details = {
        "hardware": sensors.name,
        "fit_step": fit_step,
        "runs": [run._asdict() for run in runs],
        "predicted_joules": predictions,
    }
    method = f"fitted to {len(runs)} steady runs of our kernels"
    yield Measurement("per_operation", 1e12 * per_operation, "pJ", method)
    yield Measurement("per_byte", 1e12 * per_byte, "pJ", method)
    yield Measurement("constant_power", watts, "W", method)
    method = "the mean, with each run predicted by a fit to the others"
    yield Measurement("error", 100 * error, "%", method, at_most(10), details)
    unseen = energy_model.held_out_predictions(runs, [run.model for run in runs])
    method = "the mean, with each model predicted by a fit to the others"
    yield Measurement("new_model_error", 100 * energy_model.mean_error(runs, unseen), "%", method)

    if hertz:
        job = next(run for run in runs if run.model == _JOB_MODEL and run.share == 1)
        scale = _JOB_EVENTS / job.events
        costs.append(ClockCost(hertz, scale * job.seconds, scale * float(job.terms @ coefficients)))


def _run(subject: Subject, backend: str, model: str, share: float) -> EnergyRun:
    """A window of a steady load, since a sensor shows a short one late and in part."""
    meter, seconds = subject.meter(backend), 0.7 if subject.quick else 2.0
    subject.bench.announce(f"  {model} on {share:.0%} of the device")
    with subject.loads(backend).running(model, share) as rate_since:
        rate_since()
        meter.settle()
        rate_since()
        watts = meter.watts(seconds)
        events = rate_since() * seconds
    operations, bytes_moved = program_of(model).work_per_event
    work = (events, events * operations, events * bytes_moved)
    return EnergyRun(model, share, *work, seconds, watts * seconds)


def _recommend(subject: Subject, costs: list[ClockCost]) -> Iterator[Measurement]:
    if not costs:
        raise UnmeasurableError("no clock step was measured")
    shortest = min(cost.seconds for cost in costs)
    deadline = subject.choices.deadline_seconds or _DEFAULT_SLACK * shortest
    idle = subject.meter("cuda").idle_watts
    details = {"costs": [cost._asdict() for cost in costs], "idle_watts": idle}
    yield Measurement("deadline", deadline, "s", f"for {JOB}", details=details)
    if (best := energy_model.cheapest(costs, deadline, idle)) is None:
        raise UnmeasurableError(f"no clock meets the deadline: the job takes {shortest:.3g} s")
    method = "a projection from the fits: the least energy from the start to the deadline"
    yield Measurement("recommended", best.hertz / 1e6, "MHz", method)
    ours, uncapped = (energy_model.joules_until(deadline, c, idle) for c in (best, max(costs)))
    yield Measurement("saving", 100 * (1 - ours / uncapped), "%", f"{method}, against no cap")
