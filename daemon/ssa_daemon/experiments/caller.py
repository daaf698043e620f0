"""What the experiments need of the call that they serve."""

from __future__ import annotations

from typing import Protocol

from ssa_daemon.memory import Claim, Pool
from ssa_daemon.scheduling.job import Job

_SMALL_BYTES = 1 << 19
"""The limit on calls bounds these, so a full pool never keeps an everyday step out."""


class Caller(Protocol):
    arrived_at: float

    def own(self, job: Job) -> None:
        """Stops the job if the caller leaves."""

    def hold(self, claim: Claim) -> Claim:
        """Releases the claim once the reply has left."""


def count(caller: Caller, pool: Pool, size: int) -> None:
    """Claims what the call is about to take, until its reply has left."""
    if size > _SMALL_BYTES:
        caller.hold(pool.claim(size))
