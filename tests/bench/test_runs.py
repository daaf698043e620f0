import json
import sys
import tempfile
from importlib import metadata
from pathlib import Path

import pytest

from ssa_bench.bench import Bench, Options
from ssa_bench.peers.worker import PEERS
from ssa_bench.results import Measurement, UnmeasurableError
from ssa_bench.timing import QUICK
from tests.support.bench import ssa_bench


def quick_run(directory, *arguments, **environment):
    done = ssa_bench("run", "--quick", "-o", directory, *arguments, **environment)
    assert done.returncode == 0, done.stdout + done.stderr
    document = json.loads((directory / "results.json").read_text())
    assert done.stdout == (directory / "results.txt").read_text()
    return document, {each["name"]: each for each in document["measurements"]}


@pytest.mark.long
def test_a_quick_run_reports_what_it_measured_and_what_it_could_not(tmp_path):
    (tmp_path / "out/earlier-1").mkdir(parents=True)
    (tmp_path / "out/earlier-1/results.json").write_text("first")
    (tmp_path / "out/results.json").write_text("second")
    with tempfile.TemporaryDirectory() as scratch:
        steps = ("calls.gene_8", "gpu.gene_2^20", "networks.cpu.BCR")
        options = ("--backend", "cpu", "--models", tmp_path)
        document, measured = quick_run(tmp_path / "out", *steps, *options, TMPDIR=scratch)
        assert not list(Path(scratch).iterdir())

    assert (tmp_path / "out/earlier-1/results.json").read_text() == "first"
    assert (tmp_path / "out/earlier-2/results.json").read_text() == "second"
    assert document["finished"] and document["command"].startswith("ssa-bench run --quick -o")
    assert (document["format_version"], document["quick"], document["failed"]) == (1, True, [])
    assert "lanes" in document["hardware"]["backends"]["cpu"]
    time, ping, ratio = (
        measured.pop(f"calls.gene_8.{n}") for n in ("time", "ping_time", "over_ping")
    )
    assert not measured
    assert ratio["value"] == pytest.approx(time["value"] / ping["value"])
    assert ratio["met"] == (ratio["value"] <= ratio["target"]["bound"])
    assert document["skipped"] == [
        {"name": "gpu.gene_2^20", "reason": "--backend is cpu"},
        {"name": "networks.cpu.BCR", "reason": f"BCR.net is not in {tmp_path}"},
    ]


@pytest.mark.long
@pytest.mark.may_skip
@pytest.mark.parametrize("peer", PEERS)
def test_a_peer_agrees_with_the_daemon(tmp_path, peer):
    try:
        metadata.version(peer)
    except metadata.PackageNotFoundError:
        pytest.skip("needs the peers extra")
    _, measured = quick_run(tmp_path, f"peers.{peer}.gene")
    assert measured[f"peers.{peer}.gene.{peer}_rate"]["details"]["standard_errors_apart"] < 6


@pytest.mark.long
def test_without_the_peer_our_rate_is_still_measured(tmp_path):
    bare = tmp_path / "python"
    only_numpy = tmp_path / "site"
    only_numpy.mkdir()
    for each in Path(metadata.distribution("numpy").locate_file("")).glob("numpy*"):
        (only_numpy / each.name).symlink_to(each)
    bare.write_text(f'#!/bin/sh\nPYTHONPATH="{only_numpy}" exec "{sys.executable}" -S "$@"\n')
    bare.chmod(0o755)

    document, measured = quick_run(tmp_path, "peers.rebop.gene", "--peer-python", bare)
    assert list(measured) == ["peers.rebop.gene.rate"]
    events_each = measured["peers.rebop.gene.rate"]["details"]["events_each"]
    assert events_each == pytest.approx(1597, rel=0.05)
    assert "rebop is not installed" in document["skipped"][0]["reason"]


@pytest.mark.gpu
def test_the_baseline_simulates_the_isomerization(tmp_path):
    _, measured = quick_run(tmp_path, "gpu.isomerization_2^14")
    for kernel in ("", "baseline_"):
        events = measured[f"gpu.isomerization_2^14.{kernel}events_error"]["details"]
        assert events["mean"] == pytest.approx(events["exact"], rel=1e-3)


def test_a_failing_step_loses_nothing_else(tmp_path):
    def measure(error=None):
        yield Measurement("rate", 1.0, "events/s", "")
        if error:
            raise error

    bench = Bench(Options(("s",), True, QUICK, "auto", None, Path()), tmp_path, print)
    results = [
        *bench.step("s.a", measure, ZeroDivisionError("oops")),
        *bench.step("s.b", measure, UnmeasurableError("no meter")),
        *bench.step("s.c", measure),
        *bench.step("such.d", measure),
    ]
    assert [each.name for each in results] == ["s.a.rate", "s.a", "s.b.rate", "s.b", "s.c.rate"]
    assert results[1].failed and "oops" in results[1].reason
    assert not results[3].failed and results[3].reason == "no meter"


@pytest.mark.long
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gpus"], "no suite 'gpus'"),
        (["gpu.nothing"], "'gpu.nothing' is not a step"),
        (["--peer-python", "/no/python"], "is not a program"),
        (["-o", __file__], "cannot write"),
    ],
)
def test_a_mistake_gets_one_message(arguments, message):
    done = ssa_bench("run", *arguments)
    assert done.returncode == 2
    assert message in done.stderr and "Traceback" not in done.stderr
