"""The loop goes on while the daemon is away, and the daemon then learns what really happened."""

import math
import os
import resource
import signal
import sys

import pytest

import ssa_client
from tests.support.daemon import wait_until
from tests.support.experiments import COUNTER, write_spec

SPEC = COUNTER.replace("delay = 0.25", "safe = 0.25")
pytestmark = pytest.mark.filterwarnings("ignore:the safe value")  # it tells safe from planned
TARGETS = [[100, 100, 200, 300]]  # the plan for them is 1, 0, 1, 1

FAULTY = """
from ssa_daemon import errors
from ssa_daemon.cli import main
from ssa_daemon.experiments.experiment import Experiment
from ssa_kernels.errors import LimitError

def step(self, request, *more, step=Experiment.step):
    fault = self.log.folder.parents[2] / "fault"
    name, _, key = (fault.read_text() if fault.exists() else "").partition(" ")
    if name and key in ("", request.key):
        raise {**vars(errors), "Bug": KeyError, "LimitError": LimitError}[name]("injected")
    return step(self, request, *more)

Experiment.step = step
main()
"""
"""A daemon that raises the error named in its file `fault`, for one key or for all."""
faulty = pytest.mark.parametrize(
    "rig", [{"command": (sys.executable, "-c", FAULTY)}], indirect=True
)


@pytest.fixture
def rig(request, start_daemon, tmp_path):
    daemon = start_daemon(**getattr(request, "param", {}))
    with ssa_client.connect(daemon.address, wait=0) as ssa:

        def start(spec=SPEC, fallback=True):
            run = ssa.experiment("run", write_spec(tmp_path, spec), seed=1, fallback=fallback)
            first = run.step(key=0, time=0, cells=["a"], target=TARGETS)
            assert first.plan["u"].tolist() == [[1, 0, 1, 1]]
            return daemon, run

        def restart():
            daemon.start()
            wait_until(lambda: answers(ssa), "the client has reconnected")

        start.restart, start.client = restart, ssa
        yield start


def answers(ssa):
    try:
        return ssa.info()
    except ssa_client.UnavailableError:
        return None


def test_without_the_option_an_absent_daemon_is_an_error(rig):
    daemon, run = rig(fallback=False)
    daemon.kill()
    with pytest.raises(ssa_client.UnavailableError):
        run.step(key=1, time=1, cells=["a"], target=0)


@pytest.mark.parametrize("shared", ["false", "true"])
def test_the_last_plan_runs_out_and_the_daemon_hears_of_it(rig, shared):
    daemon, run = rig(SPEC.replace("safe", f"shared = {shared}, safe"))
    daemon.kill()
    away = [run.step(key=k, time=k + 0.1, cells=["a"], target=0, budget=1) for k in range(1, 6)]
    assert [each.action["u"][0] for each in away] == [0, 1, 1, 0.25, 0.25]
    assert {(each.status[0], each.offline, each.step) for each in away} == {
        ("fallback", True, None)
    }

    rig.restart()
    back = run.step(key=6, time=6.1, cells=["a"])
    assert (back.offline, back.step) == (False, 6)
    assert back.mean["X"] == pytest.approx([110 + 200 + 50], abs=2)
    applied = [step.applied.get("u") for step in run.log()]
    assert applied == [None, None, [0], [1], [1], [0.25], [0.25]]
    assert run.step(key=6, time=6.1, cells=["a"]).duplicate


def test_a_plan_runs_out_however_short_the_frames_are(rig):
    daemon, run = rig()
    daemon.kill()
    away = [run.step(key=k, time=0.4 * k, cells=["a"], target=0) for k in range(1, 11)]
    assert [each.action["u"][0] for each in away] == [1, 0, 0, 1, 1, 1, 1, 1, 0.25, 0.25]


@pytest.mark.long
def test_births_readings_and_overrides_during_an_absence_are_kept(rig):
    daemon, run = rig()
    daemon.kill()
    run.step(key=1, time=1, cells=["a"], measured={"y": [110]}, target=0)
    cells = ["a", "child", "stranger"]
    born = run.step(key=2, time=2, cells=cells, parents={"child": "a"}, target=0)
    assert born.action["u"].tolist() == [1, 1, 0.25]

    rig.restart()
    back = run.step(key=3, time=3, cells=cells, applied={"u": [None, 0.5, None]})
    assert back.mean["X"] == pytest.approx([209.6, 159.6, 25], abs=1.5)


def test_a_stored_step_whose_reply_was_lost_gives_way_to_the_fallback(rig):
    daemon, run = rig()
    frame = {"key": 1, "time": 1, "cells": ["a"], "target": 1000}
    with ssa_client.connect(daemon.address) as twin:
        assert twin.experiment("run").step(**frame).action["u"] == [1]
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, daemon.process.pid, os.WSTOPPED)  # its threads stop one by one
    try:
        lost = run.step(**frame, budget=0.01)
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    assert (lost.offline, lost.action["u"]) == (True, [0])
    assert run.step(**frame) is lost

    assert run.step(key=2, time=2, cells=["a"]).mean["X"] == pytest.approx([100], abs=1)
    assert run.inspect().experiment.steps == 3


