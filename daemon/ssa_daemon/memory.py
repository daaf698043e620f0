"""Shares the daemon's memory among pools, in which bytes are claimed before they are taken.

No pool can take another's share, so batch work never holds what a running loop needs. Only model
loads use all that is idle, since a load is a process that can be ended when its owner wants it.
"""

from __future__ import annotations

import threading

import psutil
from prometheus_client import Gauge

from ssa_daemon.errors import BusyError
from ssa_daemon.logs import log
from ssa_daemon.settings import Settings
from ssa_kernels.errors import LimitError

_BASE_BYTES = 160 << 20
"""The interpreter, its libraries and its threads."""
_UNCOUNTED_SHARE = 0.06
"""For the allocator's waste, and for messages that are still arriving."""
_CUDA_BYTES = 400 << 20
"""The context and the libraries of a GPU that has no memory of its own."""
_LOADS_SHARE = 0.11
"""What the pools leave to model loads even when all are full."""
_LARGEST_LOAD_SHARE = 0.8
_MUCH_BYTES = 16 << 20

_HELD = Gauge("ssa_memory_held_bytes", "The bytes that are claimed in each pool.", ["pool"])
_LIMIT = Gauge("ssa_memory_limit_bytes", "The bytes that each pool may hold.", ["pool"])


class Pool:
    def __init__(self, name: str, purpose: str, setting: str, share: float, memory: Memory) -> None:
        self.purpose = purpose
        self.setting = setting
        self.share = share
        self.limit = 0
        self.largest = 0
        """For a claim that is alone. It passes `limit` if a setting is below the pool's share."""
        self.held = 0
        self.lender: Pool | None = None
        """A pool whose idle bytes this one may use too."""
        self.borrower: Pool | None = None
        self.lock = memory.lock
        self.much_was_freed = memory.much_was_freed
        _HELD.labels(name).set_function(lambda: self.held)
        _LIMIT.labels(name).set_function(lambda: self.limit)

    @property
    def free_bytes(self) -> int:
        borrowed = max(0, self.lender.limit - self.lender.held) if self.lender else 0
        lent = max(0, self.borrower.held - self.borrower.limit) if self.borrower else 0
        return self.limit - self.held + borrowed - lent

    def claim(self, size: int = 0) -> Claim:
        """Raises as `Claim.resize` does."""
        claim = Claim(self)
        if size:
            claim.resize(size)
        return claim


class Claim:
    """Bytes of a pool, until `release` or the end of a `with` block. Any thread may use it."""

    __slots__ = ("_is_released", "pool", "size")

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.size = 0
        self._is_released = False

    def resize(self, size: int) -> None:
        """Raises LimitError if that could never fit, and BusyError if it cannot now."""
        pool = self.pool
        with pool.lock:
            most = pool.largest + (pool.lender.limit if pool.lender else 0)
            alone = pool.largest - pool.limit if pool.held == self.size else 0
            if size > self.size and size - self.size > pool.free_bytes + alone:
                if size > most:
                    raise LimitError(
                        f"this call needs {size >> 20:,} MiB, and the daemon's {pool.setting} "
                        f"allows {most >> 20:,} MiB; ask for less at a time"
                    )
                raise BusyError(
                    f"the daemon's memory for {pool.purpose} is full: this call needs "
                    f"{size >> 20:,} MiB, and others hold {pool.held - self.size >> 20:,} MiB of "
                    f"its {pool.setting}; try again later"
                )
            self.correct(size)

    def grow(self, extra: int) -> None:
        """Raises as `resize` does. A negative number gives bytes back."""
        with self.pool.lock:
            self.resize(self.size + extra)

    def correct(self, size: int) -> None:
        """Records what is held already, whether or not it fits."""
        with self.pool.lock:
            if not self._is_released:
                if self.size - size > _MUCH_BYTES:
                    self.pool.much_was_freed.set()
                self.pool.held += size - self.size
                self.size = size

    def release(self) -> None:
        """For good: a worker that is late cannot make it grow again."""
        with self.pool.lock:
            self.correct(0)
            self._is_released = True

    def __enter__(self) -> Claim:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


class Memory:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._process = psutil.Process()
        self.lock = threading.RLock()
        self.much_was_freed = threading.Event()
        self.experiments = Pool("experiments", "experiments", "max_experiment_bytes", 0.60, self)
        self.batch = Pool("batch", "batch work", "max_queue_bytes", 0.15, self)
        self.control = Pool("control", "control work", "max_queue_bytes", 0.05, self)
        self.requests = Pool("requests", "large requests", "max_request_bytes", 0.06, self)
        self.models = Pool("models", "models", "max_resident_model_bytes", 0.03, self)
        self.control.lender, self.batch.borrower = self.batch, self.control
        self.pools = (self.experiments, self.batch, self.control, self.requests, self.models)
        self._divide(_BASE_BYTES)

    @property
    def held(self) -> int:
        return sum(pool.held for pool in self.pools)

    @property
    def for_loads(self) -> int:
        """What all the processes that read and compile models may take just now."""
        idle = max(self._usable - self.held, int(self._usable * _LOADS_SHARE))
        return idle - self.overdraft()

    def overdraft(self) -> int:
        """The resident bytes that nobody has claimed, past half of the room left for those."""
        resident: int = self._process.memory_info().rss
        allowed = int(self._settings.max_memory_bytes * _UNCOUNTED_SHARE / 2)
        return max(0, resident - self.base - self.held - allowed)

    def share_with_gpu(self) -> None:
        """Makes room for the context of an integrated GPU."""
        self._divide(_BASE_BYTES + _CUDA_BYTES)

    def _divide(self, base: int) -> None:
        total = self._settings.max_memory_bytes
        self.base = base
        self._usable = usable = max(int(total * (1 - _UNCOUNTED_SHARE)) - base, total // 4)
        for pool in self.pools:
            share = int(usable * pool.share)
            pool.limit = getattr(self._settings, pool.setting) or share
            pool.largest = pool.limit if pool is self.experiments else max(pool.limit, share)
        self.largest_load = self._settings.max_load_bytes or int(usable * _LARGEST_LOAD_SHARE)
        needed = sum(pool.largest for pool in self.pools) + int(usable * _LOADS_SHARE)
        if needed > usable or self.largest_load > usable:
            log.warning(
                "the byte limits do not fit in max_memory_bytes, so calls can exhaust the memory",
                max_memory_bytes=total,
                needed_bytes=max(needed, self.largest_load) + total - usable,
            )
