"""A Jetson's sensors, in sysfs. Devices are found by name, since their numbers vary."""

from __future__ import annotations

import re
import time
from pathlib import Path

from ssa_daemon.power.sensors import Reading, Sensors, Status
from ssa_daemon.power.sysfs import read_number, read_text

_TOTALS = {
    ("VDD_IN",): 30.0,  # Xavier NX, Orin Nano and Orin NX: it contains the other two
    ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"): 60.0,  # AGX Orin: VIN_SYS_5V0 feeds the fourth
    ("VDD_GPU", "VDD_CPU_SOC_MSS", "VIN_SYS_5V0"): 130.0,  # Thor
}
"""The rails that add up to a module's power, and roughly the most watts that it draws."""
_GPU_NAME = re.compile(r".*\.(gv11b|ga10b|gpu)|gpu-gpc-0")
_OFFLINE_MILLICELSIUS = -100_000
_DEVICE_TREE = "sys/firmware/devicetree/base"
_RELEASE = "etc/nv_tegra_release"


def is_jetson(root: Path) -> bool:
    compatible = read_text(root / _DEVICE_TREE / "compatible")
    return "nvidia,tegra" in compatible or bool(read_text(root / _RELEASE))


class Jetson(Sensors):
    lag_seconds = 0.33
    backends = ("cpu", "cuda")

    def __init__(self, root: Path) -> None:
        super().__init__()
        self._root = root
        self.name = read_text(root / _DEVICE_TREE / "model") or "NVIDIA Jetson"
        release = re.match(r"# (R\d+) .*?REVISION: ([\d.]+)", read_text(root / _RELEASE))
        self.release = ".".join(release.groups()) if release else None
        self._rails: dict[str, tuple[Path, Path]] = {}
        self._total: tuple[str, ...] = ()
        self.most_watts = min(_TOTALS.values())
        self._find_rails()

    def read_power(self) -> Reading | None:
        rails = {}
        for label, (voltage, current) in self._rails.items():
            millivolts, milliamps = read_number(voltage), read_number(current)
            if millivolts is not None and milliamps is not None:
                rails[label] = millivolts * milliamps / 1e6
        is_whole = all(label in rails for label in self._total)
        watts = sum(rails[label] for label in self._total) if is_whole else 0
        if watts <= 0:
            self._find_rails()  # a chip may appear late, or come back under another number
            return None
        return Reading(watts, self._integrate(watts, time.monotonic()), rails)

    def read_status(self) -> Status:
        hertz = limit = load = None
        if gpu := self.find_gpu():
            hertz, limit = read_number(gpu / "cur_freq"), read_number(gpu / "max_freq")
            load = read_number(gpu / "device/load")
        return Status(
            celsius=self._read_temperatures(),
            gpu_hertz=hertz,
            gpu_limit_hertz=limit,
            gpu_load=None if load is None else load / 1000,
            mode=self.read_mode(),
            overcurrents={
                path.name.removesuffix("_event_cnt"): count
                for chip in self.find_chips("soctherm_oc")
                for path in sorted(chip.glob("oc?_event_cnt"))
                if (count := read_number(path)) is not None
            },
        )

    def read_mode(self) -> str | None:
        """The name of nvpmodel's mode. Ids differ between images, so its configuration decides."""
        mode = self._find_mode()
        return mode["name"] if mode else None

    def read_mode_limit(self) -> int | None:
        """The GPU's highest clock in that mode, in hertz. None if it sets none."""
        mode = self._find_mode()
        limit = mode and re.search(r"^GPU\s+MAX_FREQ\s+(\d+)", mode["lines"], re.MULTILINE)
        return int(limit[1]) or None if limit else None

    def find_gpu(self) -> Path | None:
        """Its devfreq directory."""
        devices = sorted(self._root.glob("sys/class/devfreq/*"))
        return next((each for each in devices if _GPU_NAME.fullmatch(each.name)), None)

    def find_chips(self, name: str) -> list[Path]:
        chips = sorted(self._root.glob("sys/class/hwmon/hwmon*"))
        return [chip for chip in chips if read_text(chip / "name") == name]

    def _find_mode(self) -> re.Match[str] | None:
        status = re.search(r"pmode:(\d+)", read_text(self._root / "var/lib/nvpmodel/status"))
        if status is None:
            return None
        heading = rf"^<\s*POWER_MODEL\s+ID={int(status[1])}\s+NAME=(?P<name>[^\s>]+).*"
        modes = read_text(self._root / "etc/nvpmodel.conf")
        return re.search(rf"{heading}(?P<lines>(\n(?!<).*)*)", modes, re.MULTILINE)

    def _find_rails(self) -> None:
        self._rails = {
            label: (chip / f"in{channel}_input", chip / f"curr{channel}_input")
            for chip in self.find_chips("ina3221")
            for channel in (1, 2, 3)  # the higher ones are shunt voltages and sums
            if (label := read_text(chip / f"in{channel}_label")) not in ("", "NC")
        }
        self._total = next((each for each in _TOTALS if self._rails.keys() >= set(each)), ())
        self.most_watts = _TOTALS.get(self._total, self.most_watts)

    def _read_temperatures(self) -> dict[str, float]:
        celsius = {}
        for zone in sorted(self._root.glob("sys/class/thermal/thermal_zone*")):
            name = re.sub(r"[-_](therm|thermal|die)$", "", read_text(zone / "type").lower())
            if name in ("", "pmic"):  # the PMIC's is a constant, and may be 100 degrees
                continue
            value = read_number(zone / "temp")
            if value is not None and value > _OFFLINE_MILLICELSIUS:
                celsius[name] = value / 1000
        return celsius
