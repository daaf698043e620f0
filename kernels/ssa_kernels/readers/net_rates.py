"""Finds the forward and the backward term in a law that is a net rate."""

from __future__ import annotations

from typing import NamedTuple

from ssa_kernels.model.expressions import Graph, Op
from ssa_kernels.model.functions import call

_MOST_PARTS = 256


class Difference(NamedTuple):
    """A law that equals forward - backward."""

    forward: int
    backward: int


class _Product(NamedTuple):
    negative: bool
    above: list[int]
    below: list[int]

    def magnitude(self, graph: Graph) -> int:
        result = call(graph, "times", self.above)
        for divisor in self.below:
            result = graph.apply(Op.DIV, result, divisor)
        return result


def as_difference(graph: Graph, law: int, products: set[int]) -> Difference | None:
    """Split `kf*A - kr*B`, also inside factors as in `cell*(A - B/Keq)/(1 + A + B)`.

    What is subtracted must involve one of the products, if any are given: `k*A*(A - 1)` is no
    difference of rates. Nor is a product of several differences.
    """
    product = _factors(graph, law)
    found = []
    for index, factor in enumerate(product.above):
        if graph[factor].op not in (Op.ADD, Op.SUB):
            continue
        added, subtracted = _terms(graph, factor, product.negative)
        if added and subtracted and (not products or products & graph.variables_in(*subtracted)):
            found.append((index, added, subtracted))
    if len(found) != 1:
        return None
    index, *sides = found[0]
    rates = []
    for terms in sides:
        product.above[index] = call(graph, "plus", terms)
        rates.append(product.magnitude(graph))
    return Difference(*rates)


def _factors(graph: Graph, expression: int) -> _Product:
    negative = False
    above: list[int] = []
    below: list[int] = []
    pending = [expression]
    for _ in range(_MOST_PARTS):
        if not pending:
            break
        position = pending.pop()
        op, args, value = graph[position]
        if op is Op.MUL:
            pending += reversed(args)
        elif op is Op.DIV:
            pending.append(args[0])
            below.insert(0, args[1])
        elif op is Op.NEG or (op is Op.NUMBER and value < 0):
            negative = not negative
            pending.append(args[0] if args else graph.number(-value))
        else:
            above.append(position)
    return _Product(negative, above + pending, below)


def _terms(graph: Graph, expression: int, negative: bool) -> tuple[list[int], list[int]]:
    """What a sum adds, and what it subtracts."""
    sides: tuple[list[int], list[int]] = ([], [])
    pending = [(expression, negative)]
    for _ in range(_MOST_PARTS):
        if not pending:
            return sides
        position, negative = pending.pop()
        op, args, _value = graph[position]
        if op in (Op.ADD, Op.SUB):
            pending += [(args[1], negative != (op is Op.SUB)), (args[0], negative)]
        else:
            term = _factors(graph, position)
            sides[negative != term.negative].append(
                term.magnitude(graph) if term.negative else position
            )
    return [], []
