"""The files that each Jetson shows under /sys, /etc and /var, from public reports of boards."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

_SMALL_RAILS = {"VDD_IN": 1.0, "VDD_CPU_GPU_CV": 0.375, "VDD_SOC": 0.25}
_AGX_RAILS = {"VDD_GPU_SOC": 0.5, "VDD_CPU_CV": 0.125, "VIN_SYS_5V0": 0.375}
_AGX_CHIPS = (_AGX_RAILS, {"NC": 0, "VDDQ_VDD2_1V8AO": 0.125})
_ORIN_ZONES = ("cpu", "gpu", "cv0", "cv1", "cv2", "soc0", "soc1", "soc2", "tj")
_XAVIER_ZONES = ("CPU-therm", "GPU-therm", "AUX-therm", "AO-therm", "PMIC-Die", "thermal-fan-est")
_XAVIER_MHZ = (114.75, 204, 306, 408, 510, 599.25, 701.25, 803.25, 905.25, 1007.25, 1109.25)
_ORIN_MHZ = tuple(range(306, 1021, 102))
_RELEASES = {5: ("R35", "6.0"), 6: ("R36", "5.2"), 7: ("R39", "2.1")}


@dataclass(frozen=True)
class Module:
    title: str
    chips: tuple  # for each INA3221, its rails' shares of the module's power
    megahertz: tuple
    modes: dict  # by id: the name, and the GPU's limit in MHz
    mode: int
    jetpacks: tuple = (5, 6, 7)


MODULES = {
    "xavier-nx": Module(
        "NVIDIA Jetson Xavier NX Developer Kit",
        (_SMALL_RAILS,),
        _XAVIER_MHZ,
        {0: ("MODE_15W_2CORE", 1109.25), 8: ("MODE_20W_6CORE", 1109.25)},
        mode=8,
        jetpacks=(5,),
    ),
    "orin-nano": Module(
        "NVIDIA Jetson Orin Nano Engineering Reference Developer Kit Super",
        (_SMALL_RAILS,),
        _ORIN_MHZ,
        {0: ("15W", 612), 1: ("25W", 918), 2: ("MAXN_SUPER", 1020)},
        mode=1,
    ),
    "orin-nx": Module(
        "A custom carrier",
        (_SMALL_RAILS,),
        (*_ORIN_MHZ, 1122, 1173),
        {0: ("MAXN_SUPER", 1173), 3: ("25W", 408), 4: ("40W", 1173)},
        mode=4,
    ),
    "agx-orin": Module(
        "NVIDIA Jetson AGX Orin Developer Kit",
        _AGX_CHIPS,
        (*_ORIN_MHZ, 1122, 1224, 1300.5),
        {0: ("MAXN", 1300.5), 2: ("MODE_30W", 612)},
        mode=2,
    ),
}
BOARDS = [(name, jetpack) for name, module in MODULES.items() for jetpack in module.jetpacks]


def put(path, text):
    """Never shows a reader half a value."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(".draft")
    draft.write_text(f"{text}\n")
    draft.replace(path)


