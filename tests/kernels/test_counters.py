"""Counting firings changes neither a model's method nor its bits."""

import numpy as np
import pytest

from ssa_kernels import Ensemble, EnsembleSpec, lower
from ssa_kernels.methods.direct import MAX_SPECIES
from ssa_kernels.readers import read_model
from ssa_kernels.runtime.devices.toolchain import ENSEMBLE_TASK
from ssa_kernels.runtime.variants import Variant
from ssa_kernels.tasks.ensemble.request import LOGGING_TASK
from tests.kernels.test_emulated_warps import emulated  # noqa: F401
from tests.kernels.test_toolchains import nvrtc  # noqa: F401
from tests.support.engine import backend_named, simulate

TEXT = "birth: => X; 10.1\ndeath: X => ; 0.7*X\nX = 3"


def test_the_method_stays_at_its_limits():
    chain = "".join(f"r{n}: S{n} => S{n + 1}; S{n}; S{n + 1} = 0\n" for n in range(MAX_SPECIES - 1))
    for text, method in ((chain + "S0 = 9", "direct"), ("r0: X => X; X; X = 1", "grouped")):
        network = read_model(text.encode())
        counted = Variant(counters=("r0.fired",)).of(network)
        assert lower(network).method == lower(counted).method == method


def check_large_counts(backend, points):
    counters = {"birth.fired": 2.0**40 + 1, "death.fired": 2.0**24 - 50}
    program = lower(Variant(counters=tuple(counters)).of(read_model(TEXT.encode())))
    times, values = np.linspace(0, 300, points), {k: np.array([[v]]) for k, v in counters.items()}
    outputs = ["X", *counters]
    ensemble = Ensemble(program, EnsembleSpec(times, 64, 1, values=values, outputs=outputs))
    chunk = backend.load(program).start(ensemble, range(1), range(64))
    while not chunk.advance(0.001):
        pass
    x, births, deaths = np.moveaxis(chunk.samples()[0] - [0, *counters.values()], -1, 0)
    assert np.array_equal(x, simulate(TEXT, times, 64, backend=backend)["X"])
    assert np.array_equal(x, 3 + births - deaths)
    assert (births + deaths)[:, -1].sum() == chunk.events


@pytest.mark.long
@pytest.mark.parametrize("points", [3, 2000])
def test_a_count_beyond_float32_stays_exact_and_changes_no_bits(backend, points):
    check_large_counts(backend_named(backend), points)


@pytest.mark.long
def test_so_it_does_in_emulated_warps(emulated):  # noqa: F811 (a fixture)
    check_large_counts(emulated, 30)


@pytest.mark.long
@pytest.mark.parametrize("task", [ENSEMBLE_TASK, LOGGING_TASK], ids=["plain", "logged"])
def test_a_variant_compiles_for_jetsons(nvrtc, task):  # noqa: F811 (a fixture)
    program = lower(Variant("X > 20", ("birth.fired",)).of(read_model(TEXT.encode())))
    assert nvrtc.compile(nvrtc.source_of(program, task)).startswith(b"\x7fELF")
