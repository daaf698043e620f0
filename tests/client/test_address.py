import sys

import pytest

from ssa_client import RequestError
from ssa_client._connection.address import choose_address, grpc_target


@pytest.fixture(autouse=True)
def units(tmp_path, monkeypatch):
    monkeypatch.delenv("SSA_ADDRESS", raising=False)
    monkeypatch.setenv("SYSTEMD_UNIT_PATH", str(tmp_path))
    return tmp_path


def test_each_source_wins_over_the_next(units, monkeypatch):
    assert choose_address(None) is None
    (units / "ssa-daemon.service").touch()
    assert choose_address(None) == "unix:/run/ssa/ssa.sock"
    monkeypatch.setenv("SSA_ADDRESS", "unix:/from/environment")
    assert choose_address(None) == "unix:/from/environment"
    assert choose_address("unix:/given") == "unix:/given"


def test_windows_needs_an_address(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(RequestError, match="address is needed"):
        patch.setattr(sys, "platform", "win32")
        choose_address(None)


@pytest.mark.parametrize(
    ("address", "target"),
    [
        ("jetson:50051", "dns:///jetson:50051"),
        ("[::1]:80", "dns:///[::1]:80"),
        ("unix:///a/b", "unix:/a/b"),
        ("unix:/a b/c?d", "unix:/a%20b/c%3Fd"),
    ],
)
def test_targets(address, target):
    assert grpc_target(address) == target


@pytest.mark.parametrize(
    "address", ["", "jetson", "http://jetson:1", "a:0", "a:70000", "unix:", "unix:/" + "x" * 200]
)
def test_bad_addresses(address):
    with pytest.raises(RequestError):
        grpc_target(address)
