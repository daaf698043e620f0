"""From libSBML's syntax trees to the expression graph."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import Any, NamedTuple

import libsbml

from ssa_kernels.errors import ModelError, UnsupportedModelError
from ssa_kernels.model.distributions import draw
from ssa_kernels.model.expressions import Graph
from ssa_kernels.model.functions import call
from ssa_kernels.readers.limits import MAX_EXPANSION, MAX_NESTING, MAX_OPERATIONS, check_limit

_OPERATORS = {
    libsbml.AST_PLUS: "plus",
    libsbml.AST_MINUS: "minus",
    libsbml.AST_TIMES: "times",
    libsbml.AST_DIVIDE: "divide",
    libsbml.AST_POWER: "power",
    **{
        code: name.split("_", 2)[2].lower()
        for name, code in vars(libsbml).items()
        if name.startswith(("AST_FUNCTION_", "AST_LOGICAL_", "AST_RELATIONAL_"))
    },
}
_DRAWS = {
    code: name.removeprefix("AST_DISTRIB_FUNCTION_").lower()
    for name, code in vars(libsbml).items()
    if name.startswith("AST_DISTRIB_FUNCTION_")
}
_CONSTANTS = {
    libsbml.AST_CONSTANT_E: math.e,
    libsbml.AST_CONSTANT_PI: math.pi,
    libsbml.AST_CONSTANT_TRUE: 1.0,
    libsbml.AST_CONSTANT_FALSE: 0.0,
    libsbml.AST_NAME_AVOGADRO: 6.02214179e23,  # as SBML Level 3 defines it
}
_REFUSALS = {
    "delay": "delay() needs a trajectory's whole past, which is not kept. Use an event with a "
    "delay, a chain of reactions or, for an input, a shifted schedule",
    "rate_of": "rateOf() takes the name of a species, parameter or compartment, not a formula",
}
PRIME = "'"
"""Among a formula's names, rateOf(x) is x with this after it."""


class _Step(Enum):
    NUMBER = auto()
    NAME = auto()
    TIME = auto()
    OPERATOR = auto()
    CALL = auto()
    DRAW = auto()


class _Token(NamedTuple):
    step: _Step
    name: str = ""
    arity: int = 0
    value: float = 0.0


class Formula:
    """A syntax tree in postfix order, so that long sums need no recursion."""

    def __init__(self, tree: Any) -> None:
        self.tokens: list[_Token] = []
        pending = [tree]
        while pending:
            node = pending.pop()
            token = _token(node)
            self.tokens.append(token)
            pending += [node.getChild(index) for index in range(token.arity)]
        self.tokens.reverse()

    @property
    def names(self) -> list[str]:
        return [token.name for token in self.tokens if token.step is _Step.NAME]


def _token(node: Any) -> _Token:
    code = node.getType()
    if code == libsbml.AST_NAME:
        return _Token(_Step.NAME, node.getName())
    if code == libsbml.AST_NAME_TIME:
        return _Token(_Step.TIME)
    if code == libsbml.AST_FUNCTION_RATE_OF and node.getNumChildren() == 1:
        target = node.getChild(0)
        if target.getType() == libsbml.AST_NAME:
            return _Token(_Step.NAME, target.getName() + PRIME)
    if code in _DRAWS:
        return _Token(_Step.DRAW, _DRAWS[code], node.getNumChildren())
    if code in _OPERATORS:
        return _Token(_Step.OPERATOR, _OPERATORS[code], node.getNumChildren())
    if code == libsbml.AST_FUNCTION:
        return _Token(_Step.CALL, node.getName() or "", node.getNumChildren())
    if code in _CONSTANTS:
        return _Token(_Step.NUMBER, value=_CONSTANTS[code])
    if code == libsbml.AST_REAL_E and math.isfinite(node.getMantissa()):
        # libSBML would multiply by pow(10, exponent), whose last bit depends on the platform.
        digits, _, exponent = repr(node.getMantissa()).partition("e")
        power = int(exponent or 0) + node.getExponent()
        return _Token(_Step.NUMBER, value=float(f"{digits}e{power}"))
    if node.isNumber():
        return _Token(_Step.NUMBER, value=node.getValue())
    return _Token(_Step.OPERATOR, node.getName() or "unknown")


