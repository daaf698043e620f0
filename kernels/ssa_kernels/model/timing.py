"""Rewrites a dependence on time so that the kernels know when it next changes in a step.

Time may be compared or rounded down after any arithmetic that keeps it linear. The result is two
operations which change only at moments that they announce:

- `TIME_SIGN(moment)` is the sign of `time - moment`.
- `TIME_FLOOR(slope, intercept, divisor)` is `floor((slope * time + intercept) / divisor)`.

Any other use of time stays as it is, and varies smoothly.
"""

from __future__ import annotations

from typing import NamedTuple

from ssa_kernels.model.dependence import Dependence
from ssa_kernels.model.expressions import Graph, Op


class _Line(NamedTuple):
    """(slope * time + intercept) / divisor. Dividing last keeps `time / 24` exact at 24, 48..."""

    slope: int
    intercept: int
    divisor: int


_Form = int | _Line | None
"""An expression that is constant between switches, a line, or None for anything smooth."""


class StepwiseTime:
    def __init__(self, graph: Graph, dependence: Dependence) -> None:
        self._graph = graph
        self._dependence = dependence
        self._forms: dict[int, _Form] = {}
        self._rewritten: dict[int, int] = {}
        self.lines: dict[int, _Line] = {}
        """The parts of rewritten expressions that are linear in time."""
        self.reads_time = False
        self.times_move = False
        """A moment depends on a species, as in `time > X`."""

    def rewrite(self, expression: int) -> int:
        if not self._dependence.on_time(expression):
            return expression
        pending = [expression]
        while pending:
            op, args, _ = self._graph[pending[-1]]
            missing = [a for a in args if self._dependence.on_time(a) and a not in self._forms]
            if missing:
                pending += missing
            elif (position := pending.pop()) not in self._forms:
                self._note(position, self._form(op, [self._forms.get(a, a) for a in args]))
        return self._rewritten[expression]

    def _note(self, position: int, form: _Form) -> None:
        args = (self._rewritten.get(arg, arg) for arg in self._graph[position].args)
        rewritten = form if isinstance(form, int) else self._graph.rebuilt(position, args)
        self._forms[position], self._rewritten[position] = form, rewritten
        if isinstance(form, _Line):
            self.lines[rewritten] = form

    def _form(self, op: Op, args: list[_Form]) -> _Form:
        graph = self._graph
        if op is Op.TIME:
            return _Line(graph.number(1), graph.number(0), graph.number(1))
        if op is Op.VARIABLE:
            return None
        steps = [arg for arg in args if isinstance(arg, int)]
        if len(steps) == len(args):
            return graph.apply(op, *steps)
        lines = [self._line(arg) for arg in args if arg is not None]
        if len(lines) < len(args):
            return None
        first, last = lines[0], lines[-1]
        if op is Op.NEG:
            return self._scaled(first, graph.number(-1))
        if op in (Op.ADD, Op.SUB):
            return self._combined(op, first, last)
        if op is Op.MUL and steps:
            return self._scaled(last if isinstance(args[0], int) else first, steps[0])
        if op is Op.DIV and isinstance(args[1], int):
            return first._replace(divisor=self._times(first.divisor, args[1]))
        if op is Op.FLOOR:
            return self._switching(Op.TIME_FLOOR, *first)
        if op in (Op.LT, Op.LE, Op.EQ):
            return self._compared(op, first, last)
        if op is Op.SELECT and isinstance(args[0], int):
            return self._selected(args[0], lines[1], last)
        if op in (Op.MIN, Op.MAX, Op.ABS):
            other = self._scaled(first, graph.number(-1)) if op is Op.ABS else last
            choices = (first, other) if op is Op.MIN else (other, first)
            return self._selected(self._compared(Op.LT, first, other), *choices)
        return None

    def _line(self, form: int | _Line) -> _Line:
        number = self._graph.number
        return _Line(number(0), form, number(1)) if isinstance(form, int) else form

    def _times(self, a: int, b: int) -> int:
        zero, one = self._graph.number(0), self._graph.number(1)
        if zero in (a, b):
            return zero
        return b if a == one else a if b == one else self._graph.apply(Op.MUL, a, b)

    def _scaled(self, line: _Line, factor: int) -> _Line:
        slope, intercept, divisor = line
        return _Line(self._times(slope, factor), self._times(intercept, factor), divisor)

    def _combined(self, op: Op, a: _Line, b: _Line) -> _Line:
        divisor = a.divisor
        if a.divisor != b.divisor:
            divisor = self._times(a.divisor, b.divisor)
            a, b = self._scaled(a, b.divisor), self._scaled(b, a.divisor)
        apply = self._graph.apply
        return _Line(apply(op, a.slope, b.slope), apply(op, a.intercept, b.intercept), divisor)

    def _selected(self, condition: int, a: _Line, b: _Line) -> _Line:
        apply = self._graph.apply
        return _Line(*(apply(Op.SELECT, condition, x, y) for x, y in zip(a, b, strict=True)))

    def _compared(self, op: Op, a: _Line, b: _Line) -> int:
        apply = self._graph.apply
        slope, intercept, divisor = self._combined(Op.SUB, a, b)
        moment = apply(Op.DIV, apply(Op.NEG, intercept), slope)
        crossing = apply(Op.MUL, slope, self._switching(Op.TIME_SIGN, moment))
        sign = self._times(apply(Op.SELECT, slope, crossing, intercept), divisor)
        return apply(op, sign, self._graph.number(0))

    def _switching(self, op: Op, *args: int) -> int:
        self.reads_time = True
        self.times_move |= any(map(self._dependence.on_reactions, args))
        return self._graph.apply(op, *args)
