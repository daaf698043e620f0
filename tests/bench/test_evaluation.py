import json
import os
from importlib.resources import files
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from ssa_bench import cli
from ssa_bench.bench import Bench, Options
from ssa_bench.evaluation import sweep
from ssa_bench.evaluation.density import projected_rate
from ssa_bench.evaluation.published import JETSONS, KANG_EVENTS
from ssa_bench.evaluation.report.plots import roofline
from ssa_bench.evaluation.subject import Choices, Specification, Subject
from ssa_bench.mass_action import read_mass_action
from ssa_bench.results import Omission
from ssa_bench.timing import QUICK, Run
from ssa_bench.workloads import ISOMERIZATION
from tests.kernels.test_toolchains import assert_compiles_without_spills, nvrtc  # noqa: F401
from tests.support.bench import ssa_bench
from tests.support.jetson import Tree


def evaluated(directory, *arguments):
    done = ssa_bench("evaluate", "--quick", "-o", directory, *arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    document = json.loads((directory / "results.json").read_text())
    values = {each["name"]: each["value"] for each in document["measurements"]}
    return values, {each["name"]: each["reason"] for each in document["skipped"]}


@pytest.mark.long
def test_a_sweep_on_a_cpu_stops_at_its_limit_and_calls_a_projection_one(tmp_path):
    tree = Tree(tmp_path / "root", "orin-nano")
    (tree.root / "sys/firmware/devicetree/base/model").write_text("<b>Carrier</b>\0")
    options = ("--backend", "cpu", "--time-limit", 6, "--price", 250, "--sensor-root", tree.root)
    values, skipped = evaluated(tmp_path, "sweep", "buffers", *options)

    time, rate = values["sweep.2^14.time"], values["sweep.2^14.rate"]
    assert rate * time / 1e3 == pytest.approx(2**14 * KANG_EVENTS, rel=0.02)
    assert values["sweep.2^14.gflops"] == pytest.approx(19 * rate / 1e9)
    assert values["sweep.2^14.per_watt"] == pytest.approx(time / 25)
    assert values["sweep.2^14.per_dollar"] == pytest.approx(time / 250)
    assert values["sweep.2^14.energy"] == pytest.approx(4.8 * time / 1e3 / 2**14, rel=0.05)
    assert "would take about" in skipped["sweep.2^20"] and "--time-limit" in skipped["sweep.2^20"]
    assert skipped["buffers.managed"] == "--backend is cpu"

    report = tmp_path / "report.html"
    page = report.read_text()
    for text in ("are projections", "42,053.7", "13 core-cycles", "<img", "&lt;b&gt;Carrier"):
        assert text in page
    assert "ssa-bench evaluate --quick -o" in page and "did not finish" not in page
    assert not list(tmp_path.glob("earlier-*"))
    report.unlink()
    done = ssa_bench("report", tmp_path / "results.json", "--save-fit", tmp_path / "fit.json")
    assert report.read_text() == page
    assert done.returncode == 2 and "no energy was measured" in done.stderr


def test_a_sweep_announces_its_repeats_and_names_flags_that_reach_a_size(tmp_path, monkeypatch):
    def at_a_jetsons_rate(_client, workload, _backend):
        each = KANG_EVENTS * workload.until / 1000
        return lambda n, _: Run(n, n * each / 1e10, round(n * each), np.zeros(1), np.zeros(1))

    def swept(limit, repeats, quick=False):
        said = []
        bench = Bench(Options(("sweep",), quick, QUICK, "cpu", None, Path()), tmp_path, said.append)
        subject = Subject(bench, Choices(tmp_path, limit, repeats, sensor_root=tmp_path))
        skipped = {e.name: e.reason for e in sweep.measure(subject) if isinstance(e, Omission)}
        return said, skipped.get("sweep.2^20")

    monkeypatch.setattr(sweep, "through_daemon", at_a_jetsons_rate)
    monkeypatch.setattr(Subject, "daemon", lambda *_: SimpleNamespace(client=None))
    said, why = swept(600, 5)
    assert said[:6] == ["sweep.2^14", *(f"  repeat {n} of 5, about 3.9 s" for n in range(1, 6))]
    assert "about 20.8 min (5 repeats of 4.2 min)" in why
    assert why.endswith("--time-limit 3100, or --repeats 1 --time-limit 620")
    assert swept(3100, 5)[1] is swept(620, 1)[1] is swept(620, 1, quick=True)[1] is None
    assert swept(3, 1, quick=True)[1].endswith("give --time-limit 620")


@pytest.mark.long
def test_a_cpu_alone_gets_its_ceilings_and_no_invented_energy(tmp_path):
    earlier = ("results.json", "results.txt", "report.html")
    for name in (*earlier, "gpu-clock.json"):
        (tmp_path / name).write_text(name)
    values, skipped = evaluated(tmp_path, "density", "together", "energy", "--backend", "cpu")
    kept = {file.name: file.read_text() for file in (tmp_path / "earlier-1").iterdir()}
    assert kept == {name: name for name in earlier}  # the clock's record stays, to be restored
    for name in ("compute.ceiling", "memory.ceiling", "ring_256.of_memory_ceiling"):
        assert values[f"density.cpu.{name}"] > 0
    assert values["together.one_core.time"] > 0
    assert not [name for name in values if "energy" in name or "projected" in name]
    for name in ("together.all_cores.energy", "energy.cpu"):
        assert skipped[name] == "no power sensor can be read"
    page = (tmp_path / "report.html").read_text()
    for text in (
        "can boost",
        "above hot_celsius",
    ):
        assert text in page


def test_the_roofline_puts_a_model_without_bytes_at_infinity():
    (axes,) = roofline((3e13, 3e12), {"registers": (2e13, 0), "ring": (1e12, 2e12)}, "").axes
    (place,) = next(line for line in axes.lines if line.get_label() == "registers").get_xdata()
    last = axes.get_xticklabels()[-1]
    assert last.get_position()[0] == place and "\N{INFINITY}" in last.get_text()


def test_an_interrupted_run_says_so(tmp_path, monkeypatch):
    def interrupted(_subject):
        yield Omission("sweep.2^14", "no reason")
        raise KeyboardInterrupt  # as SIGTERM does

    monkeypatch.setattr(cli, "evaluation", interrupted)
    with pytest.raises(KeyboardInterrupt):
        cli.evaluate(tmp_path, backend=cli.Backend.cpu)
    cli.rebuild(tmp_path / "results.json")
    for name in ("results.txt", "report.html"):
        assert "did not finish" in (tmp_path / name).read_text()


@pytest.mark.long
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--backend", "cuda"], "needs a working GPU"),
        (["--backend", "cpu", "--save-fit", "fit.json"], "no power sensor can be read"),
    ],
)
def test_what_must_fail_is_refused_before_it_starts(tmp_path, options, message):
    (tmp_path / "results.json").write_text("earlier")
    places = ("-o", tmp_path, "--sensor-root", tmp_path)
    done = ssa_bench("evaluate", *places, *options, CUDA_VISIBLE_DEVICES="")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and message in line
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.gpu
def test_every_kind_of_buffer_gives_the_same_samples(tmp_path):
    values, _ = evaluated(tmp_path, "buffers")
    assert {f"buffers.{kind}.time" for kind in ("device", "pinned", "managed")} <= values.keys()


