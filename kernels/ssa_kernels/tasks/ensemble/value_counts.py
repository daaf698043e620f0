"""How often each value occurred in each cell, from which quantiles follow exactly."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ssa_kernels.errors import LimitError, RequestError
from ssa_kernels.runtime.slicing import Pause, no_pause, spans

MAX_DISTINCT_VALUES = 4_000_000
"""Over all scenarios, times and outputs."""
BATCH = 2**15
"""About the most tallies that are sorted or added in one piece."""
TALLY_BYTES = 24


class Tallies(NamedTuple):
    keys: NDArray[np.complex128]
    """A cell and a value. Complex numbers sort by both parts at once."""
    counts: NDArray[np.int64]

    @classmethod
    def of(
        cls, cells: NDArray[np.int64], values: NDArray[np.float64], counts: NDArray[np.int64]
    ) -> Tallies:
        keys = np.empty(len(cells), np.complex128)
        keys.real, keys.imag = cells, values
        return cls(keys, counts)

    def copied(self, span: slice) -> Tallies:
        """A view would keep the whole alive."""
        return Tallies(self.keys[span].copy(), self.counts[span].copy())

    def in_order(self) -> Tallies:
        order = self.keys.argsort(kind="stable")  # which exploits the runs that are sorted
        return Tallies(self.keys[order], self.counts[order]).without_repeats()

    def without_repeats(self) -> Tallies:
        """For those that are in order."""
        firsts = np.flatnonzero(np.concatenate([[True], self.keys[1:] != self.keys[:-1]]))
        return Tallies(self.keys[firsts], np.add.reduceat(self.counts, firsts))


class _Page:
    """The tallies of a range of keys."""

    def __init__(self, *merged: Tallies) -> None:
        self.runs = list(merged)
        self.distinct = sum(len(run.keys) for run in merged)
        self.added = 0

    @property
    def is_due(self) -> bool:
        # Sorting only once it has doubled keeps the total cost linear.
        return self.added > self.distinct + BATCH // 8 or len(self.runs) > 64


class ValueCounts:
    """Kept in pages, so that no step sorts more than a few batches, however many there are."""

    def __init__(self) -> None:
        self._pages = [_Page()]
        self._bounds = np.empty(0, np.complex128)
        """The least key of each page but the first."""
        self._distinct = 0
        self._length = 0

    @property
    def nbytes(self) -> int:
        return TALLY_BYTES * self._length

    def add(self, tallies: Tallies) -> None:
        """Takes a batch that is in order, without repeats."""
        cuts = np.concatenate([[0], tallies.keys.searchsorted(self._bounds), [len(tallies.keys)]])
        self._length += len(tallies.keys)
        due = []
        for index in np.flatnonzero(np.diff(cuts)).tolist():
            page, (start, stop) = self._pages[index], cuts[index : index + 2].tolist()
            page.runs.append(tallies.copied(slice(start, stop)))
            page.added += stop - start
            if page.is_due:
                due.append(page)
        # Pages tend to fall due together. Two at a time keep up with the batches.
        for page in sorted(due, key=lambda each: each.added)[-2:]:
            self._sort(self._pages.index(page))

    def batches(self, pause: Pause = no_pause) -> list[Tallies]:
        """All in order, without repeats."""
        for index in reversed(range(len(self._pages))):
            if self._pages[index].added:
                pause()
                self._sort(index)
        return list(self.runs())

    def runs(self) -> Iterator[Tallies]:
        """Batches as they are held, so with repeats between them."""
        for page in self._pages:
            yield from page.runs

    def quantiles(
        self, levels: Sequence[float], counts: NDArray[np.int64], cells_each: int, pause: Pause
    ) -> NDArray[np.float64]:
        """[cell, level]: the least value with at least that share of the cell at or below it.

        Each scenario has `cells_each` cells, and its count of values in each of them.
        """
        sizes, kinds = np.unique(counts, return_inverse=True)
        ranks = np.array([[rank_of(q, int(size)) for q in levels] for size in sizes], np.int64)
        earlier = (np.cumsum(counts) - counts) * cells_each
        found = np.empty((len(counts) * cells_each, len(levels)))
        passed = 0
        for keys, tallied in self.batches(pause):
            ends = passed + np.cumsum(tallied)
            first, last = int(keys[0].real), int(keys[-1].real)
            for span in spans(last + 1 - first, BATCH // max(1, len(levels))):
                pause()
                start, stop = first + span.start, first + span.stop
                scenarios, cells = np.divmod(np.arange(start, stop), cells_each)
                before = earlier[scenarios] + cells * counts[scenarios]
                wanted = before[:, None] + ranks[kinds[scenarios]]
                is_here = (wanted > passed) & (wanted <= ends[-1])
                found[start:stop][is_here] = keys.imag[ends.searchsorted(wanted[is_here])]
            passed = ends[-1]
        return found

    def _sort(self, index: int) -> None:
        page = self._pages[index]
        merged = page.runs[0]
        if len(page.runs) > 1:
            merged = Tallies(*map(np.concatenate, zip(*page.runs, strict=True))).in_order()
        length = len(merged.keys)
        self._length += length - page.distinct - page.added
        self._distinct += length - page.distinct
        if length <= BATCH:
            self._pages[index] = _Page(merged)
        else:
            parts = list(spans(length, math.ceil(length / math.ceil(length / BATCH))))
            self._pages[index : index + 1] = [_Page(merged.copied(each)) for each in parts]
            starts = merged.keys[[each.start for each in parts[1:]]]
            self._bounds = np.insert(self._bounds, index, starts)
        if self._distinct > MAX_DISTINCT_VALUES:
            raise LimitError(
                f"exact quantiles are limited to {MAX_DISTINCT_VALUES:,} distinct values over all "
                "scenarios, times and outputs. Ask for fewer of these, or for a histogram"
            )


def rank_of(level: float, size: int) -> int:
    if not 0 <= level <= 1:
        raise RequestError(f"a quantile's level must lie from 0 to 1, not {level}")
    # The level as typed: 0.07 of 100 is 7, though the nearest float64 is a little more.
    return max(1, math.ceil(Fraction(str(float(level))) * size))
