"""Files as COPASI, bioscrape, BioCRNpyler, GillesPy2 and BioNetGen export them."""

import numpy as np
import pytest

from tests.support.data import data_path

N = 50_000
# The file, the time, the output, the statistic, and its true value.
PLAIN = [
    ("copasi-random.xml", 3, "X", "sd", 2.309),
    ("bioscrape-delay.xml", 3, "T", "mean", 8),
    ("no-dimensions.xml", 1, "A", "mean", 21.496),
    ("gillespy2-event.xml", 3, "X", "mean", 14),
    ("step-table.net", 4, "Xt", "mean", 7),
]
# Likewise, with the value as SBML has it, and then the dialect and its value.
AMBIGUOUS = [
    ("one-way.xml", 5, "B", "sd", 3.152, "gillespy2", 0.2587),
    ("copasi-dimer.xml", 3, "B", "mean", 1.322, "copasi", 1.173),
    ("biocrnpyler-volume.xml", 3, "X", "mean", 1e-5, "bioscrape", 7.769),
]


def check(samples, statistic, truth):
    """Within four standard errors, and the truth's last digit."""
    if statistic == "sd":
        samples, truth = (samples - samples.mean()) ** 2, truth**2
    assert abs(samples.mean() - truth) < 4 * samples.std() / np.sqrt(N) + 5e-4 * max(truth, 0.1)


def final(model, until, output, backend):
    options = {"points": 2, "trajectories": N, "seed": 1, "backend": backend, "raw": True}
    return model.ensemble(until=until, species=[output], **options).raw[output][:, -1]


@pytest.mark.long
@pytest.mark.parametrize(("name", "until", "output", "statistic", "truth"), PLAIN)
def test_means_what_its_tool_means(load, backend, name, until, output, statistic, truth):
    model = load(data_path("exports", name))
    assert not model.warnings
    check(final(model, until, output, backend), statistic, truth)


@pytest.mark.long
@pytest.mark.parametrize("case", AMBIGUOUS, ids=lambda case: case[0])
def test_has_two_readings(load, backend, case):
    name, until, output, statistic, standard, dialect, own = case
    path = data_path("exports", name)
    model = load(path)
    assert any(f"--dialect {dialect}" in warning for warning in model.warnings)
    check(final(model, until, output, backend), statistic, standard)

    model = load(path, dialect=dialect)
    assert not model.warnings
    check(final(model, until, output, backend), statistic, own)
