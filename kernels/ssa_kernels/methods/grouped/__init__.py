"""The method for any network, however large. It is all tables, so it compiles only once."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from itertools import accumulate, chain
from typing import NamedTuple

from ssa_kernels.methods.kinetics import Generated, Kinetics, Method
from ssa_kernels.runtime.bytecode import Routine
from ssa_kernels.runtime.packing import Header, Row
from ssa_kernels.runtime.program import WorkPerEvent

_LARGEST_GROUP = 32
_NOBODY = -1

_HEADER = Header("methods/grouped/grouped.h")
_Pairing = _HEADER.enum("Pairing")
_Term, _Group, _Dependent = (_HEADER.struct(name).row for name in ("Term", "Group", "Dependent"))


class _MassAction(NamedTuple):
    coefficient: int
    pairing: int
    reactants: list[int]


def _generate(kinetics: Kinetics) -> Generated:
    assembler = kinetics.assembler
    species = range(kinetics.reacting_count)
    terms_of = _terms_by_owner(kinetics)
    terms: list[Row] = []
    groups: list[Row] = []
    first_owned = []
    for owner in [*species, _NOBODY]:
        first_owned.append(len(groups))
        size = 1 if owner == _NOBODY else _LARGEST_GROUP
        first, end = len(terms), len(terms) + len(terms_of[owner])
        groups += [
            _Group(owner=owner, first_term=start, end_term=min(start + size, end))
            for start in range(first, end, size)
        ]
        terms += terms_of[owner]

    laws = [Routine()] * len(kinetics.laws)
    partnered: list[list[Row]] = [[] for _ in species]
    general: list[list[int]] = [[] for _ in species]
    for group, row in enumerate(groups):
        for index, term in enumerate(terms[row.first_term : row.end_term], row.first_term):
            if term.pairing is _Pairing.GENERAL:
                law = kinetics.laws[term.channel]
                laws[term.channel] = assembler.routine(law)
                for variable in kinetics.dependence.species_in(law):
                    general[kinetics.slot_of[variable]].append(group)
            elif term.pairing is not _Pairing.ALONE:
                partnered[term.partner].append(_Dependent(group=group, term=index))

    first_leaf = 0
    while 3 * first_leaf + 1 < len(groups):
        first_leaf = 4 * first_leaf + 1
    influences = _HEADER.struct("Influence").table(
        first_owned=first_owned,
        first_partnered=[0, *accumulate(map(len, partnered))],
        first_general=[0, *accumulate(map(len, general))],
    )
    tables = {
        "laws": laws,
        "terms": terms,
        "groups": groups,
        "influences": influences,
        "partnered": list(chain.from_iterable(partnered)),
        "general": list(chain.from_iterable(general)),
        "first_bound_slot": assembler.allocate(len(species)),
        "first_rate_slot": assembler.allocate(len(groups)),
        "first_leaf": first_leaf,
    }
    assembler.allocate((3 - assembler.slot_count) % 4)  # aligns each node's children
    tables["first_tree_slot"] = assembler.allocate(4 * first_leaf + 1)
    return Generated("", tables, _work(kinetics, len(groups)))


def _work(kinetics: Kinetics, groups: int) -> WorkPerEvent:
    """One way down the tree, half a group's terms, and one way up for each change."""
    channels = kinetics.network.channels
    changes = sum(len(channel.changes) for channel in channels) / max(1, len(channels))
    nodes = (1 + changes) * math.log(max(1, groups), 4)
    terms = len(channels) / max(1, groups) / 2
    return WorkPerEvent(60 + 12 * (nodes + terms), 32 * (nodes + terms + changes))


def _terms_by_owner(kinetics: Kinetics) -> dict[int, list[Row]]:
    forms = [_mass_action(kinetics, channel) for channel in range(len(kinetics.laws))]
    pairs = (form.reactants for form in forms if form and len(form.reactants) == 2)
    degree = Counter(chain.from_iterable(pairs))
    terms: dict[int, list[Row]] = defaultdict(list)
    for channel, form in enumerate(forms):
        if form is None:
            terms[_NOBODY].append(_Term(channel=channel, pairing=_Pairing.GENERAL))
        else:
            reactants = sorted(form.reactants, key=lambda species: (degree[species], species))
            coefficient = kinetics.assembler.constant(form.coefficient)
            terms[reactants[0]].append(
                _Term(
                    channel=channel,
                    coefficient=coefficient,
                    pairing=form.pairing,
                    partner=reactants[-1],
                )
            )
    return terms


def _mass_action(kinetics: Kinetics, channel: int) -> _MassAction | None:
    """None for any law but a constant times one or two counts."""
    coefficient, factors, divisors = kinetics.products[kinetics.bare_laws[channel]]
    counts = [count for count in map(kinetics.products.shifted_count, factors) if count]
    if divisors or len(counts) != len(factors) or len(counts) not in (1, 2):
        return None
    variables, shifts = zip(*sorted(counts), strict=True)
    requires = kinetics.network.channels[channel].requires
    is_pair_of_one = len(variables) == 2 and variables[0] == variables[1]
    if not any(shifts) and not requires:
        pairing = _Pairing.ALONE if len(variables) == 1 else _Pairing.OTHER
    elif is_pair_of_one and shifts == (0, 1) and not requires:
        pairing = _Pairing.SELF_LESS_ONE
    elif is_pair_of_one and shifts == (0, 0) and requires == ((variables[0], 2),):
        pairing = _Pairing.SELF_IF_TWO
    else:
        return None
    return _MassAction(coefficient, pairing, [kinetics.slot_of[v] for v in variables])


GROUPED = Method("grouped", _HEADER, lambda _: True, _generate, is_memory_bound=True)
