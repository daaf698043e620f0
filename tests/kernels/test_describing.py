"""A row's mean, standard deviation and quantiles are numpy's, with the same bits on any device."""

import numpy as np
import pytest

from tests.kernels.test_control_blocks import controller

LEVELS = (0.0, 0.05, 0.5, 0.5, 0.95, 1.0)


def described(backend, rows):
    engine = controller(backend, quantiles=LEVELS).engine
    buffer = engine.device.upload(rows.tobytes())
    addresses = buffer.address + rows.strides[0] * np.arange(len(rows))
    return np.hstack(engine.describe(addresses, rows.shape[1]))


@pytest.mark.parametrize("length", [2, 7, 8, 129, 5000])
def test_rows_of_every_kind(backend, length):
    random = np.random.default_rng(length)
    rows = np.array(
        [
            random.poisson(3, length),
            random.normal(0, 1, length),
            -random.lognormal(0, 40, length),
            np.full(length, 0.1),
            np.arange(length)[::-1],
        ]
    )
    found = described(backend, rows)
    np.testing.assert_allclose(found[:, 0], rows.mean(1), rtol=1e-9)
    np.testing.assert_allclose(found[:, 1], rows.std(1, ddof=1), rtol=1e-9, atol=1e-15)
    np.testing.assert_equal(found[:, 2:], np.quantile(rows, LEVELS, 1, method="inverted_cdf").T)
    np.testing.assert_equal(found, described("cpu", rows))
