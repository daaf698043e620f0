"""Turns expressions into routines for the interpreter in `interpreter.h`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ssa_kernels.errors import LimitError
from ssa_kernels.model.expressions import Graph, Node, Op
from ssa_kernels.runtime.packing import Header, Row

MAX_INSTRUCTIONS = 4_000_000

INTERPRETER = Header("runtime/interpreter.h")
Routine = INTERPRETER.struct("Routine").row
_Instruction = INTERPRETER.struct("Instruction").row
_OPCODES = {Op[each.name]: each.value for each in INTERPRETER.enum("Op")}
_TIME_CHANGED, _ALL_CHANGED, _VARIABLE_BITS = map(
    INTERPRETER.constant, ["TIME_CHANGED", "ALL_CHANGED", "VARIABLE_BITS"]
)


def variable_changed(slot: int) -> int:
    return 1 << slot % _VARIABLE_BITS


class Assembler:
    """Hands out slots and literals, and collects code.

    Subexpressions for which `is_constant` holds go to `constants`, which a trajectory runs only at
    switches, and then only the part that depends on what changed.
    """

    def __init__(
        self,
        graph: Graph,
        slot_of: Sequence[int],
        slot_count: int,
        is_constant: Callable[[int], bool] = lambda _: False,
    ) -> None:
        self.code: list[Row] = []
        self.constants: list[Row] = []
        self.literals: list[float] = []
        self.slot_count = slot_count
        self._graph = graph
        self.slot_of = list(slot_of)
        self._is_constant = is_constant
        self._operands: dict[int, int] = {}
        self._causes: dict[int, int] = {}
        self._literal_operands: dict[float, int] = {}
        self._scratch: list[int] = []
        self._routines: dict[tuple[int, bool], Row] = {}

    def allocate(self, count: int = 1) -> int:
        self.slot_count += count
        return self.slot_count - count

    def constant(self, expression: int) -> int:
        """The operand that holds the expression's value from one switch to the next."""
        for position in self._needed(expression, self._operands.__contains__):
            op, args, value = self._node(position)
            causes = _TIME_CHANGED if op in (Op.TIME_SIGN, Op.TIME_FLOOR) else 0
            if op is Op.NUMBER:
                self._operands[position] = self._literal(value)
            elif op is Op.VARIABLE:
                self._operands[position] = self.slot_of[int(value)]
                causes = variable_changed(self._operands[position])
            else:
                for arg in args:
                    causes |= self._causes[arg]
                self._operands[position] = slot = self.allocate()
                operands = [self._operands[arg] for arg in args]
                # Numbers alone need computing only at the start, when every bit is set.
                self.constants.append(_instruction(op, slot, operands, causes or 1 << 30))
            self._causes[position] = causes
        return self._operands[expression]

    def routine(self, expression: int, *, hoist: bool = True) -> Row:
        """Code for the expression. Without `hoist` it runs before the constants are ready."""
        if (expression, hoist) not in self._routines:
            self._routines[expression, hoist] = self._assemble(expression, hoist)
        return self._routines[expression, hoist]

    def _assemble(self, expression: int, hoist: bool) -> Row:
        def is_ready(position: int) -> bool:
            op = self._graph[position].op
            return op in (Op.NUMBER, Op.VARIABLE) or (hoist and self._is_constant(position))

        order = self._needed(expression, is_ready)
        if len(self.code) + len(order) > MAX_INSTRUCTIONS:
            raise LimitError(
                f"the formulas take more than {MAX_INSTRUCTIONS:,} operations when written out"
            )
        last_user = {arg: position for position in order for arg in self._node(position).args}
        held: dict[int, int] = {}
        begin = len(self.code)
        for position in order:
            op, args, _ = self._node(position)
            operands = [held[arg] if arg in held else self.constant(arg) for arg in args]
            for arg in args:
                if last_user[arg] == position and arg in held:
                    self._scratch.append(held.pop(arg))
            held[position] = self._scratch.pop() if self._scratch else self.allocate()
            self.code.append(_instruction(op, held[position], operands, _ALL_CHANGED))
        self._scratch.extend(held.values())
        result = held[expression] if order else self.constant(expression)
        return Routine(begin=begin, end=len(self.code), result=result)

    def _node(self, position: int) -> Node:
        node = self._graph[position]
        parts = [self._graph[arg] for arg in node.args] if node.op is Op.DIV else []
        if parts and all(part.op is Op.LOG for part in parts):
            return Node(Op.LOG_TO_BASE, tuple(part.args[0] for part in parts))
        return node

    def _needed(self, root: int, is_ready: Callable[[int], bool]) -> list[int]:
        seen: set[int] = set()
        pending = [root]
        while pending:
            position = pending.pop()
            if position not in seen and not is_ready(position):
                seen.add(position)
                pending.extend(self._node(position).args)
        return sorted(seen)

    def _literal(self, value: float) -> int:
        key = math.nan if math.isnan(value) else value
        if key not in self._literal_operands:
            self._literal_operands[key] = ~len(self.literals)
            self.literals.append(value)
        return self._literal_operands[key]


def _instruction(op: Op, slot: int, operands: list[int], causes: int) -> Row:
    a, b, c, d = [*operands, *[slot] * 4][:4]  # an unused operand must still be readable
    return _Instruction(op=_OPCODES[op], slot=slot, a=a, b=b, c=c, d=d, causes=causes)
