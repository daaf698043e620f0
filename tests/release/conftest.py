"""Holds today's source to each commit in releases.txt: `make release-check`.

What must hold is read from the release itself. Additions, and moves of private modules, pass.
"""

import shutil
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from tests.release.versions import COMMITS, TODAY, check_out
from tests.support.daemon import wait_until
from tests.support.jetson import Tree


@pytest.fixture(scope="session", params=COMMITS)
def release(request, tmp_path_factory):
    return check_out(request.param, tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="session")
def board(tmp_path_factory):
    """Its sensors bring out the metrics of power. It draws too little to be paced."""
    return Tree(tmp_path_factory.mktemp("board"))


@pytest.fixture(scope="session")
def serving(kernel_cache, board):
    """All daemons share one kernel cache, as they do across an upgrade."""

    @contextmanager
    def start(version, **settings):
        daemon = version.daemon(
            cache_dir=kernel_cache, sensor_root=board.root, power_budget=1000, **settings
        )
        try:
            yield daemon.start()
        finally:
            daemon.remove()

    return start


@pytest.fixture(scope="session")
def visit(serving, tmp_path_factory):
    """Runs one day of scripts/lab.py, and then kills the daemon."""

    def run(day, *, client, daemon, after=None):
        state = tmp_path_factory.mktemp("visit") / "state"
        if after:
            shutil.copytree(after.state, state)
        with serving(daemon, state_dir=state) as running:
            seen = client.script("lab.py", day, running.address)
            if day == "first":  # some metrics need a rest, and a model that no cache has
                running.load(f"=> X; 1; X = 0 # {state}")
                wait_until(lambda: running.info().power.HasField("idle_watts"), "it has rested")
            metrics, log = running.metrics_text(), running.log()
            running.kill()
        return SimpleNamespace(state=state, seen=seen, metrics=metrics, log=log)

    return run


@pytest.fixture(scope="session")
def before(release, visit):
    """The first day, all on the release."""
    return visit("first", client=release, daemon=release)


@pytest.fixture(scope="session")
def with_new_daemon(release, visit):
    return visit("first", client=release, daemon=TODAY)
