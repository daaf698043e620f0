"""Antimony, which libAntimony translates to SBML."""

from __future__ import annotations

import re
import threading
from itertools import accumulate

import antimony

from ssa_kernels.errors import ModelError, UnsupportedModelError
from ssa_kernels.model.infix import MAX_LENGTH
from ssa_kernels.readers.limits import (
    MAX_ANTIMONY_REACTIONS,
    MAX_ANTIMONY_STATEMENTS,
    MAX_NESTING,
    MAX_SUBMODEL_ELEMENTS,
    check_limit,
)

_PROSE = re.compile(r'"[^"\n]*"|```.*?(?:```|\Z)|/\*.*?(?:\*/|\Z)|(?:#|//)[^\n]*', re.DOTALL)
_IMPORT = re.compile(r"\bimport\b", re.IGNORECASE | re.ASCII)
# libAntimony writes 15 digits, and a count may have 16.
_SIXTEEN_DIGITS = re.compile(r"(?<![\w.])([1-9]\d{14})([1-9])(?![\w.])")
_MODULE_SYNTAX = re.compile(
    r"\b(?:model|module)[ \t*]+(?P<defined>\w+)|(?P<end>\bend\b)|:[ \t]*(?P<used>\w+)[ \t]*\(|;"
)
_USE_SBML = "in Antimony; convert it to SBML, which may be much larger"
_LIBRARY = threading.Lock()  # libAntimony keeps global state


def antimony_to_sbml(text: str) -> str:
    text = _PROSE.sub(_harmless, text)
    # Nothing that libAntimony sees has this word, whatever it takes for a comment or a string.
    if found := _IMPORT.search(text):
        raise UnsupportedModelError(
            f"line {_line_of(found)}: 'import' would open a file on the daemon's machine. "
            "Paste the imported models into this file"
        )
    if found := re.search(r"[^\t\n -~]", text):
        raise ModelError(
            f"line {_line_of(found)}: Antimony allows the character {found[0]!r} only in comments "
            "and quoted text"
        )
    _check_structure(text)
    text = _SIXTEEN_DIGITS.sub(r"(\1*10 + \2)", text)
    with _LIBRARY:
        try:
            if antimony.loadAntimonyString(text + "\n") < 0:
                reason = _cause(antimony.getLastError())
                raise ModelError(
                    f"the model is not SBML, a BioNetGen network or valid Antimony. {reason}"
                )
            sbml: str | None = antimony.getSBMLString(antimony.getMainModuleName())
        finally:
            antimony.clearPreviousLoads()
    if not sbml:
        raise ModelError("libAntimony could not translate the model to SBML")
    return sbml


def _cause(error: str) -> str:
    """Of libSBML's faults, only the first, and its finding ahead of the rule that it quotes."""
    if quoted := re.search(r"from libSBML:\s+(.*)\nReference: .*\n(.*)", error):
        error = f"{quoted[2]} {quoted[1]}"
    return " ".join(error.split())[:600]


def _harmless(prose: re.Match[str]) -> str:
    """Empty a comment or a note, keeping its lines; keep a string, as plain ASCII."""
    text = prose[0]
    if text.startswith('"'):
        return _IMPORT.sub(r"\g<0>_", re.sub(r"[^ -~]", "?", text))
    lines = "\n" * text.count("\n")
    if text.startswith("`"):
        return f"```{lines} ```"
    return f"/*{lines}*/ " if lines else " "


def _line_of(match: re.Match[str]) -> int:
    return match.string.count("\n", 0, match.start()) + 1


def _check_structure(text: str) -> None:
    """libAntimony has no limits of its own."""
    code = re.sub(r"\\\s+", " ", _PROSE.sub(" ", text))
    reactions = code.count("->") + code.count("=>")
    check_limit(reactions, MAX_ANTIMONY_REACTIONS, f"reactions {_USE_SBML}")
    code = re.sub(r"[;\n][;\s]*", ";", code)
    check_limit(code.count(";"), MAX_ANTIMONY_STATEMENTS, f"statements {_USE_SBML}")
    for statement in re.finditer(r"[^;]+", code):
        check_limit(len(statement[0]), MAX_LENGTH, "characters in a statement")
        steps = (1 if bracket == "(" else -1 for bracket in re.findall(r"[()]", statement[0]))
        check_limit(max(accumulate(steps, initial=0)), MAX_NESTING, "levels of nesting")

    statements = {"": 0}
    module, added = "", 0
    for match in _MODULE_SYNTAX.finditer(code):
        if match["defined"] or match["end"]:
            module = match["defined"] or ""
            statements.setdefault(module, 0)
        elif match["used"] == module:  # libAntimony would crash
            raise ModelError(f"model {module!r} contains itself; its 'end' may be missing")
        elif match["used"]:
            size = statements.get(match["used"], 0)
            statements[module] += size
            added += size
            check_limit(added, MAX_SUBMODEL_ELEMENTS, "elements in instances of submodels")
        else:
            statements[module] += 1
