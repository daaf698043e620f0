"""Builds the tables of the method for large networks, for `grouped.h`."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from enum import IntEnum
from itertools import accumulate, chain
from typing import NamedTuple

from ssa_kernels.methods.kinetics import Kinetics
from ssa_kernels.methods.method import Method
from ssa_kernels.runtime.bytecode import Routine
from ssa_kernels.runtime.packing import Table, integers
from ssa_kernels.runtime.program import WorkPerEvent

_LARGEST_GROUP = 32
_NOBODY = -1


class _Pairing(IntEnum):
    """As in model.h."""

    ALONE = 0
    OTHER = 1
    SELF_LESS_ONE = 2
    SELF_IF_TWO = 3
    GENERAL = 4


class _MassAction(NamedTuple):
    coefficient: int
    pairing: _Pairing
    reactants: list[int]


class _Term(NamedTuple):
    channel: int
    coefficient: int = 0
    pairing: _Pairing = _Pairing.GENERAL
    partner: int = 0


def grouped_method(kinetics: Kinetics) -> Method:
    """Its source is the same for every model, so it compiles only once."""
    assembler = kinetics.assembler
    species = range(kinetics.reacting_count)
    terms_of = _terms_by_owner(kinetics)
    terms: list[_Term] = []
    groups: list[tuple[int, int, int]] = []
    first_owned = []
    for owner in [*species, _NOBODY]:
        first_owned.append(len(groups))
        size = 1 if owner == _NOBODY else _LARGEST_GROUP
        first, end = len(terms), len(terms) + len(terms_of[owner])
        groups += [(owner, start, min(start + size, end)) for start in range(first, end, size)]
        terms += terms_of[owner]

    laws = [Routine(0, 0, 0)] * len(kinetics.laws)
    partnered: list[list[tuple[int, int]]] = [[] for _ in species]
    general: list[list[int]] = [[] for _ in species]
    for group, (_, first, end) in enumerate(groups):
        for index, term in enumerate(terms[first:end], first):
            if term.pairing is _Pairing.GENERAL:
                law = kinetics.laws[term.channel]
                laws[term.channel] = assembler.routine(law)
                for variable in kinetics.dependence.species_in(law):
                    general[kinetics.slot_of[variable]].append(group)
            elif term.pairing is not _Pairing.ALONE:
                partnered[term.partner].append((group, index))

    first_leaf = 0
    while 3 * first_leaf + 1 < len(groups):
        first_leaf = 4 * first_leaf + 1
    firsts = (accumulate(map(len, lists), initial=0) for lists in (partnered, general))
    fields: dict[str, float | Table] = {
        "laws": integers(laws),
        "terms": integers(terms),
        "groups": integers(groups),
        "influences": integers(list(zip(first_owned, *firsts, strict=True))),
        "partnered": integers(list(chain.from_iterable(partnered))),
        "general": integers(list(chain.from_iterable(general))),
        "first_bound_slot": assembler.allocate(len(species)),
        "first_rate_slot": assembler.allocate(len(groups)),
        "first_leaf": first_leaf,
    }
    assembler.allocate((3 - assembler.slot_count) % 4)  # aligns each node's children
    fields["first_tree_slot"] = assembler.allocate(4 * first_leaf + 1)
    return Method(
        "grouped", '#include "methods/grouped/grouped.h"\n', fields, _work(kinetics, len(groups))
    )


def _work(kinetics: Kinetics, groups: int) -> WorkPerEvent:
    """One way down the tree, half a group's terms, and one way up for each change."""
    channels = kinetics.network.channels
    changes = sum(len(channel.changes) for channel in channels) / max(1, len(channels))
    nodes = (1 + changes) * math.log(max(1, groups), 4)
    terms = len(channels) / max(1, groups) / 2
    return WorkPerEvent(60 + 12 * (nodes + terms), 32 * (nodes + terms + changes))


def _terms_by_owner(kinetics: Kinetics) -> dict[int, list[_Term]]:
    forms = [_mass_action(kinetics, channel) for channel in range(len(kinetics.laws))]
    pairs = (form.reactants for form in forms if form and len(form.reactants) == 2)
    degree = Counter(chain.from_iterable(pairs))
    terms: dict[int, list[_Term]] = defaultdict(list)
    for channel, form in enumerate(forms):
        if form is None:
            terms[_NOBODY].append(_Term(channel))
        else:
            reactants = sorted(form.reactants, key=lambda species: (degree[species], species))
            coefficient = kinetics.assembler.constant(form.coefficient)
            terms[reactants[0]].append(_Term(channel, coefficient, form.pairing, reactants[-1]))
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
