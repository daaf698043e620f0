"""An SBML model's elements, sorted by what they do and found by their ids."""

from __future__ import annotations

import math
from collections import Counter
from functools import cached_property
from typing import Any

from ssa_kernels.errors import ModelError, UnsupportedModelError, listing
from ssa_kernels.readers.mathml import PRIME, Formula
from ssa_kernels.readers.messages import located

_IMPLICIT_COMPARTMENT = 410  # in the Systems Biology Ontology


class Elements:
    def __init__(self, model: Any) -> None:
        self.species: dict[str, Any] = {}
        self.reactions: dict[str, Any] = {}
        self.values: dict[str, float | None] = {}
        """Of parameters, compartments and named stoichiometries, as their attributes give them."""
        self._collect(model)
        self._model = model

        self.event_assignments = [
            assignment
            for event in model.getListOfEvents()
            for assignment in event.getListOfEventAssignments()
        ]
        self.event_targets = {assignment.getVariable() for assignment in self.event_assignments}
        self.parameters = {parameter.getId() for parameter in model.getListOfParameters()}
        self.rules: dict[str, Formula] = {}
        self.rates: dict[str, Formula] = {}
        self.initials: dict[str, Formula] = {}
        self._collect_formulas(model)

        compartments = list(model.getListOfCompartments())
        self.sizeless = {each.getId() for each in compartments if self._is_sizeless(each)}
        self._only_compartment = compartments[0].getId() if len(compartments) == 1 else ""

    def divisor(self, name: str) -> str | None:
        """The compartment by whose size an amount is divided, if the name is a concentration."""
        species = self.species.get(name)
        if species is None or species.getHasOnlySubstanceUnits():
            return None
        return self.compartment(species)

    def compartment(self, species: Any) -> str | None:
        name: str = species.getCompartment() or self._only_compartment
        if name and name not in self.values:
            raise ModelError(f"species {species.getId()!r} is in {name!r}, which is not defined")
        return name if name and name not in self.sizeless else None

    def kinetics(self, reaction: str) -> tuple[Formula, dict[str, float | None]]:
        law = self.reactions[reaction].getKineticLaw()
        if law is None or not law.isSetMath():
            raise ModelError("it has no rate law; give it one")
        parameters = map(law.getParameter, range(law.getNumParameters()))
        return Formula(law.getMath()), {element.getId(): _value(element) for element in parameters}

    def stoichiometry(self, reference: Any) -> tuple[float, list[Formula | str]]:
        """A number, and the formulas and names that multiply it."""
        factors: list[Formula | str] = []
        value = 1.0
        if reference.isSetStoichiometryMath() and reference.getStoichiometryMath().isSetMath():
            factors.append(Formula(reference.getStoichiometryMath().getMath()))
        elif reference.isSetId():
            factors.append(reference.getId())
        else:
            value = _stoichiometry_attribute(reference)
        species = self.species[reference.getSpecies()]
        if factor := species.getConversionFactor() or self._model.getConversionFactor():
            factors.append(factor)
        return value, factors

    @cached_property
    def references(self) -> dict[str, list[tuple[str, int, Any]]]:
        """For each species that reactions change: the reaction, the sign, and the reference."""
        found: dict[str, list[tuple[str, int, Any]]] = {}
        for name, reaction in self.reactions.items():
            sides = {-1: reaction.getListOfReactants(), 1: reaction.getListOfProducts()}
            for sign, side in sides.items():
                for reference in side:
                    species = self.species.get(reference.getSpecies())
                    if species is not None and not is_fixed(species):
                        found.setdefault(species.getId(), []).append((name, sign, reference))
        return found

    def _collect(self, model: Any) -> None:
        species = [(element.getId(), element) for element in model.getListOfSpecies()]
        reactions = [(element.getId(), element) for element in model.getListOfReactions()]
        values = [(element.getId(), _value(element)) for element in model.getListOfParameters()]
        values += [
            (element.getId(), element.getSize() if element.isSetSize() else 1.0)
            for element in model.getListOfCompartments()
        ]
        values += [
            (reference.getId(), _stoichiometry_attribute(reference))
            for _, reaction in reactions
            for side in (reaction.getListOfReactants(), reaction.getListOfProducts())
            for reference in side
            if reference.isSetId()
        ]
        counts = Counter(name for name, _ in (*species, *reactions, *values))
        if "" in counts:
            raise ModelError("a species, parameter, compartment or reaction has no id")
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise ModelError(f"these ids are used more than once: {listing(repeated)}")
        self.species, self.reactions, self.values = dict(species), dict(reactions), dict(values)

    def _collect_formulas(self, model: Any) -> None:
        for rule in model.getListOfRules():
            if not rule.isSetMath():
                continue
            name, formula = rule.getVariable(), Formula(rule.getMath())
            if rule.isAlgebraic():
                names = list(dict.fromkeys(each.removesuffix(PRIME) for each in formula.names))
                raise UnsupportedModelError(
                    f"the algebraic rule on {listing(names)} cannot be simulated. Solve "
                    "it for one variable, and write that as an assignment rule"
                )
            with located(f"the {'rate' if rule.isRate() else 'assignment'} rule for {name!r}"):
                self._check_target(name, name in self.rules or name in self.rates)
                if name in self.event_targets and not rule.isRate():
                    raise ModelError("an event assigns the same variable; remove one of the two")
            (self.rates if rule.isRate() else self.rules)[name] = formula
        for assignment in model.getListOfInitialAssignments():
            name = assignment.getSymbol()
            if assignment.isSetMath():
                with located(f"the initial assignment to {name!r}"):
                    self._check_target(name, name in self.initials)
                self.initials[name] = Formula(assignment.getMath())

    def _check_target(self, name: str, taken: bool) -> None:
        if name not in self.species and name not in self.values:
            raise ModelError("there is no such species, parameter or compartment")
        if taken:
            raise ModelError("there is more than one")

    def _is_sizeless(self, compartment: Any) -> bool:
        """A point, or the unit volume that Antimony adds for species that are in no compartment."""
        name = compartment.getId()
        changed = any(
            name in targets
            for targets in (self.rules, self.rates, self.initials, self.event_targets)
        )
        implicit = compartment.getSBOTerm() == _IMPLICIT_COMPARTMENT and self.values[name] == 1
        return not changed and (implicit or compartment.getSpatialDimensionsAsDouble() == 0)


def is_fixed(species: Any) -> bool:
    """Whether reactions leave it as it is."""
    return bool(species.getBoundaryCondition() or species.getConstant())


def _value(parameter: Any) -> float | None:
    value: float = parameter.getValue()
    return value if parameter.isSetValue() and not math.isnan(value) else None


def _stoichiometry_attribute(reference: Any) -> float:
    """Level 3 has no default, but files leave it out and mean 1."""
    value: float = reference.getStoichiometry()
    return 1.0 if math.isnan(value) else value / reference.getDenominator()
