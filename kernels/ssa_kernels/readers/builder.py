"""Assembles a network, with the checks and conventions that all formats share."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

from ssa_kernels.errors import ModelError, UnsupportedModelError
from ssa_kernels.model.expressions import Graph, Op
from ssa_kernels.model.functions import call
from ssa_kernels.model.network import (
    Channel,
    Event,
    Kind,
    Network,
    Observable,
    Variable,
    run_time_formulas,
)
from ssa_kernels.model.values import StartValues, as_whole
from ssa_kernels.readers.dialects import Dialect, Tool
from ssa_kernels.readers.limits import MAX_OPERATIONS, MAX_VARIABLES, check_limit
from ssa_kernels.readers.messages import SCALE_OPTION, Warnings
from ssa_kernels.readers.net_rates import NetRate
from ssa_kernels.readers.vanishing import vanishes

MAX_COUNT = 2**53

Side = Mapping[int, int]
"""How many molecules of each species one side of a reaction has."""


class NetworkBuilder:
    """Callers give amounts and laws in the file's units, and the network gets molecules.

    Give every variable its initial value before adding reactions or asking for `start` values.
    """

    def __init__(self, molecules_per_unit: float | None, dialect: str = "") -> None:
        self.dialect = Dialect.named(dialect)
        self.graph = Graph()
        self.variables: list[Variable] = []
        self.observables: list[Observable] = []
        self.events: list[Event] = []
        self.warnings = Warnings()
        self.start = StartValues(self.graph, self.variables)
        self._channels: list[Channel] = []
        self._rounds = molecules_per_unit is not None
        self.scale = molecules_per_unit or 1
        self._unrounded: dict[int, int] = {}
        self._unset = self.graph.number(math.nan)
        self._locked: set[int] = set()

    def declare(self, name: str, kind: Kind) -> int:
        check_limit(len(self.variables) + 1, MAX_VARIABLES, "species and parameters")
        self.variables.append(
            Variable(name, kind, self._unset, is_internal=name in self.dialect.internal)
        )
        return len(self.variables) - 1

    def set_initial(self, variable: int, value: int) -> None:
        if self._rounds and self.variables[variable].kind is Kind.SPECIES:
            self._unrounded[variable] = self.in_molecules(value)
        self._update(variable, self.stored(variable, value))

    def set_rate(self, variable: int, rate: int) -> None:
        """For a species, which must be a boundary species, it is the amount's."""
        self.variables[variable] = replace(
            self.variables[variable], rate=self.stored(variable, rate)
        )

    def stored(self, variable: int, value: int) -> int:
        """What a variable holds when the file gives it this value or amount."""
        kind = self.variables[variable].kind
        if kind is Kind.PARAMETER:
            return value
        molecules = self.in_molecules(value)
        if self._rounds and kind is Kind.SPECIES:
            return call(self.graph, "round", [molecules])
        return molecules

    def in_molecules(self, amount: int) -> int:
        if self.scale == 1:
            return amount
        return self.graph.apply(Op.MUL, self.graph.number(self.scale), amount)

    def in_units(self, molecules: int) -> int:
        if self.scale == 1:
            return molecules
        return self.graph.apply(Op.DIV, molecules, self.graph.number(self.scale))

    def lock(self, expression: int, reason: str) -> None:
        """Keep requests from changing the value of an expression."""
        pending = [expression]
        while pending:
            position = pending.pop()
            if position not in self._locked:
                self._locked.add(position)
                pending += self.start.inputs(position)
                op, _, value = self.graph[position]
                if op is Op.VARIABLE:
                    self.variables[int(value)] = replace(self.variables[int(value)], locked=reason)

    def check_size(self) -> None:
        check_limit(len(self.graph), MAX_OPERATIONS, "operations in its formulas")

    def add_reaction(
        self, name: str, law: int, reactants: Side, products: Side, reversible: bool
    ) -> None:
        """Add one channel, or two for a reversible reaction whose law is a net rate."""
        difference = NetRate(self.graph, self.variables, self.start, reactants, products).split(law)
        if (
            difference
            and reversible
            and not self.dialect.follows(
                Tool.GILLESPY2,
                "Read as an exchange in both directions: {}. GillesPy2 marks every reaction "
                "reversible, and simulates it one way, with the whole law as its propensity.",
                name,
            )
        ):
            self.warnings.add(
                "Split into a forward and a backward channel, being reversible with a law that "
                "is a difference: {}.",
                name,
            )
            self.add_channel(f"{name}.forward", difference.forward, reactants, products)
            self.add_channel(f"{name}.backward", difference.backward, products, reactants)
            return
        if difference and not reversible:
            self.warnings.add(
                "Marked irreversible, with a law that is a difference: {}. A run fails if such "
                "a law turns negative; if it is a net rate, mark the reaction reversible.",
                name,
            )
        self.add_channel(name, law, reactants, products)

    def add_channel(
        self, name: str, law: int, reactants: Side, products: Side, mass_action: bool = False
    ) -> None:
        """`mass_action` promises that the law is zero without its reactants."""
        if not mass_action:
            law = self._with_distinct_reactants(name, law, reactants)
        changes = dict(products)
        for species, count in reactants.items():
            changes[species] = changes.get(species, 0) - count
        requires = tuple(
            (species, count)
            for species, count in reactants.items()
            if not mass_action
            and self._reacts(species)
            and not vanishes(self.graph, self.variables, law, species, count)
        )
        if not all(self._vanishes_as_given(law, *need) for need in requires):
            self.warnings.add(
                "The rate law does not vanish when a reactant runs out in: {}. Such a reaction "
                "does not fire until it has its reactants.",
                name,
            )
        net = tuple(sorted(item for item in changes.items() if item[1] and self._reacts(item[0])))
        self._channels.append(Channel(name, self.in_molecules(law), net, requires))
        self.check_size()

    def finish(self, name: str) -> Network:
        self._settle_unset()
        self._start_at_time_zero()
        self.start = StartValues(self.graph, self.variables)
        for index, variable in enumerate(self.variables):
            value = self.start[variable.initial]  # finds circular definitions too
            if variable.kind is Kind.SPECIES and not math.isnan(value):
                check_count(value, f"species {variable.name!r} starts at")
            if index in self._unrounded:
                exact = self.start[self._unrounded[index]]
                if abs(value - exact) > 0.01 * abs(exact):
                    self.warnings.add(
                        "Rounding to whole molecules changes the initial amount by more than 1% "
                        "for: {}. More molecules per unit would change it less.",
                        f"{variable.name} ({exact:.4g} to {value:.0f})",
                    )
        self._warn_of_negative_laws()
        return Network(
            name,
            self.graph,
            tuple(self.variables),
            tuple(self._channels),
            tuple(self.observables),
            tuple(self.events),
            self.dialect.doubts.lines() + self.warnings.lines(),
        )

    def _update(self, variable: int, initial: int) -> None:
        self.variables[variable] = replace(self.variables[variable], initial=initial)

    def _reacts(self, variable: int) -> bool:
        return self.variables[variable].kind is Kind.SPECIES

    def _vanishes_as_given(self, law: int, species: int, below: int) -> bool:
        return vanishes(self.graph, self.variables, law, species, below, self.start)

    def _with_distinct_reactants(self, name: str, law: int, reactants: Side) -> int:
        """Turns A^2 into A(A - 1), for the tools that do so to a law that lacks it."""
        graph = self.graph
        repeated = [
            (species, count)
            for species, count in reactants.items()
            if count > 1 and self._reacts(species)
            if not self._vanishes_as_given(law, species, count)
        ]
        tool = Tool.BIOSCRAPE if name in self.dialect.mass_action else Tool.COPASI
        if self.dialect.wanted is Tool.COPASI:
            tool = Tool.COPASI
        if not repeated or not self.dialect.follows(
            tool,
            "The law is the propensity as written, although a reactant is repeated in: {}. "
            f"{tool.value} simulates k*A^2 as k*A*(A - 1).",
            name,
        ):
            return law
        for species, count in repeated:
            check_limit(len(graph) + 5 * count, MAX_OPERATIONS, "operations in its formulas")
            present = graph.variable(species)
            for taken in range(1, count):
                left = graph.apply(Op.SUB, present, graph.number(taken))
                law = graph.apply(Op.MUL, law, graph.apply(Op.MAX, left, graph.number(0)))
                law = graph.apply(Op.DIV, law, graph.apply(Op.MAX, present, graph.number(1)))
        return law

    def _warn_of_negative_laws(self) -> None:
        def count(species: int) -> float:
            return self.start[self.variables[species].initial]

        for channel in self._channels:
            rate = self.start[channel.law]
            if rate < 0 and all(count(species) >= least for species, least in channel.requires):
                self.warnings.add(
                    "The rate law is negative at the start, and a run is likely to fail: {}. "
                    "If it is a net rate, make the reaction reversible with the law forward - "
                    "backward, or write two reactions; if it should stop at 0, write "
                    "max(0, law).",
                    f"{channel.name} ({rate:.3g})",
                )

    def _settle_unset(self) -> None:
        unset = [i for i, variable in enumerate(self.variables) if variable.initial == self._unset]
        if not unset:
            return
        roots = [variable.initial for variable in self.variables]
        roots += run_time_formulas(self.variables, self._channels, self.observables, self.events)
        used = self.graph.variables_in(*roots)
        for index in unset:
            variable = self.variables[index]
            if variable.kind is Kind.SPECIES or index not in used:
                self._update(index, self.graph.number(0))
                self.warnings.add("No initial value is given, so 0 is used: {}.", variable.name)
            else:
                self.warnings.add(
                    "No value is given, so each request must set one: {}.", variable.name
                )

    def _start_at_time_zero(self) -> None:
        """Initial values may use rules, and rules may use the time."""
        at_zero: dict[int, int] = {}
        for position in self.graph.reachable(variable.initial for variable in self.variables):
            op, args, _ = self.graph[position]
            if op is Op.TIME:
                at_zero[position] = self.graph.number(0)
            elif any(arg in at_zero for arg in args):
                at_zero[position] = self.graph.rebuilt(position, (at_zero.get(a, a) for a in args))
        for index, variable in enumerate(self.variables):
            if variable.initial in at_zero:
                self._update(index, at_zero[variable.initial])


def check_count(value: float, subject: str) -> None:
    """Refuse an amount that is no number of molecules."""
    if value > MAX_COUNT:
        raise UnsupportedModelError(
            f"{subject} {value:.6g} molecules, and counts are exact only up to 2^53. Make it a "
            f"boundary species, or scale the model down with {SCALE_OPTION}"
        )
    if value < 0:
        raise ModelError(f"{subject} {value:.12g}, and an amount cannot be negative")
    if as_whole(value) is None:
        raise UnsupportedModelError(
            f"{subject} {value:.12g}, which is not a whole number of molecules. If amounts are "
            f"in another unit, say how many molecules it holds with {SCALE_OPTION}"
        )
