"""The `ssa-bench` command."""

import math
import os
import shlex
import shutil
import signal
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from rich.console import Console

from ssa_bench.bench import Bench, Options, is_within
from ssa_bench.evaluation.energy import JOB
from ssa_bench.evaluation.methods import METHODS, evaluation
from ssa_bench.evaluation.report.document import Document, saved_fit
from ssa_bench.evaluation.subject import Choices, Subject
from ssa_bench.report import Report, set_aside_results
from ssa_bench.results import Result, UnmeasurableError
from ssa_bench.suites import SUITES
from ssa_bench.timing import FULL, QUICK
from ssa_client import ModelWarning
from ssa_kernels.errors import KernelsError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


class Backend(str, Enum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


def _amount(unit: str, meaning: str) -> Any:
    def check(value: float | None) -> float | None:
        if value is not None and not 0 < value < math.inf:
            raise typer.BadParameter("it must be a positive number")
        return value

    return typer.Option(metavar=unit, help=meaning, callback=check)


_FitFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write the fit for the daemon's energy_fit.")
]


@app.callback(no_args_is_help=True)
def commands() -> None:
    """Measure this machine, through daemons that the benchmark starts for itself."""


@app.command("list")
def list_suites() -> None:
    """Show the suites."""
    for name, suite in SUITES.items():
        print(f"{name:<12}{suite.__doc__}")


@app.command()
def run(
    suites: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SUITE]...", help="Suites, or parts like gpu.vilar. Default: all."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="Where to write results.json and .txt."),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Smaller runs, fewer repeats.")] = False,
    repeats: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Repeat N times, however long it takes.")
    ] = None,
    backend: Annotated[Backend, typer.Option(help="Skip what needs the other one.")] = Backend.auto,
    models: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            file_okay=False,
            metavar="DIR",
            help="The published .net files. Default: $SSA_TEST_DATA/models.",
        ),
    ] = None,
    peer_python: Annotated[
        str | None,
        typer.Option(metavar="PYTHON", help="The Python that has the peers. Default: this one."),
    ] = None,
) -> None:
    """Run suites. The exit status is 1 if a step failed, but not for a missed target."""
    selection = tuple(suites or SUITES)
    for part in selection:
        if part.partition(".")[0] not in SUITES:
            _refuse(f"there is no suite {part!r}; the suites are {', '.join(SUITES)}")
    if not (python := shutil.which(peer_python or sys.executable)):
        _refuse(f"--peer-python {peer_python!r} is not a program")
    if models is None and (data := os.environ.get("SSA_TEST_DATA")):
        models = Path(data, "models")
    pace = QUICK if quick else FULL
    if repeats:
        pace = replace(pace, repeats=repeats, limit_seconds=math.inf)
    options = Options(selection, quick, pace, backend.value, models, Path(python).absolute())

    with _writing():
        report = _measure(options, output, _suite_results)
    names = [each.name for each in report.measurements + report.skipped + report.failed]
    for part in selection:
        if not any(is_within(name, part) for name in names):
            _refuse(f"{part!r} is not a step; a step is a measurement's name less its last part")
    raise typer.Exit(1 if report.failed else 0)


