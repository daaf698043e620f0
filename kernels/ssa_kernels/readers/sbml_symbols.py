"""What the names in an SBML model stand for: variables, rules and initial values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ssa_kernels.errors import ModelError, circular
from ssa_kernels.model.expressions import Op
from ssa_kernels.model.network import Kind, Observable
from ssa_kernels.readers.builder import NetworkBuilder
from ssa_kernels.readers.mathml import Formula, Translator
from ssa_kernels.readers.messages import definition_order, located
from ssa_kernels.readers.sbml_elements import Elements, rate_rule_error


class Symbols:
    """Declares a model's variables and observables to the builder, and translates its formulas.

    Rules are inlined, so their variables are not part of the state.
    """

    def __init__(self, elements: Elements, translator: Translator, builder: NetworkBuilder) -> None:
        self._file = elements
        self._builder = builder
        self._graph = builder.graph
        self._translator = translator
        self._meanings: dict[str, int] = {}
        self._variables: dict[str, int] = {}

        self._declare()
        self._define()
        self._initialize()
        self._observe()

    def translate(self, tree: Any) -> int:
        return self._translate(Formula(tree))

    def meaning(self, name: str) -> int:
        """What a name stands for in a formula."""
        if name in self._file.reactions:
            return self.law(name)
        if name not in self._meanings:
            self._meanings[name] = self._graph.variable(self.variable(name))
        return self._meanings[name]

    def variable(self, name: str) -> int:
        """A parameter without a value becomes a variable only here, once something needs it."""
        if name not in self._variables:
            if name not in self._file.values:
                raise ModelError(f"{name!r} is not defined")
            self._variables[name] = self._builder.declare(name, Kind.PARAMETER)
        return self._variables[name]

    def law(self, reaction: str) -> int:
        if reaction in self._meanings:
            return self._meanings[reaction]
        formula, local_values = self._file.kinetics(reaction)
        rates = (n for n in formula.names if n in self._file.reactions and n not in local_values)
        if any(name not in self._meanings for name in rates):
            for name in definition_order(self._law_uses()):
                self.law(name)
            return self._meanings[reaction]
        local = {}
        for name, value in local_values.items():
            variable = self._builder.declare(f"{reaction}.{name}", Kind.PARAMETER)
            if value is not None:
                self._builder.set_initial(variable, self._graph.number(value))
            local[name] = self._graph.variable(variable)
        self._meanings[reaction] = self._translator.translate(
            formula, lambda name: local[name] if name in local else self.meaning(name)
        )
        return self._meanings[reaction]

    def amount(self, name: str, value: int) -> int:
        """A species' amount when its name has this value. Other values stay as they are."""
        return self._times_size(value, self._file.divisor(name))

    def constant(self, expression: int, reason: str) -> float | None:
        """The value of an expression that no run changes; requests then cannot change it either."""
        for position in self._graph.reachable([expression]):
            op, _, index = self._graph[position]
            if op is Op.TIME:
                return None
            if op is Op.VARIABLE:
                variable = self._builder.variables[int(index)]
                if variable.kind is Kind.SPECIES or variable.name in self._file.event_targets:
                    return None
        self._builder.lock(expression, reason)
        return self._builder.start[expression]

    def _translate(self, formula: Formula) -> int:
        expression = self._translator.translate(formula, self.meaning)
        self._builder.check_size()
        return expression

    def _times_size(self, value: int, compartment: str | None) -> int:
        if compartment is None:
            return value
        return self._graph.apply(Op.MUL, value, self.meaning(compartment))

    def _declare(self) -> None:
        for name, species in self._file.species.items():
            if name not in self._file.rules:
                fixed = species.getBoundaryCondition() or species.getConstant()
                kind = Kind.BOUNDARY if fixed else Kind.SPECIES
                self._variables[name] = self._builder.declare(name, kind)
        for name, value in self._file.values.items():
            if name in self._file.sizeless:
                self._meanings[name] = self._graph.number(value or 1)
            elif name in self._file.rules or name in self._file.rates:
                continue
            elif value is not None or name in self._file.initials:
                self.variable(name)

    def _define(self) -> None:
        """Give meanings to the names that stand for formulas, each after those that it uses."""
        uses = {name: [self._file.divisor(name) or ""] for name in self._file.species}
        uses |= {
            name: formula.names for name, formula in (self._file.rules | self._file.rates).items()
        }
        for name in self._file.rates.keys() & self._file.initials.keys():
            uses[name] += self._file.initials[name].names
        # Laws matter here only if some formula uses the rate of a reaction, which is rare.
        formulas = (
            *self._file.rules.values(),
            *self._file.rates.values(),
            *self._file.initials.values(),
        )
        if any(name in self._file.reactions for formula in formulas for name in formula.names):
            uses |= self._law_uses()
        for name in definition_order(uses, self._cycle_error):
            if name in self._file.rules:
                with located(f"the assignment rule for {name!r}"):
                    self._meanings[name] = self._translate(self._file.rules[name])
            elif name in self._file.rates:
                with located(f"the rate rule for {name!r}"):
                    self._meanings[name] = self._clock(name)
            elif name in self._file.reactions:
                with located(f"reaction {name!r}"):
                    self.law(name)
            else:
                self._meanings[name] = self._species_symbol(name)

    def _cycle_error(self, names: Sequence[str]) -> ModelError:
        integrated = [name for name in names if name in self._file.rates]
        return rate_rule_error(integrated[0]) if integrated else circular(names)

    def _law_uses(self) -> dict[str, list[str]]:
        uses = {}
        for reaction in self._file.reactions:
            with located(f"reaction {reaction!r}"):
                formula, local = self._file.kinetics(reaction)
            uses[reaction] = [name for name in formula.names if name not in local]
        return uses

    def _species_symbol(self, name: str) -> int:
        amount = self._builder.in_units(self._graph.variable(self._variables[name]))
        compartment = self._file.divisor(name)
        if compartment is None:
            return amount
        return self._graph.apply(Op.DIV, amount, self.meaning(compartment))

    def _clock(self, name: str) -> int:
        """A parameter that grows at a constant rate; `_initialize` checks that it does."""
        start = self._initial(name)
        if start is None:
            raise ModelError("the variable has no initial value")
        elapsed = self._graph.apply(
            Op.MUL, self._translate(self._file.rates[name]), self._graph.time()
        )
        return self._graph.apply(Op.ADD, start, elapsed)

    def _initial(self, name: str) -> int | None:
        if name in self._file.initials:
            return self.amount(name, self._translate(self._file.initials[name]))
        if name in self._file.values:
            value = self._file.values[name]
            return None if value is None else self._graph.number(value)
        species = self._file.species[name]
        if species.isSetInitialAmount():
            return self._graph.number(species.getInitialAmount())
        if species.isSetInitialConcentration():
            concentration = self._graph.number(species.getInitialConcentration())
            return self._times_size(concentration, self._file.compartment(species))
        return None

    def _initialize(self) -> None:
        for name, variable in list(self._variables.items()):
            with located(f"the initial value of {name!r}"):
                initial = self._initial(name)
            if initial is not None:
                self._builder.set_initial(variable, initial)
        for name in self._file.rates:
            start, elapsed = self._graph[self._meanings[name]].args
            for part in (start, self._graph[elapsed].args[0]):
                if self.constant(part, f"it sets the clock {name!r}") is None:
                    raise rate_rule_error(name)

    def _observe(self) -> None:
        for name in (*self._file.species, *self._file.values):
            if name in self._file.rules or name in self._file.rates:
                value = self._meanings[name]
                if name in self._file.species:
                    value = self._builder.in_molecules(self.amount(name, value))
                self._builder.observables.append(
                    Observable(name, value, name in self._file.species)
                )