class Translator:
    """Adds formulas to a graph, expanding calls of the model's function definitions."""

    def __init__(self, graph: Graph, definitions: Iterable[Any]) -> None:
        self._graph = graph
        self._functions: dict[str, tuple[list[str], Formula]] = {}
        for definition in definitions:
            if definition.getBody() is not None:
                arguments = map(definition.getArgument, range(definition.getNumArguments()))
                names = [argument.getName() for argument in arguments]
                self._functions[definition.getId()] = (names, Formula(definition.getBody()))
        self._random = self._random_functions()
        self._calls: list[str] = []
        self._expanded = 0
        self._expanded_before = 0

    def translate(
        self, formula: Formula, resolve: Callable[[str], int], *, may_draw: bool = False
    ) -> int:
        """`resolve` gives the node of a name, or raises KeyError."""
        self._expanded_before = self._expanded
        return self._run(formula, resolve, may_draw)

    def is_random(self, formula: Formula) -> bool:
        return any(
            step is _Step.DRAW or (step is _Step.CALL and name in self._random)
            for step, name, _, _ in formula.tokens
        )

    def _random_functions(self) -> set[str]:
        callers: dict[str, list[str]] = {}
        pending = []
        for function, (_, body) in self._functions.items():
            for token in body.tokens:
                if token.step is _Step.DRAW:
                    pending.append(function)
                elif token.step is _Step.CALL:
                    callers.setdefault(token.name, []).append(function)
        for function in pending:
            pending += callers.pop(function, [])
        return set(pending)

    def _run(self, formula: Formula, resolve: Callable[[str], int], may_draw: bool) -> int:
        stack: list[int] = []
        for step, name, arity, value in formula.tokens:
            if step is _Step.NUMBER:
                stack.append(self._graph.number(value))
            elif step is _Step.TIME:
                stack.append(self._graph.time())
            elif step is _Step.NAME:
                try:
                    stack.append(resolve(name))
                except KeyError:
                    raise self._unknown(name) from None
            else:
                first = len(stack) - arity
                if step is _Step.CALL:
                    stack[first:] = [self._expand(name, stack[first:], may_draw)]
                elif step is _Step.OPERATOR:
                    stack[first:] = [self._operate(name, stack[first:])]
                elif may_draw:
                    stack[first:] = [draw(self._graph, name, stack[first:])]
                else:
                    raise UnsupportedModelError(
                        f"{name}(){self._scope} is a random draw, and a law, trigger or rule has "
                        "no one moment at which to make it. Draw into a parameter, in an event or "
                        "an initial assignment, and use that"
                    )
        return stack[0]

    @property
    def _scope(self) -> str:
        return f" in function {self._calls[-1]!r}" if self._calls else ""

    def _unknown(self, name: str) -> ModelError:
        if name.endswith(PRIME):
            return UnsupportedModelError(
                f"rateOf({name.removesuffix(PRIME)}){self._scope} names nothing in the model. "
                "Pass the rate to the function"
            )
        return ModelError(f"{name!r} is not defined{self._scope}")

    def _operate(self, name: str, args: list[int]) -> int:
        if name in _REFUSALS:
            raise UnsupportedModelError(_REFUSALS[name])
        return call(self._graph, "log10" if name == "log" and len(args) == 1 else name, args)

    def _expand(self, name: str, args: list[int], may_draw: bool) -> int:
        if name not in self._functions:
            raise ModelError(f"the function {name!r} is not defined")
        if name in self._calls:
            raise ModelError(f"the function {name!r} calls itself")
        names, body = self._functions[name]
        if len(names) != len(args):
            raise ModelError(f"{name} takes {len(names)} argument(s), not {len(args)}")
        self._expanded += len(body.tokens)
        in_formula = self._expanded - self._expanded_before
        check_limit(in_formula, MAX_EXPANSION, "operations from function calls in one formula")
        check_limit(self._expanded, MAX_OPERATIONS, "operations in its formulas")
        check_limit(len(self._calls), MAX_NESTING, "levels of nesting")
        self._calls.append(name)
        result = self._run(body, dict(zip(names, args, strict=True)).__getitem__, may_draw)
        self._calls.pop()
        return result
