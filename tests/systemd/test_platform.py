"""The installer's choices, on simulated file systems."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

SYSTEMD = Path(__file__).parents[2] / "systemd"


def put(path, text="", mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def shell(root, line):
    command = ["bash", "-euo", "pipefail", "-c", f"source ./platform.sh; {line}"]
    environment = os.environ | {"SSA_ROOT": str(root)}
    return subprocess.run(command, cwd=SYSTEMD, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(("release", "cuda"), [(35, 11), (36, 12), (38, 13), (39, 13), (32, None)])
def test_each_jetpack_gets_its_cupy(tmp_path, release, cuda):
    line = f"# R{release} (release), REVISION: 5.2, GCID: 46426093, BOARD: generic, EABI: aarch64"
    put(tmp_path / "etc/nv_tegra_release", f"{line}\n# KERNEL_VARIANT: oot\n")
    done = shell(tmp_path, "detect_cuda")
    assert done.stdout == (f"{cuda}\n" if cuda else "")
    assert ("--cuda" in done.stderr) == (cuda is None) == bool(done.returncode)


def test_another_machine_gets_the_cupy_of_its_toolkit(tmp_path):
    assert shell(tmp_path, "detect_cuda").stdout == "none\n"
    put(tmp_path / "dev/nvidiactl")
    assert "install the toolkit" in shell(tmp_path, "cuda=$(detect_cuda)").stderr
    put(tmp_path / "usr/local/cuda/lib64/libnvrtc.so.12.6.85")
    assert shell(tmp_path, "detect_cuda").stdout == "12\n"


def test_an_old_python_is_passed_over(tmp_path):
    put(tmp_path / "usr/bin/python3", "#!/bin/sh\nexit 1\n", 0o755)
    choose = f"choose_python {tmp_path}/opt"
    assert "name one with --python" in shell(tmp_path, choose).stderr

    fetched = put(tmp_path / "opt/python/cpython-3.11.9-linux-aarch64-gnu/bin/python3")
    assert shell(tmp_path, choose).stdout == f"{fetched}\n"
    (newer := tmp_path / "usr/bin/python3.11").symlink_to(sys.executable)
    assert shell(tmp_path, choose).stdout == f"{newer}\n"


def test_only_the_power_sensors_readings_are_opened(tmp_path):
    hwmon = tmp_path / "sys/class/hwmon"
    put(hwmon / "hwmon4/name", "ina3221\n")
    put(hwmon / "hwmon1/name", "pwmfan\n")
    opened = [put(hwmon / "hwmon4" / n, mode=0o400) for n in ("in1_label", "curr3_input")]
    closed = [put(hwmon / n, mode=0o600) for n in ("hwmon4/curr1_crit", "hwmon1/in1_input")]
    clock = put(tmp_path / "sys/class/devfreq/17000000.gv11b/max_freq", mode=0o444)
    closed.append(put(tmp_path / "sys/class/devfreq/15340000.vic/max_freq", mode=0o400))
    before = [each.stat().st_mode for each in closed]

    assert shell(tmp_path, f"./open-sensors.sh --clock-owner {os.getuid()}").returncode == 0
    assert [stat.S_IMODE(each.stat().st_mode) for each in (*opened, clock)] == [0o444, 0o444, 0o644]
    assert [each.stat().st_mode for each in closed] == before


def test_a_board_without_nvrtc_is_told_what_to_install(tmp_path):
    assert "install the CUDA 12 toolkit" in shell(tmp_path, "require_nvrtc 12").stderr
    put(tmp_path / "etc/nv_tegra_release", "# R35 (release)")
    put(tmp_path / "usr/local/cuda-11.4/lib64/libnvrtc.so.11.2")
    assert shell(tmp_path, "require_nvrtc 11").returncode == 0
    missing = shell(tmp_path, "require_nvrtc 13")
    assert (missing.returncode, "apt install nvidia-jetpack" in missing.stderr) == (1, True)
    put(tmp_path / "sbin/ldconfig", "#!/bin/sh\necho 'libnvrtc.so.13 => /opt/lib'", 0o755)
    assert shell(tmp_path, "require_nvrtc 13").returncode == 0


@pytest.mark.parametrize(
    ("cuda", "works", "installed", "status"),
    [
        (11, "newest", "newest", 0),
        (11, "12.3", "12.3", 0),
        (11, "never", "12.3", 1),
        (12, "12.3", "newest", 1),
    ],
)
def test_jetpack_5_falls_back_to_a_cupy_that_runs(tmp_path, cuda, works, installed, status):
    cupy = put(tmp_path / "cupy", "newest")
    put(tmp_path / "bin/pip", f'#!/bin/sh\necho "$@" >{cupy}', 0o755)
    put(tmp_path / "bin/python", f"#!/bin/sh\ngrep -qF {works} {cupy}", 0o755)
    done = shell(tmp_path, f'runuser() {{ "${{@:4}}"; }}; settle_cupy {tmp_path} {cuda} ssa.whl')
    assert (done.returncode, "--cuda none" in done.stderr) == (status, bool(status))
    assert installed in cupy.read_text()


@pytest.mark.parametrize(
    ("says", "cuda", "status"),
    [
        ("on cpu and cuda", 13, 0),
        ("on cpu; the cuda backend is missing", 13, 1),
        ("on cpu; the cuda backend is missing", "none", 0),
    ],
)
def test_the_running_daemon_must_have_the_gpu(tmp_path, says, cuda, status):
    done = shell(tmp_path, f"systemctl() {{ echo '{says}'; }}; check_backends ssa {cuda}")
    assert (done.returncode, says in done.stdout) == (status, True)
