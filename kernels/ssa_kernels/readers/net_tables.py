"""BioNetGen's table functions, such as `tfun([0,1,3],[2,0,5],time,method=>"step")`."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from itertools import pairwise

from ssa_kernels.errors import ModelError, UnsupportedModelError
from ssa_kernels.model import infix
from ssa_kernels.model.expressions import Graph, Op

METHOD = re.compile(r"""method ?=> ?["'](?P<method>\w*)["']""")
_CALL = re.compile(r"\b(?:tfun|TFUN) ?\((?! ?\))")
_TABLE = re.compile(
    r" ?\[(?P<xs>[^\[\]]*)\] ?, ?\[(?P<ys>[^\[\]]*)\] ?"
    rf"(?:, ?(?P<index>\w+)(?:\( ?\))? ?)?(?:, ?{METHOD.pattern} ?)?\)"
)
_EXAMPLE = 'tfun([0,1,3],[2,0,5],time,method=>"step")'


def parse_with_tables(text: str, graph: Graph, resolve: Callable[[str], int]) -> int:
    """As `infix.parse`, for a formula whose runs of blanks are single spaces."""
    tables: dict[str, int] = {}
    while len(text) <= infix.MAX_LENGTH and (call := _CALL.search(text)):
        table = _TABLE.match(text, call.end())
        if table is None and re.match(r"""[^\[\]()]*["']""", text[call.end() :]):
            raise UnsupportedModelError(
                "a tfun that names a file would open it on the daemon's machine. Write its two "
                f"columns into the function, as in {_EXAMPLE}"
            )
        if table is None:
            raise ModelError(f"expected a table like {_EXAMPLE}")
        name = f"tfun.t{len(tables)}"  # no name in a .net file has a dot
        tables[name] = _table(table, graph, resolve)
        text = f"{text[: call.start()]}{name} {text[table.end() :]}"
    return infix.parse(text, graph, lambda name: tables[name] if name in tables else resolve(name))


def _table(table: re.Match[str], graph: Graph, resolve: Callable[[str], int]) -> int:
    """Before its first point and after its last, a table keeps the value there."""
    xs, ys = _numbers(table["xs"]), _numbers(table["ys"])
    if len(xs) != len(ys) or any(a >= b for a, b in pairwise(xs)):
        raise ModelError("a tfun needs increasing points, and as many values as points")
    if table["method"] not in (None, "linear", "step"):
        raise UnsupportedModelError(
            f"the tfun method {table['method'][:40]!r} is not supported; use linear or step"
        )
    name = table["index"] or "time"
    try:
        index = resolve(name)
    except KeyError:
        index = graph.time() if name.lower() in ("t", "time") else infix.parse(name, graph, resolve)
    pieces = [graph.number(y) for y in (ys[0], *ys)]
    if table["method"] != "step":
        pieces[1:-1] = (_line(graph, index, *ends) for ends in pairwise(zip(xs, ys, strict=True)))
    return _choice(graph, index, xs, pieces)


def _numbers(text: str) -> list[float]:
    try:
        numbers = [float(number) for number in text.split(",")]
    except ValueError:
        numbers = [math.nan]
    if not all(map(math.isfinite, numbers)):
        raise ModelError(f"a tfun needs a list of numbers, not [{text[:80]}]")
    return numbers


def _line(graph: Graph, index: int, start: tuple[float, float], end: tuple[float, float]) -> int:
    """Measured from its lower end, so that rounding cannot take it below that."""
    (x, low), (other_x, high) = sorted((start, end), key=lambda point: point[1])
    if low == high:
        return graph.number(low)
    slope = graph.number((high - low) / (other_x - x))
    rise = graph.apply(Op.MUL, slope, graph.apply(Op.SUB, index, graph.number(x)))
    return graph.apply(Op.ADD, graph.number(low), rise)


def _choice(graph: Graph, index: int, xs: Sequence[float], pieces: Sequence[int]) -> int:
    """The piece that holds at the index, by bisection. Each x is where the next piece starts."""
    if not xs:
        return pieces[0]
    half = len(xs) // 2
    before = _choice(graph, index, xs[:half], pieces[: half + 1])
    after = _choice(graph, index, xs[half + 1 :], pieces[half + 1 :])
    if before == after:
        return before
    return graph.apply(Op.SELECT, graph.apply(Op.LT, index, graph.number(xs[half])), before, after)
