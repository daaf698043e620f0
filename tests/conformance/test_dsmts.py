"""The SBML discrete stochastic models test suite (Evans, Gillespie and Wilkinson, 2008).

SSA_DSMTS_TRAJECTORIES sets the ensemble size of every case.
"""

import os

import numpy as np
import pytest

from tests.support.data import data_path, read_columns
from tests.support.marks import long_but
from tests.support.networks import Read

CASES = [f"{number:05}" for number in range(1, 40)]
VERSIONS = ["l3v2", "l3v1", "l2v4", "l2v1"]
COSTLY = {"00005", "00023"}
# Y assumes a normal distribution. In these skewed cases its spread is this many times as wide.
Y_WIDTH = {"00003": 6.5, "00004": 1.7, "00033": 2.9, "00039": 1.9}


def model_path(case, version):
    return data_path("dsmts", case, f"{case}-sbml-{version}.xml")


def scores(model, backend, case, trajectories, seed):
    """The suite's Z and Y for every species and time with a spread."""
    truth = read_columns(data_path("dsmts", case, f"{case}-results.csv"))
    species = [name.removesuffix("-mean") for name in truth if name.endswith("-mean")]
    result = model.ensemble(
        times=truth["time"], trajectories=trajectories, seed=seed, species=species, backend=backend
    )
    mu, sigma = (np.array([truth[f"{s}-{what}"] for s in species]) for what in ("mean", "sd"))
    mean, sd = (np.array([found[s] for s in species]) for found in (result.mean, result.sd))
    varies = sigma > 0
    np.testing.assert_array_equal(mean[~varies], mu[~varies])
    np.testing.assert_array_equal(sd[~varies], 0)
    z = np.sqrt(trajectories) * (mean - mu)[varies] / sigma[varies]
    y = np.sqrt(trajectories / 2) * (sd[varies] ** 2 / sigma[varies] ** 2 - 1)
    return np.abs(z), np.abs(y)


@pytest.mark.parametrize("case", CASES)
def test_all_versions_read_to_the_same_network(case):
    first, *others = (Read(model_path(case, version).read_bytes()) for version in VERSIONS)
    for other in others:
        assert other.meaning() == first.meaning()


@pytest.mark.parametrize("case", long_but(CASES, "00001", "00020", "00028", "00030"))
def test_means_and_variances(load, backend, case, request):
    usual = 1000 if case in COSTLY else 10_000
    trajectories = int(os.environ.get("SSA_DSMTS_TRAJECTORIES", usual))
    model = load(model_path(case, VERSIONS[0]))
    z, y = scores(model, backend, case, trajectories, seed=int(case))
    tally = {"name": case, "backend": backend, "trajectories": trajectories, "values": z.size}
    tally |= {"Z": int(np.sum(z >= 3)), "Y": int(np.sum(y >= 5))}
    request.node.user_properties.append(("dsmts", tally))
    assert z.max() < 5

    def passes(z, y):
        return np.sum(z >= 3) <= 1 and np.sum(y >= 5 * Y_WIDTH.get(case, 1)) <= 1

    # Misses come in clusters, so the suite counts a failure only if it recurs with another seed.
    assert passes(z, y) or passes(
        *scores(model, backend, case, trajectories, seed=1000 + int(case))
    )
