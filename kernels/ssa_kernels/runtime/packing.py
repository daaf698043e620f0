"""Fills the structs that the headers in `native` declare, so their layout is written only there."""

from __future__ import annotations

import functools
import re
import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

NATIVE = Path(__file__).parents[1]

_FIELD = re.compile(r"^ +(?:const )?([\w<>]+\*?) (\w+(?:, \w+)*);", re.MULTILINE)
_CODES = {"i64": "q", "u64": "Q", "double": "d"}
_ALIGNMENT = 8


class Layout:
    """A struct of 8-byte numbers, pointers and `Array`s. A field that is not given is 0 or empty.

    The arrays' contents follow the struct, which holds their offsets until it is `located`.
    """

    def __init__(self, header: str, name: str) -> None:
        body = (NATIVE / header).read_text().split(f"struct {name} {{\n")[1].split("\n};")[0]
        fields = [(kind, n) for kind, names in _FIELD.findall(body) for n in names.split(", ")]
        codes = [
            "qq" if kind.startswith("Array<") else "Q" if kind.endswith("*") else _CODES[kind]
            for kind, _ in fields
        ]
        self._words = len("".join(codes))
        self._struct = struct.Struct(f"<{''.join(codes)}")
        self.size = self._struct.size
        self._positions = {n: len("".join(codes[:i])) for i, (_, n) in enumerate(fields)}
        self._arrays = [self._positions[n] for kind, n in fields if kind.startswith("Array<")]
        self._zeros = dict.fromkeys(self._positions, 0)

    def pack(self, **fields: float | Table) -> bytes:
        if not self._arrays:  # each chunk packs such structs, so they skip the loop
            return self._struct.pack(*(self._zeros | fields).values())
        words: list[float] = [0] * self._words
        parts = [b""]
        end = self.size
        for name, value in fields.items():
            position = self._positions[name]
            if isinstance(value, Table):
                words[position] = end
                words[position + 1] = value.length
                parts.append(value.data)
                end += len(value.data)
            else:
                words[position] = value
        parts[0] = self._struct.pack(*words)
        return b"".join(parts)

    def located(self, packed: bytes, address: int) -> bytes:
        """The struct alone, with pointers into a copy of `packed` at that address."""
        words = list(self._struct.unpack_from(packed))
        for position in self._arrays:
            words[position] += address
        return self._struct.pack(*words)

    def array(self, packed: bytes, name: str, element: DTypeLike) -> NDArray[Any]:
        position = self._positions[name]
        offset, length = self._struct.unpack_from(packed)[position : position + 2]
        return np.frombuffer(packed, element, length, offset)

    def unpack(self, data: Any, offset: int = 0) -> tuple[Any, ...]:
        return self._struct.unpack_from(data, offset)


class Table:
    """The content of an `Array`: one row an element."""

    __slots__ = ("data", "length")

    def __init__(self, rows: Any, dtype: DTypeLike) -> None:
        data = np.asarray(rows, dtype).tobytes()
        self.data = data + bytes(-len(data) % _ALIGNMENT)
        self.length = len(rows)


integers = functools.partial(Table, dtype=np.int32)
doubles = functools.partial(Table, dtype=np.float64)
