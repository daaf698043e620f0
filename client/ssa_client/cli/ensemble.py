"""`ssa-client ensemble`"""

import copy
import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ssa_client import Client, EnsembleResult, RequestError
from ssa_client._ensembles.request import BACKENDS, DEFAULT_POINTS, DEFAULT_TRAJECTORIES, PRIORITIES
from ssa_client._models.files import read_model_file
from ssa_client.cli import syntax
from ssa_client.cli.destinations import check_destinations, check_plot_format
from ssa_client.cli.formats import FORMATS, choose_format, write_result
from ssa_client.cli.options import add_model_arguments, load_model, open_client
from ssa_client.cli.progress import progress_bar
from ssa_client.cli.terminal import count, note

if TYPE_CHECKING:
    from ssa_client import Fleet

_PLOT_LEVELS = (0.05, 0.25, 0.75, 0.95)

# Options that go to Model.ensemble under the same name.
_PLAIN = ["until", "points", "times", "start", "trajectories", "seed", "first_index", "stream"]
_PLAIN += ["species", "quantiles", "raw", "priority", "backend", "budget", "timeout", "max_events"]
# Repeatable NAME=... options, and the mappings of Model.ensemble that they fill.
_NAMED = {
    "set": "set",
    "input": "inputs",
    "sweep": "sweep",
    "histogram": "histograms",
    "threshold": "thresholds",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL --until T [options]"
    parser.epilog = "Any list of numbers can be written as even steps, like 0,5,...,60."
    add_model_arguments(parser)
    number, whole = syntax.number, syntax.whole_number

    def group(title: str) -> Any:
        options = parser.add_argument_group(title)
        return lambda flags, kind, metavar, text, **more: options.add_argument(
            *flags.split(), type=kind, metavar=metavar, help=text, **more
        )

    add = group("what to simulate")
    add("--until", number, "T", "the end time, in the model's unit (examples have a default)")
    add("--points", whole, "K", f"evenly spaced sample times (default: {DEFAULT_POINTS})")
    add("--times", syntax.numbers, "T1,T2", "the sample times, instead of --until and --points")
    add("--start", number, "T", "the start time (default: 0)")
    add("-n --trajectories", whole, "N", f"how many (default: {DEFAULT_TRAJECTORIES})")
    each = {"action": "append"}
    add("--set", syntax.named_number, "k=2", "a parameter or an initial count; repeatable", **each)
    add("--input", syntax.named_schedule, "light=0:1,30:0", "TIME:VALUE changes", **each)
    add("--sweep", syntax.named_numbers, "k=1,2,4", "values to try; several multiply", **each)

    add = group("random numbers")
    add("--seed", whole, "S", "the same seed gives the same bits (default: fresh numbers)")
    add("--first-index", whole, "I", "with --seed, the first trajectory's index (default: 0)")
    add("--stream", str, "NAME", "without --seed, the daemon's stream to draw from")

    add = group("what to report")
    add("--species", syntax.expressions, "A,B", "species or expressions of them", action="extend")
    add("--quantiles", syntax.numbers, "0.05,0.5,0.95", "quantile levels", action="extend")
    add("--histogram", syntax.named_numbers, "P=0,50,100", "count between these edges", **each)
    add("--threshold", syntax.named_numbers, "P=500", "the probability of at least this", **each)

    options = parser.add_argument_group("output")
    options.add_argument("--raw", action="store_true", help="write every trajectory")
    options.add_argument(
        "--format", type=str.lower, choices=FORMATS, help="default: by FILE's ending, or table"
    )
    options.add_argument("-o", "--output", type=Path, metavar="FILE", help="write to a file")
    options.add_argument("--plot", type=Path, metavar="FILE", help="draw a .png, .svg or .pdf")
    options.add_argument(
        "--bands",
        type=str.lower,
        choices=("quantiles", "sd"),
        default="quantiles",
        help="what the plot shades (default: --quantiles, or else the middle 50%% and 90%%)",
    )

    add = group("how to run")
    add("--budget", number, "SECONDS", "stop then, and report the complete trajectories")
    add("--timeout", number, "SECONDS", "fail if there is no result by then")
    add("--max-events", whole, "N", "fail if one trajectory has more reaction events")
    add(
        "--priority",
        str.lower,
        None,
        "control overtakes batch (default: batch)",
        choices=PRIORITIES,
    )
    add("--backend", str.lower, None, "where to run (default: auto)", choices=BACKENDS)
    add("--scheduler", str, "ADDRESS", "spread it over the nodes of this Dask scheduler")


def run(arguments: Namespace) -> None:
    options = _ensemble_options(arguments)
    output_format = choose_format(arguments.format, arguments.output)
    check_plot_format(arguments.plot)
    check_destinations([arguments.output, arguments.plot], sources=[Path(arguments.model)])
    for_plot_only = arguments.plot and arguments.bands == "quantiles" and not arguments.quantiles
    if for_plot_only:
        options["quantiles"] = _PLOT_LEVELS

    with _connect(arguments) as ssa:
        model = load_model(ssa, arguments)
        for warning in model.warnings:
            note(f"Warning: {warning}")
        with progress_bar() as progress:
            result = model.ensemble(**options, progress=progress)

    written = copy.copy(result)
    if for_plot_only:
        written.quantiles = {}
    try:
        write_result(written, output_format, arguments.output)
    finally:  # a closed pipe does not cost the plot
        if arguments.plot:
            from ssa_client.cli.plot import save_plot

            save_plot(result, model.name, options["inputs"], arguments.bands, arguments.plot)
    if (
        result.raw
        and output_format == "csv"
        and (written.quantiles or result.histograms or result.probability_at_least)
    ):
        note("A CSV of trajectories holds no statistics: JSON and .npz hold both.")
    note(_summary(result))


def _connect(arguments: Namespace) -> "Client | Fleet":
    if arguments.scheduler is None:
        return open_client(arguments)
    for flag, value in (("--address", arguments.address), ("--token-file", arguments.token)):
        if value is not None:
            raise RequestError(f"{flag} is for one daemon: with --scheduler, workers use their own")
    from ssa_client import connect_fleet

    logging.getLogger("distributed.client").disabled = True  # it logs a lost scheduler as a fault
    files = {name: getattr(arguments, name) for name in ("tls_ca", "tls_cert", "tls_key")}
    return connect_fleet(arguments.scheduler, wait=arguments.wait, **files)


def _ensemble_options(arguments: Namespace) -> dict[str, Any]:
    has_end = arguments.until is not None or arguments.times is not None
    if not has_end and read_model_file(arguments.model).end_time is None:
        raise RequestError("give the end time with --until T, or the sample times with --times")
    options = {name: getattr(arguments, name) for name in _PLAIN}
    for flag, name in _NAMED.items():
        options[name] = {}
        for key, value in getattr(arguments, flag) or ():
            if key in options[name]:
                raise RequestError(f"--{flag} names {key} twice")
            options[name][key] = value
    return options


def _summary(result: EnsembleResult) -> str:
    work = count(result.trajectories, "trajectory", "trajectories")
    if result.scenarios > 1:
        work += f" in each of {result.scenarios:,} scenarios"
    seconds = result.compute_seconds
    took = f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:,.2f} s"
    lines = [f"{work}, {count(result.events, 'event')} in {took} on {result.backend.upper()}."]
    again = []
    if result.stream:
        again += [f"--seed {result.seed}", f"--first-index {result.first_index}"]
    if result.cut_short:
        lines.append("The budget ended before the rest were complete.")
        again.append(f"-n {result.trajectories}")
    if again:
        lines.append(f"To repeat this run: {' '.join(again)}")
    return "\n".join(lines)
