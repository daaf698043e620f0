"""What either method makes of a model."""

from typing import Literal, NamedTuple

from ssa_kernels.runtime.packing import Table
from ssa_kernels.runtime.program import WorkPerEvent


class Method(NamedTuple):
    name: Literal["direct", "grouped"]
    source: str
    fields: dict[str, float | Table]
    """Of `Model` in model.h."""
    work_per_event: WorkPerEvent
