"""The daemon's view of power: it samples the sensors, feeds the governor and answers the rest."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from prometheus_client import REGISTRY
from prometheus_client.core import Metric

from ssa_daemon import metrics
from ssa_daemon.logs import log
from ssa_daemon.power import findings
from ssa_daemon.power.collector import families
from ssa_daemon.power.draw import Draw
from ssa_daemon.power.energy_fit import EnergyFit
from ssa_daemon.power.findings import Finding, Setup
from ssa_daemon.power.governor import Governor
from ssa_daemon.power.gpu_clock import ClockSteering, GpuClock
from ssa_daemon.power.jetson import Jetson, is_jetson
from ssa_daemon.power.sensors import STALE_SECONDS, Reading, Sensors, Status

if TYPE_CHECKING:
    from ssa_daemon.settings import Settings

_JETSON_BUDGET_WATTS = 15.0
_POWER_SECONDS = 0.1
_RELAXED_POWER_SECONDS = 0.25
"""Without a budget."""
_STATUS_SECONDS = 1.0
_STALE_STATUS_SECONDS = 5.0
_WARNING_SECONDS = 3.0
"""How long a problem lasts before it is reported. The daemon's own start looks like some."""


def open_sensors(root: Path = Path("/"), *, use_nvml: bool = True) -> Sensors | None:
    """A Jetson's, from the sys, etc and var under `root`; else a GPU's; else None."""
    if is_jetson(root):
        return Jetson(root)
    if not use_nvml:
        return None
    from ssa_daemon.power.nvml import open_gpu

    return open_gpu()


class Metered(Protocol):
    """The scheduler's `Job`, as far as its energy goes."""

    @property
    def durations(self) -> tuple[float, float]: ...
    def busy_seconds(self) -> list[tuple[Any, float]]: ...
    def work_done(self, processor: Any) -> tuple[float, float] | None: ...


