"""Summaries against exact rational arithmetic on the same samples."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ssa_kernels import Bins, LimitError, RequestError, SimulationError, Summary
from ssa_kernels.tasks.ensemble import moments, value_counts
from tests.support.engine import simulate

MODEL = "=> X; 0\nX = 0; y = 0"
counts = st.one_of(st.integers(0, 9), st.integers(0, 2**53))
reals = st.one_of(st.floats(1e-40, 1e38), st.floats(-1e38, -1e-40), st.integers(-3, 3))


def summarize(x, y, **how):
    values = {"X": np.array([x], float), "y": np.array([y], float)}
    return simulate(MODEL, [0], len(x), values=values, outputs=["X", "y"], **how).summary


@settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.lists(st.tuples(counts, reals), min_size=2, max_size=40), st.integers(1, 40))
def test_a_summary_is_exact_for_any_values_and_any_chunks(backend, pairs, chunk):
    columns = list(zip(*pairs, strict=True))
    edges = np.array([-1.0, 0, 2.5])
    summary = summarize(
        *columns, backend=backend, chunk=chunk, count_values=True, bins=[Bins(1, edges)]
    )
    summary = Summary.from_bytes(summary.ensemble, summary.to_bytes())
    mean, sd = summary.mean_and_sd()
    for output, column in enumerate(columns):
        exact = [Fraction(value) for value in column]
        average = sum(exact) / len(exact)
        variance = sum((value - average) ** 2 for value in exact) / (len(exact) - 1)
        assert mean[0, 0, output] == float(average)
        assert sd[0, 0, output] == pytest.approx(math.sqrt(variance), rel=1e-15, abs=0)
        expected = np.quantile(np.array(column, float), [0, 0.25, 0.5, 1], method="inverted_cdf")
        assert list(summary.quantiles([0, 0.25, 0.5, 1])[0, 0, output]) == list(expected)
    expected = np.bincount(np.digitize(columns[1], edges), minlength=4)
    assert list(summary.bin_counts[0][0, 0]) == list(expected)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(counts, min_size=2, max_size=40))
def test_a_small_summary_has_the_bits_of_a_large_one(x):
    """They are computed by different code."""
    values = {"X": np.array([x], float)}
    small, large = (
        simulate(MODEL, np.arange(points), len(x), values=values).summary.mean_and_sd()
        for points in (2, 1000)
    )
    assert np.array_equal(small, np.array(large)[:, :, :2])


def test_a_level_means_what_was_typed():
    summary = summarize(range(1, 101), [0] * 100, count_values=True)
    assert summary.quantiles([0.07])[0, 0, 0, 0] == 7


def test_sums_do_not_overflow_in_a_trillion_trajectories():
    total = summarize([2**53, 2**53 - 2], [-1e38, -3e38])
    for _ in range(39):
        total.merge(Summary.from_bytes(total.ensemble, total.to_bytes()))
    assert total.counts[0] == 2**40 > moments.VALUES_BETWEEN_CARRIES
    mean, sd = total.mean_and_sd()
    assert mean[0, 0] == pytest.approx([2**53 - 1, -2e38], rel=1e-16)
    assert sd[0, 0] == pytest.approx([1, 1e38], rel=1e-11)


def test_too_many_distinct_values_are_refused(monkeypatch):
    monkeypatch.setattr(value_counts, "MAX_DISTINCT_VALUES", 50)
    with pytest.raises(LimitError, match="distinct values"):
        summarize(range(100), [0] * 100, count_values=True).quantiles([0.5])


def test_an_output_that_is_no_number_is_an_error(backend):
    with pytest.raises(SimulationError, match=r"output y/X is nan at time 0 .*X = 0"):
        simulate(MODEL, [0], 1, outputs=["y/X"], backend=backend)


def test_a_foreign_partial_summary_is_refused():
    mine, other = summarize([1], [1]), simulate(MODEL, [0, 1], 1).summary
    for data in (other.to_bytes(), b"", mine.to_bytes()[:-30]):
        with pytest.raises(RequestError, match="does not fit"):
            Summary.from_bytes(mine.ensemble, data)
