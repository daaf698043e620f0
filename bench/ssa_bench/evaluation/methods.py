"""The methods, in the order of a run."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ssa_bench.evaluation import buffers, density, energy, sweep, together
from ssa_bench.evaluation.subject import Subject
from ssa_bench.results import Result

METHODS: dict[str, Callable[[Subject], Iterator[Result]]] = {
    "sweep": sweep.measure,
    "together": together.measure,
    "density": density.measure,
    "energy": energy.measure,
    "buffers": buffers.measure,
}


def evaluation(subject: Subject) -> Iterator[Result]:
    for name, measure in METHODS.items():
        if name in subject.bench.options.selection:
            yield from measure(subject)
