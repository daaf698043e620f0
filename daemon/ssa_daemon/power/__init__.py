"""Measures power, and holds the daemon's work to a budget.

The sensors also work without a daemon:

    sensors = open_sensors()                # None if there are none
    sensors.read_power(), sensors.read_status()
"""

from ssa_daemon.power.energy_fit import EnergyFit, FitStep
from ssa_daemon.power.findings import Finding
from ssa_daemon.power.gpu_clock import GpuClock
from ssa_daemon.power.jetson import Jetson
from ssa_daemon.power.power import Power, open_sensors
from ssa_daemon.power.sensors import Reading, Sensors, Status

__all__ = [
    "EnergyFit",
    "Finding",
    "FitStep",
    "GpuClock",
    "Jetson",
    "Power",
    "Reading",
    "Sensors",
    "Status",
    "open_sensors",
]
