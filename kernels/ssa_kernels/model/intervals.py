"""Interval arithmetic, as more of the graph: bounds of an expression over a window of time."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import reduce
from itertools import product
from typing import NamedTuple

from ssa_kernels.model.dependence import Dependence
from ssa_kernels.model.expressions import Graph, Op
from ssa_kernels.model.products import Products

_RISING = {Op.ADD, Op.MIN, Op.MAX, Op.EXP, Op.ATAN, Op.FLOOR, Op.FACTORIAL}
_CONDITIONS = {Op.LT, Op.LE, Op.EQ, Op.AND, Op.OR, Op.NOT}
_KEEP_SIGN = {Op.ADD, Op.MUL, Op.DIV, Op.MIN, Op.MAX, Op.FLOOR}
_NEVER_NEGATIVE = {*_CONDITIONS, Op.ABS, Op.EXP, Op.SQRT, Op.FACTORIAL}


class Interval(NamedTuple):
    """An end that is NaN is not known."""

    low: int
    high: int


class Enclosure:
    """`leaves` has the intervals of time and of the rate rules' variables. Counts stay as they are.

    With `assumed`, whatever no reaction changes is taken not to be negative where it meets a
    count, which makes for far less code. The set gathers what must then not be negative.
    Unless it `is_float64`, a wave whose angle has counts is anywhere from -1 to 1: float32 cannot
    tell which turn such an angle is in.
    """

    def __init__(
        self,
        graph: Graph,
        dependence: Dependence,
        leaves: Mapping[int, Interval],
        assumed: set[int] | None = None,
        *,
        is_float64: bool = False,
    ) -> None:
        self._graph = graph
        self._apply = graph.apply
        self._dependence = dependence
        self._known = dict(leaves)
        self._assumed, self._is_float64 = assumed, is_float64
        self._products = Products(graph, lambda node: not dependence.on_reactions(node), ())
        self._zero, self._one, self._unknown = map(graph.number, (0, 1, math.nan))

    def __getitem__(self, expression: int) -> Interval:
        if not self._dependence.on_time(expression):
            return Interval(expression, expression)
        if expression not in self._known:
            self._products.add([expression])
            pending = [expression]
            while pending:
                parts = self._parts(pending[-1])
                missing = [p for p in parts if self._dependence.on_time(p) and p not in self._known]
                if missing:
                    pending += missing
                elif (node := pending.pop()) not in self._known:
                    self._known[node] = self._enclose(node, parts)
        return self._known[expression]

    def truth(self, expression: int) -> Interval:
        """Whether it holds throughout, and whether it may hold anywhere."""
        low, high = ends = self[expression]
        if self._graph[expression].op in _CONDITIONS:
            return ends
        apply, zero = self._apply, self._zero
        never = apply(Op.AND, apply(Op.EQ, low, zero), apply(Op.EQ, high, zero))
        always = apply(Op.OR, apply(Op.LT, zero, low), apply(Op.LT, high, zero))
        return Interval(always, apply(Op.NOT, never))

    def _parts(self, node: int) -> tuple[int, ...]:
        if self._products.is_flattened(node):
            coefficient, factors, divisors = self._products[node]
            return coefficient, *factors, *divisors
        return self._graph[node].args

    def _enclose(self, node: int, parts: tuple[int, ...]) -> Interval:
        op, apply = self._graph[node].op, self._apply
        ends = [self[part] for part in parts]
        a, b = ends[0], ends[-1]
        has_counts = self._dependence.on_reactions(node)
        if self._products.is_flattened(node):  # which keeps a mass-action law's bound one
            return self._product(parts, 1 + len(self._products[node].factors), is_trusting=True)
        if op in _RISING:
            return Interval(*(apply(op, *side) for side in zip(*ends, strict=True)))
        if op in (Op.SQRT, Op.LOG):
            return Interval(apply(op, apply(Op.MAX, a.low, self._zero)), apply(op, a.high))
        if op is Op.NEG:
            return Interval(apply(op, a.high), apply(op, a.low))
        if op is Op.SUB:
            return Interval(apply(op, a.low, b.high), apply(op, a.high, b.low))
        if op is Op.ABS:
            return self._sizes(parts[0])
        if self._is_square(node):
            return Interval(*(apply(Op.MUL, end, end) for end in self._sizes(parts[0])))
        if op in (Op.MUL, Op.DIV):
            return self._product(parts, 2 if op is Op.MUL else 1, is_trusting=has_counts)
        if op is Op.POW:
            if b.low == b.high and self._is_unsigned(*parts, is_trusting=has_counts):
                return Interval(*(apply(op, end, b.low) for end in a))
            return self._power(a, b)
        if op in (Op.SIN, Op.COS):
            is_known = self._is_float64 or not has_counts
            return self._wave(op, a) if is_known else Interval(self._graph.number(-1), self._one)
        if op is Op.SELECT:
            always, ever = self.truth(parts[0])
            either = self._hull(ends[1].low, b.low).low, self._hull(ends[1].high, b.high).high
            return Interval(
                *(
                    apply(op, always, first, apply(op, ever, both, second))
                    for first, both, second in zip(ends[1], either, b, strict=True)
                )
            )
        return self._condition(op, parts)

    def _condition(self, op: Op, parts: tuple[int, ...]) -> Interval:
        apply = self._apply
        if op is Op.NOT:
            return Interval(*(apply(op, end) for end in reversed(self.truth(parts[0]))))
        if op in (Op.AND, Op.OR):
            return Interval(
                *(apply(op, *side) for side in zip(*map(self.truth, parts), strict=True))
            )
        a, b = map(self.__getitem__, parts)
        if op is Op.EQ:
            always = apply(Op.AND, apply(op, a.low, b.high), apply(op, a.high, b.low))
            never = apply(Op.OR, apply(Op.LT, a.high, b.low), apply(Op.LT, b.high, a.low))
        else:
            always = apply(op, a.high, b.low)
            never = apply(Op.LE if op is Op.LT else Op.LT, b.high, a.low)
        return Interval(always, apply(Op.NOT, never))

    def _product(self, parts: tuple[int, ...], above: int, *, is_trusting: bool) -> Interval:
        """Of the first parts, over the rest. While it `is_plain`, its ends are not negative."""
        result, is_plain = self[parts[0]], self._is_unsigned(parts[0], is_trusting=is_trusting)
        for index, part in enumerate(parts[1:], 1):
            op, ends = Op.MUL if index < above else Op.DIV, self[part]
            is_unsigned = self._is_unsigned(part, is_trusting=is_trusting)
            if is_unsigned and (is_plain or ends.low == ends.high):
                sides = ends if op is Op.MUL else reversed(ends)
                result = Interval(*map(self._apply, (op, op), result, sides))
            else:
                result, is_plain = self._times(op, result, ends), False
        return result

    def _times(self, op: Op, a: Interval, b: Interval) -> Interval:
        apply = self._apply
        is_safe = op is Op.MUL or b.low == b.high
        if not is_safe:  # an end of -0 would divide to the wrong infinity
            b = b._replace(low=apply(Op.ADD, b.low, self._zero))
        hull = self._hull(*(apply(op, x, y) for x, y in product(a, b)))
        if is_safe:
            return hull
        has_pole = apply(Op.AND, apply(Op.LT, b.low, self._zero), apply(Op.LE, self._zero, b.high))
        return self._unknown_if(has_pole, hull)

    def _power(self, base: Interval, power: Interval) -> Interval:
        apply, zero = self._apply, self._zero
        is_negative = apply(Op.LT, base.low, zero)
        if power.low != power.high:
            corners = (apply(Op.POW, x, y) for x, y in product(base, power))
            return self._unknown_if(is_negative, self._hull(*corners))
        exponent = power.low
        nearest_zero = apply(Op.MIN, apply(Op.MAX, base.low, zero), base.high)
        is_whole = apply(Op.EQ, exponent, apply(Op.FLOOR, exponent))
        low = apply(Op.SELECT, is_whole, base.low, nearest_zero)
        hull = self._hull(*(apply(Op.POW, x, exponent) for x in (low, nearest_zero, base.high)))
        crosses_zero = apply(Op.AND, is_negative, apply(Op.LE, zero, base.high))
        has_pole = apply(
            Op.AND, apply(Op.LT, exponent, zero), apply(Op.AND, is_whole, crosses_zero)
        )
        return self._unknown_if(has_pole, hull)

    def _wave(self, op: Op, angle: Interval) -> Interval:
        apply, number = self._apply, self._graph.number

        def reaches(turns: float) -> int:
            shifted = (
                apply(Op.SUB, apply(Op.DIV, end, number(math.tau)), number(turns)) for end in angle
            )
            return apply(Op.NOT, apply(Op.EQ, *(apply(Op.FLOOR, end) for end in shifted)))

        peak, hull = 0.25 * (op is Op.SIN), self._hull(*(apply(op, end) for end in angle))
        return Interval(
            apply(Op.SELECT, reaches(peak + 0.5), number(-1), hull.low),
            apply(Op.SELECT, reaches(peak), self._one, hull.high),
        )

    def _sizes(self, expression: int) -> Interval:
        apply, a = self._apply, self[expression]
        if self._is_unsigned(expression):
            return a
        least = apply(Op.MAX, apply(Op.MAX, a.low, apply(Op.NEG, a.high)), self._zero)
        return Interval(least, apply(Op.MAX, apply(Op.NEG, a.low), a.high))

    def _hull(self, *values: int) -> Interval:
        distinct = list(dict.fromkeys(values))
        return Interval(
            reduce(lambda x, y: self._apply(Op.MIN, x, y), distinct),
            reduce(lambda x, y: self._apply(Op.MAX, x, y), distinct),
        )

    def _unknown_if(self, condition: int, ends: Interval) -> Interval:
        return Interval(*(self._apply(Op.SELECT, condition, self._unknown, end) for end in ends))

    def _is_square(self, node: int) -> bool:
        op, args, _ = self._graph[node]
        if op is Op.POW:
            return args[1] == self._graph.number(2)
        return op is Op.MUL and args[0] == args[1]

    def _is_unsigned(self, *expressions: int, is_trusting: bool = False) -> bool:
        """Whether none of their intervals can reach below zero. `is_trusting` allows `assumed`."""
        assumed = self._assumed if is_trusting else None
        seen, pending, needed = set(expressions), list(expressions), set[int]()
        while pending:
            node = pending.pop()
            op, args, value = self._graph[node]
            has_counts = self._dependence.on_reactions(node)
            if op is Op.NUMBER:
                is_unsigned = value >= 0
            elif assumed is not None and not has_counts:
                is_unsigned = True
                needed.update(self[node])
            elif op in _NEVER_NEGATIVE or (self._is_square(node) and not has_counts):
                is_unsigned = True
            elif op in _KEEP_SIGN or op in (Op.POW, Op.SELECT):
                sources = args[1:] if op is Op.SELECT else args[:1] if op is Op.POW else args
                is_unsigned = True
                pending += set(sources) - seen
                seen.update(sources)
            else:
                is_unsigned = op is Op.VARIABLE and has_counts
            if not is_unsigned:
                return False
        if assumed is not None:
            assumed |= needed
        return True
