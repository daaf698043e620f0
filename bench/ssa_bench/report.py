"""A run's results, as JSON and as a table."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import asdict
from datetime import datetime, timezone
from itertools import count
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ssa_bench import machine
from ssa_bench.bench import Bench
from ssa_bench.results import Measurement, Omission, Result

FORMAT_VERSION = 1
_FILES = ("results.json", "results.txt", "report.html")
_VERDICTS = {None: Text(), True: Text("met", "green"), False: Text("MISSED", "red")}


class Report:
    def __init__(self, bench: Bench, command: str) -> None:
        self.measurements: list[Measurement] = []
        self.skipped: list[Omission] = []
        self.failed: list[Omission] = []
        self.finished = False
        self._bench = bench
        self._command = command
        self._started = datetime.now(timezone.utc).isoformat(timespec="seconds")
        self._hardware = machine.hardware()
        self._versions = machine.versions()

    def add(self, result: Result) -> None:
        if isinstance(result, Measurement):
            self.measurements.append(result)
        else:
            (self.failed if result.failed else self.skipped).append(result)

    def save(self, directory: Path) -> None:
        document = {
            "format_version": FORMAT_VERSION,
            "command": self._command,
            "started": self._started,
            "finished": self.finished,
            "quick": self._bench.options.quick,
            "hardware": self._hardware | {"backends": self._bench.devices},
            "versions": self._versions,
            "measurements": [asdict(each) | {"met": each.met} for each in self.measurements],
            "skipped": [{"name": each.name, "reason": each.reason} for each in self.skipped],
            "failed": [{"name": each.name, "reason": each.reason} for each in self.failed],
        }
        staged = directory / "results.json.part"
        staged.write_text(json.dumps(document, indent=2, allow_nan=False) + "\n", "utf-8")
        staged.replace(directory / "results.json")

    def save_table(self, directory: Path) -> None:
        with (directory / "results.txt").open("w", encoding="utf-8") as file:
            self.show(Console(file=file, force_terminal=False))

    def show(self, console: Console) -> None:
        def say(line: str) -> None:
            console.print(Text(line), soft_wrap=True)

        processor = self._hardware["board"] or self._hardware["cpu"] or "Unnamed processor"
        cores = f"{processor}, {self._hardware['cores']} cores"
        say("; ".join([cores, *self._bench.devices.values()]))
        if self.measurements:
            if not console.is_terminal:
                console.width = 200
            console.print(self._table())
        for title, omissions in (("Skipped", self.skipped), ("Failed", self.failed)):
            by_reason = defaultdict(list)
            for each in omissions:
                by_reason[each.reason].append(each.name)
            for reason, names in by_reason.items():
                say(f"{title} {', '.join(names)}: {reason}")
        if verdicts := [each.met for each in self.measurements if each.target]:
            caution = " A quick run is only a rough guide." if self._bench.options.quick else ""
            say(f"Targets met: {verdicts.count(True)} of {len(verdicts)}.{caution}")
        if not self.finished:
            say("The run did not finish. The steps that it did not complete are not listed.")

    def _table(self) -> Table:
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
        table.add_column("Measurement", overflow="fold")
        table.add_column("Value", justify="right", no_wrap=True)
        for title in ("Unit", "Target", ""):
            table.add_column(title, no_wrap=True)
        for each in self.measurements:
            target = f"{each.target.relation} {number(each.target.bound)}" if each.target else ""
            cells = map(Text, (each.name, number(each.value), each.unit, target))
            table.add_row(*cells, _VERDICTS[each.met])
        return table


def set_aside_results(directory: Path) -> Path | None:
    """Moves an earlier run's files to a new folder inside, and returns that."""
    if not (files := [directory / name for name in _FILES if (directory / name).exists()]):
        return None
    folder = next(each for n in count(1) if not (each := directory / f"earlier-{n}").exists())
    folder.mkdir()
    for file in files:
        file.rename(folder / file.name)
    return folder


def number(value: float) -> str:
    """Four significant digits, as in 0.25 or 4.612e11."""
    digits, _, exponent = f"{value:.4g}".partition("e")
    return f"{digits}e{int(exponent)}" if exponent else digits
