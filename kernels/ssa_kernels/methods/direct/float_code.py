"""Writes expressions as float32 C++ for the hot loop, with a check wherever float32 could mislead.

Only indices and numbers reach the source: `x` holds the counts and `k` the constants.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np

from ssa_kernels.methods.direct.proofs import (
    CONDITIONS,
    FLOAT32_WHOLES,
    NEVER_NEGATIVE,
    Signs,
    sign_sources,
    wholes_among,
)
from ssa_kernels.methods.kinetics import Kinetics
from ssa_kernels.model.expressions import Op
from ssa_kernels.model.products import Product
from ssa_kernels.runtime.packing import Header, Row

FLOAT64_ONLY = {Op.ATAN, Op.FACTORIAL}

_COMPARISONS = {Op.LT: "<", Op.LE: "<=", Op.EQ: "=="}
_FUNCTIONS = {Op.EXP: "exp32", Op.LOG: "log32", Op.POW: "pow32", Op.FLOOR: "floor32"}
_WAVES = {Op.SIN: 0, Op.COS: 1}
"""How many quarter turns each is ahead of the sine."""
_COSTLY = {Op.EXP, Op.LOG, Op.POW, *_WAVES}
_DECISIONS = {*CONDITIONS, Op.MIN, Op.MAX}

_HEADER = Header("methods/direct/compiled.h")
Narrowing = _HEADER.enum("Narrowing")
_Narrowed = _HEADER.struct("Narrowed").row


class _RaisedWave(NamedTuple):
    """sign level (1 + sin(angle + quarter_turns pi / 2)), which cancels near its zeros.

    As the square of the half angle's sine, it does not.
    """

    sign: int
    level: int
    angle: int
    quarter_turns: int


def operations_in(kinetics: Kinetics, formulas: Iterable[int]) -> float:
    """Of their parts that reactions change. Infinite if one has no form in float32."""
    used = filter(kinetics.dependence.on_reactions, kinetics.graph.reachable(formulas))
    ops = [node.op for node in map(kinetics.graph.__getitem__, used) if node.args]
    return sum(math.inf if op in FLOAT64_ONLY else 25 if op in _COSTLY else 1 for op in ops)


def indented(lines: list[str]) -> str:
    return "\n".join(f"  {line}" for line in lines)


class FloatCode:
    def __init__(
        self, kinetics: Kinetics, roots: list[int], beside: FloatCode | None = None
    ) -> None:
        """Code `beside` other code shares its constants."""
        self.lines: list[str] = []
        self.count_limit = FLOAT32_WHOLES
        """Below this count, all sums that are taken to be exact are."""
        self._kinetics = kinetics
        self._graph = kinetics.graph
        self._is_constant = kinetics.dependence.is_constant
        self.narrowed: list[Row] = beside.narrowed if beside else []
        self._places: dict[tuple[int, bool], int] = beside._places if beside else {}
        self._names: dict[str, str] = {}
        self._values: dict[int, str] = {}
        self._signs = Signs(kinetics)
        self._relied_on: set[int] = set()
        used = self._graph.reachable(roots)
        self._wholes = wholes_among(kinetics, used)
        decisions = (position for position in used if self._graph[position].op in _DECISIONS)
        self._decisive = set(self._graph.reachable(decisions))
        for position in self._needed(roots):
            self._values[position] = self._translate(position)

    @classmethod
    def of_laws(cls, kinetics: Kinetics, laws: list[int]) -> FloatCode:
        """With their factors and the watches."""
        products = map(kinetics.products.__getitem__, laws)
        factors = [factor for product in products for factor in product.factors + product.divisors]
        return cls(kinetics, factors + [condition for condition, _ in kinetics.watches])

    def watch(self, watches: Iterable[tuple[int, int]]) -> None:
        """Doubts a state in which a reaction has changed one."""
        for condition, held in watches:
            before = self.constant(held, Narrowing.SIGNED)
            self.lines.append(f"doubt |= {self.condition(condition)} ^ ({before} != 0.0f);")

    def checked_part(self, product: Product) -> str:
        """All of a law but its coefficient. It is in doubt if negative."""
        part = self.varying_part(product) or "real(1.0f)"
        if not self.is_propensity(product):
            self.lines.append(f"doubt |= !({part} >= 0.0f);")
        return part

    def value(self, expression: int) -> str:
        op, _, number = self._graph[expression]
        if op is Op.NUMBER and (literal := _literal(number)):
            return literal
        if self._is_constant(expression):
            return self.constant(self._kinetics.assembler.constant(expression), Narrowing.SIGNED)
        if op in CONDITIONS:
            return self.define(f"{self._values[expression]} ? real(1.0f) : real(0.0f)")
        return self._values[expression]

    def condition(self, expression: int) -> str:
        if self._graph[expression].op in CONDITIONS and not self._is_constant(expression):
            return self._values[expression]
        return f"({self.value(expression)} != 0.0f)"

    def constant(self, operand: int, narrowing: int) -> str:
        return f"k[{self.place(operand, narrowing)}]"

    def place(self, operand: int, narrowing: int) -> int:
        """Asking for an operand as more than SIGNED makes the hot loop depend on its sign."""
        key = (operand, narrowing is Narrowing.REMAINDER)
        place = self._places.setdefault(key, len(self.narrowed))
        if place == len(self.narrowed):
            self.narrowed.append(_Narrowed(operand=operand, narrowing=narrowing))
        elif _strictness(narrowing) < _strictness(self.narrowed[place].narrowing):
            self.narrowed[place] = self.narrowed[place]._replace(narrowing=narrowing)
        return place

    def varying_part(self, product: Product) -> str | None:
        terms = [self.value(factor) for factor in product.factors]
        if product.divisors:
            divisor = self._multiply([self.value(divisor) for divisor in product.divisors])
            terms.append(self.define(f"checked_reciprocal({divisor}, doubt)"))
        return self._multiply(terms) if terms else None

    def rely_on_sign(self, *expressions: int) -> bool:
        """Whether none is negative. If so, the hot loop needs constants that keep it so."""
        if not self._signs.are_unsigned(expressions):
            return False
        pending = list(expressions)
        while pending:
            position = pending.pop()
            op, args, _ = self._graph[position]
            if position in self._relied_on or op is Op.NUMBER or op in NEVER_NEGATIVE:
                continue
            self._relied_on.add(position)
            if self._is_constant(position):
                self.constant(self._kinetics.assembler.constant(position), Narrowing.NONNEGATIVE)
            elif op is Op.VARIABLE and self._kinetics.dependence.on_time(position):
                self.lines.append(f"doubt |= {self._values[position]} < 0.0f;")
            elif self._kinetics.products.is_flattened(position):
                product = self._kinetics.products[position]
                pending += [product.coefficient, *self._signs.signed_factors(product)]
            else:
                pending += sign_sources(op, args)
        return True

    def is_propensity(self, product: Product) -> bool:
        """Whether it is not negative, given that its coefficient is not."""
        return self.rely_on_sign(*self._signs.signed_factors(product))

    def _needed(self, roots: list[int]) -> list[int]:
        seen: set[int] = set()
        pending = list(roots)
        while pending:
            position = pending.pop()
            if position not in seen and not self._is_constant(position):
                seen.add(position)
                if self._kinetics.products.is_flattened(position):
                    product = self._kinetics.products[position]
                    pending += product.factors + product.divisors
                elif raised := self._raised_wave(position):
                    pending.append(raised.angle)
                else:
                    pending += self._graph[position].args
        return sorted(seen)

    def _rely_on_exact(self, *expressions: int) -> bool:
        if not all(expression in self._wholes for expression in expressions):
            return False
        for whole in map(self._wholes.__getitem__, expressions):
            self.count_limit = min(self.count_limit, whole.limit)
        return True

    def _translate(self, position: int) -> str:
        op, args, variable = self._graph[position]
        if op is Op.TIME:
            return "elapsed"
        if op is Op.VARIABLE and self._kinetics.dependence.on_time(position):
            return self._polynomial(position)
        if op is Op.VARIABLE:
            return f"x[{self._kinetics.slot_of[int(variable)]}]"
        if self._kinetics.products.is_flattened(position):
            product = self._kinetics.products[position]
            if position in self._decisive and not self._stays_in_range(product):
                return self._checked_product(product)
            terms = [str(self.varying_part(product))]
            if product.coefficient != self._kinetics.products.one:
                terms.append(self.value(product.coefficient))
            value = self._multiply(terms)
            if position in self._decisive:
                self.lines.append(f"if (IS_WIDE) doubt |= !(magnitude({value}) < 0x1p120f);")
            return value
        if op in _COMPARISONS:
            difference = self._sum(Op.SUB, args[0], args[1], is_comparison=True)
            return self.define(f"{difference} {_COMPARISONS[op]} 0.0f", "Mask")
        if op in (Op.AND, Op.OR):
            return self.define(
                (" & " if op is Op.AND else " | ").join(map(self.condition, args)), "Mask"
            )
        if op is Op.NOT:
            return self.define(f"!{self.condition(args[0])}", "Mask")
        if raised := self._raised_wave(position):
            root = self._wave(raised.angle, raised.quarter_turns, 0.5)
            height = f"({2 * raised.sign}.0f * {self.value(raised.level)})"
            return self.define(f"{root} * {root} * {height}")
        if op in (Op.ADD, Op.SUB):
            return self._sum(op, args[0], args[1])
        if op in _WAVES and not self._kinetics.dependence.on_time(position):
            return self._wave(args[0], _WAVES[op])
        if op is Op.SELECT:
            return self.define(
                f"{self.condition(args[0])} ? {self.value(args[1])} : {self.value(args[2])}"
            )
        if op is Op.FLOOR and self._rely_on_exact(*args):
            return self.value(args[0])
        return self.define(_call(op, [self.value(arg) for arg in args]))

    def _polynomial(self, variable: int) -> str:
        windows, operand = self._kinetics.windows, self._kinetics.assembler.constant
        assert windows is not None
        share = self.define(f"elapsed * {self.value(windows.per_length)}")
        terms = [self.constant(operand(c), Narrowing.SLIGHT) for c in windows.polynomials[variable]]
        value = self.define(f"polynomial({share}, {', '.join(terms)})")
        self.lines.append(f"doubt |= !(magnitude({value}) >= 0x1p-7f * magnitude({terms[0]}));")
        return value

    def _sum(self, op: Op, left: int, right: int, *, is_comparison: bool = False) -> str:
        a, b = self.value(left), self.value(right)
        sign = "+" if op is Op.ADD else "-"
        if op is Op.ADD and self.rely_on_sign(left, right):
            return self.define(f"{a} {sign} {b}")
        if self._rely_on_exact(left, right):
            return self._exact_sum(f"{a} {sign} {b}", left, right, is_comparison)
        # Against an exact count, a constant in two parts loses nothing to cancellation.
        for constant, other, remainder_sign in ((left, right, "+"), (right, left, sign)):
            if self._is_constant(constant) and self._rely_on_exact(other):
                operand = self._kinetics.assembler.constant(constant)
                remainder = self.constant(operand, Narrowing.REMAINDER)
                formula = f"({a} {sign} {b}) {remainder_sign} {remainder}"
                return self._exact_sum(formula, left, right, is_comparison)
        if is_comparison:
            return self.define(f"checked_comparison({a}, {b}, doubt)")
        return self.define(f"checked_sum({a}, {sign}{b}, doubt)")

    def _exact_sum(self, formula: str, left: int, right: int, is_comparison: bool) -> str:
        """It is checked for cancellation only where a count is too wide for it to be exact."""
        value, parts = self.define(formula), [self._graph[left], self._graph[right]]
        is_simple = all(self._is_constant(p) or not self._graph[p].args for p in (left, right))
        if is_simple and any(part.op is Op.NUMBER and abs(part.value) <= 2**20 for part in parts):
            return value
        share = "0x1p-7f" if not is_comparison else "0x1p-20f" if is_simple else "0x1p-12f"
        cancels = f"!(magnitude({value}) >= {share} * magnitude({self.value(left)}))"
        self._doubt_if_wide([left, right], f" & {cancels}")
        return value

    def _doubt_if_wide(self, expressions: list[int], condition: str = "") -> None:
        wholes = [each for each in expressions if each in self._wholes]
        limit = min(self._wholes[each].limit for each in wholes)
        species = sorted({s for each in wholes for s in self._kinetics.dependence.species_in(each)})
        wide = " | ".join(f"(x[{self._kinetics.slot_of[s]}] >= {limit}.0f)" for s in species)
        if species:
            self.lines.append(f"if (IS_WIDE) doubt |= ({wide}){condition};")

    def _raised_wave(self, expression: int) -> _RaisedWave | None:
        op, args, _ = self._graph[expression]
        if op not in (Op.ADD, Op.SUB) or self._kinetics.dependence.on_time(expression):
            return None
        sign = 1 if op is Op.ADD else -1
        for level, wave, level_sign in ((args[0], args[1], 1), (args[1], args[0], sign)):
            coefficient, factors, divisors = self._kinetics.products[wave]
            if coefficient == level and not divisors and len(factors) == 1:
                function, angle, _ = self._graph[factors[0]]
                if function in _WAVES:
                    return _RaisedWave(level_sign, level, angle[0], _WAVES[function] + sign)
        return None

    def _wave(self, angle: int, quarter_turns: int, scale: float = 1.0) -> str:
        """sin(scale (angle + quarter_turns pi / 2))"""
        turns = f"{scale * quarter_turns}f"
        if fine := self._fine(angle):
            high, low = (f"{part} * {scale}f" for part in fine)
            return self.define(f"fine_sin32({high}, {low}, {turns}, doubt)")
        formula = f"sin32({self.value(angle)} * {scale}f, {turns}, doubt)"
        return self.define(formula)

    def _fine(self, expression: int) -> tuple[str, str] | None:
        """As the sum of two floats, if it is linear in the counts."""
        op, args, _ = self._graph[expression]
        if self._rely_on_exact(expression):
            self._doubt_if_wide([expression])
            return self.value(expression), "real(-0.0f)"
        if self._is_constant(expression):
            operand = self._kinetics.assembler.constant(expression)
            return self.value(expression), self.constant(operand, Narrowing.REMAINDER)
        if op in (Op.ADD, Op.SUB):
            if not ((a := self._fine(args[0])) and (b := self._fine(args[1]))):
                return None
            sign = "+" if op is Op.ADD else "-"
            high = self.define(f"{a[0]} {sign} {b[0]}")
            error = f"sum_error({a[0]}, {sign}{b[0]})"
            return high, self.define(f"{error} + ({a[1]} {sign} {b[1]})")
        coefficient, factors, divisors = self._kinetics.products[expression]
        if divisors or len(factors) != 1 or factors[0] not in self._wholes:
            return None
        whole, constant = self._fine(factors[0]), self._fine(coefficient)
        assert whole and constant
        (count, _), (k, rest) = whole, constant
        high = self.define(f"{k} * {count}")
        return high, self.define(f"fused({rest}, {count}, fused({k}, {count}, -{high}))")

    def _stays_in_range(self, product: Product) -> bool:
        """Two counts and a constant do."""
        counts = [factor for factor in product.factors if factor in self._wholes]
        return not product.divisors and len(counts) == len(product.factors) <= 2

    def _checked_product(self, product: Product) -> str:
        def times(a: str, b: str) -> str:
            return self.define(f"checked_product({a}, {b}, doubt)")

        terms = list(map(self.value, product.factors))
        if product.divisors:
            divisor = reduce(times, map(self.value, product.divisors))
            terms.append(self.define(f"checked_reciprocal({divisor}, doubt)"))
        if product.coefficient != self._kinetics.products.one:
            terms.append(self.value(product.coefficient))
        return reduce(times, terms)

    def _multiply(self, terms: list[str]) -> str:
        return terms[0] if len(terms) == 1 else self.define(" * ".join(terms))

    def define(self, formula: str, kind: str = "Real") -> str:
        if formula not in self._names:
            self._names[formula] = f"v{len(self._names)}"
            self.lines.append(f"[[maybe_unused]] const {kind} {self._names[formula]} = {formula};")
        return self._names[formula]


def _strictness(narrowing: int) -> int:
    return {Narrowing.NONNEGATIVE: 0, Narrowing.COEFFICIENT: 1}.get(narrowing, 2)


def _call(op: Op, args: list[str]) -> str:
    if op in _FUNCTIONS:
        return f"{_FUNCTIONS[op]}({', '.join(args)}, doubt)"
    if op in (Op.SIN, Op.COS):
        return f"sin32({args[0]}, {int(op is Op.COS)}, doubt)"
    if op in (Op.MIN, Op.MAX):
        checked = ", ".join(f"checked_number({arg}, doubt)" for arg in args)
        return f"{'lesser' if op is Op.MIN else 'greater'}({checked})"
    return {
        Op.ABS: "magnitude({})",
        Op.SQRT: "checked_number(square_root({}), doubt)",
        Op.NEG: "-{}",
        Op.MUL: "{} * {}",
        Op.DIV: "{} * checked_reciprocal({}, doubt)",
    }[op].format(*args)


def _literal(number: float) -> str | None:
    """None where float32 has no room for it: the hot loop is then never used."""
    if math.isnan(number):
        return "real(from_bits(0x7fc00000u))"
    if number and not 2**-60 <= abs(number) <= 2**60:
        return None
    return f"real({float(np.float32(number)).hex()}f)"
