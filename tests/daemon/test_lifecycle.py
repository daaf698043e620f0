import sqlite3
import stat
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

from ssa_proto import simulation_pb2 as pb
from tests.daemon.models import BIRTH_DEATH, ENDLESS
from tests.support.daemon import COMMAND, clean_environment, refused


@pytest.fixture
def fail_to_start(tmp_path, kernel_cache):
    """Returns the exit status, and the message: one last line, with no traceback before it."""

    def run(*flags, **environment):
        environment = {
            "SSA_DAEMON_STATE_DIR": tmp_path / "state",
            "SSA_DAEMON_CACHE_DIR": kernel_cache,
            "SSA_DAEMON_METRICS": "off",
            "SSA_DAEMON_LISTEN": "127.0.0.1:0",
            "SSA_DAEMON_IDLE_EXIT": 1,
        } | environment
        done = subprocess.run(
            [*COMMAND, *map(str, flags)],
            env=clean_environment(**environment),
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr
        return done.returncode, done.stderr.splitlines()[-1]

    return run


def test_sigterm_fails_long_calls_and_exits_cleanly(start_daemon, backend):
    daemon = start_daemon(backend=backend)
    running = daemon.begin(daemon.load(BIRTH_DEATH), **ENDLESS)
    attached = daemon.stub.Attach(pb.AttachRequest())
    next(attached)
    daemon.wait_for_jobs(1)
    daemon.process.terminate()

    with refused("UNAVAILABLE", "stopping"):
        running.result()
    assert list(attached) == []
    assert daemon.process.wait() == 0
    assert not Path(daemon.address.removeprefix("unix:")).exists()
    assert len(daemon.log()) == len(daemon.log_path.read_text().splitlines())
    assert daemon.log()[-1]["event"] == "stopped"


@pytest.mark.long
def test_an_attachment_or_a_call_postpones_the_idle_exit(start_daemon):
    daemon = start_daemon("--idle-exit", 1, backend="cpu")
    attached = daemon.stub.Attach(pb.AttachRequest())
    next(attached)
    time.sleep(1.2)
    running = daemon.begin(daemon.load(BIRTH_DEATH), **ENDLESS)
    attached.cancel()
    time.sleep(1.2)
    assert running.cancel()

    assert daemon.process.wait() == 0
    assert daemon.log("stopping")[0]["why"] == "idle"


@pytest.mark.long
def test_a_second_daemon_takes_neither_the_state_nor_an_address(start_daemon, fail_to_start):
    first = start_daemon("--listen", "127.0.0.1:0", backend="cpu")
    status, message = fail_to_start("--state-dir", first.state_dir)
    assert status == 75
    assert f"process {first.process.pid}" in message

    assert fail_to_start("--listen", first.address)[1].startswith("ssa-daemon: cannot listen on")
    assert "cannot serve metrics" in fail_to_start("--metrics", first.metrics_url.split("/")[2])[1]
    assert first.info().process_id == first.process.pid


@pytest.mark.long
def test_a_live_socket_or_another_file_is_never_replaced(daemon, fail_to_start):
    status, message = fail_to_start("--listen", daemon.address)
    assert (status, "another process is listening" in message) == (1, True)
    assert "not a socket" in fail_to_start("--listen", f"unix:{daemon.log_path}")[1]

    assert daemon.log("ready")
    assert stat.S_IMODE(Path(daemon.address.removeprefix("unix:")).stat().st_mode) == 0o660


@pytest.mark.long
def test_a_newer_or_damaged_store_is_refused_and_left_alone(tmp_path, fail_to_start):
    path = tmp_path / "ssa.sqlite"
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 999")
    assert "schema version 999" in fail_to_start("--state-dir", tmp_path)[1]

    path.write_text("not a database " * 100)
    assert f"cannot open {path}" in fail_to_start("--state-dir", tmp_path)[1]
    assert path.read_text() == "not a database " * 100
    assert "cannot use the state directory" in fail_to_start("--state-dir", path)[1]


def test_without_flags_it_lives_in_the_users_state_directory(start_daemon, daemon):
    home = daemon.directory / "a 100% é home"
    environment = {"XDG_STATE_HOME": home, "RUNTIME_DIRECTORY": home / "another-service"}
    own = start_daemon(listen=None, state_dir=None, environment=environment)

    assert own.address == f"unix:{home}/ssa/ssa.sock"
    assert (own.state_dir / "ssa.sock").is_socket()


def test_flags_win_over_the_environment_which_wins_over_the_file(start_daemon, tmp_path):
    config = tmp_path / "ssa.toml"
    lines = ["backend = 'CPU'", "cpu_threads = 1", "max_batch_jobs = 1", "max_control_jobs = 1"]
    config.write_text("\r\n".join(lines), encoding="utf-8-sig")
    daemon = start_daemon("--config", config, "--cpu-threads", 3, cpu_threads=2, max_batch_jobs=2)

    info = daemon.info()
    assert [(each.backend, each.workers) for each in info.backends] == [(pb.BACKEND_CPU, 3)]
    limits = {each.priority: each.max_jobs for each in info.queues}
    assert limits == {pb.PRIORITY_BATCH: 2, pb.PRIORITY_CONTROL: 1}


@pytest.mark.long
@pytest.mark.parametrize(
    ("file", "flags", "environment", "cause"),
    [
        ("cpu_treads = 2", [], {}, "no setting called 'cpu_treads'"),
        ("cpu_threads = ", [], {}, "line 1"),
        ("cpu_threads = 0", [], {}, "cpu_threads in "),
        ("", [], {"SSA_DAEMON_BACKEND": "tpu"}, "SSA_DAEMON_BACKEND: "),
        ("", ["--listen", "50051"], {}, "--listen: write HOST:PORT or unix:PATH"),
        ("", ["--listen", "unix:/" + "x" * 200], {}, "at most 103 bytes"),
        ("", ["--idle-exit", "nan"], {}, "--idle-exit: "),
        ("", ["--config", "missing.toml"], {}, "cannot read the settings in missing.toml"),
    ],
)
def test_a_wrong_setting_names_its_source(fail_to_start, tmp_path, file, flags, environment, cause):
    config = tmp_path / "ssa.toml"
    config.write_text(file + "\n")
    status, message = fail_to_start("--config", config, *flags, **environment)

    assert status == 2
    assert cause in message


@pytest.mark.gpu
def test_a_daemon_that_has_compiled_for_the_gpu_stops_on_sigterm(start_daemon, tmp_path):
    assert start_daemon(backend="cuda", cache_dir=tmp_path).stop() == 0
