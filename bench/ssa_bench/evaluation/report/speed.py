"""The report's sections on Kang's sweep, and on the device's metrics."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from ssa_bench.evaluation.density import slug
from ssa_bench.evaluation.loads import MODELS
from ssa_bench.evaluation.published import BOARDS, JETSONS, KANG_EVENTS, KANG_OPERATIONS, LARGE_GPU
from ssa_bench.evaluation.report import plots
from ssa_bench.evaluation.report.document import BACKENDS, Document
from ssa_bench.evaluation.report.markup import Cell, element, paragraph, picture, table

_SWEEP_COLUMNS = {
    "time": "ms",
    "rate": "Events/s",
    "per_watt": "ms/W",
    "per_dollar": "ms/USD",
    "gflops": "GFLOPS",
    "share": "% of peak",
    "energy": "J a trajectory",
}
_UTILIZATION_COLUMNS = {
    "rate": "Events/s",
    "of_density": "% of density",
    "of_compute_ceiling": "% of compute ceiling",
    "of_bandwidth": "% of bandwidth",
    "of_memory_ceiling": "% of memory ceiling",
}


def sweep(document: Document) -> Iterator[str]:
    if not (sizes := document.parts("sweep", "rate")):
        return
    yield paragraph(
        "After Kang, Mathematics 13, 3305 (2025): the isomerization until 1000, which has "
        f"{KANG_EVENTS:,} events a trajectory. GFLOPS count his {KANG_OPERATIONS} operations an "
        "event, and the peak is cores x clock x 2. Joules include the idle power."
    )
    shortening = document.figures[f"sweep.{sizes[0]}.time"]["details"]["shortening"]
    if shortening > 1:
        yield element(
            "strong",
            f"Times and joules are projections: the runs were {shortening} times shorter, to fit "
            "the time limit of a quick run.",
        )
    yield document.table("Trajectories", "sweep", sizes, _SWEEP_COLUMNS)
    noted = {name: _SWEEP_COLUMNS[name] for name in ("rate", "per_watt", "per_dollar", "share")}
    yield document.methods(f"sweep.{sizes[0]}", noted)
    times, rates = (
        {int(size[2:]): document.figures[f"sweep.{size}.{name}"]["value"] for size in sizes}
        for name in ("time", "rate")
    )
    label = "This device, projected" if shortening > 1 else "This device"
    yield picture(plots.sweep(label, times, rates), "Time and rate against trajectories")

    yield element("h3", "As Kang published them")
    titles = ["Device", "Trajectories", "W", "USD", "ms", "ms/W", "ms/USD", "Core-cycles an event"]
    yield table(titles, _published_rows())
    yield paragraph(
        "Read these with caution. The larger sizes imply 13 core-cycles an event on the Orin NX, "
        "where a kernel of his design takes about 130 on an H100. The last three columns are "
        "our arithmetic."
    )


def _published_rows() -> Iterator[list[Cell]]:
    for board in BOARDS:
        for power, ms in board.kang_milliseconds.items():
            cycles = ms / 1e3 * board.density / (2**power * KANG_EVENTS)
            published: list[Cell] = [board.name, f"2^{power}", board.watts, board.dollars]
            yield [*published, f"{ms:,.1f}", ms / board.watts, ms / board.dollars, cycles]


def density(document: Document) -> Iterator[str]:
    if not document.parts("density", "ceiling"):
        return
    yield paragraph(
        "After Milluzzi, George and Lam, HPEC 2016. Computational density is clock x cores / "
        "cycles an instruction, with a multiply-add as one operation. Realizable utilization is "
        "the part of it, or of the memory's bandwidth, that our kernels use. Their operations and "
        "bytes an event are estimates, made when a model is lowered to code. The machine code "
        "differs somewhat, and caches serve some of the bytes."
    )
    for backend, title in BACKENDS.items():
        yield from _device(document, f"density.{backend}", title)
    if document.parts("density.projected", "rate"):
        yield from _projections(document)


def _device(document: Document, prefix: str, title: str) -> Iterator[str]:
    compute, memory = (document.value(f"{prefix}.{each}.ceiling") for each in ("compute", "memory"))
    if not (compute or memory):
        return
    yield element("h3", title)
    limits: list[list[Cell]] = [
        ["Operations a second", document.value(f"{prefix}.compute.density"), compute],
        ["Bytes a second", document.value(f"{prefix}.memory.bandwidth"), memory],
    ]
    yield table(["", "In theory", "Measured ceiling"], limits)
    yield document.methods(f"{prefix}.compute", {"density": "Density"})
    if prefix == "density.cpu":
        yield paragraph(
            "A CPU can boost above the clock that it states, so its measured ceiling can exceed "
            "the theory."
        )
    models = document.parts(prefix, "rate")
    yield document.table("Model", prefix, models, _UTILIZATION_COLUMNS)
    if compute and memory and models:
        rates = {model: document.figures[f"{prefix}.{model}.rate"] for model in models}
        points = {
            model: (r["value"] * r["details"]["operations"], r["value"] * r["details"]["bytes"])
            for model, r in rates.items()
        }
        yield picture(plots.roofline((compute, memory), points, title), "A roofline")


def _projections(document: Document) -> Iterator[str]:
    yield element("h3", "Projections, not measurements")
    yield paragraph(
        "They assume that each board is used as fully as this GPU was, in density or in "
        "bandwidth, whichever allows less, and that it holds its highest clock. The Jetsons are "
        f"the 8 GB modules without Super modes. The {LARGE_GPU.name}'s rate is projected too."
    )
    names = ("rate", "to_match_this_gpu", f"to_match_{slug(LARGE_GPU)}")
    rows: list[list[Cell]] = []
    for model, board in product(MODELS, JETSONS):
        values = [document.value(f"density.projected.{model}.{slug(board)}.{n}") for n in names]
        if any(values):
            rows.append([model, board.name, *values])
    matches = ("Boards to match this GPU", f"To match an {LARGE_GPU.name}")
    yield table(["Model", "Board", "Events/s", *matches], rows)
