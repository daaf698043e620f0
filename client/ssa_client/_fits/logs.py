"""A stored experiment's log as a table."""

import math
from collections.abc import Iterator, Sequence

from ssa_client._errors import RequestError
from ssa_client._experiments.experiment import StoredExperiment
from ssa_client._experiments.log import LoggedStep, with_joined
from ssa_client._fits.commands import with_chambers
from ssa_client._fits.tables import Reading, Table, from_log


def logged_table(run: StoredExperiment, measures: Sequence[str], inputs: Sequence[str]) -> Table:
    spec = run.spec
    if not (known_measures := [name for name in measures if name in spec.measures]):
        raise RequestError(f"the experiment {run.name!r} has none of {', '.join(measures)}")
    known_inputs = {name: each for name, each in spec.inputs.items() if name in inputs}
    rows = (
        each
        for step, joined in with_joined(run.log())
        for each in _rows(step, joined, known_measures, list(known_inputs))
    )
    readings, chambers = [], set[str]()
    for each in with_chambers(rows):
        # Until its first command, a cell had the safe value of that experiment's spec.
        applied = dict(each.applied)
        for name, settings in known_inputs.items():
            is_new = each.chamber not in chambers if settings.shared else each.has_joined
            if is_new and not each.parent and applied.get(name) is None:
                applied[name] = settings.safe
        chambers.add(each.chamber)
        readings.append(each._replace(applied=applied))
    if not readings:
        raise RequestError(f"the experiment {run.name!r} has no readings yet")
    return Table(from_log(readings), ["cell", *known_measures, *known_inputs], [], [])


def _rows(
    step: LoggedStep, joined: set[str], measures: Sequence[str], inputs: Sequence[str]
) -> Iterator[Reading]:
    """One for each cell, or for each sampled cell of a culture."""
    decision, retired = step.decision, set(step.retired)
    samples = {name: step.samples(name) for name in measures if name in step.measured}
    actions = {name: each.tolist() for name, each in decision.action.items() if name in inputs}
    for place, cell in enumerate(decision.cells):
        commanded = {name: each[place] for name, each in actions.items()}
        applied = {name: each[place] for name, each in step.applied.items()}
        sample = list(zip(*(each[place].tolist() for each in samples.values()), strict=True))
        for number, values in enumerate(sample or [(math.nan,) * len(samples)], 1):
            yield Reading(
                decision.time,
                cell,
                step.parents.get(cell, ""),
                dict(zip(samples, values, strict=True)) | commanded,
                applied,
                cell in retired and number >= len(sample),
                chamber=step.chambers.get(cell, ""),
                step=decision.step or 0,
                has_joined=cell in joined and number == 1,
            )
            commanded, applied = {}, {}
