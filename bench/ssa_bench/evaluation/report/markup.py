"""The pieces of the page. Each escapes the text that it is given."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Cell = str | float | None


def element(tag: str, text: str) -> str:
    return f"<{tag}>{escape(text)}</{tag}>"


def paragraph(text: str) -> str:
    return element("p", text)


def warning(text: str) -> str:
    return f"<p>{element('strong', text)}</p>"


def table(titles: Sequence[str], rows: Iterable[Sequence[Cell]], kind: str = "numbers") -> str:
    """Nothing, without rows."""
    body = "\n".join(_row("td", row) for row in rows)
    return body and f'<div class="{kind}"><table>{_row("th", titles)}\n{body}</table></div>'


def picture(figure: Figure, description: str) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=150)
    data = base64.b64encode(file.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{data}">'


def shown(cell: Cell) -> str:
    if cell is None:
        return "\N{EN DASH}"
    if isinstance(cell, str):
        return cell
    if 100 <= abs(cell) < 1e6:
        return f"{cell:,.0f}"
    digits, _, exponent = f"{cell:.3g}".partition("e")
    return f"{digits}e{int(exponent)}" if exponent else digits


def _row(tag: str, cells: Sequence[Cell]) -> str:
    return f"<tr>{''.join(element(tag, shown(cell)) for cell in cells)}</tr>"
