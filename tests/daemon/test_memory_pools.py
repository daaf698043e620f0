"""The daemon's memory: how much it has, and how it is shared."""

import psutil
import pytest
from structlog.testing import capture_logs

from ssa_daemon.cgroups import available_bytes
from ssa_daemon.errors import BusyError
from ssa_daemon.memory import Memory
from ssa_daemon.settings import Settings
from ssa_kernels.errors import LimitError

MIB = 1 << 20
UNIT = "system.slice/ssa-daemon.service"
V1_UNLIMITED = 9223372036854771712


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        (f"0::/{UNIT}", {f"{UNIT}/memory.max": 300 * MIB, f"{UNIT}/memory.high": "max"}, 300),
        (f"0::/{UNIT}", {f"{UNIT}/memory.max": 300 * MIB, "system.slice/memory.max": 99 * MIB}, 99),
        (f"0::/{UNIT}", {f"{UNIT}/memory.max": "max", f"{UNIT}/memory.high": 200 * MIB}, 200),
        (f"0::/{UNIT}", {f"{UNIT}/memory.max": "max", "user.slice/memory.max": MIB}, None),
        ("0::/", {"memory.max": 400 * MIB}, 400),
        (
            f"5:cpu,cpuacct:/\n4:memory:/{UNIT}\n0::/{UNIT}",
            {
                f"memory/{UNIT}/memory.limit_in_bytes": V1_UNLIMITED,
                "memory/system.slice/memory.limit_in_bytes": 500 * MIB,
            },
            500,
        ),
        ("4:memory:/docker/abc", {"memory/memory.limit_in_bytes": 600 * MIB}, 600),
        ("4:memory:/", {"memory/memory.limit_in_bytes": V1_UNLIMITED}, None),
        (None, {}, None),
    ],
)
def test_the_tightest_cgroup_limit_holds_or_else_the_machines(tmp_path, groups, files, expected):
    contents = {f"sys/fs/cgroup/{name}": value for name, value in files.items()}
    for name, value in (contents | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    machine = psutil.virtual_memory().total
    assert available_bytes(tmp_path) == (expected * MIB if expected else machine)


@pytest.mark.parametrize("has_gpu", [False, True])
@pytest.mark.parametrize("mebibytes", [2600, 3072, 65536])
def test_full_pools_and_loads_fit_in_the_memory(mebibytes, has_gpu):
    with capture_logs() as logs:
        memory = Memory(Settings(max_memory_bytes=mebibytes * MIB))
        if has_gpu:
            memory.share_with_gpu()
    for pool in memory.pools:
        pool.claim(pool.free_bytes)
    assert 0.9 < (memory.base + memory.held + memory.for_loads) / (mebibytes * MIB) < 0.95
    assert not logs


def test_batch_work_leaves_control_its_share_and_control_may_use_both():
    memory = Memory(Settings(max_memory_bytes=3072 * MIB))
    batch, control = memory.batch, memory.control
    with batch.claim(batch.limit), control.claim(control.limit), pytest.raises(BusyError):
        batch.claim(1)
    with control.claim(control.limit + batch.limit), pytest.raises(BusyError):
        batch.claim(1)
    with pytest.raises(LimitError, match="max_queue_bytes"):
        batch.claim(batch.limit + 1)
    assert memory.held == 0


def test_a_released_claim_stays_released():
    pool = Memory(Settings()).batch
    with pool.claim(5) as claim:
        claim.grow(2)
        assert pool.held == 7
    claim.grow(3)
    assert pool.held == 0


def test_a_given_limit_wins_with_a_warning_if_it_cannot_fit():
    with capture_logs() as logs:
        memory = Memory(Settings(max_memory_bytes=3072 * MIB, max_queue_bytes=2048 * MIB))
    assert memory.batch.claim(2048 * MIB).size == 2048 * MIB
    assert [each["log_level"] for each in logs] == ["warning"]
