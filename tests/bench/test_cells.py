from importlib import metadata

import pytest

from ssa_bench.peers.cell_models import MODELS
from ssa_bench.suites.cells import HELD_TOGGLE, SINE_GENE, SWITCHED_TOGGLE
from tests.bench.test_runs import quick_run


@pytest.mark.long
def test_the_variants_are_what_they_say(ssa):
    assert "sin(time)" in ssa.load(SINE_GENE.content).describe().channels[0].law

    def inducers(workload):
        result = ssa.load(workload.content).ensemble(
            times=[540, 600], trajectories=1, inputs=workload.inputs, species=["iptg_in", "atc_in"]
        )
        return result.mean["iptg_in"].tolist(), result.mean["atc_in"].tolist()

    assert inducers(HELD_TOGGLE) == ([0.25, 0.25], [20, 20])
    iptg, atc = inducers(SWITCHED_TOGGLE)
    assert iptg == pytest.approx([0, 0.404], abs=0.001)
    assert atc == pytest.approx([50, 15.06], abs=0.01)


@pytest.mark.long
def test_a_varying_model_is_measured_beside_a_constant_one(tmp_path, backend):
    step = f"cells.{'gpu' if backend == 'cuda' else 'one_core'}.sine_gene"
    _, measured = quick_run(tmp_path, step)
    varying, held, ratio = (
        measured[f"{step}.{name}"] for name in ("rate", "constant_rate", "over_constant")
    )
    assert held["details"]["events_each"] == pytest.approx(1597, rel=0.05)
    assert ratio["value"] == pytest.approx(varying["value"] / held["value"])


@pytest.mark.long
@pytest.mark.may_skip
@pytest.mark.parametrize("model", MODELS)
def test_the_peers_that_do_not_leap_agree_with_the_daemon(tmp_path, model):
    try:
        list(map(metadata.version, ("bioscrape", "copasi-basico", "gillespy2")))
    except metadata.PackageNotFoundError:
        pytest.skip("needs the peers extra")
    _, measured = quick_run(tmp_path, f"cells.peers.{model}")
    for peer in ("bioscrape", "copasi_direct"):
        assert measured[f"cells.peers.{model}.{peer}_rate"]["details"]["standard_errors_apart"] < 6
