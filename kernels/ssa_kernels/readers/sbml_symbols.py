"""What the names in an SBML model stand for: variables, rules and initial values."""

from __future__ import annotations

from collections.abc import Iterable, Set
from typing import Any

from ssa_kernels.errors import ModelError, UnsupportedModelError
from ssa_kernels.model.dependence import Dependence
from ssa_kernels.model.expressions import DRAWS, Op
from ssa_kernels.model.functions import call
from ssa_kernels.model.network import Kind, Observable
from ssa_kernels.readers.builder import NetworkBuilder
from ssa_kernels.readers.mathml import PRIME, Formula, Translator
from ssa_kernels.readers.messages import definition_order, located
from ssa_kernels.readers.sbml_elements import Elements, is_fixed


def declare_symbols(elements: Elements, functions: Any, builder: NetworkBuilder) -> Symbols:
    """A first reading, with every rate rule integrated, tells which of them are mere clocks."""
    candidates = (elements.rates.keys() & elements.parameters) - elements.event_targets
    clocks: set[str] = set()
    if candidates:
        trial = Symbols(elements, functions, NetworkBuilder(None), clocks)
        clocks = set(filter(trial.is_clock, candidates))
    return Symbols(elements, functions, builder, clocks)


class Symbols:
    """Declares a model's variables and observables to the builder, and translates its formulas.

    Assignment rules and clocks are inlined, so their variables are not part of the state.
    """

    def __init__(
        self, elements: Elements, functions: Any, builder: NetworkBuilder, clocks: Set[str]
    ) -> None:
        self._file = elements
        self._builder = builder
        self._graph = builder.graph
        self._translator = Translator(builder.graph, functions)
        self._clocks = {name: rate for name, rate in elements.rates.items() if name in clocks}
        self._meanings: dict[str, int] = {}
        self._variables: dict[str, int] = {}
        self._concentrations = {
            name for name in elements.rates if elements.divisor(name) in elements.rules
        }
        """Species whose variable is not the amount, as a rule gives the size but not its rate."""
        self._changing: set[int] = set()

        self._declare()
        self._define_all()
        self._initialize()
        self._changing |= self._drawn_variables() | {
            index
            for name, index in self._variables.items()
            if name in elements.event_targets
            or name in elements.rates
            or builder.variables[index].kind is Kind.SPECIES
        }
        self._dependence = Dependence(self._graph, self._changing)
        self._observe()

    def translate(self, tree: Any, *, may_draw: bool = False) -> int:
        return self._translate(Formula(tree), may_draw=may_draw)

    def meaning(self, name: str) -> int:
        """What a name stands for in a formula."""
        if name in self._file.reactions:
            return self.law(name)
        if name not in self._meanings and name.endswith(PRIME):
            self._define(self._with_needs({name: self._rate_uses(name.removesuffix(PRIME))}))
        if name not in self._meanings:
            self._meanings[name] = self._graph.variable(self.variable(name))
        return self._meanings[name]

    def variable(self, name: str) -> int:
        """A parameter without a value becomes a variable only here, once something needs it."""
        if name not in self._variables:
            if name not in self._file.values:
                raise ModelError(f"{name!r} is not defined")
            self._variables[name] = self._builder.declare(name, Kind.PARAMETER)
            if name in self._file.event_targets:
                self._changing.add(self._variables[name])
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
            if name + PRIME in formula.names:
                local[name + PRIME] = self._graph.number(0)
        self._meanings[reaction] = self._translator.translate(
            formula, lambda name: local[name] if name in local else self.meaning(name)
        )
        return self._meanings[reaction]

    def divisor(self, name: str) -> str | None:
        """The compartment by whose size a name's variable is divided in formulas, if any."""
        return None if name in self._concentrations else self._file.divisor(name)

    def amount(self, name: str, value: int) -> int:
        """What a name's variable holds, in the file's units, when the name has this value."""
        return self._times_size(value, self.divisor(name))

    def factor(self, factor: Formula | str) -> int:
        return self.meaning(factor) if isinstance(factor, str) else self._translate(factor)

    def is_constant(self, expression: int) -> bool:
        """Whether it is the same at all times, and in all trajectories with the same start."""
        return self._dependence.is_constant(expression)

    def constant(self, expression: int, reason: str) -> float | None:
        """The value of an expression that no run changes; requests then cannot change it either."""
        if not self.is_constant(expression):
            return None
        self._builder.lock(expression, reason)
        return self._builder.start[expression]

    def is_clock(self, name: str) -> bool:
        """Whether a parameter with a rate rule has a constant start and pace."""
        variable = self._builder.variables[self._variables[name]]
        has_start = name in self._file.initials or self._file.values[name] is not None
        assert variable.rate is not None
        return has_start and self.is_constant(variable.initial) and self.is_constant(variable.rate)

    def _drawn_variables(self) -> set[int]:
        """Those whose initial value is random, also by way of others."""
        graph = self._graph
        drawn = [position for position, node in enumerate(graph.nodes) if node.op in DRAWS]
        users: dict[int, list[int]] = {}
        for position in range(len(graph) if drawn else 0):
            for used in self._builder.start.inputs(position):
                users.setdefault(used, []).append(position)
        for position in drawn:
            drawn += users.pop(position, [])
        found = set(drawn)
        return {i for i, each in enumerate(self._builder.variables) if each.initial in found}

    def _translate(self, formula: Formula, *, may_draw: bool = False) -> int:
        expression = self._translator.translate(formula, self.meaning, may_draw=may_draw)
        self._builder.check_size()
        return expression

    def _times_size(self, value: int, compartment: str | None) -> int:
        if compartment is None:
            return value
        return self._graph.apply(Op.MUL, value, self.meaning(compartment))

    def _declare(self) -> None:
        file = self._file
        continuous = self._continuous_species()
        for name, species in file.species.items():
            if name in self._concentrations:
                variable = self._builder.declare(f"{name}.concentration", Kind.PARAMETER)
                self._variables[name] = variable
            elif name not in file.rules:
                kind = Kind.BOUNDARY if is_fixed(species) or name in continuous else Kind.SPECIES
                self._variables[name] = self._builder.declare(name, kind)
        for name, value in file.values.items():
            if name in file.sizeless:
                self._meanings[name] = self._graph.number(value or 1)
            elif name in file.rules or name in self._clocks:
                continue
            elif value is not None or name in file.initials or name in file.rates:
                self.variable(name)

    def _continuous_species(self) -> Set[str]:
        """Those that are no counts of molecules, although they are not marked as fixed."""
        file = self._file
        if not file.reactions:
            return file.species.keys()
        assigned = [
            (assignment.getVariable(), Formula(assignment.getMath()))
            for assignment in file.event_assignments
            if assignment.isSetMath()
        ]
        return file.rates.keys() | {
            name
            for name, formula in (*file.initials.items(), *assigned)
            if self._translator.is_random(formula) and name not in file.references
        }

    def _define_all(self) -> None:
        file = self._file
        uses = {name: [self.divisor(name) or ""] for name in file.species}
        uses |= {name: formula.names for name, formula in (file.rules | self._clocks).items()}
        for name in self._clocks.keys() & file.initials.keys():
            uses[name] += file.initials[name].names
        # Laws matter here only if some formula uses the rate of a reaction, which is rare.
        formulas = (*file.rules.values(), *file.rates.values(), *file.initials.values())
        if any(name in file.reactions for formula in formulas for name in formula.names):
            uses |= self._law_uses()
        self._define(self._with_needs(uses))

    def _with_needs(self, uses: dict[str, list[str]]) -> dict[str, list[str]]:
        """Adds the rates, of variables and of reactions, that have no meaning yet."""
        pending = [name for used in uses.values() for name in used]
        for name in pending:
            if name in uses or name in self._meanings:
                continue
            if name.endswith(PRIME):
                uses[name] = self._rate_uses(name.removesuffix(PRIME))
            elif name in self._file.reactions:
                uses |= self._law_uses([name])
            pending += uses.get(name, [])
        return uses

    def _define(self, uses: dict[str, list[str]]) -> None:
        """Give meanings to the names that stand for formulas, each after those that it uses."""
        for name in definition_order(uses):
            if name in self._file.rules:
                with located(f"the assignment rule for {name!r}"):
                    self._meanings[name] = self._translate(self._file.rules[name])
            elif name in self._clocks:
                with located(f"the rate rule for {name!r}"):
                    self._meanings[name] = self._clock(name)
            elif name in self._file.reactions:
                with located(f"reaction {name!r}"):
                    self.law(name)
            elif name.endswith(PRIME):
                self._meanings[name] = self._rate_of(name.removesuffix(PRIME))
            else:
                self._meanings[name] = self._species_symbol(name)

    def _law_uses(self, reactions: Iterable[str] = ()) -> dict[str, list[str]]:
        uses = {}
        for reaction in reactions or self._file.reactions:
            with located(f"reaction {reaction!r}"):
                formula, local = self._file.kinetics(reaction)
            uses[reaction] = [n for n in formula.names if n.removesuffix(PRIME) not in local]
        return uses

    def _rate_uses(self, name: str) -> list[str]:
        if name in self._file.rates:
            return self._file.rates[name].names
        compartment = self._file.divisor(name)
        uses = [name, compartment, compartment + PRIME] if compartment else []
        for reaction, _, reference in self._file.references.get(name, []):
            uses.append(reaction)
            for factor in self._file.stoichiometry(reference)[1]:
                uses += [factor] if isinstance(factor, str) else factor.names
        return uses

    def _rate_of(self, name: str) -> int:
        """For a species that reactions change, it is the expected rate in the present state."""
        file, graph = self._file, self._graph
        if name in file.rates:
            with located(f"the rate rule for {name!r}"):
                return self._translate(file.rates[name])
        if name in file.rules or name in file.reactions:
            raise UnsupportedModelError(
                f"rateOf() needs the rate of {name!r}, which is a formula. Write out its derivative"
            )
        if name not in file.species and name not in file.values:
            raise ModelError(f"{name!r} is not defined")
        terms = []
        for reaction, sign, reference in file.references.get(name, []):
            value, factors = file.stoichiometry(reference)
            parts = [graph.number(sign * value), *map(self.factor, factors), self.law(reaction)]
            terms.append(call(graph, "times", parts))
        rate = call(graph, "plus", terms)
        if compartment := file.divisor(name):
            if compartment in file.rates:
                rate = graph.apply(Op.SUB, rate, self._dilution(name, compartment))
            rate = graph.apply(Op.DIV, rate, self.meaning(compartment))
        return rate

    def _dilution(self, name: str, compartment: str) -> int:
        """How fast an amount must grow to keep its concentration."""
        return self._graph.apply(Op.MUL, self.meaning(name), self.meaning(compartment + PRIME))

    def _species_symbol(self, name: str) -> int:
        if name in self._concentrations:
            return self._graph.variable(self._variables[name])
        amount = self._builder.in_units(self._graph.variable(self._variables[name]))
        compartment = self._file.divisor(name)
        if compartment is None:
            return amount
        return self._graph.apply(Op.DIV, amount, self.meaning(compartment))

    def _clock(self, name: str) -> int:
        start = self._initial(name)
        assert start is not None
        elapsed = self._graph.apply(
            Op.MUL, self._translate(self._file.rates[name]), self._graph.time()
        )
        return self._graph.apply(Op.ADD, start, elapsed)

    def _initial(self, name: str) -> int | None:
        if name in self._file.initials:
            return self.amount(name, self._translate(self._file.initials[name], may_draw=True))
        if name in self._file.values:
            value = self._file.values[name]
            return None if value is None else self._graph.number(value)
        species = self._file.species[name]
        is_amount = name not in self._concentrations
        if species.isSetInitialAmount():
            amount = self._graph.number(species.getInitialAmount())
            if is_amount:
                return amount
            return self._graph.apply(Op.DIV, amount, self.meaning(str(self._file.divisor(name))))
        if species.isSetInitialConcentration():
            concentration = self._graph.number(species.getInitialConcentration())
            compartment = self._file.compartment(species) if is_amount else None
            return self._times_size(concentration, compartment)
        return None

    def _initialize(self) -> None:
        for name, variable in list(self._variables.items()):
            with located(f"the initial value of {name!r}"):
                initial = self._initial(name)
            if initial is not None:
                self._builder.set_initial(variable, initial)
        for name in self._file.rates:
            if name in self._clocks:
                start, elapsed = self._graph[self._meanings[name]].args
                for part in (start, self._graph[elapsed].args[0]):
                    self._builder.lock(part, f"it sets the clock {name!r}")
                continue
            rate = self.amount(name, self.meaning(name + PRIME))
            compartment = self.divisor(name)
            if compartment and compartment in self._file.rates:
                rate = self._graph.apply(Op.ADD, rate, self._dilution(name, compartment))
            self._builder.set_rate(self._variables[name], rate)

    def _observe(self) -> None:
        for name in (*self._file.species, *self._file.values):
            if name in self._file.rules or name in self._clocks or name in self._concentrations:
                value = self._meanings[name]
                if name in self._file.species:
                    amount = self._times_size(value, self._file.divisor(name))
                    value = self._builder.in_molecules(amount)
                self._builder.observables.append(
                    Observable(name, value, name in self._file.species)
                )
