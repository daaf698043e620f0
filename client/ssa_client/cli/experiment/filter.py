"""`ssa-client experiment filter`"""

import math
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ssa_client import Decision, Experiment, ExperimentSpec, RequestError
from ssa_client.cli.destinations import check_destinations
from ssa_client.cli.experiment.common import add_output, add_spec_arguments, scratch_experiment
from ssa_client.cli.experiment.recordings import Recording, read_recording
from ssa_client.cli.experiment.rows import Column, estimate_columns, write_steps
from ssa_client.cli.options import open_client
from ssa_client.cli.terminal import count, note


def add_arguments(parser: ArgumentParser) -> None:
    add_spec_arguments(parser)
    parser.add_argument(
        "data",
        type=Path,
        metavar="DATA.csv",
        help="has the column time and one for each measure; optionally cell, parent, and one for "
        "each input, with the value commanded at that time",
    )
    parser.add_argument(
        "--decimal-mark", choices=(".", ","), metavar="MARK", help="where 1,234 is ambiguous"
    )
    add_output(parser)


def run(arguments: Namespace) -> None:
    check_destinations([arguments.output], [arguments.data, Path(arguments.spec)])
    with open_client(arguments) as ssa, scratch_experiment(ssa, arguments, "filter") as experiment:
        spec = experiment.spec
        recording = read_recording(
            arguments.data, list(spec.measures), list(spec.inputs), arguments.decimal_mark
        )
        for caution in _cautions(spec, recording):
            note(caution)
        latest: dict[str, tuple[float, float]] = {}
        write_steps(_steps(experiment, recording, latest), arguments.output)
    note(
        f"Log-likelihood {math.fsum(total for total, _ in latest.values()):.2f} over "
        f"{count(len(recording.frames), 'frame')}, with {count(spec.particles, 'particle')} "
        f"and the seed {experiment.info.seed}."
    )
    if set_aside := int(sum(number for _, number in latest.values())):
        note(f"It leaves out {count(set_aside, 'reading')} that no particle explained.")


def _cautions(spec: ExperimentSpec, recording: Recording) -> Iterator[str]:
    if recording.ignored:
        yield f"Ignored columns: {', '.join(recording.ignored)}."
    if recording.with_units:
        yield f"Units are not converted, and must be the spec's: {', '.join(recording.with_units)}."
    for name in (*spec.measures, *spec.inputs):
        if name not in recording.columns:
            stays = f", so it stays at {spec.inputs[name].safe:g}" if name in spec.inputs else ""
            yield f"There is no column for {name}{stays}."
        if f"{name}-applied" in recording.ignored:
            yield f"{name}-applied is not read: move its values to {name} in the cell's row before."
    seen: set[str] = set()
    orphans = []
    for frame in recording.frames.values():
        orphans += [e for e in frame if e.parent and e.cell not in seen and e.parent not in seen]
        seen.update(each.cell for each in frame)
    if orphans:
        yield (
            f"The parent has no earlier row for {count(len(orphans), 'cell')}, such as "
            f"{orphans[0].parent!r} for {orphans[0].cell!r}. Those start from the priors."
        )


def _steps(
    experiment: Experiment, recording: Recording, totals: dict[str, tuple[float, float]]
) -> Iterator[tuple[Decision, list[Column]]]:
    """Keeps each cell's log-likelihood in `totals`, with its count of readings set aside."""
    spec = experiment.spec
    measures = [name for name in spec.measures if name in recording.columns]
    last_times = {each.cell: time for time, frame in recording.frames.items() for each in frame}
    for time, frame in recording.frames.items():
        for parent in {each.parent for each in frame} & last_times.keys():
            last_times[parent] = max(last_times[parent], time)
    commands = _Commands(experiment, recording)

    for number, (time, frame) in enumerate(recording.frames.items()):
        cells = [each.cell for each in frame]
        parents = {e.cell: e.parent for e in frame if e.cell not in totals and e.parent in totals}
        measured = {name: [each.values[name] for each in frame] for name in measures}
        decision = experiment.step(
            key=number,
            time=time,
            cells=cells,
            measured=measured,
            applied=commands.before(time, parents),
            parents=parents,
            retired=[cell for cell in {*cells, *parents.values()} if last_times[cell] == time],
        )
        now = zip(
            decision.log_likelihood.tolist(), decision.readings_set_aside.tolist(), strict=True
        )
        totals.update(zip(cells, now, strict=True))
        yield decision, [*measured.items(), *estimate_columns(decision)]


class _Commands:
    """A row's input was commanded at its time, so the cell's next step reports it."""

    def __init__(self, experiment: Experiment, recording: Recording) -> None:
        self._frames = recording.frames
        self._inputs = {n: i for n, i in experiment.spec.inputs.items() if n in recording.columns}
        self._last: dict[tuple[str, str], dict[float, float] | None] = {}

    def before(self, time: float, parents: dict[str, str]) -> dict[str, Any]:
        frame = self._frames[time]
        applied: dict[str, Any] = {}
        for name, settings in self._inputs.items():
            values = {each.cell: each.values[name] for each in frame}
            if settings.shared:
                given = {value for value in values.values() if not math.isnan(value)}
                if len(given) > 1:
                    raise RequestError(f"{name} is shared, but has several values at time {time:g}")
                values = {"": given.pop() if given else math.nan}
            earlier = [self._last.get((name, parents.get(cell, cell))) for cell in values]
            if any(earlier):
                applied[name] = earlier[0] if settings.shared else earlier
            for cell, value in values.items():
                self._last[name, cell] = None if math.isnan(value) else {time: value}
        return applied
