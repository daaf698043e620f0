import os
from functools import cache

import pytest

from tests.support.daemon import Daemon

# gRPC's fork handlers add noise and stalls to every subprocess that a test starts.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

collect_ignore = ["release"]  # a long test, which runs only when it is named


@cache
def _has_gpu():
    try:
        import cupy

        return cupy.cuda.runtime.getDeviceCount() > 0
    except (ImportError, RuntimeError):
        return False


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not _has_gpu():
        pytest.skip("needs CuPy and a CUDA device")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend(request):
    """The name of each backend in turn."""
    return request.param


@pytest.fixture(scope="session")
def kernel_cache(tmp_path_factory):
    """One cache directory for every daemon of a test run, so that a model compiles once."""
    base = tmp_path_factory.getbasetemp()
    return (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "kernel-cache"


@pytest.fixture(scope="session")
def daemon(kernel_cache):
    """A daemon shared by many tests, with every backend that works. Do not stop it."""
    shared = Daemon(cache_dir=kernel_cache)
    try:
        yield shared.start()
    finally:
        shared.remove()


@pytest.fixture
def start_daemon(kernel_cache):
    """Starts daemons of the test's own, given flags and settings: start_daemon(cpu_threads=1)."""
    started = []

    def start(*flags, wait=True, **settings):
        started.append(Daemon(*flags, **{"cache_dir": kernel_cache} | settings))
        return started[-1].start(wait)

    yield start
    for each in started:
        each.remove()


@pytest.fixture
def ssa(daemon):
    """The Python client, connected to the shared daemon."""
    import ssa_client

    with ssa_client.connect(daemon.address) as client:
        yield client
