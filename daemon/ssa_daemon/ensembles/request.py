"""A validated request for an ensemble."""

from __future__ import annotations

from dataclasses import dataclass

from ssa_daemon.memory import Claim
from ssa_daemon.scheduling.job import Priority
from ssa_kernels import Ensemble

BOTH = "cpu+cuda"
MAX_ARRAY_BYTES = 60 << 20
"""In one message, whose rest is for times and names."""
REPLY_COPIES = 3
"""Of its arrays, its encoded pieces, its bytes and gRPC's copy, three can be alive at once."""


@dataclass(slots=True)
class EnsembleRequest:
    ensemble: Ensemble
    priority: Priority
    backend: str | None
    """A processor's name, or `BOTH`. None leaves the choice to the daemon."""
    budget_seconds: float | None
    include_samples: bool
    include_final_states: bool
    is_streamed: bool
    """Its raw output leaves block by block, instead of piling up until the end."""
    raw_bytes_each: int
    """The raw output of one trajectory."""
    reply_bytes: int
    """The most that the arrays of its last message take."""
    claim: Claim
    """Holds what it takes so far. Whatever else the call needs is added to it."""
    include_stop_times: bool = False

    @property
    def is_raw(self) -> bool:
        return self.raw_bytes_each > 0 or self.ensemble.spec.reaction_log