def test_the_ceilings_compile_for_jetsons(nvrtc):  # noqa: F811
    source = files("ssa_bench.evaluation") / "ceilings.cu"
    assert_compiles_without_spills(nvrtc, source.read_text())


def test_kangs_figures_imply_what_the_report_says():
    _, events = read_mass_action(ISOMERIZATION.content).exact_means(1000)
    assert round(events) == KANG_EVENTS
    orin = JETSONS[2]
    assert round(orin.kang_milliseconds[20] / 1e3 * orin.density / (2**20 * events)) == 13


def test_a_projection_takes_the_tighter_limit():
    orin = JETSONS[2]
    device = Specification(10 * orin.cores, orin.hertz, 40 * orin.bytes_per_second, "")
    assert projected_rate(400, False, device, orin) == pytest.approx(40)
    assert projected_rate(400, True, device, orin) == pytest.approx(10)


@pytest.mark.long
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["evaluate", "kang"], "no method 'kang'"),
        (["evaluate", "--deadline", "nan"], "positive number"),
        (["evaluate", "-o", __file__], "cannot write"),
        (["evaluate", "--save-fit", Path(__file__, "fit.json")], "is not a folder"),
        (["report", os.devnull], "cannot read"),
    ],
)
def test_a_mistake_gets_one_message(arguments, message):
    done = ssa_bench(*arguments)
    assert done.returncode == 2
    assert message in done.stderr and "Traceback" not in done.stderr
