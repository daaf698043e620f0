"""The annotations in which bioscrape keeps delays, Hill laws and when a rule applies."""

from __future__ import annotations

import math
import re
from collections import Counter
from typing import Any

from ssa_kernels.errors import ModelError, UnsupportedModelError
from ssa_kernels.model.expressions import Graph
from ssa_kernels.model.values import StartValues
from ssa_kernels.readers.builder import NetworkBuilder
from ssa_kernels.readers.mathml import Formula, Translator
from ssa_kernels.readers.messages import located
from ssa_kernels.readers.sbml_trees import filled

# Each type's formula, whose names are the annotation's keys.
_DELAYS = {"none": "0", "fixed": "delay", "gamma": "gamma(k, theta)"}
_DELAYS["gaussian"] = "max(0, normal(mean, std))"  # bioscrape does not wait for a negative one
_HILL_LAWS = {
    "hillpositive": "k*(s1/K)^n/(1 + (s1/K)^n)",
    "hillnegative": "k/(1 + (s1/K)^n)",
    "proportionalhillpositive": "k*d*(s1/K)^n/(1 + (s1/K)^n)",
    "proportionalhillnegative": "k*d/(1 + (s1/K)^n)",
}
_KEY = re.compile(r"\b[A-Za-z]\w*\b(?!\()")
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")

_Fields = dict[str, str]


def rewrite_annotations(model: Any, builder: NetworkBuilder) -> None:
    rewriter = _Rewriter(model, builder)
    for reaction in model.getListOfReactions():
        with located(f"bioscrape's annotation of reaction {reaction.getId()!r}"):
            notes = _notes(reaction, "PropensityType", "DelayType")
            law = reaction.getKineticLaw()
            if law is not None and "PropensityType" in notes:
                rewriter.propensity(reaction, notes["PropensityType"])
            if law is not None and "DelayType" in notes:
                rewriter.delay(reaction, notes["DelayType"])
    for index in reversed(range(model.getNumRules())):
        with located(f"bioscrape's annotation of the rule for {model.getRule(index).getId()!r}"):
            fields = _notes(model.getRule(index), "BioscrapeRule").get("BioscrapeRule", {})
            rewriter.rule(index, fields.get("rule_frequency", "repeated"))


def _notes(element: Any, *known: str) -> dict[str, _Fields]:
    """Each is an element whose text is like `type=fixed products=A,B`."""
    notes = {}
    for block in _children(element.getAnnotation()):
        for note in _children(block) if block.getName() == "BioscrapeAnnotation" else ():
            if note.isText():
                continue
            if note.getName() not in known:
                raise _unsupported(f"<{note.getName()[:40]}>")
            words = "".join(part.getCharacters() for part in _children(note)).split()
            notes[note.getName()] = dict(word.partition("=")[::2] for word in words)
    return notes


def _children(node: Any) -> list[Any]:
    return [] if node is None else list(map(node.getChild, range(node.getNumChildren())))


def _unsupported(what: str) -> UnsupportedModelError:
    return UnsupportedModelError(
        f"{what} is not supported. Write what it means in standard SBML, and remove the annotation"
    )


def _values(template: str, fields: _Fields) -> dict[str, str | float]:
    values: dict[str, str | float] = {}
    for key in _KEY.findall(template):
        if not fields.get(key):
            raise ModelError(f"it gives no {key}")
        values[key] = float(fields[key]) if _NUMBER.fullmatch(fields[key]) else fields[key]
    return values


def _are_equal(first: Any, second: Any) -> bool:
    """Whether two formulas agree where each name has a value of its own."""
    graph = Graph()
    values: dict[str, int] = {}

    def resolve(name: str) -> int:
        return values.setdefault(name, graph.number(math.log(3 + len(values))))

    try:
        a, b = (Translator(graph, ()).translate(Formula(tree), resolve) for tree in (first, second))
    except ModelError:
        return False
    evaluated = StartValues(graph, ())
    return math.isclose(evaluated[a], evaluated[b])


