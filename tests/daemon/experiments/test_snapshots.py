"""Snapshots are streams, and an experiment holds no more than it has claimed."""

import itertools
import os

import pytest

import ssa_client
from tests.support.daemon import wait_until
from tests.support.experiments import CONTROL, bits, folder_of, write_spec

LARGE = CONTROL.replace("= 64", "= 1024")
"""A cloud is 24 KiB, so a few hundred cells make many parts."""


def step_all(run, number, cells=range(300), **options):
    return bits(run.step(key=number, time=number / 10, cells=cells, **options))


def test_a_state_of_many_parts_survives_snapshots_and_moves(experiment, ssa, daemon, backend):
    def life(run, interrupt):
        found = [step_all(run, 0), step_all(run, 1, range(0, 300, 50), target=10)]
        for number, cells in enumerate([range(0, 300, 3), range(100, 350), range(350)], 2):
            interrupt(number)
            found.append(step_all(run, number, cells, retired=range(number, 300, 7)))
        return found

    def close_and_move(number):
        run.close()
        ssa.experiment(run.name, backend=backend if number % 2 else "cpu")
        ssa.experiment(run.name, backend="cpu" if number % 2 else backend)

    run, resumes = experiment(LARGE), len(daemon.log("experiment resumed"))
    assert life(run, close_and_move) == life(experiment(LARGE), lambda _: None)
    assert [each["refiltered"] for each in daemon.log("experiment resumed")[resumes:]] == [0] * 3


@pytest.mark.long
def test_a_step_with_a_budget_does_not_wait_for_a_slow_snapshot(start_daemon, experiment, tmp_path):
    daemon = start_daemon(backend="cpu", experiment_snapshot_steps=1)
    with ssa_client.connect(daemon.address) as ssa:
        run = ssa.experiment("run", write_spec(tmp_path, LARGE), seed=1)
        stuck = folder_of(daemon) / "snapshot.new"
        os.mkfifo(stuck)  # as a disk that takes nothing
        found = [step_all(run, 0)]
        with stuck.open("rb") as pipe:
            found += [step_all(run, number, budget=60, timeout=60) for number in (1, 2, 3)]
            pipe.read()
        wait_until((folder_of(daemon) / "snapshot").exists, "a later snapshot is written")
        run.close()
        found.append(step_all(run, 4))
    reference = experiment(LARGE)
    assert found == [step_all(reference, number) for number in range(5)]


def test_retired_cells_give_their_memory_back(experiment):
    def claimed():
        return run.inspect().experiment.resident_bytes

    run, kept = experiment(LARGE), range(0, 1000, 20)
    for number in range(10):
        step_all(run, number, range(100 * number, 100 * number + 100))
    full = claimed()
    step_all(run, 10, [], retired=set(range(1000)) - set(kept))
    assert claimed() > 1000 * 24 * 1024  # every slab still has a cell in it
    for number in (11, 12):
        step_all(run, number, kept)
    assert claimed() < full / 3


@pytest.mark.long
def test_a_schedule_that_would_be_copied_for_every_cell_is_counted(start_daemon, tmp_path):
    daemon = start_daemon(backend="cpu", max_experiment_bytes=100 << 20)
    with ssa_client.connect(daemon.address) as ssa:
        run = ssa.experiment("run", write_spec(tmp_path, CONTROL))
        schedule = {time: time % 2 for time in range(5000)}
        with pytest.raises(ssa_client.LimitError, match="max_experiment_bytes"):
            run.step(key=0, time=0, cells=range(2000), applied={"u": schedule})
        run.step(key=0, time=0, cells=range(10), applied={"u": schedule})
        run.close()
        assert ssa.experiment("run").info.resident_bytes > 10 * 5000 * 100


@pytest.mark.long
def test_a_loop_keeps_the_room_for_its_steps_when_memory_fills(start_daemon, tmp_path):
    daemon = start_daemon(backend="cpu", max_experiment_bytes=30 << 20)
    with ssa_client.connect(daemon.address) as ssa:
        loop, other = (ssa.experiment(name, write_spec(tmp_path, LARGE)) for name in "ab")
        step_all(loop, 0, range(20), target=10)
        keys, cells = itertools.count(1), 20
        for run, batch in itertools.product((other, loop), (64, 8, 1)):
            with pytest.raises(ssa_client.LimitError, match="max_experiment_bytes"):
                while True:
                    run.step(key=next(keys), time=0, cells=range(cells, cells + batch))
                    cells += batch
        for time in range(1, 5):
            assert loop.step(key=next(keys), time=time, cells=range(20), target=10).action
        loop.close()
        assert ssa.experiment("a").info.open


def test_large_steps_leave_the_write_ahead_log_before_any_snapshot(start_daemon, tmp_path):
    daemon = start_daemon(backend="cpu")
    with ssa_client.connect(daemon.address) as ssa:
        run = ssa.experiment("run", write_spec(tmp_path, CONTROL), seed=1)
        cells = [f"{cell:0100}" for cell in range(7000)]
        for number in range(4):
            step_all(run, number, cells)
        log = folder_of(daemon) / "log.sqlite"
        wait_until(lambda: log.stat().st_size > 4 << 20, "the steps are in the log's own file")
        assert not (folder_of(daemon) / "snapshot").exists()
