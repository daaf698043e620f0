"""A model's mathematics, as one flat graph in which equal subexpressions are one node."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple


class Op(IntEnum):
    """What a node computes. A condition is 1 or 0, and any value other than 0 is true."""

    NUMBER = 0
    VARIABLE = 1
    TIME = 2
    # One argument.
    NEG = 3
    ABS = 4
    SQRT = 5
    EXP = 6
    LOG = 7
    SIN = 8
    COS = 9
    ATAN = 10
    FLOOR = 11
    FACTORIAL = 12
    NOT = 13
    # Two arguments.
    ADD = 14
    SUB = 15
    MUL = 16
    DIV = 17
    POW = 18
    MIN = 19
    MAX = 20
    LT = 21
    LE = 22
    EQ = 23
    AND = 24
    OR = 25
    # A condition, the value if it holds, and the value if not.
    SELECT = 26
    # Made only by `timing`, which describes them.
    TIME_SIGN = 27
    TIME_FLOOR = 28
    # Random draws, made by `Graph.draw`. Each is the standard one, after any arguments named
    # here, and all but the first are then kept within a least and a greatest value.
    DRAW_UNIFORM = 29
    DRAW_NORMAL = 30
    DRAW_GAMMA = 31
    """(shape)"""
    DRAW_POISSON = 32
    """(mean)"""
    DRAW_BINOMIAL = 33
    """(trials, probability)"""
    LOG_TO_BASE = 34
    """Never in a graph: the interpreter runs a quotient of two logarithms as this."""


DRAWS = frozenset(op for op in Op if op.name.startswith("DRAW_"))


class Node(NamedTuple):
    op: Op
    args: tuple[int, ...] = ()
    value: float = 0.0
    """A NUMBER's value, a VARIABLE's index, or what tells a draw from all others."""


class Graph:
    """An expression is the index of its node, and arguments always come before their users.

    So one pass in index order evaluates or analyses anything, without recursion.
    """

    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        self.nodes = list(nodes)
        self._index: dict[Node, int] = {}

    def __getitem__(self, expression: int) -> Node:
        return self.nodes[expression]

    def __len__(self) -> int:
        return len(self.nodes)

    def number(self, value: float) -> int:
        return self.add(Node(Op.NUMBER, (), float(value) + 0.0))

    def variable(self, index: int) -> int:
        return self.add(Node(Op.VARIABLE, (), index))

    def time(self) -> int:
        return self.add(Node(Op.TIME))

    def apply(self, op: Op, *args: int) -> int:
        return self.add(Node(op, args))

    def draw(self, op: Op, *args: int) -> int:
        """Independent of every other, even of one with the same arguments."""
        return self.add(Node(op, args, len(self.nodes)))

    def rebuilt(self, expression: int, args: Iterable[int]) -> int:
        return self.add(self.nodes[expression]._replace(args=tuple(args)))

    def add(self, node: Node) -> int:
        if not self._index:  # built on first use: a graph that is only read never pays for it
            self._index = {known: position for position, known in enumerate(self.nodes)}
        position = self._index.setdefault(node, len(self.nodes))
        if position == len(self.nodes):
            self.nodes.append(node)
        return position

    def reachable(self, roots: Iterable[int]) -> list[int]:
        """The nodes that the roots need, themselves included, in evaluation order."""
        seen = set(roots)
        pending = list(seen)
        while pending:
            for arg in self.nodes[pending.pop()].args:
                if arg not in seen:
                    seen.add(arg)
                    pending.append(arg)
        return sorted(seen)

    def variables_in(self, *roots: int) -> set[int]:
        nodes = (self.nodes[position] for position in self.reachable(roots))
        return {int(node.value) for node in nodes if node.op is Op.VARIABLE}
