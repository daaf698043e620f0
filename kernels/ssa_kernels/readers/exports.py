"""Rewrites what tools export into the standard SBML that means the same."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import libsbml

from ssa_kernels.errors import UnsupportedModelError
from ssa_kernels.readers.bioscrape import rewrite_annotations
from ssa_kernels.readers.builder import NetworkBuilder
from ssa_kernels.readers.dialects import Dialect, Tool
from ssa_kernels.readers.sbml_trees import nodes

_NAME_IN_MATH = re.compile(r"<(?:\w+:)?ci\b[^<>]*>\s*(\w+)")
_STANDS_FOR = ("http://sbml.org/annotations/distribution", "http://sbml.org/annotations/symbols")
# By the end of a definition's address at UncertML or Wikipedia, without all but its letters.
_BUILT_IN = {
    **{
        name.removeprefix("AST_DISTRIB_FUNCTION_").lower(): code
        for name, code in vars(libsbml).items()
        if name.startswith("AST_DISTRIB_FUNCTION_")
    },
    "chisquared": libsbml.AST_DISTRIB_FUNCTION_CHISQUARE,
    "truncatednormal": libsbml.AST_DISTRIB_FUNCTION_NORMAL,
    "derivative": libsbml.AST_FUNCTION_RATE_OF,
}


def standardize(model: Any, text: str, builder: NetworkBuilder) -> None:
    """`text` is the model's file, where a search is much quicker than a walk through the model."""
    used = set(_NAME_IN_MATH.findall(text))
    builder.dialect.writers = set(_writers(model, text))
    _keep_sizes_of_points(model)
    _settle_sizes(model, used, builder.dialect)
    _call_built_ins(model)
    if "t" in used and model.getElementBySId("t") is None:
        _read_t_as_time(model, builder)
    if "BioscrapeAnnotation" in text:
        rewrite_annotations(model, builder)


def _writers(model: Any, text: str) -> Iterator[Tool]:
    if "Created by COPASI" in text or "www.copasi.org/static/sbml" in text:
        yield Tool.COPASI
    if "BioscrapeAnnotation" in text or model.getId().startswith(("bioscrape", "biocrnpyler")):
        yield Tool.BIOSCRAPE
    # GillesPy2 leaves no mark, but always writes this outline.
    if (
        (model.getLevel(), model.getVersion(), model.getId()) == (3, 2, "")
        and [each.getId() for each in model.getListOfCompartments()] == ["vol"]
        and all(reaction.getReversible() for reaction in model.getListOfReactions())
    ):
        yield Tool.GILLESPY2


def _keep_sizes_of_points(model: Any) -> None:
    """Only in Level 2 is a compartment of 0 dimensions without a size."""
    for compartment in model.getListOfCompartments() if model.getLevel() > 2 else ():
        if compartment.getSpatialDimensionsAsDouble() == 0 and _has_size(compartment):
            compartment.unsetSpatialDimensions()


def _has_size(compartment: Any) -> bool:
    return bool(compartment.isSetSize() and compartment.getSize() != 1)


def _settle_sizes(model: Any, used: set[str], dialect: Dialect) -> None:
    """bioscrape and GillesPy2 write counts as if they were concentrations."""
    sized = {each.getId(): each for each in model.getListOfCompartments() if _has_size(each)}
    divided: dict[str, list[Any]] = {name: [] for name in sized}
    multiplied = set()
    for species in model.getListOfSpecies() if sized else ():
        name = species.getCompartment()
        if name in sized and not species.getHasOnlySubstanceUnits():
            divided[name].append(species)
        if species.isSetInitialConcentration() and species.getInitialConcentration():
            multiplied.add(name)
    ruled = {rule.getVariable() for rule in model.getListOfRules()} if sized else set()
    for name, compartment in sized.items():
        subject = f"{name} ({compartment.getSize():g})"
        matters = name in multiplied or any(
            each.getId() in used or each.getId() in ruled for each in divided[name]
        )
        if matters and dialect.follows(
            Tool.BIOSCRAPE,
            "As SBML says, amounts are concentrations times the size of: {}. bioscrape ignores "
            "sizes, and takes concentrations as counts.",
            subject,
        ):
            compartment.setSize(1)
        elif matters and dialect.follows(
            Tool.GILLESPY2,
            "As SBML says, a species in a formula is its amount divided by the size of: {}. In "
            "GillesPy2 it is the count.",
            subject,
        ):
            for species in divided[name]:
                species.setHasOnlySubstanceUnits(True)


def _call_built_ins(model: Any) -> None:
    """An annotation may say that a function is a draw or rateOf; its body is then a stand-in."""
    addresses = {
        function.getId(): note.getAttrValue("definition")
        for function in model.getListOfFunctionDefinitions()
        if (notes := function.getAnnotation()) is not None
        for note in map(notes.getChild, range(notes.getNumChildren()))
        if note.getURI() in _STANDS_FOR
    }
    for element in _with_math(model) if addresses else ():
        for node in nodes(element.getMath()):
            if node.getType() == libsbml.AST_FUNCTION and node.getName() in addresses:
                node.setType(_built_in(node.getName(), addresses[node.getName()]))


def _built_in(function: str, address: str) -> int:
    title = address.rpartition("/")[2].lower()
    name = re.sub(r"distribution|continuous|[^a-z]", "", title)
    if name not in _BUILT_IN:
        raise UnsupportedModelError(
            f"an annotation says that the function {function!r} stands for {address[:200]!r}, "
            "which is not supported. Write it with the draws of SBML's distrib package"
        )
    return int(_BUILT_IN[name])


def _read_t_as_time(model: Any, builder: NetworkBuilder) -> None:
    for element in _with_math(model):
        kind = element.getTypeCode()
        if kind == libsbml.SBML_FUNCTION_DEFINITION or (
            kind == libsbml.SBML_KINETIC_LAW and element.getParameter("t") is not None
        ):
            continue
        for node in nodes(element.getMath()):
            if node.getType() == libsbml.AST_NAME and node.getName() == "t":
                node.setType(libsbml.AST_NAME_TIME)
                if not builder.dialect.writers & {Tool.GILLESPY2, Tool.BIOSCRAPE}:
                    builder.warnings.add("Not defined, and read as the time: {}.", "t")


def _with_math(model: Any) -> Iterator[Any]:
    """The lists are walked one by one, as indexing the list of all elements takes linear time."""
    elements = [
        *model.getListOfFunctionDefinitions(),
        *model.getListOfInitialAssignments(),
        *model.getListOfRules(),
        *(reaction.getKineticLaw() for reaction in model.getListOfReactions()),
    ]
    for event in model.getListOfEvents():
        elements += [event.getTrigger(), event.getDelay(), event.getPriority()]
        elements += event.getListOfEventAssignments()
    return (element for element in elements if element is not None and element.isSetMath())