class Tree:
    """With `late`, the sensors and the GPU appear only at `add_devices`."""

    def __init__(self, root, module="orin-nx", jetpack=6, *, late=False):
        self.root, self.module, self.jetpack = Path(root), MODULES[module], jetpack
        self._is_xavier = module == "xavier-nx"
        gpu = "gv11b" if self._is_xavier else "ga10b" if jetpack == 5 else "gpu"
        self.gpu = self.root / f"sys/devices/platform/17000000.{gpu}/devfreq/17000000.{gpu}"
        self.chips, self.zones, self._pipes = [], {}, []

        tree = self.root / "sys/firmware/devicetree/base"
        tree.mkdir(parents=True)
        (tree / "model").write_text(f"{self.module.title}\0")
        (tree / "compatible").write_text(f"nvidia,p0\0nvidia,tegra{234 - 40 * self._is_xavier}\0")
        release = "# {} (release), REVISION: {}, GCID: 1, BOARD: generic, EABI: aarch64"
        put(self.root / "etc/nv_tegra_release", release.format(*_RELEASES[jetpack]))
        modes = [
            f"< POWER_MODEL ID={k} NAME={name} >\nCPU_A78_0 MAX_FREQ 1344000\nGPU MIN_FREQ 0\n"
            f"GPU MAX_FREQ {-1 if name.startswith('MAXN') else round(limit * 1e6)}\n"
            for k, (name, limit) in self.module.modes.items()
        ]
        put(self.root / "etc/nvpmodel.conf", "\n".join(["# < POWER_MODEL ID=1 NAME=x >", *modes]))
        self.set_mode(self.module.mode)
        self._add_zones()
        if not late:
            self.add_devices()

    def __del__(self):
        for descriptor in self._pipes:
            os.close(descriptor)

    def add_devices(self, first_number=2):
        hwmon = self.root / "sys/class/hwmon"
        put(hwmon / "hwmon0/name", "pwmfan")
        put(hwmon / "hwmon1/name", "soctherm_oc")
        for alarm, count in ((1, 0), (2, 0), (3, 17)):
            put(hwmon / f"hwmon1/oc{alarm}_event_cnt", count)
            put(hwmon / f"hwmon1/oc{alarm}_throt_en", 1)

        self.chips = []
        for place, rails in enumerate(self.module.chips):
            address = f"{7 if self._is_xavier else 1}-004{place}"
            name = f"hwmon{first_number + place}"
            chip = self.root / f"sys/bus/i2c/drivers/ina3221/{address}/hwmon/{name}"
            files = {"name": "ina3221", "in7_label": "sum of shunt voltages", "curr4_input": 9000}
            files |= {f"in{channel}_input": 4000 for channel in (4, 5, 6, 7)}
            for channel, label in enumerate(rails, 1):
                files |= {f"in{channel}_label": label, f"in{channel}_input": 5000}
            for file, text in files.items():
                put(chip / file, text)
            self.chips.append(chip)
        self.set_watts(4.8)
        for chip in self.chips:
            (hwmon / chip.name).symlink_to(chip)

        devfreq = self.root / "sys/class/devfreq"
        if not devfreq.exists():
            hertz = [round(each * 1e6) for each in self.module.megahertz]
            put(devfreq / "15340000.vic/cur_freq", 115_000_000)
            put(self.gpu / "available_frequencies", " ".join(map(str, hertz)))
            put(self.gpu / "cur_freq", hertz[1])
            put(self.gpu / "min_freq", hertz[0])
            put(self.gpu.parents[1] / "load", 630)
            (self.gpu / "device").symlink_to(self.gpu.parents[1])
            (devfreq / self.gpu.name).symlink_to(self.gpu)

    def remove_sensor(self):
        for chip in self.chips:
            (self.root / "sys/class/hwmon" / chip.name).unlink()
            shutil.rmtree(chip)
        self.chips = []

    def set_watts(self, watts):
        for chip, rails in zip(self.chips, self.module.chips, strict=False):
            for channel, share in enumerate(rails.values(), 1):
                put(chip / f"curr{channel}_input", 8 * round(watts * share / 5 * 1000 / 8))

    def set_celsius(self, celsius):
        put(self.zones["cpu"] / "temp", round(celsius * 1000))

    def set_mode(self, number):
        """As `nvpmodel -m` does."""
        put(self.root / "var/lib/nvpmodel/status", f"pmode:{number:04} fmode:fanmode_quiet")
        put(self.gpu / "max_freq", round(self.module.modes[number][1] * 1e6))

    def gpu_megahertz(self, file="max_freq"):
        return int((self.gpu / file).read_text() or 0) / 1e6

    def _add_zones(self):
        if self._is_xavier:
            types = _XAVIER_ZONES
        elif self.jetpack == 5:
            types = [f"{name if name == 'tj' else name.upper()}-therm" for name in _ORIN_ZONES]
        else:
            types = [f"{name}-thermal" for name in _ORIN_ZONES]
        for number, kind in enumerate(types):
            name = kind.split("-")[0].lower()
            self.zones[name] = zone = self.root / f"sys/class/thermal/thermal_zone{number}"
            put(zone / "type", kind)
            if not name.startswith("cv"):
                put(zone / "temp", 100_000 if name == "pmic" else 50_250)
            elif self.jetpack == 5:
                put(zone / "temp", -256_000)
            elif self.jetpack == 6:  # an empty pipe blocks, or fails with EAGAIN
                os.mkfifo(zone / "temp")
                self._pipes.append(os.open(zone / "temp", os.O_RDWR))
            else:  # it opens, and the read fails
                (zone / "temp").mkdir()