class Power:
    """Until `start`, it has only looked at the machine."""

    def __init__(self, settings: Settings) -> None:
        now = time.monotonic()
        self.sensors = sensors = open_sensors(
            settings.sensor_root, use_nvml=settings.backend != "cpu"
        )
        if sensors:
            draw = Draw(sensors.backends, sensors.lag_seconds, sensors.most_watts)
        else:  # nothing is known, so only the cautious duty applies
            draw = Draw(("cpu", "cuda"), lag_seconds=1, most_watts=1e-3)
        self.governor = Governor(draw, now)
        self.gpu_clock: GpuClock | None = None
        if isinstance(sensors, Jetson):
            self.gpu_clock = GpuClock(sensors, settings.state_dir / "gpu-clock.json")
            self._steering = ClockSteering(self.gpu_clock, self.governor.usage["cuda"], now)
        self.warnings: dict[str, Finding] = {}
        self._problem_since: dict[str, float] = {}
        self._reading: tuple[float, Reading | None] = (now, None)
        self._status = (now, Status())
        self._fixed_at = -math.inf
        self._closing = threading.Event()
        self._threads: list[threading.Thread] = []
        self.reload(settings)

    def reload(self, settings: Settings) -> None:
        """Takes all but `sensor_root`. With a SettingsError, it has changed nothing."""
        fit = EnergyFit.load(settings.energy_fit) if settings.energy_fit else None
        self.fit_problem = findings.fit_problem(fit, self.sensors) if fit else None
        self.fit = None if self.fit_problem else fit
        self._setup = Setup(settings, self.sensors, self.governor, self.gpu_clock, self.fit_problem)
        self.settings = settings
        budget = settings.power_budget
        if budget == "auto" and isinstance(self.sensors, Jetson):
            budget = _JETSON_BUDGET_WATTS
        self.governor.set_budget(None if isinstance(budget, str) else budget, time.monotonic())

    def start(self) -> None:
        """The caller must hold the state directory."""
        self._restore_clock()
        REGISTRY.register(self)
        # Apart, so that a thermal zone that hangs cannot blind the governor.
        for sample in [self._sample_status] + [self._sample_power] * bool(self.sensors):
            thread = threading.Thread(target=self._repeat, args=[sample], name="power", daemon=True)
            self._threads.append(thread)
            thread.start()

    def close(self) -> None:
        if self._threads and not self._closing.is_set():
            self._closing.set()
            for thread in self._threads:
                thread.join(_STATUS_SECONDS)
            REGISTRY.unregister(self)
            self._restore_clock()

    @property
    def reading(self) -> Reading | None:
        read_at, reading = self._reading
        return reading if time.monotonic() - read_at < STALE_SECONDS else None

    @property
    def status(self) -> Status:
        read_at, status = self._status
        return status if time.monotonic() - read_at < _STALE_STATUS_SECONDS else Status()

    def diagnose(self) -> list[Finding]:
        return list(findings.diagnose(self._setup))

    def collect(self) -> Iterator[Metric]:
        return (each for each in families(self._setup, self.reading, self.status) if each.samples)

    def effort(self) -> float:
        """The share of its search that a control step may do now, above 0 and at most 1."""
        return self.governor.effort(time.monotonic())

    def duty(self, backends: Iterable[str]) -> float:
        """The share of the time that batch work can keep all these backends busy."""
        return self.governor.duty(backends, time.monotonic())

    def record_hold(self, backend: str, seconds: float) -> None:
        """The governor has kept work waiting."""
        governor = self.governor
        governor.usage[backend].held_seconds += seconds
        is_blind = governor.is_blind(time.monotonic())
        reason = "heat" if governor.hot_duty < 1 else "no_sensor" if is_blind else "budget"
        metrics.THROTTLED_SECONDS.labels(backend, reason).inc(seconds)

    def estimate_joules(self, job: Metered) -> float | None:
        """What its work took, and the idle power from its first slice to its end.

        It is None unless the saved fit or the sensor has measured every backend that it used.
        """
        if not self.sensors:
            return None
        joules, constants, draw, fit = 0.0, [], self.governor.draw, self.fit
        for processor, seconds in job.busy_seconds():
            step = fit and fit.step_for(processor.name, self.status.gpu_limit_hertz)
            if step and (work := job.work_done(processor)):
                joules += step.joules(*work, seconds=0)
                constants.append(step.constant_watts)
            elif draw.is_measured(processor.name) and self.reading:
                joules += draw.flat_out[processor.name] * seconds / processor.workers
                constants.append(draw.idle or draw.background)
            else:
                return None
        return joules + max(constants) * job.durations[1] if constants else None

    def _repeat(self, sample: Callable[[], float]) -> None:
        pause = 0.0
        while not self._closing.wait(pause):
            try:
                pause = sample()
            except Exception:
                log.exception("the sensors could not be sampled")
                pause = 10 * _STATUS_SECONDS

    def _sample_power(self) -> float:
        reading = self.sensors.read_power() if self.sensors else None
        now = time.monotonic()
        if reading:
            self.governor.observe(reading.watts, now)
            self._reading = (now, reading)
        if self.gpu_clock and not self._closing.is_set():
            with suppress(OSError):  # reported as the problem "clock_cap"
                self._drive_clock(self.gpu_clock, now)
        return _POWER_SECONDS if self.governor.budget and self.reading else _RELAXED_POWER_SECONDS

    def _drive_clock(self, clock: GpuClock, now: float) -> None:
        cap = self.settings.gpu_clock_cap
        if cap == "auto":
            self._steering.steer(now)
        elif now - self._fixed_at >= _STATUS_SECONDS:  # again and again: nvpmodel replaces it
            self._fixed_at = now
            if cap == "off":
                clock.restore()
            else:
                clock.cap(cap * 1e6)

    def _restore_clock(self) -> None:
        try:
            if self.gpu_clock:
                self.gpu_clock.restore()
        except OSError as error:
            log.warning("the GPU's clock could not be restored", error=str(error))

    def _sample_status(self) -> float:
        status = self.sensors.read_status() if self.sensors else Status()
        now = time.monotonic()
        self._status = (now, status)
        self.governor.set_overheat((status.hottest or 0) - self.settings.hot_celsius)
        self._report(findings.current_problems(self._setup, now), now)
        return _STATUS_SECONDS

    def _report(self, problems: dict[str, Finding], now: float) -> None:
        self._problem_since = {name: self._problem_since.get(name, now) for name in problems}
        lasting = {
            name: finding
            for name, finding in problems.items()
            if now - self._problem_since[name] >= _WARNING_SECONDS
        }
        for name in lasting.keys() - self.warnings.keys():
            _, text, advice = lasting[name]
            log.warning("power problem", problem=name, text=text, advice=advice)
        for name in self.warnings.keys() - lasting.keys():
            log.info("power problem ended", problem=name)
        self.warnings = lasting
