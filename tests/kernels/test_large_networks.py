"""The blocked and the grouped method against exact results, on networks of the sizes they serve."""

import numpy as np
import pytest
from scipy.linalg import expm

from ssa_kernels import Ensemble, EnsembleSpec, lower
from ssa_kernels.methods import blocked
from ssa_kernels.readers import read_model
from ssa_kernels.runtime.variants import Variant
from tests.kernels.test_emulated_warps import emulated  # noqa: F401
from tests.support.engine import backend_named, for_method, kernel_of, simulate
from tests.support.truth import assert_distributed, assert_mean, master_equation

METHODS = [pytest.param("blocked", marks=pytest.mark.long), "grouped"]
RING = 100


def by(method, lines):
    """A change too large for the blocked method leaves a network to the grouped one."""
    text = "\n".join([*lines, *["idle => 100000 idle; idle\nidle = 0"] * (method == "grouped")])
    assert lower(read_model(text.encode())).method == method
    return text


def ring_with_a_hub(method):
    """The hub H, which every species' step forward needs, comes and goes."""
    lines = [f"S{n} + H => S{(n + 1) % RING} + H; 0.5*S{n}*H" for n in range(RING)]
    lines += [f"S{n} => S{(n - 7) % RING}; k*S{n}" for n in range(RING)]
    lines += ["H => ; 0.4*H", "=> H; 3", "H = 0; k = 0.3; S0 = 40"]
    return by(method, lines + [f"S{n} = 0" for n in range(1, RING)])


@pytest.mark.parametrize("method", METHODS)
def test_molecules_go_round_a_ring_as_their_master_equation_says(backend, method):
    """Each molecule and the hub make a small Markov chain, whatever the other molecules do."""
    count, hubs = 2**20 if backend == "cuda" else 1500, 30
    outputs = [f"S{n}" for n in range(RING)]
    places = simulate(ring_with_a_hub(method), [3], count, backend=backend, outputs=outputs)
    hub = np.diag([3.0] * (hubs - 1), 1) + np.diag(0.4 * np.arange(1, hubs), -1)
    hub -= np.diag(hub.sum(axis=1))
    # A mode of the ring sees each step as a phase.
    phases = np.exp(2j * np.pi * np.arange(RING) / RING)
    rates = (np.diag(0.5 * np.arange(hubs) * (z - 1) + 0.3 * (z**-7 - 1)) for z in phases)
    shares = np.fft.fft([expm(3 * (hub + each))[0].sum() for each in rates]).real / RING
    counts, is_common = places.samples[0, :, 0], shares > 0.02
    assert (counts.sum(axis=1) == 40).all()
    means, variances = counts.mean(axis=0), counts.var(axis=0)
    assert_mean(means[is_common], 40 * shares[is_common], variances[is_common], count)


@pytest.mark.long
@pytest.mark.parametrize("method", METHODS)
def test_every_form_of_law_follows_its_master_equation(backend, method):
    text = """
        => A; 1 + 12/(1 + (B/3)^2.5)
        2 A => B; 0.15*A*(A - 1)
        2 B => A; 0.05*B*B
        A + B => A; 0.1*A*B
        => B; 0.5
        A = 4; B = 0
    """
    reactions = [
        (lambda a, b: 1 + 12 / (1 + (b / 3) ** 2.5), (1, 0)),
        (lambda a, b: 0.15 * a * (a - 1), (-2, 1)),
        (lambda a, b: 0.05 * b * b * (b >= 2), (1, -2)),
        (lambda a, b: 0.1 * a * b, (0, -1)),
        (lambda a, b: 0.5, (0, 1)),
    ]
    count = 2**20 if backend == "cuda" else 50_000
    run = simulate(for_method(text, method), [3], count, backend=backend, outputs=["A", "B"])
    assert_distributed(run.samples[0, :, 0], master_equation((4, 0), reactions, 3, largest=40))


@pytest.mark.long
@pytest.mark.parametrize("method", METHODS)
def test_channels_with_a_hundred_millionth_fire_at_their_rate(backend, method):
    """Some lie among busy channels, and some have a block or a group to themselves."""
    lines = []
    for n in range(RING):
        rare = [f"S{n} => S{n} + Among; 1e-6*S{n}", "D => D + Apart; 1e-5*D"]
        lines += [*rare, f"S{n} => S{(n + 1) % RING}; S{n}", *rare, f"S{n} = 10"]
    text = by(method, [*lines, "D = 1; Among = 0; Apart = 0"])
    count = 2**20 if backend == "cuda" else 8500
    run = simulate(text, [10], count, backend=backend, outputs=["Among", "Apart"])
    assert_mean(run.summary.events / count, 1e4, 1e4, count)
    firings = run.samples[0, :, 0].mean(axis=0)
    assert_mean(firings.sum(), 0.04, 0.04, count)
    assert abs(firings[0] - firings[1]) < 4.5 * np.sqrt(0.04 / count)


@pytest.mark.parametrize("method", METHODS)
def test_neither_samples_nor_slices_nor_neighbours_change_a_trajectory(backend, method):
    text, rates = ring_with_a_hub(method), np.linspace(0.1, 2, 70)[None]
    spec = {"backend": backend, "outputs": ["S3", "H"]}
    coarse = simulate(text, [1, 2], 70, values={"k": rates}, **spec)
    fine = simulate(text, np.arange(1, 65) / 32, 70, values={"k": rates}, seconds=0, **spec)
    alone = simulate(text, [1, 2], 1, first_index=69, values={"k": rates[:, 69:]}, **spec)
    assert np.array_equal(fine.samples[:, :, 31::32], coarse.samples)
    assert np.array_equal(alone.samples, coarse.samples[:, 69:])
    assert fine.summary.events == coarse.summary.events


@pytest.mark.long
@pytest.mark.parametrize("method", METHODS)
def test_emulated_warps_give_the_cpu_s_bits(emulated, method):  # noqa: F811 (a fixture)
    values = {"k": np.repeat([0.3, 0.7], [50, 20])[None]}
    ours, theirs = (
        simulate(ring_with_a_hub(method), [0.5, 1], 70, backend=b, seconds=1e-3, values=values)
        for b in ("cpu", emulated)
    )
    assert np.array_equal(ours.samples, theirs.samples)


@pytest.mark.long
@pytest.mark.parametrize("method", METHODS)
def test_counting_firings_changes_no_bits(backend, method):
    text = for_method("birth: => X; 10.1\ndeath: X => ; 0.7*X\nX = 3", method)
    counters = ("birth.fired", "death.fired")
    program = lower(Variant(counters=counters).of(read_model(text.encode())))
    assert program.method == kernel_of(text).resident.program.method == method
    spec = EnsembleSpec(np.array([5.0, 9.0]), 64, 1, outputs=["X", *counters])
    chunk = backend_named(backend).load(program).start(Ensemble(program, spec), range(1), range(64))
    while not chunk.advance(0.001):
        pass
    x, births, deaths = np.moveaxis(chunk.samples()[0], -1, 0)
    assert np.array_equal(x, simulate(text, [5, 9], 64, backend=backend)["X"])
    assert np.array_equal(x, 3 + births - deaths)


def test_a_network_past_the_blocked_method_s_limits_is_grouped():
    def method_of(species):
        lines = (f"S{n} => ; S{n}\nS{n} = 1\n" for n in range(species))
        return lower(read_model("".join(lines).encode())).method

    assert [method_of(blocked.MAX_ROWS + n) for n in (-1, 0)] == ["blocked", "grouped"]
