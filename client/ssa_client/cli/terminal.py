"""Plain text for people: notes, aligned rows and counts."""

import json
import sys
from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """Escapes what a terminal would obey."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def note(text: str) -> None:
    print(*map(printable, text.split("\n")), sep="\n", file=sys.stderr)


def count(number: int, singular: str, plural: str = "") -> str:
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


def print_rows(rows: Iterable[Sequence[object]], indent: str = "") -> None:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print(indent + "  ".join(map(str.ljust, row, widths)).rstrip())


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))
