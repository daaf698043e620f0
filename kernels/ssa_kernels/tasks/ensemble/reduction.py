"""Summarises a finished chunk where it ran, with the functions of `reduce.h`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ssa_kernels.runtime.devices.device import Argument, Module, Zeros
from ssa_kernels.runtime.devices.workspace import Workspace
from ssa_kernels.runtime.slicing import spans
from ssa_kernels.tasks.ensemble import moments
from ssa_kernels.tasks.ensemble.request import Ensemble
from ssa_kernels.tasks.ensemble.summary import Summary
from ssa_kernels.tasks.ensemble.value_counts import BATCH, Tallies

_CELLS = moments.HEADER.struct("Cells")
_STRETCH = moments.HEADER.constant("STRETCH")
_WIDEST_COUNTED = 2**18


class Reduction:
    """Of some of a chunk's scenarios and times: few enough for one piece of work."""

    def __init__(
        self,
        module: Module,
        ensemble: Ensemble,
        workspace: Workspace,
        scenarios: range,
        length: int,
        block: tuple[slice, slice],
    ) -> None:
        some, times = block
        self._module = module
        self._ensemble = ensemble
        self._scenarios = scenarios[some]
        self._first_time = times.start
        self._length = length
        self._events = 0 if some.start or times.start else workspace.tally.events
        self._rows = len(self._scenarios), times.stop - times.start
        outputs = len(ensemble.outputs)
        self._cell_count = self._rows[0] * self._rows[1] * outputs
        self._first_cell = self._scenarios.start * ensemble.sample_rows + times.start * outputs
        skipped = times.start * outputs * workspace.stride + some.start * length
        self._fields = {
            "results": workspace.results + 8 * skipped,
            "stride": workspace.stride,
            "scenarios": self._rows[0],
            "times": self._rows[1],
            "outputs": outputs,
            "real_outputs": len(ensemble.compiled_outputs.real),
            "length": length,
        }
        self._cells = _CELLS.to_bytes(**self._fields)

    def sums(self) -> Summary:
        ensemble = self._ensemble
        whole, real = self._call(
            "sum_moments",
            self._cell_count,
            ensemble.compiled_outputs.real_places,
            Zeros((*self._rows, len(ensemble.outputs), moments.WHOLE_LIMBS), np.int64),
            Zeros((*self._rows, len(ensemble.compiled_outputs.real), moments.REAL_LIMBS), np.int64),
        )
        return Summary(
            ensemble,
            self._scenarios,
            np.array([self._length] * len(self._scenarios), np.int64),
            self._events,
            whole,
            real,
            [self._bin_counts(*bins) for bins in ensemble.spec.bins],
            None,
            self._first_time,
        )

    def tallies(self) -> Iterator[Tallies]:
        """Counts within a narrow range are counted in place; other cells are copied and sorted."""
        (extents,) = self._call(
            "find_extents", self._cell_count, Zeros((self._cell_count, 2), np.int64)
        )
        largest, smallest = extents[:, 0], ~extents[:, 1]
        widths = largest - smallest + 1
        is_narrow = (widths <= min(2 * self._length, _WIDEST_COUNTED)) & (largest <= 2**53)
        narrow, wide = np.flatnonzero(is_narrow), np.flatnonzero(~is_narrow)
        if len(narrow):
            batch_numbers = np.cumsum(widths[narrow]) // BATCH
            for cells in np.split(narrow, np.flatnonzero(np.diff(batch_numbers)) + 1):
                yield from self._counted(cells, smallest[cells], widths[cells])
        if self._length <= BATCH:
            for span in spans(len(wide), BATCH // self._length):
                yield self._sorted(self._cells, wide[span], wide[span], self._length)
        else:
            for cell in wide.tolist():
                yield from self._sorted_in_stretches(cell)

    def _call(self, name: str, cells: int, *arguments: Argument) -> list[NDArray[Any]]:
        return self._module.call(name, _threads(cells, self._length), [self._cells, *arguments])

    def _bin_counts(self, output: int, edges: NDArray[np.float64]) -> NDArray[np.int64]:
        counts = Zeros((*self._rows, len(edges) + 1), np.uint32)
        edges = np.asarray(edges, np.float64)
        rows = self._rows[0] * self._rows[1]
        return self._call("count_bins", rows, output, edges, len(edges), counts)[0].astype(np.int64)

    def _counted(
        self, cells: NDArray[np.int64], smallest: NDArray[np.int64], widths: NDArray[np.int64]
    ) -> Iterator[Tallies]:
        ends = np.cumsum(widths)
        zeros = ends - widths - smallest
        plan = np.column_stack([cells, zeros])
        (counts,) = self._call(
            "count_values", len(cells), plan, len(cells), Zeros((int(ends[-1]),), np.uint32)
        )
        every_seen = np.flatnonzero(counts)
        for span in spans(len(every_seen), 2 * BATCH):
            seen = every_seen[span]
            owners = ends.searchsorted(seen, side="right")
            values = (seen - zeros[owners]).astype(np.float64)
            yield Tallies.of(
                cells[owners] + self._first_cell, values, counts[seen].astype(np.int64)
            )

    def _sorted_in_stretches(self, cell: int) -> Iterator[Tallies]:
        """Each stretch is handed to the device as if it were the first and only cell."""
        fields = self._fields
        scenario, row = divmod(cell, fields["times"] * fields["outputs"])
        start = fields["results"] + 8 * (row * fields["stride"] + scenario * self._length)
        for span in spans(self._length, BATCH):
            length = span.stop - span.start
            alone = _CELLS.to_bytes(
                **fields | {"results": start + 8 * span.start, "length": length}
            )
            yield self._sorted(alone, np.zeros(1, np.int64), np.array([cell]), length)

    def _sorted(
        self, packed: bytes, chosen: NDArray[np.int64], cells: NDArray[np.int64], length: int
    ) -> Tallies:
        arguments = packed, chosen, len(chosen), Zeros((len(chosen), length), np.float64)
        (values,) = self._module.call("gather_cells", _threads(len(chosen), length), arguments)
        values.sort(axis=1)
        owners = np.repeat(cells + self._first_cell, length)
        return Tallies.of(owners, values.ravel(), np.ones(values.size, np.int64)).without_repeats()


def _threads(cells: int, length: int) -> int:
    return 32 * cells * -(-length // _STRETCH)
