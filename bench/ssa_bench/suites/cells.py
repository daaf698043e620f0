from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ssa_bench.bench import Bench
from ssa_bench.peers.cell_models import MODELS
from ssa_bench.peers.comparison import MAX_STANDARD_ERRORS, standard_errors_apart
from ssa_bench.peers.process import running_peer
from ssa_bench.results import Measurement, Result, UnmeasurableError, at_least
from ssa_bench.timing import Sample, race
from ssa_bench.workloads import DIVIDING_CELL, GENE, TOGGLE, Workload, through_daemon

SINE_GENE = replace(
    GENE, edits={"k_m\n": "k_m*(1 + 0.5*sin(time))\n"}, variant="with k_m*(1 + 0.5*sin(time))"
)
HELD_TOGGLE = replace(
    TOGGLE,
    edits={
        "iptg_in = 0": "iptg_in = 0.25",
        "atc_in = 0": "atc_in = 20",
        "iptg_in' =": "#",
        "atc_in' =": "#",
    },
    variant="with the reference doses inside and no rate rules",
)
SWITCHED_TOGGLE = replace(
    TOGGLE,
    inputs={
        "iptg": {60 * hour: 0.5 * (hour % 2) for hour in range(10)},
        "atc": {60 * hour: 50 * (1 - hour % 2) for hour in range(10)},
    },
    variant="with 50 ng/mL aTc and 0.5 mM IPTG by turns, an hour each,",
)
ROWS = {
    "sine_gene": (SINE_GENE, GENE, 2**22),
    "toggle": (TOGGLE, HELD_TOGGLE, 2**18),
    "switched_toggle": (SWITCHED_TOGGLE, HELD_TOGGLE, 2**18),
}
"""A model that varies, the same held constant, and their trajectories on a GPU."""
_CHECKED_TRAJECTORIES = 4096


def suite(bench: Bench) -> Iterator[Result]:
    """Smooth time and rate rules beside constant values, and beside three hybrid simulators."""
    for part, backend in (("gpu", "cuda"), ("one_core", "cpu")):
        for name, row in ROWS.items():
            yield from bench.step(f"cells.{part}.{name}", _beside_constant, bench, backend, *row)
    for workload in (TOGGLE, DIVIDING_CELL):
        step = f"cells.peers.{workload.name}"
        yield from bench.step(step, _beside_peers, bench, workload)


def _beside_constant(
    bench: Bench, backend: str, varying: Workload, held: Workload, gpu_trajectories: int
) -> Iterator[Measurement]:
    daemon = bench.daemon(backend, 1 if backend == "cpu" else None)
    size = gpu_trajectories // (16 if bench.options.quick else 1) if backend == "cuda" else None
    workloads = {"rate": varying, "constant_rate": held}
    simulators = {name: through_daemon(daemon.client, each) for name, each in workloads.items()}
    for simulate in simulators.values():
        simulate(size or 1, 0)
    # A GPU's runs have a fixed size and hardly vary, so a slow one gets fewer repeats.
    pace = replace(bench.pace, limit_seconds=2) if size else bench.pace
    samples = race(simulators, pace, size)
    for name, sample in samples.items():
        method = f"{workloads[name]}; {daemon.description}; median of warm calls"
        yield Measurement(name, sample.rate(), "events/s", method, details=sample.details)
    share = samples["rate"].rate() / samples["constant_rate"].rate()
    method = "the ratio of the two rates, which were measured in turns"
    yield Measurement("over_constant", share, "times", method, at_least(1 / 3))


def _beside_peers(bench: Bench, workload: Workload) -> Iterator[Measurement]:
    """The lead is over the fastest peer that agrees with us, and needs every peer."""
    daemon = bench.daemon("cpu", 1)
    ours = through_daemon(daemon.client, workload)
    variables = daemon.client.load(workload.content).describe().variables
    values = {each.name: each.value for each in variables}
    reference = Sample([ours(_CHECKED_TRAJECTORIES, 0)])

    leads: dict[str, tuple[float, Sample]] = {}
    for name in MODELS[workload.name]:
        with running_peer(bench.options.peer_python, name, workload, values=values) as peer:
            samples = race({"ours": ours, "peer": peer.simulate}, bench.pace)
        theirs = samples["peer"]
        distance = standard_errors_apart(reference, theirs)
        method = f"{workload}; {name} {peer.version} on one core; median of warm calls"
        lead = _speed(samples["ours"]) / _speed(theirs)
        if distance > MAX_STANDARD_ERRORS:
            method += f"; wrong, with means {distance:.3g} standard errors from ours"
        else:
            leads[name] = lead, samples["ours"]
        details = theirs.details | {"version": peer.version, "standard_errors_apart": distance}
        yield Measurement(f"{name}_rate", _speed(theirs), "trajectories/s", method, details=details)
        method = "the ratio of our rate to that, which were measured in turns"
        yield Measurement(f"over_{name}", lead, "times", method)
    if not leads:
        raise UnmeasurableError("no peer agrees with us")

    fastest = min(leads, key=lambda name: leads[name][0])
    lead, sample = leads[fastest]
    method = f"{workload}; {daemon.description}, 1 worker; median of warm calls"
    yield Measurement("rate", _speed(sample), "trajectories/s", method, details=sample.details)
    method = (
        f"the least of those ratios among the peers that agree with us, which is over {fastest}"
    )
    yield Measurement("over_fastest", lead, "times", method, at_least(20), {"peer": fastest})


def _speed(sample: Sample) -> float:
    return sample.runs[0].trajectories / sample.seconds
