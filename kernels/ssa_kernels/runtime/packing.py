"""Reads what the headers declare, so that each layout, enum and constant is written only there."""

from __future__ import annotations

import re
import struct
from collections import namedtuple
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

INCLUDE_ROOT = Path(__file__).parents[1]

Floats = NDArray[np.float64]
Row = Any
"""A named tuple with the fields of a struct."""
Fields = dict[str, Any]

_FIELD = re.compile(r"^ +(?:const )?([\w<>]+\*?) (\w+(?:, \w+)*);", re.MULTILINE)
_CODES = {"i32": "i", "u32": "I", "i64": "q", "u64": "Q", "double": "d"}
_PREFACE = struct.Struct("<QQ")
"""How many words a packed struct has, and a bit for each that is an array's offset."""


class _Array(tuple[bytes, int]):
    """Its bytes, in whole words, and its length."""


class Header:
    """With all that it includes. Its own declarations are found first."""

    def __init__(self, path: str) -> None:
        self.include = f'#include "{path}"\n'
        self._paths = [path]
        for each in self._paths:
            included = re.findall(r'#include "(.+)"', _text(each))
            self._paths += [other for other in included if other not in self._paths]

    def constant(self, name: str) -> int:
        return int(self._find(rf"constexpr [^;]*\b{name} = (0x[\da-f]+|\d+)[,;]")[1], 0)

    def enum(self, name: str) -> Any:
        members = re.findall(r"\w+", self._find(rf"enum {name} {{([\w\s,]+)}}")[1])
        return IntEnum(name, members, start=0)

    @cache  # noqa: B019 (headers live for ever)
    def struct(self, name: str) -> Struct:
        return Struct(name, self._fields(name), self)

    @cache  # noqa: B019
    def dtype(self, kind: str) -> np.dtype[Any]:
        if code := _code(kind):
            return np.dtype(code)
        return np.dtype([(n, self.dtype(k)) for n, k in self._fields(kind).items()], align=True)

    def _fields(self, name: str) -> dict[str, str]:
        bases, body = self._find(rf"(?s)struct {name} (?:: ([\w, ]+) )?{{(.*?)}};").groups("")
        fields = {n: k for base in re.findall(r"\w+", bases) for n, k in self._fields(base).items()}
        return fields | {n: kind for kind, names in _FIELD.findall(body) for n in names.split(", ")}

    def _find(self, pattern: str) -> re.Match[str]:
        return next(filter(None, (re.search(pattern, _text(path)) for path in self._paths)))


class Struct:
    """Either the element of an array, or 8-byte numbers and `Array`s that go to a kernel."""

    def __init__(self, name: str, kinds: dict[str, str], header: Header) -> None:
        self.row: Any = namedtuple(name, kinds, defaults=[0] * len(kinds))  # type: ignore[misc]
        self._elements = {n: header.dtype(k[6:-1]) for n, k in kinds.items() if k[:6] == "Array<"}
        self.dtype = None if self._elements else header.dtype(name)
        codes, self._words = "", {}
        for field, kind in kinds.items():
            self._words[field] = len(codes)
            codes += "qq" if field in self._elements else _code(kind)
        self._struct = struct.Struct(f"<{codes}")
        self._blank = [0] * len(codes)
        self._preface = len(codes), sum(1 << self._words[field] for field in self._elements)
        self.size = self._struct.size

    def table(self, **columns: Any) -> NDArray[Any]:
        """An array of it. A column may be one value for all."""
        rows = np.zeros(np.broadcast(*columns.values()).shape, self.dtype)
        for name, column in columns.items():
            rows[name] = column
        return rows

    def to_bytes(self, **fields: float) -> bytes:
        return self._struct.pack(*self.row(**fields))

    def read(self, data: Any) -> Row:
        return self.row._make(self._struct.unpack_from(data))

    def arrays(self, **fields: Any) -> Fields:
        """Converted once, for arrays that are packed often."""
        return {name: self._converted(name, rows) for name, rows in fields.items()}

    def pack(self, **fields: Any) -> bytes:
        """With its arrays' contents, for `located`. A field that is not given is 0 or empty."""
        words, parts, end = self._blank.copy(), [b"", b""], _PREFACE.size + self.size
        for name, value in fields.items():
            word = self._words[name]
            if name not in self._elements:
                words[word] = value
                continue
            data, words[word + 1] = value if type(value) is _Array else self._converted(name, value)
            words[word] = end
            parts.append(data)
            end += len(data)
        parts[:2] = _PREFACE.pack(*self._preface), self._struct.pack(*words)
        return b"".join(parts)

    def array(self, packed: bytes, name: str) -> NDArray[Any]:
        offset, length = self._struct.unpack_from(packed, _PREFACE.size)[self._words[name] :][:2]
        return np.frombuffer(packed, self._elements[name], length, offset)

    def _converted(self, name: str, rows: Any) -> _Array:
        element = self._elements[name]
        data = rows if type(rows) is bytes else np.asarray(rows, element).tobytes()
        return _Array((data + bytes(-len(data) % 8), len(data) // element.itemsize))


def located(packed: bytes, address: int) -> bytes:
    """The struct alone, with pointers into a copy of `packed` at that address."""
    layout, arrays = _layout(packed[: _PREFACE.size])
    words = list(layout.unpack_from(packed, _PREFACE.size))
    for word in arrays:
        words[word] += address
    return layout.pack(*words)


@cache
def _layout(preface: bytes) -> tuple[struct.Struct, list[int]]:
    count, arrays = _PREFACE.unpack(preface)
    return struct.Struct(f"<{count}Q"), [word for word in range(count) if arrays >> word & 1]


@cache
def _text(path: str) -> str:
    return re.sub(r"//.*", "", (INCLUDE_ROOT / path).read_text("utf-8"))


def _code(kind: str) -> str:
    return "Q" if kind.endswith("*") else _CODES.get(kind, "")
