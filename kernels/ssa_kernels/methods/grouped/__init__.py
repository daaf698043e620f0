"""The method for any network, however large. It is all tables, so two kernels serve them all."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate, chain

from ssa_kernels.methods.kinetics import Generated, Kinetics, Method
from ssa_kernels.methods.mass_action import Term, by_owner
from ssa_kernels.runtime.bytecode import Assembler, Routine
from ssa_kernels.runtime.packing import Header, Row
from ssa_kernels.runtime.program import WorkPerEvent

_HEADER = Header("methods/grouped/grouped.h")
_FAN, _ROW_BITS = map(_HEADER.constant, ["FAN", "ROW_BITS"])
_Form = _HEADER.enum("Form")
_Derived, _Coefficient, _Dependent = (
    _HEADER.struct(name).row for name in ("Derived", "Coefficient", "Dependent")
)
_LINE_SLOTS = 8
"""A GPU fetches 64 bytes at a time."""
_MOST_LINES_APART = 4
"""Where a group's rows fill more, a warp does better to interleave its trajectories' slots, so that
threads which pick the same group share the loads."""
_CACHED_SLOTS = 128
"""About one thread's share of the caches, on an H100 as on an Orin."""


def _generate(kinetics: Kinetics) -> Generated:
    assembler, graph, species = kinetics.assembler, kinetics.graph, kinetics.reacting_count
    products = [_product(kinetics, channel) for channel in range(len(kinetics.laws))]
    derived = list(dict.fromkeys(f for _, fs in products for f in fs if isinstance(f, _Derived)))
    row_of = {each: row for row, each in enumerate(derived, species)}
    one = species + len(derived)
    coefficients = {assembler.constant(graph.number(n)): (one + i, 0) for i, n in enumerate((1, 0))}
    unsorted = []
    for channel, (coefficient, factors) in enumerate(products):
        owner, partner, *_ = *(row_of.get(factor, factor) for factor in factors), one, one
        unsorted.append(Term(owner, partner, channel, assembler.constant(coefficient)))
    terms = []
    for term in by_owner(unsorted, one):  # in this order, a group's coefficients lie together
        row, _ = coefficients.setdefault(term.constant, (one + len(coefficients), term.channel))
        terms.append(term._replace(constant=row))
    terms += [Term(one, one, 0, one + 1)] * (-len(terms) % _FAN)

    laws = [Routine()] * len(kinetics.laws)
    readers: list[list[int]] = [[] for _ in range(species)]
    for index, (form, source) in enumerate(derived):
        read = [source]
        if form is _Form.GENERAL:
            laws[source] = assembler.routine(kinetics.laws[source])
            read = [
                kinetics.slot_of[s] for s in kinetics.dependence.species_in(kinetics.laws[source])
            ]
        for slot in read:
            readers[slot].append(index)

    groups, first_leaf = len(terms) // _FAN, 1
    while (_FAN - 1) * first_leaf + 1 < groups:
        first_leaf = _FAN * first_leaf + 1
    nodes = (first_leaf + max(1, groups) - 2) // _FAN + 1
    dependents = _dependents(terms, one)
    tables = {
        "laws": laws,
        "terms": [t.owner | t.partner << _ROW_BITS | t.constant << 2 * _ROW_BITS for t in terms],
        "channels": [term.channel for term in terms],
        "derived": derived,
        "coefficients": [_Coefficient(key, channel) for key, (_, channel) in coefficients.items()],
        "first_dependent": [0, *accumulate(map(len, dependents))],
        "dependents": list(chain.from_iterable(dependents)),
        "first_reader": [0, *accumulate(map(len, readers))],
        "readers": list(chain.from_iterable(readers)),
        "species": species,
        "groups": groups,
        "nodes": nodes,
        "first_leaf": first_leaf,
        "first_row_slot": _allocate_lines(assembler, one + len(coefficients)),
        "first_node_slot": _allocate_lines(assembler, _FAN * nodes),
        "steps_read_slots": bool(kinetics.watches)
        or any(each.form is _Form.GENERAL for each in derived),
    }
    source = layout(interleaved=_lines_per_group(terms) > _MOST_LINES_APART)
    work = _work(kinetics, groups, one + len(coefficients) + _FAN * nodes)
    return Generated(source, tables, work)


def layout(*, interleaved: bool) -> str:
    return f"constexpr bool INTERLEAVES_SLOTS = {str(interleaved).lower()};\n"


def _allocate_lines(assembler: Assembler, slots: int) -> int:
    assembler.allocate(-assembler.slot_count % _LINE_SLOTS)
    return assembler.allocate(slots)


def _lines_per_group(terms: Sequence[Term]) -> float:
    """On average, how many lines of memory hold the rows of a group."""
    lines = {
        (place // _FAN, row // _LINE_SLOTS)
        for place, term in enumerate(terms)
        for row in (term.owner, term.partner, term.constant)
    }
    return _FAN * len(lines) / max(1, len(terms))


def _dependents(terms: Sequence[Term], one: int) -> list[list[Row]]:
    guards: list[dict[int, int]] = [{} for _ in range(one + 1)]
    for place, term in enumerate(terms):
        for row, other in ((term.owner, term.partner), (term.partner, term.owner)):
            if guards[row].setdefault(place // _FAN, other) != other:
                guards[row][place // _FAN] = one
    return [list(map(_Dependent._make, each.items())) for each in guards[:one]]


def _work(kinetics: Kinetics, groups: int, slots: int) -> WorkPerEvent:
    """One way down the tree, one group's terms, and the changes. Cached bytes do not count."""
    channels = kinetics.network.channels
    changes = sum(len(channel.changes) for channel in channels) / max(1, len(channels))
    levels = max(1, math.ceil(math.log(max(1, groups), _FAN)))
    moved = 32 * (levels + _FAN + 2 * changes) * max(0, 1 - _CACHED_SLOTS / slots)
    return WorkPerEvent(160 + 35 * levels + 20 * changes, moved)


def _product(kinetics: Kinetics, channel: int) -> tuple[int, list[int | Row]]:
    """A law as its coefficient and at most two factors, each a species' slot or a derived value."""
    coefficient, factors, divisors = kinetics.products[kinetics.bare_laws[channel]]
    counts = sorted(count for count in map(kinetics.products.shifted_count, factors) if count)
    requires = kinetics.network.channels[channel].requires
    if not divisors and len(counts) == len(factors) <= 2:
        slots = [kinetics.slot_of[variable] for variable, _ in counts]
        shifts = [shift for _, shift in counts]
        if not any(shifts) and not requires:
            return coefficient, [*slots]
        if len(slots) == 2 and slots[0] == slots[1]:
            if shifts == [0, 1] and not requires:
                return coefficient, [slots[0], _Derived(_Form.LESS_ONE, slots[0])]
            if shifts == [0, 0] and requires == ((counts[0][0], 2),):
                return coefficient, [slots[0], _Derived(_Form.IF_TWO, slots[0])]
    return kinetics.graph.number(1), [_Derived(_Form.GENERAL, channel)]


GROUPED = Method("grouped", _HEADER, lambda _: True, _generate, spreads=True)
