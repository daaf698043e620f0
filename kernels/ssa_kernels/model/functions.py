"""The functions that formulas may call, each built from the graph's few operations."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise

from ssa_kernels.errors import ModelError
from ssa_kernels.model.expressions import Graph, Op

Builder = Callable[..., int]
"""Takes the graph, then one expression for each argument."""


def call(graph: Graph, name: str, args: Sequence[int]) -> int:
    """Apply a function, by its MathML name or its usual short one."""
    if name not in _FUNCTIONS:
        raise ModelError(f"there is no function named {name[:40]!r}")
    build, fewest, most = _FUNCTIONS[name]
    if not fewest <= len(args) <= most:
        wanted = {fewest: f"{fewest}", math.inf: f"at least {fewest}"}.get(most, "1 or 2")
        raise ModelError(f"{name} takes {wanted} argument(s), not {len(args)}")
    return build(graph, *args)


def _op(op: Op) -> Builder:
    return lambda g, *args: g.apply(op, *args)


def _fold(op: Op, empty: float = math.nan) -> Builder:
    return lambda g, *args: (
        reduce(lambda a, b: g.apply(op, a, b), args) if args else g.number(empty)
    )


def _chain(compare: Builder) -> Builder:
    return lambda g, *args: _fold(Op.AND)(g, *(compare(g, a, b) for a, b in pairwise(args)))


def _ratio(above: Builder, below: Builder) -> Builder:
    return lambda g, x: g.apply(Op.DIV, above(g, x), below(g, x))


def _then(first: Builder, second: Builder) -> Builder:
    return lambda g, *args: second(g, first(g, *args))


def _inverse(g: Graph, x: int) -> int:
    return g.apply(Op.DIV, g.number(1), x)


def _half(g: Graph, x: int) -> int:
    return g.apply(Op.MUL, g.number(0.5), x)


def _if_negative(g: Graph, x: int, negative: int, otherwise: int) -> int:
    return g.apply(Op.SELECT, g.apply(Op.LT, x, g.number(0)), negative, otherwise)


def _odd(of_magnitude: Builder) -> Builder:
    def build(g: Graph, x: int) -> int:
        value = of_magnitude(g, g.apply(Op.ABS, x))
        return _if_negative(g, x, g.apply(Op.NEG, value), value)

    return build


def _minus(g: Graph, *args: int) -> int:
    if len(args) == 1 and g[args[0]].op is Op.NUMBER:
        return g.number(-g[args[0]].value)
    return g.apply(Op.SUB if len(args) == 2 else Op.NEG, *args)


def _ceiling(g: Graph, x: int) -> int:
    return g.apply(Op.NEG, g.apply(Op.FLOOR, g.apply(Op.NEG, x)))


def _round(g: Graph, x: int) -> int:
    return g.apply(Op.FLOOR, g.apply(Op.ADD, x, g.number(0.5)))


def _sign(g: Graph, x: int) -> int:
    return g.apply(Op.SUB, g.apply(Op.LT, g.number(0), x), g.apply(Op.LT, x, g.number(0)))


def _quotient(g: Graph, a: int, b: int) -> int:
    ratio = g.apply(Op.DIV, a, b)
    return _if_negative(g, ratio, _ceiling(g, ratio), g.apply(Op.FLOOR, ratio))


def _remainder(quotient: Builder) -> Builder:
    return lambda g, a, b: g.apply(Op.SUB, a, g.apply(Op.MUL, b, quotient(g, a, b)))


def _log(g: Graph, *args: int) -> int:
    """log(x) is natural, and log(base, x) is not."""
    logs = [g.apply(Op.LOG, arg) for arg in reversed(args)]
    return _fold(Op.DIV)(g, *logs)


def _root(g: Graph, *args: int) -> int:
    if len(args) == 1 or args[0] == g.number(2):
        return g.apply(Op.SQRT, args[-1])
    return g.apply(Op.POW, args[1], _inverse(g, args[0]))


def _hyperbolic(op: Op) -> Builder:
    return lambda g, x: _half(
        g, g.apply(op, g.apply(Op.EXP, x), g.apply(Op.EXP, g.apply(Op.NEG, x)))
    )


def _one_less_over_one_more(g: Graph, x: int) -> int:
    return g.apply(Op.DIV, g.apply(Op.SUB, g.number(1), x), g.apply(Op.ADD, g.number(1), x))


@_odd
def _tanh(g: Graph, x: int) -> int:
    return _one_less_over_one_more(g, g.apply(Op.EXP, g.apply(Op.MUL, g.number(-2), x)))


def _arccos(g: Graph, x: int) -> int:
    half_angle = g.apply(Op.ATAN, g.apply(Op.SQRT, _one_less_over_one_more(g, x)))
    return g.apply(Op.MUL, g.number(2), half_angle)


def _arcsin(g: Graph, x: int) -> int:
    cosine = g.apply(Op.SQRT, g.apply(Op.SUB, g.number(1), g.apply(Op.MUL, x, x)))
    return g.apply(Op.ATAN, g.apply(Op.DIV, x, cosine))


def _area(op: Op) -> Builder:
    def build(g: Graph, x: int) -> int:
        root = g.apply(Op.SQRT, g.apply(op, g.apply(Op.MUL, x, x), g.number(1)))
        return g.apply(Op.LOG, g.apply(Op.ADD, x, root))

    return build


def _arctanh(g: Graph, x: int) -> int:
    return _half(g, g.apply(Op.LOG, _one_less_over_one_more(g, g.apply(Op.NEG, x))))


def _xor(g: Graph, *args: int) -> int:
    odd = g.number(0)
    for arg in args:
        odd = g.apply(Op.EQ, odd, g.apply(Op.NOT, arg))
    return odd


def _piecewise(g: Graph, *args: int) -> int:
    """Value, condition, value, condition, ..., and last the value otherwise."""
    result = args[-1] if len(args) % 2 else g.number(math.nan)
    for value, condition in reversed(list(zip(args[::2], args[1::2], strict=False))):
        result = g.apply(Op.SELECT, condition, value, result)
    return result


def _mean(g: Graph, *args: int) -> int:
    return g.apply(Op.DIV, _fold(Op.ADD)(g, *args), g.number(len(args)))


_TRIGONOMETRIC: dict[str, Builder] = {
    "sin": _op(Op.SIN),
    "cos": _op(Op.COS),
    "tan": _ratio(_op(Op.SIN), _op(Op.COS)),
    "sinh": _hyperbolic(Op.SUB),
    "cosh": _hyperbolic(Op.ADD),
    "tanh": _tanh,
}
_ARCS: dict[str, Builder] = {
    "sin": _arcsin,
    "cos": _arccos,
    "tan": _op(Op.ATAN),
    "sinh": _odd(_area(Op.ADD)),
    "cosh": _area(Op.SUB),
    "tanh": _arctanh,
}
for _name, _of in {"csc": "sin", "sec": "cos", "cot": "tan"}.items():
    for _suffix in ("", "h"):
        _TRIGONOMETRIC[_name + _suffix] = _then(_TRIGONOMETRIC[_of + _suffix], _inverse)
        _ARCS[_name + _suffix] = _then(_inverse, _ARCS[_of + _suffix])

_UNARY: dict[str, Builder] = {
    **_TRIGONOMETRIC,
    **{prefix + name: build for name, build in _ARCS.items() for prefix in ("arc", "a")},
    "abs": _op(Op.ABS),
    "sqrt": _op(Op.SQRT),
    "exp": _op(Op.EXP),
    "ln": _op(Op.LOG),
    "log2": lambda g, x: _log(g, g.number(2), x),
    "log10": lambda g, x: _log(g, g.number(10), x),
    "floor": _op(Op.FLOOR),
    "ceil": _ceiling,
    "ceiling": _ceiling,
    "round": _round,
    "rint": _round,
    "sign": _sign,
    "factorial": _op(Op.FACTORIAL),
    "not": _op(Op.NOT),
}
_BINARY: dict[str, Builder] = {
    "divide": _op(Op.DIV),
    "pow": _op(Op.POW),
    "power": _op(Op.POW),
    "quotient": _quotient,
    "rem": _remainder(_quotient),
    "mod": _remainder(_then(_op(Op.DIV), _op(Op.FLOOR))),
    "neq": _then(_op(Op.EQ), _op(Op.NOT)),
    "implies": lambda g, a, b: g.apply(Op.OR, g.apply(Op.NOT, a), b),
}
_FUNCTIONS: dict[str, tuple[Builder, int, float]] = {
    **{name: (build, 1, 1) for name, build in _UNARY.items()},
    **{name: (build, 2, 2) for name, build in _BINARY.items()},
    "minus": (_minus, 1, 2),
    "log": (_log, 1, 2),
    "root": (_root, 1, 2),
    "if": (_op(Op.SELECT), 3, 3),
    "piecewise": (_piecewise, 1, math.inf),
    "plus": (_fold(Op.ADD, 0), 0, math.inf),
    "sum": (_fold(Op.ADD), 1, math.inf),
    "avg": (_mean, 1, math.inf),
    "times": (_fold(Op.MUL, 1), 0, math.inf),
    "min": (_fold(Op.MIN), 1, math.inf),
    "max": (_fold(Op.MAX), 1, math.inf),
    "and": (_fold(Op.AND, 1), 0, math.inf),
    "or": (_fold(Op.OR, 0), 0, math.inf),
    "xor": (_xor, 0, math.inf),
    "eq": (_chain(_op(Op.EQ)), 2, math.inf),
    "lt": (_chain(_op(Op.LT)), 2, math.inf),
    "leq": (_chain(_op(Op.LE)), 2, math.inf),
    "gt": (_chain(lambda g, a, b: g.apply(Op.LT, b, a)), 2, math.inf),
    "geq": (_chain(lambda g, a, b: g.apply(Op.LE, b, a)), 2, math.inf),
}
