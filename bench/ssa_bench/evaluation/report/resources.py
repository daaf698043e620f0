"""The report's sections on buffers, on the CPU with the GPU, and on the energy model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ssa_bench.evaluation.energy import JOB
from ssa_bench.evaluation.energy_model import ClockCost, EnergyRun, cheapest, joules_until
from ssa_bench.evaluation.report import plots
from ssa_bench.evaluation.report.document import Document
from ssa_bench.evaluation.report.markup import (
    Cell,
    element,
    paragraph,
    picture,
    shown,
    table,
    warning,
)

_FIT_COLUMNS = {
    "per_operation": "pJ an operation",
    "per_byte": "pJ a byte",
    "constant_power": "Constant W",
    "error": "% error, run held out",
    "new_model_error": "% error, model held out",
}


def buffers(document: Document) -> Iterator[str]:
    if not (kinds := document.parts("buffers", "time")):
        return
    yield paragraph(
        "After Choi, You, Kim, Yeom and Kim, Concurrency and Computation, e6018 (2020). Our kernel "
        "writes every sample of a gene ensemble to each kind of buffer, with equal bits. Every "
        "total includes one copy that puts the samples in order. The daemon's setting "
        "results_memory chooses device or pinned memory; it never uses managed memory."
    )
    columns = {"kernel_time": "ms in the kernel", "time": "ms in all", "memory": "MB in all"}
    yield _bars(document, "buffers", kinds, columns)
    yield document.methods(f"buffers.{kinds[0]}", columns)


def together(document: Document) -> Iterator[str]:
    if not (placements := document.parts("together", "time")):
        return
    yield paragraph("Each runs an ensemble of a size that suits it, scaled here to equal work.")
    columns = {"time": "Seconds for 1e9 events", "energy": "Joules above idle for 1e9 events"}
    yield _bars(document, "together", placements, columns)
    shown_method = "gpu" if "gpu" in placements else placements[0]
    yield document.methods(f"together.{shown_method}", columns)
    if gain := document.value("together.both.over_gpu"):
        yield paragraph(
            f"Both together ran at {gain:.3f} times the GPU's rate, with the same bits. This split "
            "was forced; the daemon splits only when that is faster and its budget allows."
        )


def _bars(document: Document, prefix: str, rows: list[str], columns: Mapping[str, str]) -> str:
    panels = {
        title: {row.replace("_", " "): document.value(f"{prefix}.{row}.{name}") for row in rows}
        for name, title in columns.items()
    }
    description = "; ".join(
        f"{title}: {', '.join(f'{row} {shown(value)}' for row, value in values.items())}"
        for title, values in panels.items()
    )
    return picture(plots.bars(panels), description)


def energy(document: Document) -> Iterator[str]:
    if not (fits := document.parts("energy", "error")):
        return
    yield paragraph(
        "After Choi and Vuduc, GTC 2015: energy = operations x e_op + bytes x e_byte + constant "
        "power x time, fitted to steady runs of five models that fill more or less of the device. "
        "Errors are means, by cross-validation."
    )
    yield document.table("Device", "energy", fits, _FIT_COLUMNS)
    yield from _verdict(document, fits)
    if "cuda" in fits:  # a capped fit has its clock in its name
        hertz = document.figures["energy.cuda.error"]["details"]["fit_step"]["clock_hertz"]
        which = f"its limit was {hertz / 1e6:,.0f} MHz" if hertz else "the sensor did not tell it"
        yield paragraph(
            f"The GPU's clock was left alone, so its fit covers one clock only: {which}. It says "
            "nothing about the energy under another cap."
        )
    for name in dict.fromkeys([fits[0], fits[-1]]):
        details = document.figures[f"energy.{name}.error"]["details"]
        runs = [EnergyRun(**run) for run in details["runs"]]
        figure = plots.energy_fit(runs, details["predicted_joules"], _title(name))
        yield picture(figure, "Predicted against measured power, and the energy of an event")
    if "energy.clock_cap.deadline" in document.figures:
        yield from _clock_cap(document)


def _title(fit: str) -> str:
    return fit.replace("_", " at ")


def _verdict(document: Document, fits: list[str]) -> Iterator[str]:
    errors = {name: document.figures[f"energy.{name}.error"] for name in fits}
    if not (target := errors[fits[0]]["target"]):
        return
    aim = f"The target is a mean error of at most {target.bound:g}% with each run held out"
    missed = [f"{_title(n)} ({shown(e['value'])}%)" for n, e in errors.items() if not e["met"]]
    if missed:
        yield warning(f"{aim}. It was missed by {', '.join(missed)}, so expect rough estimates.")
    else:
        yield paragraph(f"{aim}, and it was met.")


def _clock_cap(document: Document) -> Iterator[str]:
    given = document.figures["energy.clock_cap.deadline"]
    deadline, idle = given["value"], given["details"]["idle_watts"]
    costs = sorted((ClockCost(**each) for each in given["details"]["costs"]), reverse=True)
    yield element("h3", "The cheapest clock cap")
    if best := cheapest(costs, deadline, idle):
        saving = shown(document.value("energy.clock_cap.saving"))
        advice = (
            "leave the clock uncapped."
            if best == costs[0]
            else f"set gpu_clock_cap = {best.hertz / 1e6:g}, which is projected to save {saving}%."
        )
    else:
        advice = "no clock is fast enough."
    yield element("strong", f"For {JOB} within {shown(deadline)} s, {advice}")
    yield paragraph(
        "These are projections from each step's fit and rate. A board that finishes early idles "
        f"at {idle:.1f} W until the deadline, and that energy counts. For another deadline, take "
        "the last column of the lowest row that is in time."
    )
    rows: list[list[Cell]] = [
        [
            cost.hertz / 1e6,
            cost.seconds,
            cost.joules,
            joules_until(deadline, cost, idle) if cost.seconds <= deadline else "too slow",
            (cheapest(costs, cost.seconds, idle) or cost).hertz / 1e6,
        ]
        for cost in costs
    ]
    titles = [
        "Cap, MHz",
        "Seconds",
        "J for the job",
        "J to the deadline",
        "Cheapest cap in that time",
    ]
    yield table(titles, rows)
    yield picture(plots.clock_caps(costs, deadline, idle), "Time and energy against the clock")
