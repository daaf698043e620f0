"""Walks and writes libSBML's syntax trees."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import libsbml


def nodes(tree: Any) -> Iterator[Any]:
    pending = [tree]
    while pending:
        node = pending.pop()
        yield node
        pending += map(node.getChild, range(node.getNumChildren()))


def filled(template: str, /, **values: str | float) -> Any:
    """A formula with ids or numbers for its names. An id is never parsed, so it may be `pi`."""
    tree = libsbml.parseL3Formula(template)
    for node in nodes(tree):
        if node.getType() == libsbml.AST_NAME:
            value = values[node.getName()]
            if isinstance(value, str):
                node.setName(value)
            else:
                node.setValue(float(value))
    return tree
