"""Writes a result as a table, CSV, JSON or .npz."""

import csv
import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from ssa_client import EnsembleResult, Histogram, RequestError
from ssa_client._ensembles.columns import (
    exact_text,
    key_columns,
    run_facts,
    stop_arrays,
    value_columns,
)
from ssa_client.cli.destinations import text_output, writing
from ssa_client.cli.table import write_table

FORMATS = ("table", "csv", "json", "npz")
_FORMAT_BY_SUFFIX = {".txt": "table", ".csv": "csv", ".json": "json", ".npz": "npz"}
_CELLS_AT_ONCE = 1 << 16


def choose_format(asked: str | None, path: Path | None) -> str:
    if path is None:
        if asked == "npz":
            raise RequestError("--format npz needs a file: add -o FILE.npz")
        return asked or "table"
    implied = _FORMAT_BY_SUFFIX.get(path.suffix.lower())
    if asked and implied not in (None, "table", asked):
        raise RequestError(f"--format {asked} does not match the name {path}")
    if chosen := asked or implied:
        return chosen
    raise RequestError(f"add --format, or end {path} in one of {', '.join(_FORMAT_BY_SUFFIX)}")


def write_result(result: EnsembleResult, output_format: str, path: Path | None) -> None:
    if path and output_format == "npz":
        _write_npz(result, path)
    else:
        with text_output(path) as file:
            _TEXT_WRITERS[output_format](result, file)
            file.flush()


def spreadsheet_text(text: str) -> str:
    """Keeps a spreadsheet from running `text` as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def _write_csv(result: EnsembleResult, file: TextIO) -> None:
    raw = bool(result.raw)
    columns = key_columns(result, raw) + value_columns(result, raw)
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(spreadsheet_text(column.title) for column in columns)
    rows = _CELLS_AT_ONCE // len(columns) + 1
    for first in range(0, columns[0].values.size, rows):
        cells = (column.values.flat[first : first + rows].tolist() for column in columns)
        texts = (["" if math.isnan(x) else exact_text(x) for x in each] for each in cells)
        writer.writerows(zip(*texts, strict=True))


def write_reaction_log(result: EnsembleResult, path: Path) -> None:
    log = result.reaction_log
    with text_output(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(log)
        for first in range(0, len(log["time"]), _CELLS_AT_ONCE):
            *numbers, names = (
                each[first : first + _CELLS_AT_ONCE].tolist() for each in log.values()
            )
            writer.writerows(zip(*numbers, map(spreadsheet_text, names), strict=True))


def _write_json(result: EnsembleResult, file: TextIO) -> None:
    document = run_facts(result) | {"times": result.times, "species": result.species}
    for name in ("sweep", "mean", "sd", "quantiles", "probability_at_least", "histograms", "raw"):
        if value := getattr(result, name):
            document[name] = value
    document |= stop_arrays(result)
    print(json.dumps(_plain(document), allow_nan=False), file=file)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        finite = np.isfinite(value)
        return (value if finite.all() else np.where(finite, value, np.array(None))).tolist()
    if isinstance(value, Histogram):
        return _plain(vars(value))
    if isinstance(value, Mapping):
        return {
            key if isinstance(key, str) else exact_text(key): _plain(item)
            for key, item in value.items()
        }
    return value


def _write_npz(result: EnsembleResult, path: Path) -> None:
    arrays: dict[str, Any] = run_facts(result) | {"times": result.times, "species": result.species}
    arrays |= {column.title: column.values for column in value_columns(result, raw=False)}
    arrays |= {f"{name}-sweep": values for name, values in result.sweep.items()}
    arrays |= {f"{name}-raw": values for name, values in result.raw.items()}
    arrays |= stop_arrays(result)
    with writing(path), path.open("wb") as file:
        np.savez(file, **arrays)


_TEXT_WRITERS: dict[str, Callable[[EnsembleResult, TextIO], None]] = {
    "table": write_table,
    "csv": _write_csv,
    "json": _write_json,
}
