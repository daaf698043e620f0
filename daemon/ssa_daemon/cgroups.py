"""How much memory this process may have, by its control groups and its machine."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath


def available_bytes(root: Path = Path("/")) -> int:
    """The tightest limit of the process's cgroup and its ancestors, or else the machine's RAM."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for file in _limit_files(root):
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(file.read_text()))
    return min(limits)


def _limit_files(root: Path) -> Iterator[Path]:
    try:
        groups = os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines()
    except OSError:
        return
    for line in groups:
        _, controllers, path = line.split(":", 2)
        if not controllers:  # version 2. Past memory.high the kernel stalls the process.
            mount, names = "sys/fs/cgroup", ["memory.max", "memory.high"]
        elif "memory" in controllers.split(","):
            mount, names = "sys/fs/cgroup/memory", ["memory.limit_in_bytes"]
        else:
            continue
        # A container may see its own group at the mount's top, which is the last of these.
        group = PurePosixPath(path.lstrip("/"))
        for folder in (group, *group.parents):
            yield from (root / mount / folder / name for name in names)
