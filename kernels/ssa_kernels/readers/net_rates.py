"""Finds the forward and the backward term in a law that is a net rate."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ssa_kernels.model.expressions import Graph, Op
from ssa_kernels.model.functions import call
from ssa_kernels.model.network import Kind, Variable
from ssa_kernels.model.values import StartValues
from ssa_kernels.readers.vanishing import vanishes

_MOST_PARTS = 256
_MOST_TERMS = 128
"""That multiplying out one law may look at."""


class Difference(NamedTuple):
    """A law that equals forward - backward."""

    forward: int
    backward: int


class _Product(NamedTuple):
    negative: bool
    above: list[int]
    below: list[int]

    def magnitude(self, graph: Graph) -> int:
        result = call(graph, "times", self.above)
        for divisor in self.below:
            result = graph.apply(Op.DIV, result, divisor)
        return result

    def cancelled(self) -> _Product:
        above, below = Counter(self.above), Counter(self.below)
        return _Product(self.negative, [*(above - below).elements()], [*(below - above).elements()])


class _Expansion(NamedTuple):
    products: list[_Product]
    net_rates: int
    """How many terms of the sum were net rates themselves."""
    are_all_net_rates: bool
    cancels_reactant: bool


class NetRate:
    """Of one reaction, whose sides give each species' count."""

    def __init__(
        self,
        graph: Graph,
        variables: Sequence[Variable],
        start: StartValues,
        reactants: Mapping[int, int],
        products: Mapping[int, int],
    ) -> None:
        self._graph = graph
        self._variables = variables
        self._start = start
        self._consumed = {species for species in reactants if species not in products}
        # A catalyst in the second term, as in `R -> R + M; k*(1 - R/K)`, is not the way back.
        made = {species for species, count in products.items() if count > reactants.get(species, 0)}
        if not any(map(self._reacts, made)):
            made = set(products) if any(map(self._reacts, products)) else set()
        self._made = made
        self._terms_left = _MOST_TERMS

    def split(self, law: int) -> Difference | None:
        """A difference as written is kept, unless multiplying out finds more net rates or mends it.

        Forms that are equal on paper round differently, and would give other samples.
        """
        written = self._as_written(law)
        fails = any(map(self._fails_at_start, written or [law]))
        terms = self._multiplied_out(_Product(False, [], []), _factors(self._graph, law, True))
        if terms is None and fails and written is None:
            self._made = set()  # it is no one-way law, whatever it subtracts
            terms = self._multiplied_out(_Product(False, [], []), _factors(self._graph, law, True))
        if terms is None:
            return written
        found = Difference(self._sum(terms.products, False), self._sum(terms.products, True))
        if fails:
            return written if any(map(self._fails_at_start, found)) else found
        if not terms.net_rates:
            return written or (found if terms.cancels_reactant else None)
        # With no reactant or no product to tell by, `k0 + k*(N - X)` may as well be one way.
        has_ends = self._made and self._consumed & self._graph.variables_in(found.forward)
        return found if has_ends or terms.are_all_net_rates else written

    def _as_written(self, law: int) -> Difference | None:
        """Split `kf*A - kr*B`, also inside factors as in `cell*(A - B/Keq)/(1 + A + B)`.

        `k*A*(A - 1)` is no difference of rates. Nor is a product of several differences.
        """
        graph = self._graph
        product = _factors(graph, law)
        found = []
        for index, factor in enumerate(product.above):
            sides: tuple[list[int], list[int]] = ([], [])
            for position, negative in _terms(graph, factor, product.negative):
                term = _factors(graph, position)
                sides[negative != term.negative].append(
                    term.magnitude(graph) if term.negative else position
                )
            if all(sides) and self._involves_product(*sides[1]):
                found.append((index, *sides))
        if len(found) != 1:
            return None
        index, *both = found[0]
        rates = []
        for terms in both:
            product.above[index] = call(graph, "plus", terms)
            rates.append(product.magnitude(graph))
        return None if self._needs(rates[1], self._consumed) else Difference(*rates)

    def _multiplied_out(self, outer: _Product, inner: _Product) -> _Expansion | None:
        """Their product as terms of both signs, if one sum among the inner factors gives such.

        S cancels in `S*(1 - P/(S*Keq))`, and each term of a sum may be a net rate itself.
        """
        found: list[_Expansion] = []
        for index, factor in enumerate(inner.above):
            terms = _terms(self._graph, factor, outer.negative != inner.negative)
            self._terms_left -= len(terms)
            if self._terms_left < 0:
                return None
            if terms:
                above = outer.above + inner.above[:index] + inner.above[index + 1 :]
                found += filter(None, [self._expansion(above, outer.below + inner.below, terms)])
        return found[0] if len(found) == 1 else None

    def _expansion(
        self, above: list[int], below: list[int], terms: list[tuple[int, bool]]
    ) -> _Expansion | None:
        products = []
        subtracted = []
        net_rates = 0
        for position, negative in terms:
            term = _factors(self._graph, position, True)
            nested = self._multiplied_out(_Product(negative, above, below), term)
            # In `kf*A - kr*B*(total - A)`, the term that is added needs B: it is not the way there.
            if nested and not self._needs(self._sum(nested.products, False), self._made):
                products += nested.products
                net_rates += 1
                continue
            whole = _Product(negative != term.negative, above + term.above, below + term.below)
            products.append(whole.cancelled())
            subtracted += [position] * whole.negative
        if len({product.negative for product in products}) < 2:
            return None
        if not (net_rates or self._involves_product(*subtracted)):
            return None
        if any(each.negative and self._has_reactant(each.above) for each in products):
            return None
        if self._needs(self._sum(products, True), self._consumed):
            return None
        return _Expansion(products, net_rates, net_rates == len(terms), self._has_reactant(above))

    def _has_reactant(self, factors: list[int]) -> bool:
        nodes = (self._graph[factor] for factor in factors)
        return any(node.op is Op.VARIABLE and node.value in self._consumed for node in nodes)

    def _sum(self, products: list[_Product], negative: bool) -> int:
        terms = [each.magnitude(self._graph) for each in products if each.negative == negative]
        return call(self._graph, "plus", terms)

    def _reacts(self, variable: int) -> bool:
        return self._variables[variable].kind is Kind.SPECIES

    def _involves_product(self, *terms: int) -> bool:
        return not self._made or bool(self._made & self._graph.variables_in(*terms))

    def _needs(self, rate: int, candidates: set[int]) -> bool:
        """In `A -> B; k*A*(total - B)` the second term needs A, so it is not the way back."""
        return any(
            vanishes(self._graph, self._variables, rate, species, 1, self._start)
            for species in filter(self._reacts, candidates)
        )

    def _fails_at_start(self, rate: int) -> bool:
        if not math.isnan(self._start[rate]):
            return self._start[rate] < 0
        initials = (self._variables[index].initial for index in self._graph.variables_in(rate))
        return not any(math.isnan(self._start[initial]) for initial in initials)  # else left open


