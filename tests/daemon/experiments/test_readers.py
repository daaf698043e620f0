"""Replays, exports, inspections and listings never keep a running loop waiting."""

import pytest

import ssa_client
from ssa_proto import experiments_pb2 as pb
from ssa_proto.experiments_pb2_grpc import ExperimentServiceStub
from tests.support.daemon import refused, wait_until
from tests.support.experiments import CONTROL, busy_frame, folder_for, run_frames, write_spec

SLOW = CONTROL + "search = { trajectories = 2048 }"


def test_a_crowd_of_replays_locks_nothing_out(experiment, daemon, ssa):
    run = experiment(SLOW, backend="cpu")
    for number in range(3):
        run.step(key=number, time=number, cells=range(10), target=10, budget=0.15)
    replay = ExperimentServiceStub(daemon.channel).ReplayExperiment
    replays = [replay(pb.ReplayExperimentRequest(name=run.name)) for _ in range(50)]
    try:
        wait_until(lambda: sum(each.done() for each in replays) >= 34, "the rest is turned away")
        assert run.step(key=3, time=3, cells=[0]).step == 3
        assert run.name in [each.name for each in ssa.experiments()]
        assert len(run.inspect().cells) == 10 and len(list(run.log())) == 4
        assert experiment().step(**busy_frame(0)).step == 0
        run.close()
        assert ssa.experiment(run.name).info.steps == 4
        run.delete()
        assert sum(each.is_active() for each in replays) > 0
    finally:
        for each in replays:
            each.cancel()
    wait_until(lambda: not daemon.metric("ssa_jobs"), "the replays are abandoned")


def test_readers_do_not_wait_for_a_step(experiment, daemon, ssa):
    run = experiment(CONTROL + "search = { trajectories = 4096, rounds = 16 }", backend="cpu")
    run.step(key="first", time=0, cells=["a"])
    frame = pb.Frame(cells=map(str, range(500)), target=[50])
    request = pb.StepExperimentRequest(name=run.name, key="0", frame=frame)
    endless = ExperimentServiceStub(daemon.channel).StepExperiment.future(request)
    try:
        daemon.wait_for_jobs(1)
        assert list(run.inspect().cells) == ["a"] and len(list(run.log())) == 1
        assert run.name in [each.name for each in ssa.experiments()]
        assert not endless.done()
    finally:
        endless.cancel()
    daemon.wait_for_jobs(0)


def test_a_closed_experiment_is_inspected_without_being_loaded(experiment, daemon):
    run = experiment()
    snapshot = folder_for(daemon, run.name) / "snapshot"
    run_frames(run, range(4))
    run.close()
    early = snapshot.read_bytes()
    run_frames(run, range(4, 10))
    run.step(key="glitch", time=11, cells=["a"], measured={"y": [900]})
    expected = list(run.inspect().cells.items())
    run.close()
    resumes = len(daemon.log("experiment resumed"))

    for change in (lambda: None, lambda: snapshot.write_bytes(early), snapshot.unlink):
        change()
        assert list(run.inspect().cells.items()) == expected
    assert len(daemon.log("experiment resumed")) == resumes


@pytest.mark.long
def test_a_replay_gives_its_memory_to_a_loop_that_grows(start_daemon, tmp_path):
    def held():
        return daemon.metric("ssa_memory_held_bytes", pool="experiments")

    daemon = start_daemon(backend="cpu", max_experiment_bytes=100 << 20, cpu_threads=1)
    with ssa_client.connect(daemon.address) as ssa:
        run = ssa.experiment("run", write_spec(tmp_path, CONTROL.replace("= 64", "= 4096")))
        run.step(key=0, time=0, cells=range(120), applied={"u": 1})
        run.step(key="slow", time=20, cells=range(120))
        alone = held()
        replay = ExperimentServiceStub(daemon.channel).ReplayExperiment
        stream = replay(pb.ReplayExperimentRequest(name="run"))
        wait_until(lambda: held() > 1.5 * alone, "the replay has its particles")
        run.step(key=1, time=20, cells=range(120, 380))
        with refused("RESOURCE_EXHAUSTED", "busy", "needed the replay's memory"):
            list(stream)
        with pytest.raises(ssa_client.UnavailableError, match="try again later"):
            run.replay()
        assert held() == run.inspect().experiment.resident_bytes
