"""Both methods against the master equation, on small networks made at random."""

import math
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.truth import assert_distributed, master_equation

NAMES = "ABC"
some_species = st.lists(st.sampled_from(range(3)), min_size=1, max_size=3)


class Reaction(NamedTuple):
    reactants: list
    products: list
    rate: float
    form: str

    def text(self):
        sides = (" + ".join(NAMES[s] for s in side) for side in (self.reactants, self.products))
        factors = [
            f"({NAMES[s]} - {self.reactants[:i].count(s)})" if self.form == "falling" else NAMES[s]
            for i, s in enumerate(self.reactants)
        ]
        law = "A^1.5/(2 + A^1.5)" if self.form == "hill" else "*".join(factors)
        return f"{' => '.join(sides)}; {self.rate}*{law}".replace(" - 0", "")

    def propensity(self, *counts):
        needed = np.bincount(self.reactants, minlength=3).tolist()
        if any(count < need for count, need in zip(counts, needed, strict=True)):
            return 0
        if self.form == "hill":
            return self.rate * counts[0] ** 1.5 / (2 + counts[0] ** 1.5)
        return self.rate * math.prod(
            map(math.perm if self.form == "falling" else pow, counts, needed)
        )

    def change(self):
        return np.bincount(self.products, minlength=3) - np.bincount(self.reactants, minlength=3)


@st.composite
def reactions(draw):
    """No reaction adds molecules, so the master equation is finite."""
    reactants = draw(some_species)
    products = draw(some_species)[: len(reactants)]
    rate = draw(st.sampled_from([0.2, 1.0, 3.0])) / 8 ** (len(reactants) - 1)
    return Reaction(reactants, products, rate, draw(st.sampled_from(["falling", "power", "hill"])))


@pytest.mark.long
@settings(
    max_examples=12,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.lists(reactions(), min_size=2, max_size=7), st.tuples(*[st.integers(1, 20)] * 3))
def test_a_random_network_follows_its_master_equation(run, network, initial):
    declarations = ", ".join(
        f"{name} = {count}" for name, count in zip(NAMES, initial, strict=True)
    )
    text = "\n".join([f"species {declarations}", *(reaction.text() for reaction in network)])
    raw = run(text, times=[0.7], trajectories=20_000, raw=True, species=list(NAMES)).raw
    truth = master_equation(initial, [(r.propensity, r.change()) for r in network], 0.7)
    assert_distributed(np.column_stack([raw[name] for name in NAMES]), truth)
