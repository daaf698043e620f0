"""The values of expressions at the start, for checks and warnings. None enters a simulation."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from ssa_kernels.errors import circular
from ssa_kernels.model.expressions import Graph, Op
from ssa_kernels.model.network import Variable


def _factorial(x: float) -> float:
    return math.gamma(x + 1) if 0 <= x <= 170 else math.inf if x > 170 else math.nan


_EXACT: dict[Op, Callable[..., float]] = {
    Op.NEG: operator.neg,
    Op.ABS: abs,
    Op.NOT: operator.not_,
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.MIN: min,
    Op.MAX: max,
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.EQ: operator.eq,
    Op.AND: lambda a, b: bool(a and b),
    Op.OR: lambda a, b: bool(a or b),
    Op.SELECT: lambda condition, a, b: a if condition else b,
    Op.FACTORIAL: _factorial,
    # A draw has a typical value.
    Op.DRAW_UNIFORM: lambda: 0.5,
    Op.DRAW_NORMAL: lambda low, high: min(max(0, low), high),
    Op.DRAW_GAMMA: lambda shape, low, high: min(max(shape, low), high),
    Op.DRAW_POISSON: lambda mean, low, high: np.rint(np.clip(mean, low, high)),
    Op.DRAW_BINOMIAL: lambda n, p, low, high: np.rint(np.clip(n * p, low, high)),
}
# NumPy gives infinities and NaN where Python raises.
_PARTIAL: dict[Op, Callable[..., float]] = {
    Op.DIV: np.divide,
    Op.POW: np.power,
    Op.SQRT: np.sqrt,
    Op.EXP: np.exp,
    Op.LOG: np.log,
    Op.SIN: np.sin,
    Op.COS: np.cos,
    Op.ATAN: np.arctan,
    Op.FLOOR: np.floor,
}


def compute(op: Op, args: Sequence[float]) -> float:
    if op in _EXACT:
        return float(_EXACT[op](*args))
    with np.errstate(all="ignore"):
        return float(_PARTIAL[op](*args))


def _whole_if_power(logarithm: float, x: float, base: float) -> float:
    """As the interpreter has it."""
    nearest = float(np.rint(logarithm))
    if not abs(logarithm - nearest) <= 2**-48 * abs(nearest):
        return logarithm
    is_count = x <= 2**53 and x.is_integer() and base.is_integer()
    return logarithm if is_count and base**nearest != x else nearest


def as_whole(value: float) -> int | None:
    """The whole number that a value stands for, allowing for rounding errors.

    The allowance is relative, as 1e-15 is an amount in moles and not a rounding error.
    """
    if math.isfinite(value) and abs(value - round(value)) <= 1e-9 * abs(value):
        return round(value)
    return None


class StartValues:
    """Evaluates expressions at time 0, with every variable at its initial value."""

    def __init__(self, graph: Graph, variables: Sequence[Variable]) -> None:
        self._graph = graph
        self._variables = variables
        self._known: dict[int, float] = {}

    def inputs(self, expression: int) -> tuple[int, ...]:
        op, args, value = self._graph[expression]
        return (self._variables[int(value)].initial,) if op is Op.VARIABLE else args

    def __getitem__(self, expression: int) -> float:
        known = self._known
        path = {} if expression in known else {expression: None}  # a stack with quick look-up
        while path:
            current = next(reversed(path))
            inputs = self.inputs(current)
            missing = next((node for node in inputs if node not in known), None)
            if missing in path:
                cycle = (self._graph[node] for node in list(path)[list(path).index(missing) :])
                raise circular(
                    [self._variables[int(n.value)].name for n in cycle if n.op is Op.VARIABLE]
                )
            if missing is not None:
                path[missing] = None
                continue
            op, _, value = self._graph[current]
            values = [known[node] for node in inputs]
            known[current] = compute(op, values) if op > Op.TIME else values[0] if values else value
            if op is Op.DIV and all(self._graph[node].op is Op.LOG for node in inputs):
                x, base = (known[self._graph[node].args[0]] for node in inputs)
                known[current] = _whole_if_power(known[current], x, base)
            path.popitem()
        return known[expression]
