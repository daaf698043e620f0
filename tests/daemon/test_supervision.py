"""The notify protocol on a real socket, reloads, and the ends that the daemon brings about."""

import os
import signal
import socket
import sys
import time

import pytest

from tests.daemon.models import BIRTH_DEATH, ENDLESS
from tests.support.daemon import refused, wait_until

POISON = {"seed": 666, "backend": "cpu"}
FAULTY = """
import time
from ssa_daemon.cli import main
from ssa_kernels import DeviceError, Kernel

def start(kernel, ensemble, *more, start=Kernel.start, **options):
    if ensemble.spec.seed == 666:
        {}
    return start(kernel, ensemble, *more, **options)

Kernel.start = start
main()
"""


def faulty(statement):
    """The command of a daemon whose kernels do that when they get POISON."""
    return (sys.executable, "-c", FAULTY.format(statement))


class Manager:
    """Stands in for systemd."""

    def __init__(self, address):
        self.environment = {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": 400_000}
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(address.replace("@", "\0"))
        self.socket.settimeout(60)

    def until(self, name):
        """The fields of each message, up to the first that has that one."""
        messages = []
        while not messages or name not in messages[-1]:
            lines = self.socket.recv(4096).decode().splitlines()
            messages.append(dict(line.split("=", 1) for line in lines))
        return messages


@pytest.fixture
def manager(request, daemon):
    name = f"{daemon.directory}/notify-{time.monotonic_ns()}"
    manager = Manager(getattr(request, "param", "") + name)
    with manager.socket:
        yield manager


@pytest.mark.long
@pytest.mark.parametrize("manager", ["", "@"], ids=["path", "abstract"], indirect=True)
def test_ready_means_warm_and_the_watchdog_is_fed(start_daemon, manager, tmp_path):
    (tmp_path / "births.ant").write_text(BIRTH_DEATH)
    (config := tmp_path / "ssa.toml").write_text('preload = ["births.ant"]')
    daemon = start_daemon("--config", config, environment=manager.environment, wait=False)

    *starting, ready = manager.until("READY")
    assert any("births.ant" in m["STATUS"] for m in starting if "EXTEND_TIMEOUT_USEC" in m)
    assert daemon.log("warm")
    assert daemon.wait_until_ready().address in ready["STATUS"]
    assert [(each.name, each.resident) for each in daemon.models()] == [("births", True)]

    running = daemon.begin(daemon.load(BIRTH_DEATH), **ENDLESS)
    for _ in range(15):  # more than the socket holds from before the job
        assert manager.until("WATCHDOG")[-1] == {"WATCHDOG": "1"}
    assert running.cancel()
    daemon.process.terminate()
    assert manager.until("STOPPING")[-1]["STOPPING"] == "1"
    assert daemon.process.wait() == 0


def test_reload_applies_what_it_can_and_survives_a_broken_file(start_daemon, manager, tmp_path):
    (config := tmp_path / "ssa.toml").write_text("power_budget = 20")
    environment = manager.environment | {"WATCHDOG_USEC": ""}
    daemon = start_daemon("--config", config, environment=environment)

    def reload(text):
        config.write_text(text)
        daemon.process.send_signal(signal.SIGHUP)
        manager.until("RELOADING")
        return manager.until("READY")[-1]["STATUS"]

    status = reload("power_budget = 12\nlog_level = 'warning'\nmax_batch_jobs = 3")
    assert "a restart is needed for max_batch_jobs" in status
    assert daemon.log("reloaded")[0]["applied"] == {"power_budget": 12, "log_level": "warning"}
    assert {each.max_jobs for each in daemon.info().queues} == {64}
    assert daemon.metric("ssa_power_budget_watts") == 12

    assert "the old settings hold" in reload("power_budget = ")
    assert "the old settings hold" in reload("power_budget = 11\ntls_key = 'missing.key'")
    assert (daemon.metric("ssa_settings_valid"), daemon.metric("ssa_power_budget_watts")) == (0, 12)
    assert daemon.log("request") == []

    reload("power_budget = 15")
    daemon.info()
    wait_until(lambda: daemon.log("request"), "calls are logged again")
    assert (daemon.metric("ssa_settings_valid"), daemon.metric("ssa_power_budget_watts")) == (1, 15)


@pytest.mark.long
def test_only_a_sticky_error_ends_the_process(start_daemon):
    daemon = start_daemon(command=faulty("raise DeviceError('no', int(ensemble.spec.times[0]))"))
    model = daemon.load(BIRTH_DEATH)
    with refused("UNAVAILABLE", "device"):
        daemon.run(model, times=[701], **POISON)
    assert daemon.run(model).trajectories == 8

    for _ in range(2):
        with refused("UNAVAILABLE", None):
            daemon.run(model, times=[700], **POISON)
        assert daemon.process.wait() == os.EX_SOFTWARE
        (report,) = daemon.start().log("the last run crashed")
        assert "CUDA cannot be used again" in report["trace"]
    with refused("FAILED_PRECONDITION", "crashed"):
        daemon.run(model, times=[700], **POISON)


@pytest.mark.long
def test_a_hung_kernel_ends_the_process_but_a_pause_does_not(start_daemon):
    daemon = start_daemon(command=faulty("time.sleep(600)"), max_slice_seconds=1)
    model = daemon.load(BIRTH_DEATH)
    running = daemon.begin(model, **ENDLESS)
    daemon.wait_for_jobs(1)
    daemon.process.send_signal(signal.SIGSTOP)
    time.sleep(1.5)
    daemon.process.send_signal(signal.SIGCONT)
    time.sleep(0.6)
    assert running.cancel()

    with refused("UNAVAILABLE", None):
        daemon.run(model, **POISON)
    assert daemon.process.wait() == os.EX_SOFTWARE
    assert "hung" in daemon.log("giving up")[0]["why"]
