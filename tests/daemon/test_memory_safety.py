"""Kernels touch only their own memory, and their results do not depend on what it held before.

A stray read seldom crashes, so each task and method runs once under AddressSanitizer.
"""

import platform

import numpy as np
import pytest

import ssa_client
from tests.daemon.experiments.stored_features import EXPERIMENTS
from tests.support import sanitized
from tests.support.daemon import Daemon
from tests.support.digests import CASES
from tests.support.experiments import CONTROL, MEASURE, bits, run_frames, write_spec
from tests.support.likelihoods import tracks

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(platform.system() != "Linux", reason="preloads GCC's sanitizer"),
]


@pytest.fixture(scope="module")
def sanitized_daemon(kernel_cache):
    daemon = Daemon(
        command=sanitized.COMMAND,
        environment=sanitized.environment(),
        cache_dir=kernel_cache,
        backend="cpu",
        max_load_seconds=600,
    )
    try:
        yield daemon.start()
    finally:
        daemon.remove()


@pytest.fixture
def assert_same(sanitized_daemon, ssa):
    def check(work):
        try:
            with ssa_client.connect(sanitized_daemon.address, wait=0) as checked:
                found = work(checked)
        finally:
            assert sanitized_daemon.process.poll() is None, sanitized_daemon.last_words()
        np.testing.assert_equal(found, work(ssa))

    return check


@pytest.mark.parametrize("name", ["growing", "blocked events", "grouped functions"])
def test_ensembles(assert_same, name):
    text, until, _ = CASES[name]

    def work(client):
        model = client.load(text.encode())
        found = model.ensemble(until=until, trajectories=37, seed=1, quantiles=[0.3], raw=True)
        return found.to_pandas().to_numpy(), found.to_pandas(raw=True).to_numpy()

    assert_same(work)


def test_steps_whose_plans_share_their_beginnings(assert_same, tmp_path):
    def work(client):
        run = client.experiment(tmp_path.name, write_spec(tmp_path, CONTROL), seed=1)
        found = run_frames(run, range(10))
        run.delete()
        return found

    assert_same(work)


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_steps_with_many_features(assert_same, tmp_path, name):
    spec, frames_at = EXPERIMENTS[name]

    def work(client):
        run = client.experiment(tmp_path.name, write_spec(tmp_path, spec), seed=1)
        found = [bits(run.step(**frame)) for time in range(5) for frame in frames_at(time)]
        run.delete()
        return found

    assert_same(work)


def test_likelihoods(assert_same, tmp_path):
    spec = write_spec(tmp_path, f'{MEASURE}prior = {{ X = "poisson(20)", u = 1 }}\n')

    def work(client):
        return client.log_likelihood(spec, tracks(5, 4), {"k": [9, 11]}, seed=1, particles=70).value

    assert_same(work)
