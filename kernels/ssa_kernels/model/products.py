"""Flattens products and quotients into one constant and the factors that reactions change."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from ssa_kernels.model.expressions import Graph, Op

_MOST_FACTORS = 12


class Product(NamedTuple):
    coefficient: int
    factors: tuple[int, ...] = ()
    divisors: tuple[int, ...] = ()


class Products:
    """The product form of everything under `roots`. Any other node is its own single factor."""

    def __init__(
        self, graph: Graph, is_constant: Callable[[int], bool], roots: Iterable[int]
    ) -> None:
        self._graph = graph
        self._is_constant = is_constant
        self.one = graph.number(1)
        self._known: dict[int, Product] = {}
        self.add(roots)

    def add(self, roots: Iterable[int]) -> None:
        for position in self._graph.reachable(roots):
            if not (self._is_constant(position) or position in self._known):
                product = self._flatten(position)
                if product and len(product.factors) + len(product.divisors) <= _MOST_FACTORS:
                    self._known[position] = product

    def __getitem__(self, expression: int) -> Product:
        if self._is_constant(expression):
            return Product(expression)
        return self._known.get(expression) or Product(self.one, (expression,))

    def is_flattened(self, expression: int) -> bool:
        return expression in self._known

    def shifted_count(self, expression: int) -> tuple[int, float] | None:
        """(X, m) if the expression is the variable X less the number m."""
        op, args, value = self._graph[expression]
        if op is Op.VARIABLE:
            return int(value), 0
        if op in (Op.SUB, Op.ADD):
            left, right = (self._graph[arg] for arg in args)
            if op is Op.ADD and left.op is Op.NUMBER:
                left, right = right, left
            if left.op is Op.VARIABLE and right.op is Op.NUMBER:
                return int(left.value), right.value if op is Op.SUB else -right.value
        return None

    def _flatten(self, expression: int) -> Product | None:
        op, args, _ = self._graph[expression]
        if op is Op.NEG:
            return self._combine(Op.MUL, self[args[0]], Product(self._graph.number(-1)))
        if op in (Op.MUL, Op.DIV):
            return self._combine(op, self[args[0]], self[args[1]])
        if op is Op.POW and (exponent := self._graph[args[1]]).op is Op.NUMBER:
            if exponent.value not in range(1, _MOST_FACTORS):
                return None
            power = self[args[0]]
            for _ in range(1, int(exponent.value)):
                power = self._combine(Op.MUL, power, self[args[0]])
            return power
        return None

    def _combine(self, op: Op, a: Product, b: Product) -> Product:
        if b.coefficient == self.one:
            coefficient = a.coefficient
        elif a.coefficient == self.one and op is Op.MUL:
            coefficient = b.coefficient
        else:
            coefficient = self._graph.apply(op, a.coefficient, b.coefficient)
        above, below = (b.factors, b.divisors) if op is Op.MUL else (b.divisors, b.factors)
        return Product(coefficient, a.factors + above, a.divisors + below)
