"""The committed digests hold on every backend, and however the work is cut up."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ssa_kernels import NUMERICS_VERSION, ToolchainError
from tests.support.data import example
from tests.support.digests import CASES, HARD_ON_WARPS, committed, digest
from tests.support.engine import backend_named, for_method, simulate
from tests.support.marks import long_but
from tests.support.truth import assert_mean


def test_the_digests_are_of_this_numerics_version():
    assert committed()["numerics_version"] == NUMERICS_VERSION


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("chunk", "seconds"), [(70, 1.0), (33, 0.0), (5, 1e-4)])
def test_chunks_and_slices_do_not_change_the_bits(backend, name, chunk, seconds):
    assert digest(name, backend=backend, chunk=chunk, seconds=seconds) == committed()[name]


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["gene", "functions", "grouped events"])
def test_results_in_pinned_memory_are_the_same(name):
    assert digest(name, backend="cuda pinned", chunk=33) == committed()[name]


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "until"), [("gene", 20), ("isomerization", 8)])
def test_a_gpu_thread_that_takes_many_trajectories_gives_the_cpu_s_bits(name, until):
    on_gpu = simulate(example(name), [until / 2, until], 300_000, backend="cuda", seconds=0.001)
    on_cpu = simulate(example(name), [until / 2, until], 3000, first_index=297_000)
    assert np.array_equal(on_gpu.samples[:, -3000:], on_cpu.samples)


@pytest.mark.gpu
@pytest.mark.parametrize("name", HARD_ON_WARPS)
def test_models_that_are_hard_on_warps(name):
    ours, theirs = (simulate(*HARD_ON_WARPS[name], 5000, backend=b) for b in ("cpu", "cuda"))
    assert np.array_equal(ours.samples, theirs.samples)
    assert ours.summary.events == theirs.summary.events


@pytest.mark.gpu
def test_a_gpu_gives_the_cpu_s_bits_for_deduced_counts_and_uneven_lengths():
    """No law reads P or Q, and warps run out of work at very different times."""
    text = """
        E + S => C; 0.01*E*S
        C => E + S; 30*C
        C => E + 3 P + Q; 0.5*C
        E = 20; S = 0; C = 0; P = 0; Q = 5
    """
    substrate = np.repeat(np.random.default_rng(1).geometric(0.01, 4000), 32)[None]
    on_gpu, on_cpu = (
        simulate(text, [5, 1e4], substrate.size, values={"S": substrate}, **how)
        for how in ({"backend": "cuda", "seconds": 3e-4}, {})
    )
    assert np.array_equal(on_gpu.samples, on_cpu.samples)
    assert on_gpu.summary.events == on_cpu.summary.events
    assert np.array_equal(on_gpu["P"][:, -1], 3 * substrate[0])


@pytest.mark.long
@pytest.mark.parametrize("name", ["functions", "events"])
def test_the_two_methods_agree_on_what_the_digests_record(name):
    """A digest alone would only keep a wrong result from changing."""
    runs = []
    for content, until, spec in (CASES[name], CASES[f"grouped {name}"]):
        runs.append(simulate(content, [until], 2000, **spec | CASES[name][2]))
    (direct, sd), (grouped, _) = (run.summary.mean_and_sd() for run in runs)
    assert_mean(direct, grouped, 2 * sd**2, 2000)


def test_threads_share_a_kernel():
    with ThreadPoolExecutor(4) as pool:
        digests = set(pool.map(lambda chunk: digest("gene", chunk=chunk), range(10, 30)))
    assert digests == {committed()["gene"]}


@pytest.mark.parametrize(
    "name", long_but(["vilar", "ccasr", "widening", "functions", "grouped events"], "functions")
)
@pytest.mark.parametrize("instruction_set", ["avx2", "portable"])
@pytest.mark.may_skip
def test_instruction_sets_agree(name, instruction_set):
    try:
        backend_named(instruction_set)
    except ToolchainError as error:
        pytest.skip(str(error))
    assert digest(name, backend=instruction_set) == committed()[name]


@pytest.mark.parametrize("method", ["direct", "grouped"])
def test_thousands_of_samples_between_two_reactions_change_nothing(backend, method):
    text = for_method("=> Y; 2\nX => ; X\nX = 10; Y = 0", method)
    coarse, fine = (
        simulate(text, np.arange(n + 1) * 4 / n, 40, backend=backend, seconds=0) for n in (4, 2**15)
    )
    assert np.array_equal(fine.samples[:, :, :: 2**13], coarse.samples)
    assert fine.summary.events == coarse.summary.events
