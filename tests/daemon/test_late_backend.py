"""A simulated Jetson whose GPU driver loads after the daemon has started."""

import signal
import subprocess

import pytest

import ssa_client
from tests.support.daemon import COMMAND, clean_environment, wait_until
from tests.support.experiments import COUNTER, write_spec
from tests.support.jetson import Tree

# In every process, the CPU stands in for the GPU if the driver was there at the first try.
SITE = """
import functools, os, sys
from ssa_kernels import CpuBackend, CudaBackend, ToolchainError

@functools.cache
def has_driver():
    driver = os.environ["DRIVER"]
    is_daemon = "ssa_daemon" in sys.orig_argv
    return os.path.exists(driver) and not (is_daemon and os.path.getsize(driver))

def start(backend, cache_dir, *_):
    if not has_driver():
        raise ToolchainError("CUDA does not start (cudaErrorNoDevice)")
    vars(backend).update(vars(CpuBackend(cache_dir)), name="cuda")

CudaBackend.__init__ = start
"""


@pytest.fixture
def board(tmp_path, start_daemon):
    (tmp_path / "sitecustomize.py").write_text(SITE)
    tree = Tree(tmp_path / "root", "orin-nano", jetpack=7)
    tree.driver, tree.config = tmp_path / "driver", tmp_path / "ssa.toml"
    tree.config.write_text(f"sensor_root = '{tree.root}'\n")
    tree.environment = {"PYTHONPATH": tmp_path, "DRIVER": tree.driver}
    tree.start = lambda **more: start_daemon(
        "--config", tree.config, environment=tree.environment, cpu_threads=1, **more
    )
    return tree


def wait_for_restart(daemon):
    wait_until(lambda: len(daemon.log("ready")) == 2, "the daemon has restarted")
    daemon.metrics_url = daemon.log("ready")[1]["metrics"]


@pytest.mark.long
def test_models_and_pinned_experiments_take_up_a_gpu_that_comes_late(board, tmp_path):
    board.driver.touch()
    daemon = board.start()
    with ssa_client.connect(daemon.address) as ssa:
        run = ssa.experiment("run", write_spec(tmp_path, COUNTER), seed=1, backend="cuda")
        run.step(key=0, time=0, cells=["a"])
        daemon.stop()
        board.driver.unlink()
        daemon.start()
        (warning,) = daemon.log("backend unavailable")
        assert (warning["level"], "NoDevice" in warning["why"]) == ("warning", True)
        assert 'ssa_backend_up{backend="cuda"} 0' in daemon.metrics_text()
        run.step(key=1, time=1, cells=["a"])
        gene = ssa.load("gene")
        early = gene.ensemble(until=1, trajectories=8, seed=1)

        board.driver.touch()
        wait_for_restart(daemon)
        assert daemon.metric("ssa_backend_up", backend="cuda") == 1
        assert daemon.metric("ssa_crashes_total") == 0
        late = gene.ensemble(until=1, trajectories=8, seed=1, backend="cuda")
        assert late.events == early.events
        run.step(key=2, time=2, cells=["a"])
        assert [step.decision.backend for step in run.log()] == ["cuda", "cpu", "cuda"]
    assert daemon.stop() == 0


@pytest.mark.long
def test_it_restarts_once_at_most_and_never_into_broken_settings(board):
    board.driver.write_text("works everywhere but in the daemon")
    daemon = board.start()
    settings = board.config.read_text()
    board.config.write_text("broken")
    wait_until(lambda: daemon.log("broken settings hold up the restart"), "it holds back")
    board.config.write_text(settings)
    wait_for_restart(daemon)

    environment = clean_environment(**board.environment)
    command = [*COMMAND, "--listen", daemon.address, "doctor", "--config", board.config]
    doctor = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "FIX  that daemon runs on cpu, and has no cuda backend" in doctor.stdout
    assert doctor.returncode == 1
    assert daemon.stop(signal.SIGTERM) == 0
    assert [each["why"] for each in daemon.log("stopping")] == ["a backend has come", "SIGTERM"]


@pytest.mark.gpu
def test_the_trial_runs_a_kernel_on_a_real_gpu():
    from ssa_daemon.trial import start_trial

    trial = start_trial("cuda")
    assert ", sm_" in trial.communicate()[0]
    assert trial.returncode == 0
