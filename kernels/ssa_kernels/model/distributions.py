"""The distributions of SBML's `distrib` package, each built from the graph's few standard draws.

Arguments that allow no draw, such as a negative scale, give NaN.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ssa_kernels.errors import ModelError
from ssa_kernels.model.expressions import Graph, Op
from ssa_kernels.model.values import compute

# These have the same bits in Python as in the kernels.
_FOLDED = {Op.NEG, Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.LT, Op.LE, Op.EQ, Op.AND}


def draw(graph: Graph, name: str, args: Sequence[int]) -> int:
    """A new draw. Two more arguments than usual are its least and its greatest value."""
    build, counts = _DISTRIBUTIONS[name]
    if len(args) not in counts:
        wanted = " or ".join(map(str, counts))
        raise ModelError(f"{name} takes {wanted} argument(s), not {len(args)}")
    if name in ("cauchy", "laplace") and len(args) == 1:
        args = [graph.number(0), *args]
    if len(counts) > 1 and len(args) == counts[-1]:
        *args, low, high = args
        return _Draws(graph, low, high).truncated(build, args)
    return build(_Draws(graph, graph.number(-math.inf), graph.number(math.inf)), *args)


class _Draws:
    def __init__(self, graph: Graph, low: int, high: int) -> None:
        self._graph = graph
        self._low, self._high = low, high
        self._zero, self._one, self._two = map(graph.number, (0, 1, 2))
        self._is_unbounded = (low, high) == (graph.number(-math.inf), graph.number(math.inf))

    def truncated(self, build: Callable[..., int], args: Sequence[int]) -> int:
        """Shifting and scaling must not round a value past its bounds."""
        value = self._apply(Op.MAX, build(self, *args), self._low)
        has_room = self._apply(Op.LE, self._low, self._high)
        return self._only_if(has_room, self._apply(Op.MIN, value, self._high))

    def uniform(self, low: int, high: int) -> int:
        value = self._scaled(self._unit(), low, self._apply(Op.SUB, high, low))
        return self._only_if(self._apply(Op.LE, low, high), value)

    def bernoulli(self, chance: int) -> int:
        return self.binomial(self._one, chance)

    def binomial(self, trials: int, chance: int) -> int:
        return self._graph.draw(Op.DRAW_BINOMIAL, trials, chance, self._low, self._high)

    def poisson(self, mean: int) -> int:
        return self._graph.draw(Op.DRAW_POISSON, mean, self._low, self._high)

    def normal(self, mean: int, sd: int) -> int:
        standard = self._graph.draw(Op.DRAW_NORMAL, *self._bounds(mean, sd))
        return self._located(standard, mean, sd)

    def lognormal(self, mean: int, sd: int) -> int:
        logarithm = self
        if not self._is_unbounded:
            ends = (self._not_negative(self._low), self._high)
            logarithm = _Draws(self._graph, *(self._apply(Op.LOG, end) for end in ends))
        return self._apply(Op.EXP, logarithm.normal(mean, sd))

    def gamma(self, shape: int, scale: int) -> int:
        standard = self._graph.draw(Op.DRAW_GAMMA, shape, *self._bounds(self._zero, scale))
        return self._located(standard, self._zero, scale)

    def chisquare(self, degrees: int) -> int:
        return self.gamma(self._apply(Op.DIV, degrees, self._two), self._two)

    def exponential(self, rate: int) -> int:
        standard = self._decay(*(self._apply(Op.MUL, end, rate) for end in (self._low, self._high)))
        value = self._apply(Op.DIV, standard, rate)
        return self._only_if(self._apply(Op.LT, self._zero, rate), value)

    def rayleigh(self, scale: int) -> int:
        apply = self._apply
        low, high = self._bounds(self._zero, scale)
        ends = (self._not_negative(low), high)
        halved_squares = (
            apply(Op.DIV, apply(Op.MUL, x, apply(Op.ABS, x)), self._two) for x in ends
        )
        standard = apply(Op.SQRT, apply(Op.MUL, self._two, self._decay(*halved_squares)))
        return self._located(standard, self._zero, scale)

    def laplace(self, location: int, scale: int) -> int:
        """One of two exponential halves, by how much of each lies within the bounds."""
        apply = self._apply
        low, high = self._bounds(location, scale)
        mirrored = apply(Op.NEG, high), apply(Op.NEG, low)
        right, left = (self._mass_below(self._not_negative(end)) for end in (high, mirrored[1]))
        is_right = apply(Op.LT, apply(Op.MUL, self._unit(), apply(Op.ADD, left, right)), right)
        halves = self._decay(low, high), apply(Op.NEG, self._decay(*mirrored))
        return self._located(apply(Op.SELECT, is_right, *halves), location, scale)

    def cauchy(self, location: int, scale: int) -> int:
        apply = self._apply
        angle = self.uniform(*(apply(Op.ATAN, end) for end in self._bounds(location, scale)))
        standard = apply(Op.DIV, apply(Op.SIN, angle), apply(Op.COS, angle))
        return self._located(standard, location, scale)

    def _unit(self) -> int:
        return self._graph.draw(Op.DRAW_UNIFORM)

    def _decay(self, low: int, high: int) -> int:
        """The standard exponential, by inversion. It has no memory, so any tail is as precise."""
        apply = self._apply
        if self._is_unbounded:
            return apply(Op.NEG, apply(Op.LOG, self._unit()))
        low = self._not_negative(low)
        share = apply(Op.MUL, self._unit(), self._mass_below(apply(Op.SUB, high, low)))
        value = apply(Op.SUB, low, apply(Op.LOG, apply(Op.SUB, self._one, share)))
        return self._only_if(apply(Op.LE, low, high), value)

    def _mass_below(self, end: int) -> int:
        if self._is_unbounded:
            return self._one
        return self._apply(Op.SUB, self._one, self._apply(Op.EXP, self._apply(Op.NEG, end)))

    def _bounds(self, location: int, scale: int) -> list[int]:
        """Of the standard distribution."""
        ends = [self._low, self._high]
        if self._is_unbounded:
            return ends
        return [self._apply(Op.DIV, self._apply(Op.SUB, end, location), scale) for end in ends]

    def _located(self, standard: int, location: int, scale: int) -> int:
        apply = self._apply
        value = self._scaled(standard, location, scale)
        if not self._is_unbounded:  # the standard bounds may be 0/0
            is_inside = apply(
                Op.AND, apply(Op.LE, self._low, location), apply(Op.LE, location, self._high)
            )
            point = self._only_if(is_inside, location)
            value = apply(Op.SELECT, apply(Op.EQ, scale, self._zero), point, value)
        return self._only_if(apply(Op.LE, self._zero, scale), value)

    def _scaled(self, standard: int, location: int, scale: int) -> int:
        value = standard if scale == self._one else self._apply(Op.MUL, scale, standard)
        return value if location == self._zero else self._apply(Op.ADD, location, value)

    def _not_negative(self, value: int) -> int:
        return self._apply(Op.MAX, value, self._zero)

    def _only_if(self, condition: int, value: int) -> int:
        return self._apply(Op.SELECT, condition, value, self._graph.number(math.nan))

    def _apply(self, op: Op, *args: int) -> int:
        """Works out what numbers alone decide, since people read these formulas too."""
        nodes = [self._graph[arg] for arg in args]
        if op is Op.SELECT and nodes[0].op is Op.NUMBER:
            return args[1] if nodes[0].value else args[2]
        if op in _FOLDED and all(node.op is Op.NUMBER for node in nodes):
            return self._graph.number(compute(op, [node.value for node in nodes]))
        return self._graph.apply(op, *args)


_DISTRIBUTIONS: dict[str, tuple[Callable[..., int], tuple[int, ...]]] = {
    "uniform": (_Draws.uniform, (2,)),
    "bernoulli": (_Draws.bernoulli, (1,)),
    "binomial": (_Draws.binomial, (2, 4)),
    "poisson": (_Draws.poisson, (1, 3)),
    "normal": (_Draws.normal, (2, 4)),
    "lognormal": (_Draws.lognormal, (2, 4)),
    "gamma": (_Draws.gamma, (2, 4)),
    "chisquare": (_Draws.chisquare, (1, 3)),
    "exponential": (_Draws.exponential, (1, 3)),
    "rayleigh": (_Draws.rayleigh, (1, 3)),
    "laplace": (_Draws.laplace, (1, 2, 4)),
    "cauchy": (_Draws.cauchy, (1, 2, 4)),
}
