"""How reactions become channels, whatever the format."""

import math

import pytest

from ssa_kernels.errors import ModelError, RequestError, UnsupportedModelError
from ssa_kernels.model.network import Kind
from tests.support.networks import Read, decay, sbml, species

START = "; A = 4; B = 3; k = 2; r = 0.5; K = 10; n = 2.5"


def test_the_law_is_the_propensity_as_written():
    model = Read("2 A => B; A*(A-1)/2; A = 2; B = 0")
    assert (model.rates(), model.changes()) == ([1], [{"A": -2, "B": 1}])
    assert (model.requires(), model.warnings) == ([{}], "")


@pytest.mark.parametrize(
    ("reaction", "requires", "warns"),
    [
        ("A => ; 5", {"A": 1}, True),
        ("2 A => B; k*A^2", {"A": 2}, True),
        ("A + A => B; k*A*A", {"A": 2}, True),
        ("A + B => ; k*A", {"B": 1}, True),
        ("A => A + B; k", {"A": 1}, True),
        ("A => ; u*5; u = 0", {"A": 1}, True),
        ("A + B => ; A*B/(A + B)", {"A": 1, "B": 1}, True),
        ("A => ; A^n/(K^n + A^n)", {"A": 1}, False),
        ("A => ; A^2.5/(K^n + A^2.5)", {}, False),
        ("A + B => ; k*A*B/(K + A + B)", {}, False),
        ("3 A => ; k*A*(A - 1)*(A - 2)/6", {}, False),
        ("A => ; piecewise(k, A > 0, 0)", {}, False),
        ("A => ; piecewise(k*A, time > 2, r*A)", {}, False),
        ("$A => B; 5", {}, False),
    ],
)
def test_a_reaction_cannot_fire_without_its_reactants(reaction, requires, warns):
    model = Read(reaction + START)
    assert model.requires() == [requires]
    assert ("does not vanish" in model.warnings) == warns


def test_many_alike_warnings_are_one():
    model = Read("".join(f"J{i}: A => ; 1\n" for i in range(50)) + "A = 1")
    assert len(model.network.warnings) == 1
    assert "J0, J1, J2, J3, J4, J5 and 44 more" in model.warnings


@pytest.mark.parametrize(
    ("reaction", "rates"),
    [
        ("A -> B; k*A - r*B", [8, 1.5]),
        ("A -> B; -r*B + k*A", [8, 1.5]),
        ("A -> B; K*(k*A - r*B)", [80, 15]),
        ("A -> B; -(r*B - k*A)", [8, 1.5]),
        ("A -> B; k*(A - B/K)/(1 + A + B)", [1, 0.075]),
        ("2 A -> B; k*A*(A - 1)/2 - r*B", [12, 1.5]),
        ("A -> B; (k + r)*A - r*B - k*B", [10, 7.5]),
        ("-> A; k - r*A", [2, 2]),
        ("A -> ; k*A - r", [8, 0.5]),
        ("A -> $B; k*A - r*B", [8, 1.5]),
        ("A -> B; v; v := k*A - r*B", [8, 1.5]),
    ],
)
def test_a_reversible_net_rate_is_split(reaction, rates):
    model = Read("J: " + reaction + START)
    assert model.rates() == pytest.approx(rates)
    forward, backward = model.changes()
    assert backward == {name: -change for name, change in forward.items()}
    assert [channel.name for channel in model.network.channels] == ["J.forward", "J.backward"]
    assert "Split" in model.warnings


@pytest.mark.parametrize(
    ("reaction", "rate"),
    [
        ("A -> B; k*A", 8),
        ("2 A -> B; k*A*(A - 1)/2", 12),
        ("2 A -> ; k*A*(A - 1)/2", 12),
        ("2 A -> ; k*(A^2 - A)/2", 12),
        ("2 A -> 3 A; k*A*(A - 1)/2", 12),
        ("A -> B; k*A*(K - B)", 56),
        ("-> B; (100 - 2*B)*(99 - 2*B)", 94 * 93),
        ("A -> B; (k - r)*A", 6),
        ("A -> A + B; k*(A - A*A/K)", pytest.approx(4.8)),
        ("2 A -> A; k*A*(A - 1)", 24),
        ("A -> ; (k - r)*A", 6),
    ],
)
def test_a_one_way_law_on_a_reversible_arrow_is_one_channel(reaction, rate):
    model = Read(reaction + START)
    assert (model.rates(), model.warnings) == ([rate], "")


def test_an_irreversible_difference_is_kept_with_a_warning():
    model = Read("A => B; k*A - r*B" + START)
    assert model.rates() == [6.5]
    assert "mark the reaction reversible" in model.warnings


def with_amount(amount):
    return sbml(species=species("X", amount), reactions=decay("X", "X"))


@pytest.mark.parametrize("amount", [24.999999999999996, 0, 3e9, 2**53])
def test_whole_amounts_are_counts(amount):
    assert Read(with_amount(amount)).initial("X") == amount


@pytest.mark.parametrize("amount", [0.6, 25.000001, 1e-15, 6.02e17, "INF"])
def test_other_amounts_are_refused_with_the_option_that_scales_them(amount):
    with pytest.raises(UnsupportedModelError, match=r"species 'X'.*--molecules-per-unit"):
        Read(with_amount(amount))


def test_a_negative_amount_is_refused():
    with pytest.raises(ModelError, match=r"'X' starts at -1.*negative"):
        Read(with_amount(-1))


def test_boundary_species_may_be_fractional():
    model = Read("$S => X; S; S = 0.6; X = 0")
    assert model.variables["S"].kind is Kind.BOUNDARY
    assert (model.rates(), model.changes()) == ([0.6], [{"X": 1}])


def test_molecules_per_unit_scales_amounts_laws_events_and_rules():
    model = Read(
        """compartment c = 2; species A in c = 0.3, B in c = 0.012, $S in c = 0.001, $T in c
        A + S => B; c*k*A*S; k = 5; T := A + B; level := A
        at time > 1: A = 0.104""",
        molecules_per_unit=100,
    )
    assert [model.initial(name) for name in "ABS"] == pytest.approx([60, 2, 0.2])
    assert model.rates() == pytest.approx([100 * 2 * 5 * 0.3 * 0.001])
    assert model.observed() == pytest.approx({"T": 62, "level": 0.3})
    assert model.value(model.network.events[0].assignments[0][1]) == 21
    assert "B (2.4 to 2)" in model.warnings
    assert "A (" not in model.warnings


@pytest.mark.parametrize("scale", [0, -1, math.nan, math.inf])
def test_molecules_per_unit_must_be_positive(scale):
    with pytest.raises(RequestError, match="molecules per unit"):
        Read(with_amount(1), scale)


def test_values_that_the_file_does_not_give():
    model = Read("$S => X + $Sink; k*S; var unused")
    assert model.initial("X") == model.initial("Sink") == 0
    assert math.isnan(model.initial("k"))
    assert math.isnan(model.initial("S"))
    assert "unused" not in model.names
    assert "so 0 is used: X, Sink" in model.warnings
    assert "must set one: S, k" in model.warnings