@app.command()
def evaluate(
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="DIR", help="Where to write the JSON and report."),
    ] = Path("evaluation"),
    methods: Annotated[
        list[str] | None,
        typer.Argument(metavar="[METHOD]...", help=f"Of {', '.join(METHODS)}. Default: all."),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Shorter runs, fewer repeats.")] = False,
    backend: Annotated[Backend, typer.Option(help="Skip what needs the other one.")] = Backend.auto,
    time_limit: Annotated[
        float | None, _amount("SECONDS", "For the sweep's runs. Default: 600, or 15 if quick.")
    ] = None,
    repeats: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Of each size in the sweep. Default: 5, or 1 if quick."
        ),
    ] = None,
    watts: Annotated[
        float | None, _amount("W", "Rated power, for ms/W. Default: the mode's or the card's.")
    ] = None,
    price: Annotated[float | None, _amount("USD", "The device's price, for ms/USD.")] = None,
    deadline: Annotated[
        float | None, _amount("SECONDS", f"For {JOB}. Default: twice their shortest time.")
    ] = None,
    save_fit: _FitFile = None,
    sensor_root: Annotated[
        Path,
        typer.Option(exists=True, metavar="DIR", help="Where a Jetson's sys, etc and var are."),
    ] = Path("/"),
) -> None:
    """Judge this device by five published methods, and write a report with plots."""
    selection = tuple(methods or METHODS)
    for method in selection:
        if method not in METHODS:
            _refuse(f"there is no method {method!r}; the methods are {', '.join(METHODS)}")
    if save_fit and "energy" not in selection:
        _refuse("--save-fit needs the method energy")
    if save_fit and save_fit.parent != output and not save_fit.parent.is_dir():
        _refuse(f"--save-fit: {save_fit.parent} is not a folder")
    pace = QUICK if quick else FULL
    options = Options(selection, quick, pace, backend.value, None, Path(sys.executable))
    choices = Choices(
        clock_record=output / "gpu-clock.json",
        sweep_seconds=time_limit or (15 if quick else 600),
        sweep_repeats=repeats or (1 if quick else 5),
        watts=watts,
        dollars=price,
        deadline_seconds=deadline,
        sensor_root=sensor_root,
    )

    def begin(bench: Bench) -> Iterator[Result]:
        subject = Subject(bench, choices)
        _refuse_what_must_fail(subject, needs_sensor=save_fit is not None)
        return evaluation(subject)

    with _writing():
        report = _measure(options, output, begin)
    rebuild(output / "results.json", save_fit)
    raise typer.Exit(1 if report.failed else 0)


@app.command("report")
def rebuild(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An evaluation's results.json.")],
    save_fit: _FitFile = None,
) -> None:
    """Write an evaluation's report.html again, beside its JSON."""
    try:
        document = Document.load(file)
    except ValueError as error:
        _refuse(str(error))
    with _writing():
        fit = saved_fit(document) if save_fit else None
        if save_fit and fit:
            fit.save(save_fit)
        from ssa_bench.evaluation.report.page import page  # matplotlib is slow to load

        file.with_name("report.html").write_text(page(document), "utf-8")
    print(f"The report is {file.with_name('report.html')}")
    if save_fit and not fit:
        _refuse(f"{save_fit} was not written, since no energy was measured")


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        _refuse(f"cannot write {error.filename or 'the results'}: {error.strerror}")


def _refuse_what_must_fail(subject: Subject, *, needs_sensor: bool) -> None:
    if subject.bench.options.backend == "cuda":
        try:
            subject.engine("cuda")
        except (UnmeasurableError, KernelsError) as why:
            _refuse(f"--backend cuda needs a working GPU ({why}); --backend cpu judges the CPU")
    if needs_sensor:
        try:
            subject.meter(subject.main)
        except UnmeasurableError as why:
            _refuse(f"--save-fit needs measured energy, but {why}; ssa-daemon doctor says more")


def _suite_results(bench: Bench) -> Iterator[Result]:
    for name in dict.fromkeys(part.partition(".")[0] for part in bench.options.selection):
        yield from SUITES[name](bench)
        bench.stop_daemons()


def _measure(
    options: Options, output: Path | None, begin: Callable[[Bench], Iterator[Result]]
) -> Report:
    """`begin` may refuse, and `output` is then untouched."""
    start = time.monotonic()

    def announce(step: str) -> None:
        print(f"{time.monotonic() - start:6.1f} s  {step}", file=sys.stderr)

    with tempfile.TemporaryDirectory(prefix="ssa-bench-") as scratch:
        bench = Bench(options, Path(scratch), announce)
        report = Report(bench, _command_line())
        results = begin(bench)
        if output:
            output.mkdir(parents=True, exist_ok=True)
            if folder := set_aside_results(output):
                print(f"The earlier results in {output} are now in {folder}", file=sys.stderr)
            report.save(output)
        try:
            for result in results:
                report.add(result)
                if output:  # each time, so that a run that is cut short loses nothing
                    report.save(output)
            report.finished = True
            announce("done")
        finally:
            bench.stop_daemons()
            report.show(Console())
            if output:
                report.save(output)
                report.save_table(output)
    return report


def _command_line() -> str:
    line = shlex.join(["ssa-bench", *sys.argv[1:]])
    return os.fsencode(line).decode(errors="replace")  # a path need not be UTF-8, and JSON must


def _refuse(message: str) -> NoReturn:
    print(f"ssa-bench: {message}", file=sys.stderr)
    raise typer.Exit(2)


def main() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the daemons are stopped
    warnings.simplefilter("ignore", ModelWarning)
    app(prog_name="ssa-bench")