def _factors(graph: Graph, expression: int, fully: bool = False) -> _Product:
    """`fully` takes divisors and small powers apart too."""
    negative = False
    sides: tuple[list[int], list[int]] = ([], [])
    pending = [(expression, False)]
    for _ in range(_MOST_PARTS):
        if not pending:
            break
        position, divides = pending.pop()
        op, args, value = graph[position]
        if op is Op.MUL:
            pending += [(arg, divides) for arg in reversed(args)]
        elif op is Op.DIV and fully:
            pending += [(args[1], not divides), (args[0], divides)]
        elif op is Op.DIV:
            pending.append((args[0], False))
            sides[1].insert(0, args[1])
        elif op is Op.NEG or (op is Op.NUMBER and value < 0):
            negative = not negative
            pending.append((args[0] if args else graph.number(-value), divides))
        elif fully and op is Op.POW and (power := _small_power(graph, *args)):
            pending += [(args[0], divides)] * power
        else:
            sides[divides].append(position)
    for position, divides in pending:
        sides[divides].append(position)
    return _Product(negative, *sides)


def _small_power(graph: Graph, base: int, exponent: int) -> int:
    """The exponent, if it is small and whole and the base is no sum; else 0."""
    op, _, value = graph[exponent]
    is_sum = graph[base].op in (Op.ADD, Op.SUB)
    return int(value) if op is Op.NUMBER and value in (2, 3, 4) and not is_sum else 0


def _terms(graph: Graph, expression: int, negative: bool) -> list[tuple[int, bool]]:
    """Each term of a sum, and whether it is subtracted. Nothing, if it is no sum or too long."""
    terms: list[tuple[int, bool]] = []
    pending = [(expression, negative)] if graph[expression].op in (Op.ADD, Op.SUB) else []
    for _ in range(_MOST_PARTS):
        if not pending:
            return terms
        position, negative = pending.pop()
        op, args, _value = graph[position]
        if op in (Op.ADD, Op.SUB):
            pending += [(args[1], negative != (op is Op.SUB)), (args[0], negative)]
        else:
            terms.append((position, negative))
    return []
