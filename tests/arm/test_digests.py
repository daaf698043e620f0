"""The Jetson's CPU code gives the committed bits."""

import platform
import shutil

import pytest

from ssa_kernels import Backend
from tests.arm.emulated import COMPILER, EMULATOR, EmulatedArm
from tests.support.digests import CASES, committed, digest
from tests.support.marks import long_but

# On Arm itself CI installs no emulator, since the other tests run this code.
pytestmark = [pytest.mark.may_skip] if platform.machine() == "aarch64" else []


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    if not (shutil.which(COMPILER) and shutil.which(EMULATOR)):
        pytest.skip("needs Debian's g++-aarch64-linux-gnu and qemu-user")
    device = EmulatedArm(tmp_path_factory.mktemp("arm"))
    with device.process:
        yield Backend(device)


@pytest.mark.parametrize("name", long_but(CASES, "gene", "grouped events"))
def test_neon_gives_the_committed_digest(arm, name):
    assert digest(name, backend=arm, seconds=1.0) == committed()[name]