@pytest.mark.long
def test_a_missed_step_that_is_refused_loses_only_its_readings(rig, caplog):
    daemon, run = rig()
    daemon.kill()
    run.step(key=1, time=1, cells=["a"], target=0)
    run.step(key=2, time=2, cells=["a"], measured={"typo": [1]}, target=0)
    rig.restart()
    assert run.step(key=3, time=3, cells=["a"]).mean["X"] == pytest.approx([200], abs=2)
    assert "refused the missed step '2'" in caplog.text


def test_a_full_disk_gives_the_fallback_and_then_a_catch_up(rig, caplog):
    daemon, run = rig()
    unlimited = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (8000, unlimited[1]))
    full = [run.step(key=k, time=k, cells=["a"], target=0) for k in range(1, 6)]
    assert [each.action["u"][0] for each in full] == [0, 1, 1, 0.25, 0.25]
    assert "disk is full" in caplog.text

    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, unlimited)
    back = run.step(key=6, time=6, cells=["a"])
    assert (back.offline, back.step) == (False, 6)
    assert back.mean["X"] == pytest.approx([100 + 200 + 50], abs=2)


@faulty
def test_no_failure_of_the_daemon_stops_the_loop_or_loses_a_frame(rig):
    daemon, run = rig()
    keys = iter(range(1, 99))

    def step():
        key = next(keys)
        return run.step(key=key, time=key, cells=["a"], target=0)

    for fault in ("BusyError", "StorageError", "CrashedError", "Bug"):
        (daemon.directory / "fault").write_text(fault)
        assert all(step().offline for _ in range(5)), fault
        (daemon.directory / "fault").write_text("LimitError")  # no room to resume it
        with pytest.raises(ssa_client.LimitError):
            run.step(key="refused", time=100, cells=["a"])
        (daemon.directory / "fault").unlink()
        back = step()
        assert back.step == int(back.key), fault


@faulty
def test_a_frame_on_which_the_daemon_always_fails_is_given_up(rig, caplog):
    daemon, run = rig()
    for first, fault in ((1, "CrashedError"), (4, "Bug")):
        (daemon.directory / "fault").write_text(f"{fault} {first}")
        found = [run.step(key=k, time=k, cells=["a"], target=0) for k in range(first, first + 3)]
        assert [each.offline for each in found] == [True, True, False]
        assert f"fails on the missed step '{first}'" in caplog.text
    assert [step.decision.key for step in run.log()] == ["0", "2", "3", "5", "6"]


def test_a_target_that_ends_cuts_the_plan_for_good(rig):
    daemon, run = rig()
    cells, nan = ["a", "b", "c"], math.nan
    births = {"parents": {"b": "a", "c": "a"}}
    daemon.kill()
    targets = [[nan] * 4, [nan, nan, 1, nan], [nan, nan, nan, 1]]
    cut = run.step(key=1, time=0.1, cells=cells, target=targets, **births)
    assert cut.plan["u"].tolist() == [[0.25] * 4, [1, 0, 1, 0.25], [1, 0, 1, 1]]
    assert run.step(key=2, time=2, cells=cells, target=0).action["u"].tolist() == [0.25, 1, 1]
    assert run.step(key=3, time=3, cells=cells, target=nan).action["u"].tolist() == [0.25] * 3


def test_an_absurd_time_gets_the_safe_input_and_changes_nothing(rig):
    daemon, run = rig()
    run.step(key="early", time=0.5, cells=["a"])
    daemon.kill()
    for time in (math.nan, math.inf):
        with pytest.raises(ssa_client.RequestError, match="finite"):
            run.step(key="bad", time=time, cells=["a"], target=0)
    for time in (1.8e9, -5, 1.7e308):
        assert run.step(key=str(time), time=time, cells=["a"], target=0).action["u"] == [0.25]
    assert run.step(key=1, time=2, cells=["a"], target=0).action["u"] == [1]
    rig.restart()
    run.step(key=2, time=3, cells=["a"])
    assert [step.decision.key for step in run.log()] == ["0", "early", "1", "2"]


def test_a_frame_that_outlasts_its_timeout_is_finished_all_the_same(rig):
    _, run = rig()
    assert run.step(key=1, time=1500, cells=["a"], timeout=0.005).offline
    wait_until(lambda: run.inspect().experiment.steps == 2, "the slow frame is stored")
    assert run.step(key=2, time=1501, cells=["a"]).step == 2


@pytest.mark.long
def test_closing_the_client_sends_the_missed_steps(rig):
    daemon, run = rig()
    daemon.kill()
    frames = [{"key": k, "time": k, "cells": ["a"], "target": 0} for k in (1, 2)]
    assert all(run.step(**frame).offline for frame in frames)
    rig.restart()
    rig.client.close()
    with ssa_client.connect(daemon.address) as ssa:
        again = ssa.experiment("run")
        assert again.info.last_key == "2"
        with pytest.raises(ssa_client.ConflictError, match="go on to the next frame"):
            again.step(**frames[1])


def test_closing_during_an_absence_warns_of_the_missed_steps(rig, caplog):
    daemon, run = rig()
    daemon.kill()
    run.step(key=1, time=1, cells=["a"])
    rig.client.close()
    assert "has not confirmed the steps from '1' on" in caplog.text
