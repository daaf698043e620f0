"""What an experiment tracks, and what a frame wants of it."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping

import numpy as np

from ssa_kernels.control.frames import Frame
from ssa_kernels.control.spec import Objective
from ssa_kernels.errors import LimitError
from ssa_kernels.model.infix import MAX_LENGTH, NAME
from ssa_kernels.runtime.packing import Floats
from ssa_kernels.runtime.program import Program

_VALUE_NAME = re.compile(rf"(?<![\w.]){NAME.pattern}(?![\w.]|\s*\()")
_BUILT_IN = ("time", "pi", "_pi", "_e", "true", "false", "inf", "nan", "and", "or", "not")


def tracked_expressions(
    program: Program, objective: Objective | None, measures: Mapping[str, str]
) -> dict[str, str]:
    """In the model's names alone. Within a formula, those go before a measure's."""
    taken = {*program.index_of, *program.observable_roots, *_BUILT_IN}
    meanings = {name: f"({each})" for name, each in measures.items() if name not in taken}

    def written_out(formula: str) -> str:
        if sum(len(meanings.get(name, "")) for name in _VALUE_NAME.findall(formula)) > MAX_LENGTH:
            raise LimitError(f"with its measures, a formula may have {MAX_LENGTH:,} characters")
        return _VALUE_NAME.sub(lambda name: meanings.get(name[0], name[0]), formula)

    signals = objective.weights if objective else {}
    return {name: measures.get(name) or written_out(name) for name in signals}


def targets_of(frame: Frame, signals: Mapping[str, str], periods: int) -> Floats:
    """[1 or cell, signal, period], for the first so many periods."""
    assert frame.target is not None
    given = dict(zip(frame.target_signals, frame.target, strict=False))
    targets = np.full((frame.target.shape[-2], len(signals), periods), math.nan)
    for index, name in enumerate(signals):
        if (target := given.get(name) if given else frame.target) is not None:
            targets[:, index] = target[:, :periods]
    return targets
