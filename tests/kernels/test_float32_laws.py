"""The hot loop's float32 laws against float64's, at states where the two could part."""

import numpy as np
import pytest

from tests.support.engine import for_method, simulate

# The first firing's time is one draw over the law, and both methods make the same first draw.
TEXT = """
    => C; on*({})
    X => ; off*X
    Y => ; off*Y
    X = 0; Y = 0; C = 0; V = 2.5; on = 1; off = 0; T = 0
    at C >= 1: T = time, on = 0
"""
COUNTS = [0, 1, 2, 5, 12, 13, 60, 61, 10**6, 3 * 10**6]
LAWS = [
    "piecewise(50, X/V > 5, 1) + piecewise(7, X*Y <= V*Y, 2) + piecewise(300, X/V == 2, 0)",
    "1 + min(50, 1e-15*X^6/(1 + Y)^4)",
    "piecewise(50, exp(-X)*exp(-Y) > 0, 1)",
]


@pytest.mark.long
@pytest.mark.parametrize("law", LAWS)
def test_both_methods_see_the_same_law(backend, law):
    x, y = (grid.reshape(1, -1) for grid in np.meshgrid(*[np.array(COUNTS, float)] * 2))
    spec = {"backend": backend, "values": {"X": x, "Y": y}, "outputs": ["T"]}
    direct, grouped = (
        simulate(for_method(TEXT.format(law), method), [1e3], x.size, **spec)["T"]
        for method in ("direct", "grouped")
    )
    assert direct == pytest.approx(grouped, rel=1e-4)
    assert direct.all()


def test_a_trigger_on_a_concentration_fires_at_its_threshold(backend):
    text = "=> X; 10\nX = 0; V = 2; seen = 0\nat X/V > 5: seen = X"
    assert (simulate(text, [10], 100, backend=backend, outputs=["seen"])["seen"] == 11).all()
