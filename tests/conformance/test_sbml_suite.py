"""The SBML Test Suite: its `distrib` cases, and 892 semantic ones.

A seeded sample goes through the daemon. SSA_SBML_SUITE=all runs every case, without a daemon, which
would start a process for each. A case that is refused by name counts as an expected failure.
"""

import os
import random
import re
import zipfile

import numpy as np
import pytest

import ssa_client
from ssa_kernels import Ensemble, EnsembleSpec, lower
from ssa_kernels.errors import KernelsError
from ssa_kernels.readers import read_model
from tests.support import sbml_suite
from tests.support.data import data_path
from tests.support.engine import backend_named

pytestmark = pytest.mark.long

RUNS_ALL = os.environ.get("SSA_SBML_SUITE") == "all"
DISTRIB = [f"{number:05}" for number in range(40, 101)]
SEMANTIC_COUNT = 892
# Each message, and what a model must have to deserve it.
REFUSALS = {
    "the algebraic rule on": b"<algebraicRule",
    r"delay\(\) needs": b"symbols/delay",
    "a fast reaction": b'fast="true"',
    "externalModelDefinition": b"externalModelDefinition",
    r"the stoichiometry of '\w+' is \S+, and molecules": b"<speciesReference",
    r"the stoichiometry of '\w+' changes": b"<speciesReference",
    r"the rate law of reaction \S+, .* gives -": b"<kineticLaw",
}


def chosen(cases, count):
    return list(cases) if RUNS_ALL else sorted(random.Random(1).sample(cases, count))


@pytest.fixture(scope="module")
def archive():
    with zipfile.ZipFile(data_path("sbml-suite.zip")) as opened:
        yield opened


@pytest.fixture(scope="module")
def semantic(archive):
    names = sbml_suite.case_names(archive, "semantic")
    assert len(names) == SEMANTIC_COUNT
    return names


def in_process(content, scale, times, trajectories, seed, outputs):
    program = lower(read_model(content, scale))
    spec = EnsembleSpec(
        times, trajectories, seed, outputs=outputs, max_events=sbml_suite.MAX_EVENTS
    )
    kernel = backend_named("cpu").load(program)
    part = kernel.start(Ensemble(program, spec), range(1), range(trajectories))
    while not part.advance(0.05):
        pass
    return part.samples()[0].transpose(2, 0, 1).astype(float)


@pytest.fixture
def simulate(request, tmp_path):
    if RUNS_ALL:
        return in_process
    load = request.getfixturevalue("load")

    def by_daemon(content, scale, times, trajectories, seed, outputs):
        (path := tmp_path / "model.xml").write_bytes(content)
        result = load(path, molecules_per_unit=scale).ensemble(
            times=times,
            trajectories=trajectories,
            seed=seed,
            species=outputs,
            raw=True,
            max_events=sbml_suite.MAX_EVENTS,
        )
        return np.array([result.raw[name] for name in outputs], float)

    return by_daemon


@pytest.mark.parametrize("name", chosen(DISTRIB, 6))
def test_distrib(archive, simulate, name):
    case = sbml_suite.Case(archive, "stochastic", name)
    # The suite allows one miss, and counts more as a failure only if that recurs.
    seeds = (int(name), 1000 + int(name))
    assert any(sbml_suite.distrib_misses(case, simulate, 10_000, seed) <= 1 for seed in seeds)


@pytest.mark.parametrize("index", chosen(range(SEMANTIC_COUNT), 20))
def test_semantic(archive, semantic, simulate, index):
    case = sbml_suite.Case(archive, "semantic", semantic[index])
    try:
        assert not sbml_suite.Semantic(case, simulate).faults(), semantic[index]
    except (KernelsError, ssa_client.SsaError) as error:
        for message, cause in REFUSALS.items():
            if re.search(message, str(error)) and cause in case.content:
                pytest.xfail(f"{semantic[index]}: {str(error)[:200]}")
        raise


@pytest.mark.parametrize("name", ["00002", "00026"])
def test_a_law_that_is_five_percent_off_does_not_match(archive, name):
    def hastened(content, scale, times, *rest):
        return in_process(content, scale, 1.05 * times, *rest)

    assert sbml_suite.Semantic(sbml_suite.Case(archive, "semantic", name), hastened).faults()
