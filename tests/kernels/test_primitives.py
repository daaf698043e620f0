"""Generators against their published answers, and arithmetic against NumPy's float64."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from ssa_kernels.runtime.devices.device import Zeros
from tests.support.engine import backend_named, simulate


@pytest.fixture
def call(backend):
    device = backend_named(backend).device
    source = Path(__file__).with_name("primitives.h").read_text()
    module = device.module(device.toolchain.binary(source))
    return lambda name, threads, *arguments: module.call(name, threads, arguments)[0]


def words(text):
    return np.array([int(word, 16) for word in text.split()], np.uint32)


@pytest.mark.parametrize(  # from Random123's kat_vectors
    ("block", "key", "answer"),
    [
        ("0 0 0 0", 0, "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        ("ffffffff ffffffff ffffffff ffffffff", -1, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
        (
            "243f6a88 85a308d3 13198a2e 03707344",
            0x299F31D0A4093822,
            "d16cfe09 94fdcceb 5001e420 24126ea1",
        ),
    ],
)
def test_philox(call, block, key, answer):
    assert list(call("hash_block", 1, words(block), key, Zeros((4,), np.uint32))) == list(
        words(answer)
    )


def test_sfc32_gives_what_practrand_does_for_seed_zero(call):
    output = call("generate", 1, words("0 0 0 1"), 18, Zeros((18,), np.uint32))
    assert list(output[12:]) == list(words("514676c3 08a809df 30349d2b fb52c520 38802be1 948279e6"))


def test_waits_are_accurate_at_both_ends(call):
    ends = np.arange(1, 5000)
    draws = np.r_[ends, 2**32 - ends, 2**31 - ends, 2**31 + ends, 1 : 2**32 : 4099].astype(
        np.uint32
    )
    waits = call("waits", len(draws), draws, len(draws), Zeros(draws.shape, np.float32))
    error = waits.astype(float) * np.log(2) / -np.log(draws / 2**32) - 1
    assert np.abs(error).max() < 3e-7
    assert abs(error.mean()) < 3e-8
    assert abs(error[4 * len(ends) :].mean()) < 2e-9


def test_waits_and_picks_from_one_word_are_independent(call):
    count = 2**20
    picks, phases, waits = call("draw_many", 1, 7, count, Zeros((count, 3), np.uint32)).T
    assert (phases % 2 == 1).all()  # so no wait is infinite
    survival, picked = 2 ** -waits.view(np.float32).astype(float), picks / 2**32
    steps = np.column_stack([survival[:-1:2], picked[:-1:2], survival[1::2], picked[1::2]])
    cells = np.histogramdd(steps, bins=10, range=[(0, 1)] * 4)[0]
    assert stats.chisquare(cells.ravel()).pvalue > 1e-4


@pytest.mark.parametrize("count", [2**9, 3000, 2**16, 10**6])
def test_a_narrow_range_of_picks_still_spreads_its_waits_evenly(call, count):
    """Even with the last wait known. The hot loop tells no fewer than 2^9 picks apart."""
    picks = np.arange(count, dtype=np.uint32) + np.uint32(0x9ABCDE00)
    phases = call("phases", count, picks, count, Zeros((count,), np.uint32))
    assert stats.kstest(phases / 2**32, "uniform").statistic * count < 8


def test_the_reciprocal_is_correctly_rounded_for_every_mantissa(call):
    mantissas = np.arange(0x3F800000, 0x40000000, dtype=np.uint32).view(np.float32)
    x = np.r_[mantissas, mantissas[::64] * 2.0**115, mantissas[::64] * 2.0**-120]
    assert np.array_equal(call("reciprocals", len(x), x, len(x), Zeros(x.shape, np.float32)), 1 / x)


def test_float32_functions_are_accurate_or_in_doubt(call):
    random = np.random.default_rng(1)
    x = np.r_[np.exp(random.uniform(-17, 17, 100_000)), 0, 0, -1, np.inf].astype(np.float32)
    y = np.r_[random.uniform(-8, 8, 100_000), 2.5, -1, 0.5, 200].astype(np.float32)
    found = call("functions", len(x), x, y, len(x), Zeros((len(x), 3), np.float32))
    with np.errstate(all="ignore"):
        exact = np.column_stack(
            [x.astype(float) ** y, np.exp(y.astype(float)), np.log(x.astype(float))]
        )
    sure = ~np.isnan(found)
    np.testing.assert_allclose(found[sure], exact[sure], rtol=7e-7)
    assert sure.mean() > 0.95
    assert found[-4, 0] == 0 and not sure[-3:, 0].any()


@pytest.mark.parametrize(
    ("formula", "exact", "tolerance"),
    [
        ("exp(y)", np.exp, 5e-16),
        ("ln(abs(y))", lambda y: np.log(np.abs(y)), 5e-16),
        ("abs(y)^3.6", lambda y: np.abs(y) ** 3.6, 2e-14),
        ("y^-3", lambda y: y**-3, 1e-15),
        ("sin(y)", np.sin, 1e-15),
        ("cos(y)", np.cos, 1e-15),
        ("atan(y)", np.arctan, 1e-15),
    ],
)
def test_float64_functions(backend, formula, exact, tolerance):
    y = np.random.default_rng(1).uniform(-80, 80, 5000) * np.repeat([1, 0.02], 2500)
    run = simulate(
        "=> X; 0\nX = 0; y = 0",
        [0],
        len(y),
        backend=backend,
        values={"y": y[None]},
        outputs=[formula],
    )
    np.testing.assert_allclose(run[formula][:, 0], exact(y), rtol=tolerance)
