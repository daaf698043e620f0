"""The hot loop may choose a channel only where float64 would choose the same."""

from pathlib import Path

import numpy as np
import pytest

from ssa_kernels import lower
from ssa_kernels.device import Zeros
from ssa_kernels.readers import read_model
from tests.support.engine import backend_named

PICKS = 2**23


@pytest.mark.parametrize("channels", [4, 12])  # where a GPU's margin has the least to spare
def test_picks_around_the_boundaries_between_channels(backend, channels):
    text = "".join(f"X => ; k{n}*X\nk{n} = 1\n" for n in range(channels)) + "X = 1"
    source = lower(read_model(text.encode())).source
    source += Path(__file__).with_name("choices.h").read_text()
    device = backend_named(backend).device
    module = device.module(device.toolchain.binary(source))

    random, size = np.random.default_rng(1), 400_000
    spread = random.choice([1, 20], (size, 1))
    rates = np.exp(spread * random.uniform(-1, 1, (size, channels))).astype(np.float32)
    counts = random.integers(1, 2**24, size).astype(np.float32)
    sums = np.cumsum(rates * counts[:, None], axis=1, dtype=float)
    boundaries = PICKS * sums[:, :-1] / sums[:, -1:]
    aimed = boundaries[np.arange(size), random.integers(channels - 1, size=size)]
    picks = np.clip(aimed + random.uniform(-15, 15, size), 0, PICKS - 1).astype(np.uint32)

    arguments = rates, counts, picks << 9, size, Zeros((size,), np.int32)
    (chosen,) = module.call("choices", size, arguments)
    sure = chosen >= 0
    for end in (0, 1):  # the unseen bits of a pick can put it anywhere in between
        exact = (boundaries <= picks[:, None] + end * 0.999).sum(axis=1)
        assert np.array_equal(chosen[sure], exact[sure])
    assert sure[np.abs(boundaries - picks[:, None]).min(axis=1) > channels + 4].all()
