"""Models from BioModels, BioNetGen and Antimony, as their authors published them."""

import numpy as np
import pytest

import ssa_client
from tests.support.data import data_path, read_columns
from tests.support.marks import long_but

# With the size of the sample behind each reference.
WITH_REFERENCE = {
    "aguilera2014_hiv.xml": 10_000,
    "besozzi2012_ras.xml": 1000,
    "elowitz2000_repressilator.ant": 1000,
    "elowitz2000_repressilator.xml": 1000,
    "gardner2000_toggle.xml": 5000,
    "karapetyan2016_atc.xml": 1000,
    "multisite2.net": 1000,
    "multisite2.xml": 1000,
    "multistate.net": 1000,
    "multistate.xml": 1000,
    "proctor2005_chaperones.xml": 1000,
    "proctor2008_p53.ant": 1000,
    "proctor2008_p53.xml": 1000,
    "proctor2010_uchl1.xml": 1000,
    "vilar2002_oscillator.ant": 1000,
    "vilar2002_oscillator.xml": 1000,
    "vilar2006_tgfbeta.xml": 1000,
}
# With an end time.
RUN_AS_THEY_ARE = {
    "BCR.net": 1e-4,
    "egfr_net.net": 0.01,
    "egfr_net.xml": 0.01,
    "fceri_gamma2.net": 1,
    "tang2010_polyq.xml": 200,
}
# With the species at fault, molecules per unit, and an end time.
NEED_SCALING = {
    "kummer2000_calcium.xml": ("a", 6.022e17, 1),
    "ouyang2014_uvb.xml": ("CS", 100, 0.01),
    "yi2003_gprotein.xml": ("L", 0.01, 100),
}


def test_every_model_is_covered():
    files = [
        path for path in data_path("models").iterdir() if path.suffix in (".xml", ".ant", ".net")
    ]
    covered = {
        *WITH_REFERENCE,
        *RUN_AS_THEY_ARE,
        *NEED_SCALING,
        "antimony_modules.ant",
        "koo2013_calcium.xml",
    }
    assert {path.name for path in files} == covered


@pytest.mark.parametrize("name", long_but(WITH_REFERENCE, "multisite2.net", "proctor2008_p53.xml"))
def test_agrees_with_the_reference(load, backend, name):
    path = data_path("models", name)
    reference = read_columns(path.with_suffix(".reference.csv"))
    species = [column.removesuffix("-mean") for column in reference if column.endswith("-mean")]
    n = n0 = WITH_REFERENCE[name]
    result = load(path).ensemble(
        times=reference["time"], trajectories=n, seed=1, backend=backend, species=species, raw=True
    )
    compared = 0
    for one in species:
        samples = result.raw[one]
        mean, variance = samples.mean(axis=0), samples.var(axis=0, ddof=1)
        mean0, variance0 = reference[f"{one}-mean"], reference[f"{one}-sd"] ** 2
        assert mean[0] == pytest.approx(mean0[0]), one

        # Rare departures from the usual value are too few for a normal approximation.
        common = np.sum(samples != np.median(samples, axis=0), axis=0) >= 30
        allowance = 5 * np.sqrt(variance / n + variance0 / n0) + np.where(common, 0, 10 / n)
        assert np.all(np.abs(mean - mean0) <= allowance + 1e-6 * np.abs(mean0)), one

        fourth = np.mean((samples - mean) ** 4, axis=0)[common]
        kurtosis = fourth / samples.var(axis=0)[common] ** 2
        error = np.sqrt((kurtosis - 1) * (1 / n + 1 / n0)) + 1 / n
        assert np.all(np.abs(np.log(variance[common] / variance0[common])) < 5 * error), one
        compared += np.sum(common)
    assert compared >= 10


@pytest.mark.parametrize("name", long_but(RUN_AS_THEY_ARE, "egfr_net.net"))
def test_runs(load, backend, name):
    model = load(data_path("models", name))
    result = model.ensemble(
        until=RUN_AS_THEY_ARE[name], points=2, trajectories=8, seed=1, backend=backend
    )
    assert result.events > 8 * 100


@pytest.mark.long
@pytest.mark.parametrize("name", NEED_SCALING)
def test_runs_once_scaled_as_its_refusal_advises(load, backend, name):
    species, scale, until = NEED_SCALING[name]
    with pytest.raises(ssa_client.ModelError, match=f"'{species}'.*--molecules-per-unit"):
        load(data_path("models", name))
    model = load(data_path("models", name), molecules_per_unit=scale)
    assert model.ensemble(until=until, points=2, trajectories=8, seed=1, backend=backend).events > 0


@pytest.mark.long
def test_an_irreversible_net_rate_is_named_at_load_and_when_it_turns_negative(load):
    path = data_path("models", "koo2013_calcium.xml")
    with pytest.raises(ssa_client.ModelError, match=r"'s3'.*--molecules-per-unit"):
        load(path)
    model = load(path, molecules_per_unit=1)
    assert any("re3" in text and "mark the reaction reversible" in text for text in model.warnings)
    with pytest.raises(ssa_client.SimulationError, match="reaction re3"):
        model.ensemble(until=1, seed=1)


@pytest.mark.long
def test_modules_run_once_their_open_value_is_set(load):
    model = load(data_path("models", "antimony_modules.ant"))
    with pytest.raises(ssa_client.RequestError, match="C_A_x"):
        model.ensemble(until=10, seed=1)
    result = model.ensemble(until=10, points=2, trajectories=4000, seed=1, set={"C_A_x": 0})
    survival = np.exp(-1)  # x only decays: 10 molecules, at 0.1
    error = np.sqrt(10 * survival * (1 - survival) / 4000)
    assert abs(result.mean["x"][-1] - 10 * survival) < 4 * error


@pytest.mark.long
def test_a_trigger_above_zero_does_not_fire_at_zero(load, backend):
    model = load(data_path("models", "tang2010_polyq.xml"))
    deaths = "PIdeath + p38death"
    result = model.ensemble(
        until=2000,
        points=5,
        trajectories=200,
        seed=1,
        backend=backend,
        species=["kalive", deaths],
        raw=True,
    )
    np.testing.assert_array_equal(result.raw["kalive"], result.raw[deaths] == 0)
    assert result.mean["kalive"][-1] > 0.5
