"""A first pass over XML, which keeps from libSBML what would open files or exhaust it."""

from __future__ import annotations

import re
from itertools import pairwise
from xml.parsers import expat

from ssa_kernels.errors import ModelError, UnsupportedModelError
from ssa_kernels.readers.limits import MAX_NESTING, MAX_REACTIONS, MAX_TERMS, check_limit

_DECLARATION = re.compile(r"\A(\s*)(?:<\?xml\s[^>]*>)?")
_PACKAGE = re.compile(r"http://www\.sbml\.org/sbml/level3/version\d+/(\w+)/version\d+ required")
# libSBML's integers have 32 bits; without their type, they are read as real numbers.
_LONG_INTEGER = re.compile(r"""type=["']integer["'](?=[^<>]{0,200}>\s*[-+]?\d{10})""")
_UNDERSTOOD_PACKAGES = ("comp", "distrib", "l3v2extendedmath", "layout", "render")
# The namespaces of layout and render: as packages, and as the annotations of Level 2.
_DIAGRAM = re.compile(
    r"http://(www\.sbml\.org/sbml/level3/version\d+/(layout|render)|projects\.eml\.org/bcb/sbml)/"
)


def screen(text: str) -> str:
    """The same document, declared as the UTF-8 that it now is, if it is safe to read.

    Diagrams are left out, as their faults would count as the model's.
    """
    text = _DECLARATION.sub(r'<?xml version="1.0" encoding="UTF-8"?>\1', text, count=1)
    content = text.encode()
    parser = expat.ParserCreate(namespace_separator=" ")
    elements = _Elements(parser)
    parser.StartDoctypeDeclHandler = _refuse_doctype
    parser.StartElementHandler = elements.start
    parser.EndElementHandler = elements.end
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        raise ModelError(f"the model is not well-formed XML: {error}") from None
    return _LONG_INTEGER.sub("", _without(content, elements.diagram_edges).decode())


def _without(content: bytes, edges: list[int]) -> bytes:
    """Every other stretch is cut, but for its line ends: messages give line numbers."""
    parts = [content[start:end] for start, end in pairwise([0, *edges, len(content)])]
    parts[1::2] = [b"\n" * part.count(b"\n") for part in parts[1::2]]
    return b"".join(parts)


def _refuse_doctype(*_: object) -> None:
    raise UnsupportedModelError(
        "the XML has a DOCTYPE, whose entities could open files or expand without end. "
        "SBML needs none: remove it"
    )


class _Elements:
    def __init__(self, parser: expat.XMLParserType) -> None:
        self._parser = parser
        self._number: list[str] = []
        self._children: list[int] = []
        """For each open element, how many children it has so far."""
        self._reactions = 0
        self._diagram_depth = 0
        self.diagram_edges: list[int] = []
        """The bytes at which diagrams start and end, in turn."""

    def start(self, name: str, attributes: dict[str, str]) -> None:
        self._mark_edge(bool(self._diagram_depth or (self._children and _DIAGRAM.match(name))))
        if len(self.diagram_edges) % 2:
            self._diagram_depth += 1
            check_limit(self._diagram_depth, MAX_NESTING, "levels of nesting")
            return
        tag = name.rpartition(" ")[2]
        if self._children:
            self._children[-1] += 1
        else:
            _check_root(tag, attributes)
        self._children.append(0)
        check_limit(len(self._children), MAX_NESTING, "levels of nesting")
        if tag == "cn":
            self._parser.CharacterDataHandler = self._number.append
        elif tag == "sep":
            self._check_number()
        elif tag == "reaction":
            self._reactions += 1
            check_limit(self._reactions, MAX_REACTIONS, "reactions")
        elif tag == "externalModelDefinition":
            raise UnsupportedModelError(
                "an externalModelDefinition would open a file on the daemon's machine. "
                "Flatten the model, or put its submodels in this file"
            )

    def end(self, name: str) -> None:
        if self._diagram_depth:
            self._diagram_depth -= 1
            return
        self._mark_edge(False)
        children = self._children.pop()
        tag = name.rpartition(" ")[2]
        if tag == "cn":
            self._parser.CharacterDataHandler = None
            self._check_number()
        elif tag in ("apply", "piecewise"):
            check_limit(children - 1, MAX_TERMS, "arguments of one operator")

    def _mark_edge(self, in_diagram: bool) -> None:
        if in_diagram != len(self.diagram_edges) % 2:
            self.diagram_edges.append(self._parser.CurrentByteIndex)

    def _check_number(self) -> None:
        """libSBML would read 1,5 as 1."""
        text = "".join(self._number).strip()
        self._number.clear()
        try:
            float(text)
        except ValueError:
            line = self._parser.CurrentLineNumber
            raise ModelError(f"line {line}: {text[:40]!r} is not a number") from None


def _check_root(tag: str, attributes: dict[str, str]) -> None:
    if tag != "sbml":
        raise ModelError(
            f"the model is XML but not SBML: it starts with <{tag[:40]}>. Export it as SBML"
        )
    if attributes.get("level") == "1":
        raise UnsupportedModelError("SBML Level 1 is not supported; export Level 2 or 3")
    for name, value in attributes.items():
        package = _PACKAGE.fullmatch(name)
        if package and value.strip() in ("true", "1") and package[1] not in _UNDERSTOOD_PACKAGES:
            raise UnsupportedModelError(
                f"the model requires the SBML package {package[1][:40]!r}, which is not "
                "supported. Export it as core SBML"
            )
