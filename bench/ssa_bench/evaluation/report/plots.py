"""The report's plots."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ssa_bench.evaluation.energy_model import ClockCost, EnergyRun, joules_until
from ssa_bench.evaluation.published import BOARDS, KANG_POWERS
from ssa_bench.evaluation.report.markup import shown

_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00")
"""Okabe and Ito's, which the colour-blind can tell apart."""
_MARKERS = "os^Dv"


def sweep(label: str, milliseconds: Mapping[int, float], rates: Mapping[int, float]) -> Figure:
    figure, (times, speeds) = _panels(2, 3.6)
    times.plot(list(milliseconds), list(milliseconds.values()), "o-", label=label)
    for board, marker in zip(BOARDS, _MARKERS[1:], strict=True):
        published = board.kang_milliseconds
        name = f"{board.name}, published"
        times.plot(list(published), list(published.values()), marker, fillstyle="none", label=name)
    times.set(yscale="log", ylabel="Milliseconds")
    speeds.plot(list(rates), list(rates.values()), "o-")
    speeds.set(ylabel="Events a second", ylim=(0, 1.1 * max(rates.values())))
    for axes in (times, speeds):
        axes.set_xticks(KANG_POWERS, [f"$2^{{{power}}}$" for power in KANG_POWERS])
        axes.set(xlabel="Trajectories", xlim=(KANG_POWERS[0] - 0.3, KANG_POWERS[-1] + 0.3))
    _legend(figure, times)
    return figure


def bars(panels: Mapping[str, Mapping[str, float | None]]) -> Figure:
    """For each title, a value by name. Panels without values are left out."""
    filled = {title: each for title, each in panels.items() if set(each.values()) != {None}}
    figure, row = _panels(len(filled), 1 + 0.35 * max(map(len, filled.values())))
    for axes, (title, values) in zip(row, filled.items(), strict=True):
        drawn = axes.barh(list(values), [value or 0 for value in values.values()], 0.6)
        labels = ["not measured" if each is None else shown(each) for each in values.values()]
        axes.bar_label(drawn, labels, padding=3)
        axes.margins(x=0.35)
        axes.locator_params(axis="x", nbins=4)
        axes.invert_yaxis()
        axes.grid(False, axis="y")
        axes.set_xlabel(title)
    return figure


def roofline(
    ceilings: tuple[float, float], points: Mapping[str, tuple[float, float]], title: str
) -> Figure:
    """Ceilings and points are operations and bytes a second."""
    figure, (axes,) = _panels(1, 3.6)
    operations, bytes_moved = ceilings
    ridge = operations / bytes_moved
    intensities = [ops / moved for ops, moved in points.values() if moved]
    left, right = min([ridge, *intensities]) / 4, max([ridge, *intensities]) * 4
    infinity = 2 * right  # past a break in the axis
    roof = [left * bytes_moved, operations, operations]
    axes.plot([left, ridge, right], roof, color="#444", label="Measured ceilings")
    axes.plot([infinity / 1.4, infinity * 1.4], [operations] * 2, color="#444")
    axes.axvline(1.2 * right, color="#888", linestyle=":")
    for (name, (ops, moved)), marker in zip(points.items(), _MARKERS, strict=False):
        axes.plot(ops / moved if moved else infinity, ops, marker, fillstyle="none", label=name)
    axes.set(xscale="log", yscale="log", ylabel="Operations a second", title=title)
    powers = range(math.ceil(math.log10(left)), math.floor(math.log10(right)) + 1)
    ticks = {10.0**power: shown(10.0**power) for power in powers}
    ticks[infinity] = "\N{INFINITY}\n(registers only)"
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set_xticks([], minor=True)
    axes.set(xlabel="Operations a byte", xlim=(left, 1.4 * infinity))
    _legend(figure, axes)
    return figure


def energy_fit(runs: Sequence[EnergyRun], predictions: Sequence[float], title: str) -> Figure:
    figure, (fitted, costs) = _panels(2, 3.6)
    figure.suptitle(title)
    measured = np.array([run.joules / run.seconds for run in runs])
    predicted = np.divide(predictions, [run.seconds for run in runs])
    span = np.array([0.9 * measured.min(), 1.1 * measured.max()])
    fitted.fill_between(span, 0.9 * span, 1.1 * span, color="#e4e4e4", label="Within 10%")
    for model, marker in zip(dict.fromkeys(run.model for run in runs), _MARKERS, strict=False):
        own = [i for i, run in enumerate(runs) if run.model == model]
        fitted.plot(measured[own], predicted[own], marker, label=model)
        rates = [runs[i].events / runs[i].seconds for i in own]
        costs.plot(rates, 1e9 * measured[own] / rates, f"{marker}-")
    fitted.set(xlabel="Measured watts", ylabel="Watts predicted from the other runs")
    costs.set(xscale="log", yscale="log", xlabel="Events a second", ylabel="Nanojoules an event")
    _legend(figure, fitted)
    return figure


def clock_caps(costs: Sequence[ClockCost], deadline: float, idle_watts: float) -> Figure:
    figure, (times, energies) = _panels(2, 3.4)
    times.plot([c.hertz / 1e6 for c in costs], [c.seconds for c in costs], "o-")
    times.axhline(deadline, color="#444", linestyle="--")
    times.set(ylabel="Seconds (dashed: the deadline)", ylim=(0, None))
    energies.plot([c.hertz / 1e6 for c in costs], [c.joules for c in costs], "o-", label="The job")
    in_time = [cost for cost in costs if cost.seconds <= deadline]
    whole = [joules_until(deadline, cost, idle_watts) for cost in in_time]
    energies.plot(
        [c.hertz / 1e6 for c in in_time], whole, "s-", label="With idling to the deadline"
    )
    energies.set_ylabel("Joules, projected")
    for axes in (times, energies):
        axes.set_xlabel("Clock cap, MHz")
    _legend(figure, energies)
    return figure


def _panels(count: int, height: float) -> tuple[Figure, list[Axes]]:
    figure = Figure((9, height), layout="constrained")
    row = [figure.add_subplot(1, count, place + 1) for place in range(count)]
    for axes in row:
        axes.set_prop_cycle(color=_COLOURS)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#eee")
        axes.set_axisbelow(True)
    return figure, row


def _legend(figure: Figure, axes: Axes) -> None:
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=6, frameon=False, fontsize=8)
