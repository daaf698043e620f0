"""What an operator should know: checks for the doctor, and warnings from a running daemon."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple

from ssa_daemon.power.energy_fit import EnergyFit
from ssa_daemon.power.governor import Governor
from ssa_daemon.power.gpu_clock import GpuClock
from ssa_daemon.power.jetson import Jetson
from ssa_daemon.power.sensors import Reading, Sensors, Status
from ssa_daemon.settings import Settings
from ssa_kernels import NUMERICS_VERSION

_BLIND = "batch work runs at most a quarter of the time"


class Finding(NamedTuple):
    ok: bool | None
    """None is a note: nothing is broken."""
    text: str
    advice: str = ""


class Setup(NamedTuple):
    """What `Power` works with, from one reload to the next."""

    settings: Settings
    sensors: Sensors | None
    governor: Governor
    gpu_clock: GpuClock | None
    fit_problem: Finding | None


def diagnose(setup: Setup) -> Iterator[Finding]:
    """Reads the sensors once, and changes nothing."""
    sensors, budget = setup.sensors, setup.governor.budget
    reading = sensors.read_power() if sensors else None
    status = sensors.read_status() if sensors else Status()
    if isinstance(sensors, Jetson):
        release, mode = sensors.release or "unknown", status.mode or "unknown"
        yield Finding(True, f"{sensors.name}, L4T {release}, nvpmodel mode {mode}")
    yield _sensor_finding(setup, reading)
    if budget is None:
        yield Finding(None, "there is no power budget", "set power_budget to hold one")
    elif reading and reading.watts > budget:
        text = f"{reading.watts:.1f} W are drawn now, above the budget of {budget:g} W"
        yield Finding(None, text, "if nothing is running, raise power_budget")
    else:
        yield Finding(True, f"the power budget is {budget:g} W")
    if status.hottest is not None:
        is_cool = status.hottest <= setup.settings.hot_celsius
        advice = "" if is_cool else "work is slowed; check the fan and the airflow"
        yield Finding(is_cool, f"the hottest sensor is at {status.hottest:.0f} °C", advice)
    if count := sum(status.overcurrents.values()):
        text = f"{count:,} over-current events since the boot"
        yield Finding(None, text, "check the power supply, or choose a lower nvpmodel mode")
    yield from _unused_settings(setup).values()


def current_problems(setup: Setup, now: float) -> dict[str, Finding]:
    """By a short name."""
    governor, problems = setup.governor, _unused_settings(setup)
    budget, draw = governor.budget, governor.draw
    if governor.is_blind(now):
        text = f"no power sensor answers, so {_BLIND}"
        problems["no_sensor"] = Finding(False, text, "run ssa-daemon doctor")
    elif budget and draw.idle and draw.idle > budget:
        text = f"the budget of {budget:g} W is below the idle power of {draw.idle:.1f} W"
        problems["budget_below_idle"] = Finding(False, text, "raise power_budget")
    elif budget and draw.background > budget:
        text = f"other processes bring the power to {draw.background:.1f} W, above {budget:g} W"
        problems["other_processes"] = Finding(False, text, "stop them, or raise power_budget")
    if governor.hot_duty < 1:
        text = f"it is hotter than {setup.settings.hot_celsius:g} °C, so work is slowed"
        problems["hot"] = Finding(False, text, "check the fan and the airflow")
    return problems


def fit_problem(fit: EnergyFit, sensors: Sensors | None) -> Finding | None:
    """Why the fit does not hold here, if it does not."""
    advice = "fit it again here with ssa-bench"
    if sensors is None:
        why = f"on {fit.hardware}, and no power sensor shows that this is the same hardware"
        advice = "remove the setting energy_fit"
    elif fit.hardware != sensors.name:
        why = f"on other hardware: {fit.hardware}"
    elif fit.numerics_version != NUMERICS_VERSION:
        why = f"with numerics version {fit.numerics_version}, not {NUMERICS_VERSION}"
    else:
        return None
    return Finding(False, f"energy_fit is not used, since it was measured {why}", advice)


def _sensor_finding(setup: Setup, reading: Reading | None) -> Finding:
    sensors, has_budget = setup.sensors, setup.governor.budget is not None
    if sensors and reading:
        rails = ", ".join(f"{name} {watts:.1f} W" for name, watts in reading.rails.items())
        return Finding(True, f"{sensors.name} draws {reading.watts:.1f} W ({rails})")
    text, advice = "no power sensor was found", "a budget needs a Jetson or an NVIDIA GPU"
    if isinstance(sensors, Jetson):
        chips = sensors.find_chips("ina3221")
        if any(not os.access(chip / "in1_input", os.R_OK) for chip in chips):
            text = "the power sensor may be read only by root, as on JetPack 5"
            advice = "run systemd/install.sh, which opens it at every boot"
        elif chips:
            text = "the power sensor does not give the module's rails"
            advice = f"look at in1_label and in1_input in {chips[0]}"
        else:
            advice = "check that the ina3221 driver is loaded"
    if has_budget:
        return Finding(False, f"{text}, so {_BLIND}", f"{advice}; or set power_budget to off")
    return Finding(None, f"{text}, so power and energy are not reported")


def _unused_settings(setup: Setup) -> dict[str, Finding]:
    problems, clock = {}, setup.gpu_clock
    if setup.settings.gpu_clock_cap != "off" and not (clock and clock.is_writable()):
        problems["clock_cap"] = Finding(
            False,
            "the GPU's clock cannot be capped",
            "gpu_clock_cap needs a Jetson, and write access to the GPU's max_freq and min_freq",
        )
    if setup.fit_problem:
        problems["energy_fit"] = setup.fit_problem
    return problems
