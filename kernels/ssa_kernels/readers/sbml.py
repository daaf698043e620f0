"""SBML Levels 2 and 3: the whole model, and its reactions."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ssa_kernels.errors import ModelError, UnsupportedModelError
from ssa_kernels.model.network import Network
from ssa_kernels.model.values import as_whole
from ssa_kernels.readers.builder import MAX_COUNT, NetworkBuilder, Side
from ssa_kernels.readers.messages import located
from ssa_kernels.readers.sbml_document import load_document
from ssa_kernels.readers.sbml_elements import Elements, is_fixed
from ssa_kernels.readers.sbml_events import EventReader
from ssa_kernels.readers.sbml_symbols import declare_symbols


def read_sbml(text: str, builder: NetworkBuilder) -> Network:
    document = load_document(text, builder)
    return _SbmlReader(document.getModel(), builder).read()


class _SbmlReader:
    def __init__(self, model: Any, builder: NetworkBuilder) -> None:
        self._model = model
        self._builder = builder
        self._file = Elements(model)
        self._symbols = declare_symbols(self._file, model.getListOfFunctionDefinitions(), builder)

    def read(self) -> Network:
        if not (self._file.species or self._file.values or self._file.reactions):
            raise ModelError("the model is empty: it has no reactions, species or parameters")
        for reaction in self._model.getListOfReactions():
            with located(f"reaction {reaction.getId()!r}"):
                self._reaction(reaction)
        EventReader(self._symbols, self._builder).read(self._model.getListOfEvents())
        for number, constraint in enumerate(self._model.getListOfConstraints(), 1):
            self._builder.warnings.add(
                "Constraints are not checked during a run: {}.",
                constraint.getIdAttribute() or f"number {number}",
            )
        self._warn_of_unclear_species()
        self._warn_of_spent_triggers()
        name = self._model.getName() or self._model.getId()
        return self._builder.finish("" if name == "__main" else name)  # Antimony's for no name

    def _reaction(self, reaction: Any) -> None:
        if reaction.isSetFast() and reaction.getFast():
            raise UnsupportedModelError(
                "a fast reaction is always at equilibrium, which cannot be simulated exactly. "
                'Set fast="false", and give it rates in both directions'
            )
        self._builder.add_reaction(
            reaction.getId(),
            self._symbols.law(reaction.getId()),
            self._side(reaction.getListOfReactants()),
            self._side(reaction.getListOfProducts()),
            reversible=reaction.getReversible() or not reaction.isSetReversible(),
        )

    def _side(self, references: Iterable[Any]) -> Side:
        totals: dict[str, float] = {}
        for reference in references:
            name = reference.getSpecies()
            species = self._file.species.get(name)
            if species is None:
                raise ModelError(f"there is no species {name!r}")
            if is_fixed(species):
                totals[name] = 0  # it never changes, so any stoichiometry will do
            elif name in self._file.rules or name in self._file.rates:
                raise ModelError(
                    f"it changes {name!r}, which a rule sets. Make that a boundary species"
                )
            else:
                totals[name] = totals.get(name, 0) + self._stoichiometry(reference, species)
        side = {}
        for name, total in totals.items():
            count = as_whole(total)
            if count is None or abs(count) > MAX_COUNT:
                raise UnsupportedModelError(
                    f"the stoichiometry of {name!r} is {total:g}, and molecules react in whole "
                    "numbers. Multiply the equation through, and divide its law to match"
                )
            if name not in self._file.rules:
                side[self._symbols.variable(name)] = count
        return side

    def _stoichiometry(self, reference: Any, species: Any) -> float:
        value, factors = self._file.stoichiometry(reference)
        for formula in list(map(self._symbols.factor, factors)):
            constant = self._symbols.constant(formula, "it is part of a stoichiometry")
            if constant is None:
                raise UnsupportedModelError(
                    f"the stoichiometry of {species.getId()!r} changes during a run. Write one "
                    "reaction for each of its values"
                )
            value *= constant
        return value

    def _warn_of_unclear_species(self) -> None:
        for name, species in self._file.species.items():
            if self._model.getLevel() > 2 and not species.isSetHasOnlySubstanceUnits():
                compartment = self._file.divisor(name)
                if compartment and self._builder.start[self._symbols.meaning(compartment)] != 1:
                    self._builder.warnings.add(
                        "Without hasOnlySubstanceUnits, these stand for concentrations in "
                        "formulas: {}.",
                        name,
                    )

    def _warn_of_spent_triggers(self) -> None:
        for event in self._builder.events:
            if event.initial_value and self._builder.start[event.trigger] == 1:
                self._builder.warnings.add(
                    "The trigger already holds at the start, where the event does not fire: {}. "
                    'For it to fire there, set initialValue="false" (t0=false in Antimony).',
                    event.name,
                )
