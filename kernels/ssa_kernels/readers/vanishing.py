"""Whether a rate law is zero when a reactant runs short."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum

from ssa_kernels.model.expressions import Graph, Op
from ssa_kernels.model.network import Kind, Variable
from ssa_kernels.model.values import StartValues, compute

# Giving up is safe: the channel then tests its reactants itself.
_MOST_NODES = 200
_MOST_COUNTS = 16


class _Unknown(Enum):
    ANY = "may be zero in some state"
    NONZERO = "is zero only for special values of the parameters"


_Value = float | _Unknown


def vanishes(
    graph: Graph,
    variables: Sequence[Variable],
    law: int,
    species: int,
    below: int,
    start: StartValues | None = None,
) -> bool:
    """Whether the law is 0 wherever the species has fewer than `below` molecules.

    That is for all values of the parameters, or with `start` for the model's own.
    """
    if below > _MOST_COUNTS:
        return False
    nodes = _nearest(graph, law)
    for count in range(below):
        values: dict[int, _Value] = {}
        for position in nodes:
            op, args, value = graph[position]
            if args:
                values[position] = _combine(op, [values.get(arg, _Unknown.ANY) for arg in args])
            elif op is Op.NUMBER:
                values[position] = value
            elif op is Op.VARIABLE and value == species:
                values[position] = float(count)
            elif op is Op.VARIABLE and variables[int(value)].kind is not Kind.SPECIES:
                # One that starts at 0 is likely to be an input.
                values[position] = (start and start[position]) or _Unknown.NONZERO
        if values.get(law) != 0:
            return False
    return True


def _nearest(graph: Graph, root: int) -> list[int]:
    """The nodes nearest the root, in evaluation order. Many laws may share one huge rule."""
    found = [root]
    for position in found:
        if len(found) > _MOST_NODES:
            break
        found += graph[position].args
    return sorted(set(found))


def _combine(op: Op, args: list[_Value]) -> _Value:
    numbers = [arg for arg in args if isinstance(arg, float)]
    if len(numbers) == len(args):
        return compute(op, numbers)
    first, last = args[0], args[-1]
    nonzero = [arg is not _Unknown.ANY and arg != 0 for arg in args]
    if op in (Op.MUL, Op.AND) and 0 in numbers:
        return 0.0
    if op is Op.DIV and first == 0 and nonzero[1]:  # A/(A + B) may be 0/0
        return 0.0
    if op is Op.SELECT:
        if isinstance(first, float):
            return args[1] if first else last
        return last if args[1] == last else _Unknown.ANY
    if (
        op is Op.EXP
        or (op in (Op.MUL, Op.DIV) and all(nonzero))
        or (op is Op.ADD and any(nonzero))
        or (op in (Op.POW, Op.SQRT, Op.NEG, Op.ABS) and nonzero[0])
    ):
        return _Unknown.NONZERO
    return _Unknown.ANY
