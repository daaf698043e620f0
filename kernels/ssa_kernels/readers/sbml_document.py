"""From SBML text to one flat libSBML model."""

from __future__ import annotations

import re
from typing import Any

import libsbml

from ssa_kernels.errors import ModelError
from ssa_kernels.readers.builder import NetworkBuilder
from ssa_kernels.readers.exports import standardize
from ssa_kernels.readers.limits import MAX_NESTING, MAX_SUBMODEL_ELEMENTS, check_limit
from ssa_kernels.readers.messages import definition_order
from ssa_kernels.readers.xml_screen import screen

# Faults after which libSBML has dropped or changed something that the author meant.
_LOSSY_CATEGORIES = (libsbml.LIBSBML_CAT_XML, libsbml.LIBSBML_CAT_MATHML_CONSISTENCY)
_LOSSY = re.compile(
    r"is not part of the definition|Only one <|at most one of each of the following el"
)
# Attributes with a plain default, and those of other SBML versions that change no result.
_HARMLESS = re.compile(
    r"required attribute.* is missing|missing the '\w+' attribute|Missing a required XML attribute"
    r"|Attribute '(sboTerm|metaid|name|charge|outside|\w*[uU]nits|\w+Type)' is not part"
)


def load_document(text: str, builder: NetworkBuilder) -> Any:
    """Keep the document while its model is in use: libSBML frees them together."""
    document = libsbml.readSBMLFromString(screen(text))
    for fault in _faults(document):
        message = _describe(fault)
        if _HARMLESS.search(message):
            continue
        if fault.isFatal() or fault.getCategory() in _LOSSY_CATEGORIES or _LOSSY.search(message):
            raise ModelError(f"the SBML is not valid at line {fault.getLine()}: {message}")
        builder.warnings.add(
            "The SBML breaks its specification, and was read all the same: {}.",
            f"line {fault.getLine()} ({fault.getShortMessage()})",
        )
    if document.getModel() is None:
        raise ModelError("the SBML document has no model")
    if _submodels(document.getModel()):
        _flatten(document)
    standardize(document.getModel(), text, builder)
    return document


def _faults(document: Any) -> list[Any]:
    """Errors, except in packages such as layout, which do not change what a model means."""
    errors = (document.getError(index) for index in range(document.getNumErrors()))
    return [
        error
        for error in errors
        if error.getSeverity() >= libsbml.LIBSBML_SEV_ERROR
        and error.getPackage() in ("core", "comp", "")
    ]


def _describe(fault: Any) -> str:
    """libSBML quotes the rule and its reference first, and then says what it found."""
    rule, *found = re.split(r"Reference: .*\n", fault.getMessage())
    return " ".join(("".join(found).strip() or rule).split())[:400]


def _submodels(model: Any) -> list[str]:
    plugin = model.getPlugin("comp")
    return [submodel.getModelRef() for submodel in plugin.getListOfSubmodels()] if plugin else []


def _flatten(document: Any) -> None:
    _check_expansion(document)
    options = libsbml.ConversionProperties()
    options.addOption("flatten comp", True)
    options.addOption("performValidation", False)
    options.addOption("abortIfUnflattenable", "none")
    document.getErrorLog().clearLog()
    if document.convert(options) != libsbml.LIBSBML_OPERATION_SUCCESS:
        reasons = " ".join(_describe(fault) for fault in _faults(document)[:3])
        raise ModelError(f"the submodels could not be joined into one model. {reasons}")


def _check_expansion(document: Any) -> None:
    models = [document.getModel(), *document.getPlugin("comp").getListOfModelDefinitions()]
    by_name = {model.getId(): model for model in models}
    if len(by_name) < len(models):
        raise ModelError("two model definitions have the same id")
    uses = {name: _submodels(model) for name, model in by_name.items()}
    sizes: dict[str, int] = {}
    depths: dict[str, int] = {}
    for name in definition_order(uses):
        added = sum(sizes.get(used, 0) for used in uses[name])
        depths[name] = 1 + max((depths.get(used, 0) for used in uses[name]), default=0)
        check_limit(added, MAX_SUBMODEL_ELEMENTS, "elements in instances of submodels")
        check_limit(depths[name], MAX_NESTING, "levels of nesting")
        sizes[name] = 1 + added + by_name[name].getListOfAllElements().getSize()