class _Rewriter:
    def __init__(self, model: Any, builder: NetworkBuilder) -> None:
        self._model = model
        self._builder = builder
        self._species = {each.getId(): each for each in model.getListOfSpecies()}
        others = (
            *model.getListOfParameters(),
            *model.getListOfCompartments(),
            *model.getListOfReactions(),
            *model.getListOfEvents(),
        )
        self._ids = {*self._species, *(each.getId() for each in others)}

    def propensity(self, reaction: Any, fields: _Fields) -> None:
        """bioscrape simulates the annotation, and writes Hill laws that differ from it."""
        kind, law = fields.get("type", ""), reaction.getKineticLaw()
        if kind == "massaction":
            self._builder.dialect.mass_action.add(reaction.getId())
        elif kind in _HILL_LAWS:
            meant = filled(_HILL_LAWS[kind], **_values(_HILL_LAWS[kind], fields))
            if not (law.isSetMath() and _are_equal(law.getMath(), meant)):
                law.setMath(meant)
                self._builder.warnings.add(
                    "The Hill law in bioscrape's annotation is used, as in bioscrape, in place of "
                    "a written law that differs from it: {}.",
                    reaction.getId(),
                )
        elif kind != "general":
            raise _unsupported(f"the propensity type {kind[:40]!r}")

    def delay(self, reaction: Any, fields: _Fields) -> None:
        """The reaction makes a token, which one event clears while another starts to wait."""
        kind = fields.get("type", "").lower()
        if kind not in _DELAYS:
            raise _unsupported(f"the delay type {kind[:40]!r}")
        changes = Counter(fields.get("products", "").split(","))
        changes.subtract(fields.get("reactants", "").split(","))
        del changes[""]
        if not changes:
            return
        token = self._model.createSpecies()
        token.setId(self._new_id(f"{reaction.getId()}_fired"))
        token.setInitialAmount(0)
        token.setHasOnlySubstanceUnits(True)
        self._builder.dialect.internal.add(token.getId())
        reaction.createProduct().setSpecies(token.getId())

        trigger = filled("token > 0", token=token.getId())
        _assign(self._event(f"{reaction.getId()}_started", trigger), token.getId(), filled("0"))
        arrival = self._event(f"{reaction.getId()}_delayed", trigger)
        values = _values(_DELAYS[kind], fields)
        values = {key: self._global(reaction, value) for key, value in values.items()}
        arrival.createDelay().setMath(filled(_DELAYS[kind], **values))
        for name, change in changes.items():
            if name not in self._species:
                raise ModelError(f"there is no species {name[:80]!r}")
            species = self._species[name]
            if not (species.getBoundaryCondition() or species.getConstant()):
                _assign(arrival, name, self._changed(species, change))

    def rule(self, index: int, frequency: str) -> None:
        rule = self._model.getRule(index)
        if frequency in ("repeat", "repeated") or (frequency == "dt" and rule.isRate()):
            return
        if not rule.isAssignment() or not (frequency == "start" or _NUMBER.fullmatch(frequency)):
            raise _unsupported(f"rule_frequency={frequency[:40]}")
        if frequency == "start" or float(frequency) == 0:
            assignment = self._model.createInitialAssignment()
            assignment.setSymbol(rule.getVariable())
            assignment.setMath(rule.getMath())
        else:
            trigger = filled("time >= moment", moment=float(frequency))
            event = self._event(f"set_{rule.getVariable()}", trigger)
            _assign(event, rule.getVariable(), rule.getMath())
        self._model.removeRule(index)

    def _changed(self, species: Any, molecules: int) -> Any:
        amount = molecules / self._builder.scale
        if species.getHasOnlySubstanceUnits() or not species.isSetCompartment():
            return filled("x + amount", x=species.getId(), amount=amount)
        return filled(
            "x + amount/size", x=species.getId(), amount=amount, size=species.getCompartment()
        )

    def _global(self, reaction: Any, value: str | float) -> str | float:
        """An event cannot see a reaction's own parameter, so the model gets a copy."""
        law = reaction.getKineticLaw()
        local = law.getParameter(value) if isinstance(value, str) else None
        if local is None:
            return value
        name = self._new_id(f"{reaction.getId()}_{value}")
        parameter = self._model.createParameter()
        parameter.setId(name)
        parameter.setValue(local.getValue())
        return name

    def _event(self, name: str, trigger: Any) -> Any:
        event = self._model.createEvent()
        event.setId(self._new_id(name))
        event.setUseValuesFromTriggerTime(False)
        event.createTrigger().setMath(trigger)
        return event

    def _new_id(self, name: str) -> str:
        while name in self._ids:
            name += "_"
        self._ids.add(name)
        return name


def _assign(event: Any, target: str, value: Any) -> None:
    assignment = event.createEventAssignment()
    assignment.setVariable(target)
    assignment.setMath(value)
