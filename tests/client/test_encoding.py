"""The commands write UTF-8, whatever the locale says."""

import subprocess
import sys

import pytest

from tests.support.daemon import clean_environment
from tests.support.experiments import experiment  # noqa: F401

NAME = "ΔlacI-1"


def run(*words):
    command = [sys.executable, "-m", *words]
    environment = clean_environment(PYTHONIOENCODING="cp1252")
    return subprocess.run(command, env=environment, capture_output=True, encoding="utf-8")


def test_a_cells_name_reaches_standard_output(daemon, experiment):  # noqa: F811
    loop = experiment()
    loop.step(key=0, time=0, cells=[NAME])
    done = run("ssa_client", "--address", daemon.address, "experiment", "export", loop.name)
    assert (done.returncode, NAME in done.stdout) == (0, True), done.stderr


@pytest.mark.parametrize("words", [("ssa_client", NAME), ("ssa_daemon", "--config", NAME)])
def test_errors_are_utf8_too(words):
    assert NAME in run(*words).stderr
