"""What a simulation should give, from the chemical master equation, and tests against it."""

import numpy as np
from scipy import sparse, stats
from scipy.sparse.linalg import expm_multiply


def master_equation(initial, reactions, time, largest=10**9):
    """{state: probability}. A reaction is (propensity of the counts, their change).

    States with a count past `largest` are left out, and must be too rare to matter.
    """
    states, index, rates = [tuple(initial)], {tuple(initial): 0}, []
    for source, state in enumerate(states):
        for propensity, change in reactions:
            target = tuple(np.add(state, change).tolist())
            if min(target) >= 0 and (rate := propensity(*state)) > 0:
                rates.append((-rate, source, source))
                if max(target) <= largest:
                    if index.setdefault(target, len(states)) == len(states):
                        states.append(target)
                    rates.append((rate, index[target], source))
    values, rows, columns = zip((0.0, 0, 0), *rates, strict=True)
    generator = sparse.csc_array((values, (rows, columns)), shape=(len(states),) * 2)
    probabilities = expm_multiply(generator * time, np.eye(1, len(states))[0])
    assert probabilities.sum() > 1 - 1e-7
    return dict(zip(states, probabilities, strict=True))


def assert_distributed(samples, probabilities):
    """A chi-square test of [sample, species], with the rare states pooled."""
    states, counts = np.unique(samples.astype(int), axis=0, return_counts=True)
    seen = dict(zip(map(tuple, states.tolist()), counts, strict=True))
    assert seen.keys() <= probabilities.keys()
    common = [state for state, p in probabilities.items() if p * len(samples) >= 20]
    observed = np.array([seen.get(state, 0) for state in common])
    expected = np.array([probabilities[state] * len(samples) for state in common])
    rest = len(samples) - observed.sum()
    assert rest <= stats.poisson.isf(1e-6, max(len(samples) - expected.sum(), 1e-9))
    statistic = ((observed - expected) ** 2 / expected).sum()
    assert stats.chi2.sf(statistic, len(common)) > 1e-5


def assert_mean(sample_mean, mean, variance, count):
    """It also fails if the sample is too small to show that a mean is half as large again."""
    allowance = 4.5 * np.sqrt(np.asarray(variance) / count)
    assert np.all(allowance <= 0.25 * np.abs(mean)), "too few samples for this test to fail"
    assert np.all(np.abs(sample_mean - mean) <= allowance)


def assert_poisson(result, name, means):
    means = np.asarray(means, float)
    assert_mean(result.mean[name], means, means, result.trajectories)
    assert_mean(result.sd[name] ** 2, means, means + 2 * means**2, result.trajectories)
