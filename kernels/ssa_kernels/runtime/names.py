"""Finds a request's names in a model, and says what is wrong when it cannot."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

from ssa_kernels.errors import RequestError
from ssa_kernels.model.network import Kind
from ssa_kernels.runtime.program import Program


def unknown_name(name: str, known: Iterable[str]) -> RequestError:
    candidates = [each for each in known if "[" not in each]  # not the places of a queue
    by_lower = {candidate.lower(): candidate for candidate in candidates[:5000]}
    close = difflib.get_close_matches(name[:100].lower(), by_lower, 3)
    listed = ", ".join(candidates[:12]) + (", ..." if len(candidates) > 12 else "")
    hint = (
        f"Did you mean {' or '.join(map(by_lower.__getitem__, close))}?"
        if close
        else f"It has {listed}"
    )
    return RequestError(f"the model has nothing named {name[:100]!r}. {hint}")


def settable_variable(program: Program, name: str) -> int:
    if name in program.observable_roots:
        raise RequestError(
            f"{name} is computed by a rule, so it cannot be set. Set what it depends on"
        )
    if name not in program.index_of:
        raise unknown_name(name, program.index_of)
    index = program.index_of[name]
    if program.variables[index].locked:
        raise RequestError(f"{name} cannot be changed: {program.variables[index].locked}")
    return index


def input_variable(program: Program, name: str) -> int:
    index = settable_variable(program, name)
    if program.variables[index].kind is Kind.SPECIES:
        raise RequestError(
            f"{name} is a species, and an input must be a parameter or a boundary species. "
            "Set its initial count instead, or make it a boundary species"
        )
    if program.variables[index].rate:
        raise RequestError(
            f"{name} follows a rate rule, so an input could not hold it. Give the input to a "
            "parameter in that rule, or set its initial value"
        )
    if program.variables[index].only_starts:
        raise RequestError(
            f"only initial values use {name}, so an input of it would change nothing. Give the "
            "input to what is computed from it, or make that a rule (`:=` in Antimony)"
        )
    return index
