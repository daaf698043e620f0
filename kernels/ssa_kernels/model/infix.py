"""Formulas as people type them, such as `40*F + 100` or `A >= 3 && B < 2`."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import NamedTuple

from ssa_kernels.errors import KernelsError, ModelError
from ssa_kernels.model.expressions import Graph
from ssa_kernels.model.functions import call

MAX_LENGTH = 100_000
MAX_DEPTH = 100

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*(?:\.[A-Za-z_][A-Za-z0-9_]*)*")
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    rf"|(?P<name>{NAME.pattern})"
    r"|(?P<symbol>\*\*|&&|\|\||[<>=!~]=|\S)"
)
_CONSTANTS = {
    "pi": math.pi,
    "_pi": math.pi,
    "_e": math.e,
    "true": 1.0,
    "false": 0.0,
    "inf": math.inf,
    "nan": math.nan,
}

_OR, _AND, _COMPARISON, _SUM, _PRODUCT, _PREFIX, _POWER = range(7)
_OPERATORS = {
    "||": (_OR, "or"),
    "or": (_OR, "or"),
    "&&": (_AND, "and"),
    "and": (_AND, "and"),
    "<": (_COMPARISON, "lt"),
    "<=": (_COMPARISON, "leq"),
    ">": (_COMPARISON, "gt"),
    ">=": (_COMPARISON, "geq"),
    "==": (_COMPARISON, "eq"),
    "!=": (_COMPARISON, "neq"),
    "~=": (_COMPARISON, "neq"),
    "+": (_SUM, "plus"),
    "-": (_SUM, "minus"),
    "*": (_PRODUCT, "times"),
    "/": (_PRODUCT, "divide"),
    "%": (_PRODUCT, "rem"),
    "^": (_POWER, "power"),
    "**": (_POWER, "power"),
}
_PREFIXES = {"-": "minus", "+": "plus", "!": "not"}


def parse(text: str, graph: Graph, resolve: Callable[[str], int]) -> int:
    """Add a formula to the graph, and return its node.

    `resolve` gives the node of a name. For one that it does not know it raises KeyError, or an
    error of this package, which is passed on. Its names hide the built-in `time`, `pi` and so on.
    """
    if len(text) > MAX_LENGTH:
        raise ModelError(f"a formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}")
    return _Parser(text, graph, resolve).formula()


class _Token(NamedTuple):
    kind: str | None
    text: str
    start: int


class _Parser:
    """Precedence climbing."""

    def __init__(self, text: str, graph: Graph, resolve: Callable[[str], int]) -> None:
        self._text = text
        self._graph = graph
        self._resolve = resolve
        self._tokens = (_Token(m.lastgroup, m[0], m.start()) for m in _TOKEN.finditer(text))
        self._end = _Token(None, "", len(text))
        self._next = next(self._tokens, self._end)

    def formula(self) -> int:
        result = self._expression(_OR, depth=0)
        if self._next is not self._end:
            raise self._expected("an operator")
        return result

    def _expression(self, weakest: int, depth: int) -> int:
        if depth > MAX_DEPTH:
            raise self._error(f"the nesting is deeper than {MAX_DEPTH} levels", self._next)
        left = self._operand(depth + 1)
        compared = None
        while self._next.text in _OPERATORS:
            strength, function = _OPERATORS[self._next.text]
            if strength < weakest:
                break
            self._take()
            right = self._expression(min(strength + 1, _POWER), depth + 1)
            if strength == _COMPARISON and compared is not None:  # 1 < A < 5
                left = call(
                    self._graph, "and", (left, call(self._graph, function, (compared, right)))
                )
            else:
                left = call(self._graph, function, (left, right))
            compared = right if strength == _COMPARISON else None
        return left

    def _operand(self, depth: int) -> int:
        token = self._next
        if token.text in _PREFIXES:
            self._take()
            return call(self._graph, _PREFIXES[token.text], [self._expression(_PREFIX, depth)])
        if self._accept("("):
            inner = self._expression(_OR, depth)
            self._close()
            return inner
        if token.kind == "number":
            return self._graph.number(float(self._take().text))
        if token.kind != "name":
            raise self._expected("a number, a name or '('")
        self._take()
        if not self._accept("(") or self._accept(")"):  # BioNetGen writes f() for f
            return self._name(token)
        args = [self._expression(_OR, depth)]
        while self._accept(","):
            args.append(self._expression(_OR, depth))
        self._close()
        try:
            return call(self._graph, token.text, args)
        except ModelError as error:
            raise self._error(str(error), token) from None

    def _name(self, token: _Token) -> int:
        try:
            return self._resolve(token.text)
        except (KeyError, KernelsError) as error:
            if token.text == "time":
                return self._graph.time()
            if token.text in _CONSTANTS:
                return self._graph.number(_CONSTANTS[token.text])
            if isinstance(error, KernelsError):
                raise
            raise self._error(f"unknown name {token.text[:80]!r}", token) from None

    def _take(self) -> _Token:
        token, self._next = self._next, next(self._tokens, self._end)
        return token

    def _accept(self, symbol: str) -> bool:
        return self._next.text == symbol and bool(self._take())

    def _close(self) -> None:
        if not self._accept(")"):
            raise self._expected("')'")

    def _expected(self, what: str) -> ModelError:
        found = "the end" if self._next is self._end else repr(self._next.text[:40])
        return self._error(f"expected {what} but found {found}", self._next)

    def _error(self, problem: str, token: _Token) -> ModelError:
        first, last = max(0, token.start - 40), token.start + 40
        excerpt = "..." * (first > 0) + self._text[first:last] + "..." * (last < len(self._text))
        return ModelError(f"{problem}, at character {token.start + 1} of {excerpt!r}")
