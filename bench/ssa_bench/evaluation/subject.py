"""The machine under evaluation, as the methods see it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import psutil

from ssa_bench.bench import Bench
from ssa_bench.daemon import Daemon
from ssa_bench.evaluation.loads import Loads
from ssa_bench.evaluation.meter import Meter
from ssa_bench.evaluation.published import BOARDS, Board
from ssa_bench.machine import usable_cores
from ssa_bench.results import UnmeasurableError
from ssa_daemon.power import Jetson, open_sensors
from ssa_kernels import Backend, CpuBackend, CudaBackend
from ssa_kernels.runtime.devices.cxx import CxxToolchain

_CORES_PER_MULTIPROCESSOR = {(6, 0): 64, (7, 0): 64, (7, 2): 64, (7, 5): 64, (8, 0): 64}
"""By compute capability. All others since Maxwell have 128."""
_MEMORY_KILOHERTZ, _MEMORY_BUS_BITS = 36, 37
"""Members of cudaDeviceAttr."""
_CPU_VECTOR_PIPES = 2


@dataclass(frozen=True)
class Choices:
    clock_record: Path
    """Holds the GPU clock's limits while it is capped."""
    sweep_seconds: float
    sweep_repeats: int
    watts: float | None = None
    dollars: float | None = None
    deadline_seconds: float | None = None
    sensor_root: Path = Path("/")


class Specification(NamedTuple):
    cores: int
    """Float32 lanes that can each start an instruction in every cycle."""
    hertz: float
    bytes_per_second: float | None
    basis: str

    @property
    def density(self) -> float:
        return self.cores * self.hertz


class Subject:
    def __init__(self, bench: Bench, choices: Choices) -> None:
        self.bench = bench
        self.choices = choices
        self.quick = bench.options.quick
        self.sensors = open_sensors(choices.sensor_root, use_nvml=bench.options.backend != "cpu")
        self._meter = Meter(self.sensors) if self.sensors and self.sensors.read_power() else None
        self._engines: dict[str, Backend] = {}
        self._loads: dict[str, Loads] = {}
        # The device is judged, not the daemon's pacing; and one daemon serves both backends.
        bench.settings = {
            "power_budget": "off",
            "backend": "auto" if self.main == "cuda" else "cpu",
        }
        if self.sensors:
            mode = self.sensors.read_status().mode
            bench.devices["sensor"] = self.sensors.name + (f" in mode {mode}" if mode else "")

    @cached_property
    def main(self) -> str:
        """The GPU, if there is one to use."""
        try:
            self.bench.require("cuda")
        except UnmeasurableError:
            return "cuda" if self.bench.options.backend == "cuda" else "cpu"
        return "cuda"

    def daemon(self, *backends: str) -> Daemon:
        for backend in backends:
            self.bench.require(backend)
        return self.bench.daemon(self.main)

    def engine(self, backend: str) -> Backend:
        """In this process."""
        if backend not in self._engines:
            self.bench.require(backend)
            kind = CudaBackend if backend == "cuda" else CpuBackend
            self._engines[backend] = kind(self.bench.scratch / "cache")
            self.bench.devices.setdefault(backend, self._engines[backend].description)
        return self._engines[backend]

    def loads(self, backend: str) -> Loads:
        if backend not in self._loads:
            self._loads[backend] = Loads(self.engine(backend))
        return self._loads[backend]

    def meter(self, *backends: str) -> Meter:
        if self._meter is None:
            raise UnmeasurableError("no power sensor can be read")
        if not set(backends) <= set(self._meter.sensors.backends):
            raise UnmeasurableError("the power sensor covers the GPU alone")
        return self._meter

    @property
    def published(self) -> Board | None:
        name = self.sensors.name if self.sensors else ""
        return next((board for board in BOARDS if name and board.name in name), None)

    def nominal_watts(self) -> float:
        if self.choices.watts:
            return self.choices.watts
        if isinstance(self.sensors, Jetson):
            if named := re.search(r"(\d+)W", self.sensors.read_mode() or ""):
                return float(named[1])
        elif self.sensors and self.main == "cuda":
            return self.sensors.most_watts
        raise UnmeasurableError("give the device's rated power with --watts")

    def dollars(self) -> float:
        if self.choices.dollars:
            return self.choices.dollars
        raise UnmeasurableError("give the device's price with --price")

    def specification(self, backend: str) -> Specification:
        toolchain = self.engine(backend).toolchain
        if not isinstance(toolchain, CxxToolchain):
            return self._gpu_specification()
        clock = psutil.cpu_freq()
        if not (megahertz := clock and (clock.max or clock.current)):
            raise UnmeasurableError("the system does not tell the CPU's clock")
        cores = min(usable_cores(), psutil.cpu_count(logical=False) or usable_cores())
        lanes = toolchain.instruction_set.lanes
        basis = (
            f"{cores} cores x {lanes} lanes x {_CPU_VECTOR_PIPES} pipes (assumed) "
            f"x {megahertz:.0f} MHz"
        )
        return Specification(
            cores * lanes * _CPU_VECTOR_PIPES, megahertz * 1e6, self._module_bandwidth(), basis
        )

    def _gpu_specification(self) -> Specification:
        from cupy.cuda import runtime

        gpu = runtime.getDeviceProperties(0)
        each = _CORES_PER_MULTIPROCESSOR.get((gpu["major"], gpu["minor"]), 128)
        cores = each * gpu["multiProcessorCount"]
        limit = self.sensors.read_status().gpu_limit_hertz if self.sensors else None
        hertz = limit or 1e3 * runtime.deviceGetAttribute(runtime.cudaDevAttrClockRate, 0)
        if gpu["integrated"]:
            bandwidth = self._module_bandwidth()
        else:
            transfers = 2e3 * runtime.deviceGetAttribute(_MEMORY_KILOHERTZ, 0)
            bandwidth = transfers * runtime.deviceGetAttribute(_MEMORY_BUS_BITS, 0) / 8 or None
        return Specification(cores, hertz, bandwidth, f"{cores} cores x {hertz / 1e6:.0f} MHz")

    def _module_bandwidth(self) -> float | None:
        """A Super mode clocks the memory higher than the specification that we hold."""
        if isinstance(self.sensors, Jetson) and self.published and "Super" not in self.sensors.name:
            return self.published.bytes_per_second
        return None
