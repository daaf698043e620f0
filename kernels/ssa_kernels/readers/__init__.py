"""From the bytes of a model file to a reaction network."""

from __future__ import annotations

import io
import math
import re

from ssa_kernels.errors import ModelError, RequestError
from ssa_kernels.model.network import Network
from ssa_kernels.readers.builder import NetworkBuilder
from ssa_kernels.readers.limits import MAX_BYTES, check_limit
from ssa_kernels.readers.net import read_net

__all__ = ["MAX_BYTES", "read_model"]

_NET_BLOCK = re.compile(
    r"^[ \t]*begin[ \t]+(model|parameters|species|reactions)\b", re.MULTILINE | re.IGNORECASE
)


def read_model(
    content: bytes, molecules_per_unit: float | None = None, dialect: str = ""
) -> Network:
    """Read SBML, Antimony or a BioNetGen network; the content tells which.

    Amounts are numbers of molecules, unless `molecules_per_unit` says how many molecules one unit
    of amount stands for. `dialect` names a tool whose own reading of an ambiguous file is wanted.
    """
    check_limit(len(content), MAX_BYTES, "bytes")
    if molecules_per_unit is not None and not 0 < molecules_per_unit < math.inf:
        raise RequestError(
            f"molecules per unit must be positive and finite, not {molecules_per_unit}"
        )
    # Only comments and titles may go beyond ASCII, so a byte of another encoding changes nothing.
    text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", errors="replace").read()
    if "\0" in text:
        raise ModelError(
            "the model is not UTF-8 text. If it is an archive (.zip, .omex, .gz), unpack it; "
            "if it is UTF-16, save it as UTF-8"
        )
    builder = NetworkBuilder(molecules_per_unit, dialect)
    is_xml = text.lstrip().startswith("<")
    if not is_xml and _NET_BLOCK.search(text):
        return read_net(text, builder)

    # These load large native libraries.
    from ssa_kernels.readers.sbml import read_sbml

    if not is_xml:
        from ssa_kernels.readers.antimony import antimony_to_sbml

        text = antimony_to_sbml(text)
    try:
        return read_sbml(text, builder)
    except ModelError as error:
        if doubts := builder.dialect.doubts.lines():  # the other reading may be the remedy
            raise type(error)(f"{error}. {' '.join(doubts)}") from None
        raise
