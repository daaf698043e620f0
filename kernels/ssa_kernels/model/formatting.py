"""Expressions as text for people, in the syntax that `infix.parse` reads."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ssa_kernels.model.expressions import DRAWS, Graph, Node, Op

_OR, _AND, _COMPARISON, _SUM, _PRODUCT, _PREFIX, _POWER, _ATOM = range(8)
# The symbol, how tightly it binds, and how tightly its two sides must bind to go without brackets.
_INFIX = {
    Op.OR: (" || ", _OR, _OR, _AND),
    Op.AND: (" && ", _AND, _AND, _COMPARISON),
    Op.LT: (" < ", _COMPARISON, _SUM, _SUM),
    Op.LE: (" <= ", _COMPARISON, _SUM, _SUM),
    Op.EQ: (" == ", _COMPARISON, _SUM, _SUM),
    Op.ADD: (" + ", _SUM, _SUM, _PRODUCT),
    Op.SUB: (" - ", _SUM, _SUM, _PRODUCT),
    Op.MUL: ("*", _PRODUCT, _PRODUCT, _POWER),
    Op.DIV: ("/", _PRODUCT, _PRODUCT, _POWER),
    Op.POW: ("^", _POWER, _ATOM, _POWER),
}
_PREFIXES = {Op.NEG: "-", Op.NOT: "!"}
_MIRRORED = {Op.LT: " > ", Op.LE: " >= "}
_FUNCTION_NAMES = {Op.LOG: "ln", Op.SELECT: "if"}
_STANDARD_ARGUMENTS = {Op.DRAW_UNIFORM: ["0, 1"], Op.DRAW_NORMAL: ["0, 1"], Op.DRAW_GAMMA: ["1"]}

_Piece = str | tuple[int, int]
"""Text, or an expression with how tightly it must bind."""


def format_expression(graph: Graph, expression: int, names: Sequence[str], limit: int = 400) -> str:
    """Write an expression with `names[i]` for variable i, cut short with `...` past `limit`.

    The time is bounded by the limit too, however large the expression is when written out.
    """
    text = ""
    pending: list[_Piece] = [(expression, _OR)]
    while pending and len(text) <= limit:
        piece = pending.pop()
        if isinstance(piece, str):
            text += piece
        elif len(pending) > limit:
            text += "..."
        else:
            strength, pieces = _pieces(graph, graph[piece[0]], names)
            pending += reversed(["(", *pieces, ")"] if strength < piece[1] else pieces)
    return text if len(text) <= limit else text[:limit] + "..."


def _pieces(graph: Graph, node: Node, names: Sequence[str]) -> tuple[int, list[_Piece]]:
    op, args, value = node
    if op is Op.VARIABLE:
        return _ATOM, [names[int(value)]]
    if op is Op.NUMBER:
        return _PREFIX if value < 0 else _ATOM, [repr(value).removesuffix(".0")]
    if op is Op.TIME:
        return _ATOM, ["time"]
    if op in _PREFIXES:
        return _PREFIX, [_PREFIXES[op], (args[0], _POWER)]
    if op in _INFIX:
        symbol, strength, left, right = _INFIX[op]
        if op in _MIRRORED and (graph[args[0]].op is Op.NUMBER or graph[args[1]].op is Op.TIME):
            symbol, args = _MIRRORED[op], args[::-1]
        return strength, [(args[0], left), symbol, (args[1], right)]
    pieces: list[_Piece] = [_FUNCTION_NAMES.get(op, op.name.lower().removeprefix("draw_")) + "("]
    for arg in _draw_arguments(graph, node) if op in DRAWS else [(arg, _OR) for arg in args]:
        pieces += [arg, ", "]
    return _ATOM, [*pieces[:-1], ")"]


def _draw_arguments(graph: Graph, node: Node) -> list[_Piece]:
    """As a model would have them."""
    bounds = node.args[-2:]
    if [graph[end].value for end in bounds] == [-math.inf, math.inf]:
        bounds = ()
    return [
        *((arg, _OR) for arg in node.args[:-2]),
        *_STANDARD_ARGUMENTS.get(node.op, []),
        *((end, _OR) for end in bounds),
    ]
