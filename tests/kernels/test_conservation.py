"""Which counts a GPU may deduce from the others', instead of updating them at each reaction."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ssa_kernels.methods.direct.conservation import deducible_species
from ssa_kernels.model.network import Channel


def channels_of(changes):
    return [Channel("", 0, tuple((s, n) for s, n in enumerate(row) if n)) for row in changes]


def test_an_enzyme_s_product_follows_from_what_the_substrate_lost():
    enzyme, substrate, bound, product = range(4)
    channels = channels_of([(-1, -1, 1, 0), (1, 1, -1, 0), (1, 0, -1, 2)])
    found = deducible_species(channels, {enzyme, substrate, bound})
    assert found == {product: {enzyme: 2, substrate: -2}}


def test_weights_that_float32_could_round_are_left_alone():
    assert deducible_species(channels_of([(-3, 1)]), {0}) == {}
    assert deducible_species(channels_of([(-1, 10**6)]), {0}) == {}


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(*[st.integers(-2, 2)] * 5).filter(any), min_size=1, max_size=4),
    st.sets(st.integers(0, 4)),
)
def test_every_deduction_holds_for_every_channel(changes, needed):
    found = deducible_species(channels_of(changes), needed)
    changes = np.array(changes)
    assert needed.isdisjoint(found)
    for species, weights in found.items():
        assert found.keys().isdisjoint(weights)
        deduced = sum(weight * changes[:, other] for other, weight in weights.items())
        assert np.array_equal(deduced, changes[:, species])
