"""Net rates that must be multiplied out, and laws that are negative."""

import numpy as np
import pytest

from tests.support.networks import Read

START = "; S = 4; P = 3; Q = 1; K = 2; N = 10"
RATIO = "S*(1 - P/(S*Keq))/(1 + S/100 + P/100)"
HALF = "0.5*(S - P/Keq)/(1 + S/100 + P/100)"


@pytest.mark.parametrize(
    ("reaction", "rates"),
    [
        ("S -> P; S*(1 - P/(S*K))/(1 + S + P)", [0.5, 0.1875]),
        ("S -> P; (1 - P/S/K)*S", [4, 1.5]),
        ("S -> P; -(P/S/K - 1)*S", [4, 1.5]),
        ("S -> P; S*(1 - ratio/K); ratio := P/S", [4, 1.5]),
        ("S + Q -> P; N*S*Q*(1 - P/(K*Q*S))", [40, 15]),
        ("2 S -> P; S^2*(1 - P/(K*S*S))", [16, 1.5]),
        ("S -> P; (S - P/K)/(1 + S) + N*(S - P/K)/(1 + P)", [10.8, 4.05]),
        ("S -> P; Q*(S*(1 - P/(S*K)) + N*S*(1 - P/(S*K)))", [44, 16.5]),
        ("S -> P; S - P + N*(S - P/K)", [44, 18]),
        ("S -> P; S + N*(S - P/K)", [44, 15]),
        ("S -> ; K*(S - Q) + N*(S - P)", [48, 32]),
        ("S -> P; S/K - N", [2, 10]),  # negative, so it cannot be one way
    ],
)
def test_a_net_rate_is_split(reaction, rates):
    model = Read(reaction + START)
    assert model.rates() == pytest.approx(rates)
    assert np.isfinite(model.rates(S=0, P=0)).all()
    assert "negative" not in model.warnings


def test_concentrations_cancel_too():
    text = "compartment c = 2; species S in c = 0, P in c = 3; S -> P; c*S*(1 - P/(S*4))"
    assert Read(text, 1000).rates() == pytest.approx([0, 1500])


@pytest.mark.parametrize(
    ("reaction", "rates"),
    [
        ("S -> P; S*(N - P) - K*P", [28, 6]),
        ("$S -> P; S*(N - P) - K*P", [28, 6]),
        ("S -> P; S - K*P*(N - S)", [4, 36]),
        ("-> P; K*(N - P) - P", [14, 3]),
        ("-> P; 1 + K*(N - P)", [15]),
        ("S -> P; S*(N - P) + S*(N - Q)", [64]),
    ],
)
def test_what_is_left_of_a_total_is_no_net_rate(reaction, rates):
    assert Read(reaction + START).rates() == pytest.approx(rates)


def test_a_law_of_countless_terms_is_left_whole():
    rules = "".join(f"; v{n + 1} := K*(v{n} - P) + N*(v{n} - Q)" for n in range(9))
    assert len(Read(f"S -> P; S*v9; v0 := S{rules}{START}").rates()) == 1


@pytest.mark.long
@pytest.mark.parametrize(
    ("law", "start"),
    [(RATIO, (100, 1000)), (RATIO, (0, 1100)), (f"{HALF} + 0.5*{RATIO}", (100, 1000))],
)
def test_the_ratio_form_relaxes_as_the_difference_does(ssa, backend, law, start):
    text = f"S -> P; {law}\nS = {start[0]}; P = {start[1]}; Keq = 1"
    with pytest.warns(match="Split"):
        model = ssa.load(text.encode())
    result = model.ensemble(until=10, points=2, trajectories=4000, seed=1, backend=backend)
    # The denominator is always 12, so each molecule switches by itself.
    mean = 550 + (start[0] - 550) * np.exp(-20 / 12)
    variance = 1100 * (1 - np.exp(-40 / 12)) / 4
    assert abs(result.mean["S"][-1] - mean) < 4 * np.sqrt(variance / 4000)
    assert result.sd["S"][-1] == pytest.approx(np.sqrt(variance), rel=0.05)


@pytest.mark.parametrize(
    ("text", "warns"),
    [
        ("J: S => P; S - K*P" + START, True),
        ("J: S => P; 2*S - K*P" + START, False),
        ("J: S => P; -1; S = 0; P = 0", False),  # it cannot fire
        (
            "begin species\n1 A 1\nend species\nbegin reactions\n1 1 0 -2\nend reactions",
            True,
        ),
    ],
)
def test_a_law_that_is_negative_at_the_start_is_named_with_a_remedy(text, warns):
    warnings = Read(text).warnings
    assert ("negative at the start" in warnings) == warns
    assert ("(-2)" in warnings and "max(0, law)" in warnings) == warns
