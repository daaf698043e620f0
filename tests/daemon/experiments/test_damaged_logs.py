"""Damage to a log is named, and costs no more than what was damaged."""

import csv
import shutil
from pathlib import Path

import pytest

import ssa_client
from ssa_client.cli import main
from ssa_proto import experiments_pb2 as pb
from ssa_proto.experiments_pb2_grpc import ExperimentServiceStub
from tests.support.daemon import refused
from tests.support.damage import PAGE, execute, replace_bytes, root_page, ruin_page
from tests.support.experiments import busy_frame, folder_for, run_frames

RELEASED = Path(__file__).with_name("stored") / "0.1.0" / "experiments"


@pytest.fixture
def closed(experiment, daemon):
    """An experiment of so many steps, and its log's file."""

    def make(steps):
        run = experiment()
        for number in range(steps):
            run.step(key=f"key{number:02}", time=number, cells=["a"], measured={"y": [0]})
        run.close()
        return run, folder_for(daemon, run.name) / "log.sqlite"

    return make


@pytest.fixture
def released(daemon, ssa):
    folder = folder_for(daemon, "stored")
    shutil.copytree(RELEASED / folder.name, folder)
    yield folder / "log.sqlite"
    ssa.stored_experiment("stored").delete()


def read_all(run):
    numbers = []
    try:
        for step in run.log():
            numbers.append(step.decision.step)
    except ssa_client.DaemonError as error:
        return numbers, str(error)
    return numbers, ""


def export(daemon, name, path):
    status = main(["--address", daemon.address, "experiment", "export", name, "-o", str(path)])
    with path.open(encoding="utf-8", newline="") as file:
        return status, list(csv.DictReader(line.replace("\0", "") for line in file))


def test_every_accepted_step_is_exported(experiment, daemon, tmp_path):
    run = experiment()
    frames = [
        {"cells": [], "applied": {"u": []}},
        {"cells": [], "applied": {"u": 1}, "target": 3, "measured": {"y": []}},
        {"cells": [], "applied": {"u": {0: 1}}, "retired": ["nobody"]},
        {"cells": ["a\0\n"], "applied": {"u": [{1: 1}]}, "measured": {"y": [float("inf")]}},
        {"cells": ["b"], "target": [[float("nan")] * 4], "plans": {"u": [[[0, 1, 2, 0]]]}},
        {"cells": ["b", "c"], "applied": {"u": [None, None]}, "parents": {"c": "b"}},
    ]
    for number, frame in enumerate(frames):
        run.step(key=number, time=number or -0.0, **frame)
    status, rows = export(daemon, run.name, tmp_path / "out.csv")
    assert (status, [row["step"] for row in rows]) == (0, ["3", "4", "5", "5"])
    assert read_all(run) == (list(range(6)), "")


def test_export_gives_the_other_steps_and_names_the_damaged_one(closed, daemon, tmp_path, capsys):
    run, path = closed(40)
    execute(path, "UPDATE steps SET result = zeroblob(99) WHERE number = 15")
    status, rows = export(daemon, run.name, tmp_path / "out.csv")
    assert (status, [int(row["step"]) for row in rows]) == (1, [*range(15), *range(16, 40)])
    assert "step 15 is damaged" in capsys.readouterr().err

    read, name = ExperimentServiceStub(daemon.channel).ReadExperimentLog, run.name
    page = read(pb.ReadExperimentLogRequest(name=name, first_step=10, skip_damaged=True))
    assert (len(page.steps), page.damaged_steps, page.next_step) == (29, [15], 40)
    # A caller that counts its way through the pages never gets one with a gap.
    assert len(read(pb.ReadExperimentLogRequest(name=name)).steps) == 15
    with refused("RESOURCE_EXHAUSTED", "storage", "step 15 in the log"):
        read(pb.ReadExperimentLogRequest(name=name, first_step=15))


