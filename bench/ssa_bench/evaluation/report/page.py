"""Puts the sections together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from importlib.resources import files

from ssa_bench.bench import is_within
from ssa_bench.evaluation.report import resources, speed
from ssa_bench.evaluation.report.document import BACKENDS, Document
from ssa_bench.evaluation.report.markup import element, paragraph, table, warning
from ssa_daemon.settings import Settings

_SECTIONS = {
    "sweep": ("Kang's sweep", speed.sweep),
    "density": ("Density, bandwidth and their utilization", speed.density),
    "buffers": ("Device, pinned and managed buffers", resources.buffers),
    "together": ("CPU and GPU together", resources.together),
    "energy": ("The energy model", resources.energy),
}


def page(document: Document) -> str:
    hardware = document.hardware
    device = hardware["board"] or hardware["backends"].get("cuda") or hardware["cpu"] or "a device"
    title = f"Evaluation of {device}"
    style = (files("ssa_bench.evaluation.report") / "page.css").read_text("utf-8")
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width">',
        element("title", title),
        f"<style>{style}</style>",
        element("h1", title),
        *_introduction(document),
    ]
    for method, (heading, section) in _SECTIONS.items():
        content = [*section(document), _gaps(document, method)]
        parts += [element("h2", heading), *(content if any(content) else [paragraph("Not run.")])]
    return "\n".join([*parts, "</html>\n"])


def _introduction(document: Document) -> Iterator[str]:
    if not document.finished:
        yield warning(
            "This run did not finish. The steps that it did not complete are missing, and are "
            "counted neither as skipped nor as failed."
        )
    if document.quick:
        yield warning("This was a quick run, and is only a rough guide.")
    hardware, backends = document.hardware, document.hardware["backends"]
    processor = f"{hardware['cpu'] or hardware['architecture']}, {hardware['cores']} cores"
    counts = len(document.measurements), len(document.skipped), len(document.failed)
    facts = [
        ["Command", document.command],
        ["Finished", "yes" if document.finished else "no"],
        ["Machine", f"{processor}, {hardware['memory_bytes'] / 2**30:.0f} GiB"],
        *([title, backends[name]] for name, title in BACKENDS.items() if name in backends),
        ["Power sensor", backends.get("sensor", "none")],
        ["Load average before", f"{hardware['load_average']:.2f}"],
        ["Figures", "{} obtained, {} skipped, {} failed".format(*counts)],
        ["Versions", ", ".join(f"{name} {each}" for name, each in document.versions.items())],
    ]
    yield table(["Started", document.started], facts, "words")
    yield paragraph(
        "The sweep and the runs of CPU and GPU together go through a daemon without a power "
        "budget. It still slows its work above hot_celsius, which is "
        f"{Settings.model_fields['hot_celsius'].default:g} °C by default, so a hot device "
        "reads low there."
    )


def _gaps(document: Document, method: str) -> str:
    names: dict[tuple[str, str], list[str]] = defaultdict(list)
    for outcome, gaps in (("Failed", document.failed), ("Skipped", document.skipped)):
        for gap in gaps:
            if is_within(gap["name"], method):
                names[outcome, gap["reason"]].append(gap["name"].removeprefix(f"{method}."))
    rows = ([outcome, ", ".join(each), reason] for (outcome, reason), each in names.items())
    return table(["Not measured", "What", "Why"], rows, "words")
