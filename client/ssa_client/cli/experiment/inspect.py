"""`ssa-client experiment inspect`"""

from argparse import ArgumentParser, Namespace
from collections import Counter
from dataclasses import asdict

from ssa_client import ExperimentDescription
from ssa_client.cli.experiment.common import add_name
from ssa_client.cli.options import add_listing_format, open_client
from ssa_client.cli.terminal import count, note, print_json, print_rows, printable

_CELLS_SHOWN = 20


def add_arguments(parser: ArgumentParser) -> None:
    add_name(parser)
    add_listing_format(parser)


def run(arguments: Namespace) -> None:
    with open_client(arguments) as ssa:
        found = ssa.stored_experiment(arguments.name).inspect()
    if arguments.format == "json":
        print_json(asdict(found))
        return
    _print_summary(found)
    print("\nSpec")
    for line in found.spec.text.splitlines():
        print(f"  {printable(line.expandtabs())}".rstrip())
    if found.cells:
        _print_cells(found)


def _print_summary(found: ExperimentDescription) -> None:
    info = found.experiment
    steps, cells = f"{info.steps:,}", f"{info.cells:,}"
    if info.steps:
        steps += f"; the last has the key {info.last_key!r} and the time {info.last_time:g}"
    for status, number in Counter(each.filter_status for each in found.cells.values()).items():
        cells += f"; {number:,} {status}"
    if set_aside := sum(each.readings_set_aside for each in found.cells.values()):
        cells += f"; {count(set_aside, 'reading')} set aside"
    state = f"open on {info.backend}, in {info.resident_bytes / 1e6:.1f} MB"
    print_rows(
        [
            ("Name", info.name),
            ("Seed", info.seed),
            ("Steps", steps),
            ("Cells", cells),
            ("State", state if info.open else "closed"),
            ("On disk", f"{info.stored_bytes / 1e6:.1f} MB"),
            ("Estimates", ", ".join(found.spec.estimate_names)),
        ]
    )


def _print_cells(found: ExperimentDescription) -> None:
    troubled_first = sorted(found.cells.items(), key=lambda it: it[1].filter_status == "tracking")
    rows = [
        (
            name,
            f"{c.time:g}",
            c.steps,
            f"{c.log_likelihood:.2f}",
            c.filter_status,
            c.readings_set_aside,
        )
        for name, c in troubled_first[:_CELLS_SHOWN]
    ]
    print("\nCells")
    print_rows([("id", "time", "steps", "log-likelihood", "filter", "set aside"), *rows], "  ")
    if len(found.cells) > _CELLS_SHOWN:
        note(f"These are {_CELLS_SHOWN} of the cells: --format json has them all.")
