"""Power's metrics, from the latest readings in memory. A scrape never touches a sensor."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping

from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import InfoMetricFamily as Info
from prometheus_client.core import Metric

from ssa_daemon.power.findings import Setup
from ssa_daemon.power.sensors import Reading, Status


def families(setup: Setup, reading: Reading | None, status: Status) -> Iterator[Metric]:
    governor, now = setup.governor, time.monotonic()
    yield Gauge("ssa_power_budget_watts", "The power budget.", governor.budget)
    yield Gauge(
        "ssa_control_effort_ratio",
        "The share of its search that a control step may do.",
        governor.effort(now),
    )
    if governor.budget is not None:
        yield Gauge("ssa_power_debt_joules", "What batch work must repay.", governor.debt(now))
    if setup.sensors or governor.budget is not None:
        yield Gauge("ssa_power_sensor_up", "Whether the power sensor answers.", bool(reading))
    if setup.sensors:
        yield Info("ssa_hardware", "What is measured.", {"name": setup.sensors.name})
    if reading:
        yield Gauge("ssa_power_watts", "The module's or the GPU's power.", reading.watts)
        yield Counter("ssa_energy_joules", "The energy that it has used.", reading.joules)
        yield Gauge("ssa_idle_power_watts", "Its lowest power at rest.", governor.draw.idle)
        yield Gauge(
            "ssa_background_power_watts",
            "An estimate of its power without the daemon's work.",
            governor.draw.background,
        )
        yield _filled(
            Gauge("ssa_rail_power_watts", "Power by rail. Rails overlap.", labels=["rail"]),
            reading.rails,
        )
    yield _filled(
        Gauge("ssa_temperature_celsius", "Temperatures.", labels=["zone"]), status.celsius
    )
    if status.celsius:
        yield Gauge("ssa_hot_celsius", "Above this, work is slowed.", setup.settings.hot_celsius)
    yield Gauge("ssa_gpu_clock_hertz", "The GPU's clock.", status.gpu_hertz)
    yield Gauge("ssa_gpu_clock_limit_hertz", "Its limit.", status.gpu_limit_hertz)
    yield Gauge("ssa_gpu_load_ratio", "The share of time that it is busy.", status.gpu_load)
    if status.mode:
        yield Info("ssa_power_mode", "The mode of nvpmodel.", {"mode": status.mode})
    yield _filled(
        Counter("ssa_overcurrent_events", "Over-current events.", labels=["alarm"]),
        status.overcurrents,
    )


def _filled(family: Gauge | Counter, values: Mapping[str, float]) -> Metric:
    for label, value in values.items():
        family.add_metric([label], value)
    return family