@pytest.mark.parametrize(
    "change",
    [
        *("frame = 7", "result = 'text'", "key = key || x'ff'", "time = 9", "effort = 0.5"),
        *("cell_count = 1e9", "backend = 'cpv'", "numerics_version = 1", "budget_seconds = 1"),
    ],
)
def test_each_column_of_a_step_is_checked(closed, change):
    run, path = closed(3)
    execute(path, f"UPDATE steps SET {change} WHERE number != 1")
    numbers, error = read_all(run)
    assert numbers == [1] and "steps 0, 2 are damaged" in error


def test_only_calls_that_need_a_damaged_step_fail(closed):
    run, path = closed(4)
    execute(path, "UPDATE steps SET frame = zeroblob(99) WHERE number = 1")
    assert run.step(key="later", time=4, cells=["a"]).step == 4  # the snapshot is past it
    run.close()
    with pytest.raises(ssa_client.DaemonError, match="step 1 in the log"):
        run.step(key="key01", time=1, cells=["a"], measured={"y": [0]})
    seen = []
    with pytest.raises(ssa_client.DaemonError, match="step 1 in the log"):
        run.replay(progress=seen.append)
    assert [(step.step, step.difference) for step in seen] == [(0, "")]

    path.with_name("snapshot").unlink()
    for call in (run.inspect, lambda: run.step(key="last", time=5, cells=["a"])):
        with pytest.raises(ssa_client.DaemonError, match="step 1 in the log"):
            call()


def test_a_damaged_page_costs_only_its_own_steps(closed, ssa):
    run, path = closed(40)
    intact, lost = path.read_bytes(), []
    for page in range(len(intact) // PAGE):
        content = intact[page * PAGE :][:PAGE]
        own = [number for number in range(40) if b"key%02d" % number in content]
        path.write_bytes(intact)
        ruin_page(path, page)
        numbers, error = read_all(run)
        assert numbers == list(range(40)) or "damaged" in error
        if content[0] == 13 and own:  # a leaf of the table of steps
            assert numbers == sorted(set(range(40)) - set(own))
            assert ", ".join(map(str, own)) in error
            assert [each.steps for each in ssa.experiments() if each.name == run.name] == [40]
            lost += own
    assert sorted(lost) == list(range(40))


def test_steps_that_drop_out_of_the_table_are_missed(closed):
    run, path = closed(12)
    data, root = bytearray(path.read_bytes()), root_page(path, "steps") * PAGE
    first_cell = root + int.from_bytes(data[root + 12 : root + 14], "big")
    data[root + 8 : root + 12] = data[first_cell : first_cell + 4]  # its last child is its first
    path.write_bytes(data)
    numbers, error = read_all(run)
    assert 0 in numbers and 11 not in numbers and "11 are damaged" in error


@pytest.mark.parametrize(
    ("old", "new"),
    [(b'"delay":1.25', b'"delay":1.75'), (b"delay = 1.25", b"delay = 1.2]"), (b"g*X", b"k*X")],
)
def test_a_changed_byte_of_the_definition_is_noticed(closed, old, new):
    run, path = closed(1)
    replace_bytes(path, old, new)
    for call in (lambda: run_frames(run, [1]), run.replay, lambda: list(run.log())):
        with pytest.raises(ssa_client.DaemonError, match="checksum of its"):
            call()


def test_a_released_log_gets_its_checksums(released, ssa):
    run = ssa.stored_experiment("stored")
    steps = execute(released, "SELECT * FROM steps")
    assert read_all(run) == (list(range(10)), "")
    assert [row[:-1] for row in execute(released, "SELECT * FROM steps")] == steps

    execute(released, "UPDATE steps SET backend = 'cpv' WHERE number = 2")
    assert "step 2 is damaged" in read_all(run)[1]
    execute(released, "UPDATE experiment SET seed = '2'")
    with pytest.raises(ssa_client.DaemonError, match="checksum of its spec and seed"):
        ssa.experiment("stored")


def test_a_released_spec_that_was_damaged_earlier_gets_none(released, ssa):
    replace_bytes(released, b'"particles":64', b'"particles":65')
    with pytest.raises(ssa_client.DaemonError, match="checksum of its spec and seed"):
        ssa.experiment("stored").step(**busy_frame(10))
