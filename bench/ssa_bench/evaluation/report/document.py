"""A results.json, read back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel
from typing_extensions import TypedDict  # pydantic refuses typing's before Python 3.12

from ssa_bench.evaluation.report.markup import paragraph, table
from ssa_bench.results import Target
from ssa_daemon.json_files import read_json
from ssa_daemon.power import EnergyFit, FitStep

BACKENDS = {"cuda": "GPU", "cpu": "CPU"}


class Figure(TypedDict):
    name: str
    value: float
    unit: str
    method: str
    target: Target | None
    met: bool | None
    details: dict[str, Any]


class Gap(TypedDict):
    name: str
    reason: str


class Document(BaseModel):
    format_version: Literal[1]
    command: str
    started: str
    finished: bool
    quick: bool
    hardware: dict[str, Any]
    versions: dict[str, Any]
    measurements: list[Figure]
    skipped: list[Gap]
    failed: list[Gap]

    @classmethod
    def load(cls, file: Path) -> Document:
        try:
            return read_json(file, cls)
        except ValueError as why:
            raise ValueError(
                f"cannot read {file} as the results.json of an evaluation ({why})"
            ) from None

    @cached_property
    def figures(self) -> dict[str, Figure]:
        return {each["name"]: each for each in self.measurements}

    def value(self, name: str) -> float | None:
        return self.figures[name]["value"] if name in self.figures else None

    def parts(self, prefix: str, having: str) -> list[str]:
        """Each X for which `prefix.X.having` was measured."""
        start, end = f"{prefix}.", f".{having}"
        names = (name for name in self.figures if name.startswith(start) and name.endswith(end))
        return [name.removeprefix(start).removesuffix(end) for name in names]

    def table(
        self, title: str, prefix: str, rows: Iterable[str], columns: Mapping[str, str]
    ) -> str:
        """Of the values named `prefix.row.column`. Each column's name maps to its title."""
        return table(
            [title, *columns.values()],
            ([row, *(self.value(f"{prefix}.{row}.{name}") for name in columns)] for row in rows),
        )

    def methods(self, prefix: str, columns: Mapping[str, str]) -> str:
        """How the values named `prefix.column` were obtained."""
        found = ((title, self.figures.get(f"{prefix}.{name}")) for name, title in columns.items())
        notes = " ".join(f"{title}: {figure['method']}." for title, figure in found if figure)
        return f'<div class="note">{paragraph(notes)}</div>'


def saved_fit(document: Document) -> EnergyFit | None:
    """The daemon's form of its fits, for the kernels that were measured rather than today's."""
    fits = [each["details"] for each in document.measurements if "fit_step" in each["details"]]
    if not fits:
        return None
    steps = tuple(FitStep(**each["fit_step"]) for each in fits)
    numerics = document.versions["numerics"]
    return EnergyFit(hardware=fits[0]["hardware"], numerics_version=numerics, steps=steps)
