"""What is known of a law's parts before it runs, which spares the hot loop its checks."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from ssa_kernels.methods.kinetics import Kinetics
from ssa_kernels.model.expressions import Op
from ssa_kernels.model.products import Product

FLOAT32_WHOLES = 2**24
CONDITIONS = {Op.LT, Op.LE, Op.EQ, Op.AND, Op.OR, Op.NOT}
NEVER_NEGATIVE = {*CONDITIONS, Op.ABS, Op.EXP, Op.FACTORIAL}
_KEEP_SIGN = {Op.ADD, Op.MUL, Op.DIV, Op.POW, Op.MIN, Op.MAX, Op.FLOOR, Op.SELECT, Op.SQRT}


@dataclass(frozen=True)
class Whole:
    """A whole number of size at most `counts` times the largest count, plus `offset`."""

    counts: float
    offset: float

    @property
    def limit(self) -> int:
        """It is exact in float32 while counts are below this."""
        return int((FLOAT32_WHOLES - self.offset) // self.counts) if self.counts else FLOAT32_WHOLES


def wholes_among(kinetics: Kinetics, positions: Iterable[int]) -> dict[int, Whole]:
    """Each position comes after its arguments."""
    wholes: dict[int, Whole] = {}
    for position in positions:
        op, args, number = kinetics.graph[position]
        whole = None
        if op is Op.NUMBER and abs(number) <= 2**20 and number.is_integer():
            whole = Whole(0, abs(number))
        elif kinetics.dependence.is_constant(position):
            continue
        elif op is Op.VARIABLE and kinetics.dependence.on_reactions(position):
            whole = Whole(1, 0)
        elif op in CONDITIONS:
            whole = Whole(0, 1)
        elif op in (Op.ADD, Op.SUB) and all(arg in wholes for arg in args):
            a, b = (wholes[arg] for arg in args)
            whole = Whole(a.counts + b.counts, a.offset + b.offset)
        if whole and whole.counts <= 256 and whole.offset <= 2**22:
            wholes[position] = whole
    return wholes


class Signs:
    """Which expressions are not negative, if no parameter is. The graph may grow meanwhile."""

    def __init__(self, kinetics: Kinetics) -> None:
        self._kinetics = kinetics
        self._unsigned = set(kinetics.windows.assumed if kinetics.windows else ())
        self._known = 0

    def are_unsigned(self, expressions: Iterable[int]) -> bool:
        graph = self._kinetics.graph
        for position in range(self._known, len(graph)):
            op, args, number = graph[position]
            if op is Op.NUMBER:
                unsigned = number >= 0
            elif op in _KEEP_SIGN:
                unsigned = self._unsigned.issuperset(sign_sources(op, args))
            else:
                unsigned = op in (Op.VARIABLE, Op.TIME) or op in NEVER_NEGATIVE
            if unsigned:
                self._unsigned.add(position)
        self._known = len(graph)
        return self._unsigned.issuperset(expressions)

    def signed_factors(self, product: Product) -> list[int]:
        """All but those of a falling factorial, X (X - 1) (X - 2)..., which is never negative."""
        shifts = [self._kinetics.products.shifted_count(factor) for factor in product.factors]

        def is_falling(shift: tuple[int, float] | None) -> bool:
            if shift is None or shift[1] not in range(len(shifts)):
                return False
            return all((shift[0], lower) in shifts for lower in range(int(shift[1])))

        kept = (
            f for f, shift in zip(product.factors, shifts, strict=True) if not is_falling(shift)
        )
        return [*kept, *product.divisors]


def sign_sources(op: Op, args: tuple[int, ...]) -> tuple[int, ...]:
    return args[1:] if op is Op.SELECT else args[:1] if op is Op.POW else args
