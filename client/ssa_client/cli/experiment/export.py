"""`ssa-client experiment export`"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial

from ssa_client import Amendment, Decision, ExperimentSpec, LoggedStep
from ssa_client._experiments.description import targets_of
from ssa_client._experiments.log import with_joined
from ssa_client._records import Array
from ssa_client.cli.destinations import check_destinations
from ssa_client.cli.experiment.amended_columns import across_amendments
from ssa_client.cli.experiment.common import add_name, add_output
from ssa_client.cli.experiment.findings import check_columns
from ssa_client.cli.experiment.rows import Column, estimate_columns, write_steps
from ssa_client.cli.experiment.sample_rows import Samples, sample_columns, with_sampled_cells
from ssa_client.cli.options import open_client
from ssa_client.cli.terminal import note


def add_arguments(parser: ArgumentParser) -> None:
    add_name(parser)
    parser.add_argument(
        "--samples", action="store_true", help="for cultures, add a row for each sampled cell"
    )
    add_output(parser)


def run(arguments: Namespace) -> None:
    check_destinations([arguments.output], [])
    with open_client(arguments) as ssa:
        experiment = ssa.stored_experiment(arguments.name)
        spec = experiment.spec
        has_chambers = any(each.shared for each in spec.inputs.values()) and any(
            cell.chamber for cell in experiment.inspect().cells.values()
        )
        amendments = experiment.amendments()
        columns = across_amendments(
            experiment, amendments, partial(_columns, spec, amendments, has_chambers)
        )

        def rows() -> Iterator[tuple[Decision, list[Column]]]:
            for step, joined in with_joined(experiment.log()):
                decision = step.decision
                own = [*columns(step), ("joined", [int(c in joined) for c in decision.cells])]
                if arguments.samples and spec.cultures:
                    yield from with_sampled_cells(decision, own, _samples(spec, step))
                else:
                    yield decision, own

        if not write_steps(rows(), arguments.output):
            note("The log has no steps.")


def _samples(spec: ExperimentSpec, step: LoggedStep) -> Samples:
    return {name: step.samples(name) for name in spec.measures}


def _reading_columns(spec: ExperimentSpec, step: LoggedStep) -> list[Column]:
    if spec.cultures:
        return sample_columns(_samples(spec, step))
    return [(name, step.measured.get(name)) for name in spec.measures]


def _target_columns(spec: ExperimentSpec, given: dict[str, Array]) -> list[Column]:
    targets = {f"{name}-target": given.get(name) for name in {**spec.tracked, **given}}
    if len(spec.tracked) == 1:
        targets["target"] = targets.pop(f"{spec.track}-target")
    return [(name, None if each is None else each[:, 0]) for name, each in targets.items()]


def _columns(
    spec: ExperimentSpec, amendments: list[Amendment], has_chambers: bool, step: LoggedStep
) -> list[Column]:
    decision, retired = step.decision, set(step.retired)
    columns: list[Column] = [
        ("step", decision.step),
        ("key", decision.key),
        ("parent", [step.parents.get(cell) for cell in decision.cells]),
        ("retired", [int(cell in retired) for cell in decision.cells]),
        *([("chamber", [step.chambers.get(cell) for cell in decision.cells])] * has_chambers),
        *_reading_columns(spec, step),
        *((f"{name}-applied", step.applied.get(name)) for name in spec.inputs),
    ]
    if spec.track:
        columns += [
            *_target_columns(spec, targets_of(step, spec.track, amendments)),
            *((name, decision.action.get(name)) for name in spec.decided_inputs),
            *((f"{name}-plan", decision.plan.get(name)) for name in spec.decided_inputs),
            ("status", decision.status),
            ("cost", decision.cost),
            ("cost-error", decision.cost_error),
        ]
    return [
        *columns,
        *estimate_columns(decision),
        ("budget-seconds", step.budget),
        ("compute-seconds", decision.compute_seconds),
        ("search-stages", decision.search_stages),
        ("power-limited", int(decision.power_limited)),
        ("events", decision.events),
        ("backend", decision.backend),
        ("numerics-version", decision.numerics_version),
        ("unix-seconds", decision.unix_seconds),
        ("method", decision.method),
        ("tolerance", decision.tolerance),
        *check_columns(spec, decision),
    ]
