"""An ensemble's statistics, held exactly, so that parts merge in any order to the same bits."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ssa_kernels.errors import RequestError
from ssa_kernels.runtime.packing import Floats
from ssa_kernels.runtime.sealing import seal, unseal
from ssa_kernels.runtime.slicing import PIECE_BYTES, Pause, blocks, byte_pieces, no_pause, spans
from ssa_kernels.tasks.ensemble import moments
from ssa_kernels.tasks.ensemble.request import MAX_TRAJECTORIES, Ensemble
from ssa_kernels.tasks.ensemble.value_counts import (
    BATCH,
    MAX_DISTINCT_VALUES,
    TALLY_BYTES,
    Tallies,
    ValueCounts,
)
from ssa_kernels.version import NUMERICS_VERSION

Integers = NDArray[np.int64]

_HEADER = struct.Struct("<IQQQ")
"""The numerics version, the events, and how many sums and tallies follow as 8-byte words."""


@dataclass
class Summary:
    """One of all times can be merged into and read. A part may hold only some times."""

    ensemble: Ensemble
    scenarios: range
    counts: Integers
    """Trajectories in each scenario."""
    events: int
    whole_sums: Integers
    real_sums: Integers
    bin_counts: list[Integers]
    """For each `Bins`: [scenario, time, bin]. Bin k holds edges[k - 1] <= x < edges[k]."""
    value_counts: ValueCounts | None
    first_time: int = 0

    @classmethod
    def empty(cls, ensemble: Ensemble, scenarios: range | None = None) -> Summary:
        spec = ensemble.spec
        scenarios = scenarios or range(spec.scenarios)
        rows = len(scenarios), len(spec.times)
        return cls(
            ensemble,
            scenarios,
            np.zeros(len(scenarios), np.int64),
            0,
            np.zeros((*rows, len(ensemble.outputs), moments.WHOLE_LIMBS), np.int64),
            np.zeros((*rows, len(ensemble.compiled_outputs.real), moments.REAL_LIMBS), np.int64),
            [np.zeros((*rows, len(bins.edges) + 1), np.int64) for bins in spec.bins],
            ValueCounts() if spec.count_values else None,
        )

    @property
    def tally_bytes(self) -> int:
        return self.value_counts.nbytes if self.value_counts else 0

    def merge(self, other: Summary, pause: Pause = no_pause) -> None:
        for part in other.parts():
            pause()
            self.add(part)

    def parts(self) -> Iterator[Part]:
        """Small views of it, which add up to it."""
        events = self.events
        for block in self._blocks():
            whole, real, *bins = (each[block] for each in self._sums()[1:])
            scenarios, counts = self.scenarios[block[0]], self.counts[block[0]]
            yield Summary(
                self.ensemble, scenarios, counts, events, whole, real, bins, None, block[1].start
            )
            events = 0
        if self.value_counts:
            yield from self.value_counts.runs()

    def add(self, part: Part) -> None:
        """Takes a millisecond or a few."""
        if isinstance(part, Tallies):
            assert self.value_counts
            self.value_counts.add(part)
            return
        first = part.scenarios.start - self.scenarios.start
        times = slice(part.first_time, part.first_time + part.whole_sums.shape[1])
        block = slice(first, first + len(part.scenarios)), times
        for mine, theirs in zip(self._sums()[1:], part._sums()[1:], strict=True):
            mine[block] += theirs
        if not part.first_time:
            self.counts[block[0]] += part.counts
        self.events += part.events
        moments.carry_if_large(self.whole_sums[block], self.real_sums[block])

    def mean_and_sd(self, pause: Pause = no_pause) -> tuple[Floats, Floats]:
        """[scenario, time, output]. The sd divides by n - 1, and is NaN for one trajectory."""
        whole, real, outputs = self.whole_sums, self.real_sums, self.ensemble.compiled_outputs.real
        if whole.nbytes <= PIECE_BYTES:
            return moments.mean_and_sd(self.counts, whole, real, outputs, pause)
        mean, sd = np.empty(whole.shape[:3]), np.empty(whole.shape[:3])
        for block in self._blocks():
            pause()
            mean[block], sd[block] = moments.mean_and_sd(
                self.counts[block[0]], whole[block], real[block], outputs, pause
            )
        return mean, sd

    def quantiles(self, levels: Sequence[float], pause: Pause = no_pause) -> Floats:
        """[scenario, time, output, level]"""
        if self.value_counts is None:
            raise RequestError("quantiles need an ensemble that counts its values")
        found = self.value_counts.quantiles(levels, self.counts, self.ensemble.sample_rows, pause)
        return found.reshape(*self.whole_sums.shape[:3], -1)

    def to_bytes(self, pause: Pause = no_pause) -> bytes:
        """For a summary of all scenarios. Only the same numerics version can read it."""
        return seal(b"".join(self.encoded(pause)))

    def encoded(self, pause: Pause) -> Iterator[bytes]:
        """The pieces of `to_bytes`, without its checksum."""
        for block in self._blocks():
            pause()
            moments.carry(self.whole_sums[block], self.real_sums[block])
        sums = self._sums()
        batches = self.value_counts.batches(pause) if self.value_counts else []
        length = sum(len(each.keys) for each in batches)
        yield _HEADER.pack(NUMERICS_VERSION, self.events, sum(a.size for a in sums), length)
        compressor = zlib.compressobj(1)
        for arrays in (
            sums,
            (each.keys.real.astype(np.int64) for each in batches),
            (each.keys.imag for each in batches),
            (each.counts for each in batches),
        ):
            for array in arrays:
                yield from map(compressor.compress, byte_pieces(array, pause))
        yield compressor.flush()

    @classmethod
    def from_bytes(cls, ensemble: Ensemble, data: bytes, pause: Pause = no_pause) -> Summary:
        """The bytes may come from anywhere. They take no more memory than the ensemble allows."""
        summary = cls.empty(ensemble)
        try:
            summary._read(memoryview(unseal(data)), pause)
        except (ValueError, struct.error, zlib.error) as error:
            raise RequestError(f"a partial summary does not fit this request: {error}") from None
        return summary

    @staticmethod
    def tally_bytes_in(data: bytes) -> int:
        """The most that `from_bytes` would take for tallies."""
        length = _HEADER.unpack_from(data)[-1] if len(data) >= _HEADER.size else 0
        return TALLY_BYTES * min(int(length), MAX_DISTINCT_VALUES)

    def _read(self, content: memoryview, pause: Pause) -> None:
        version, self.events, size, length = _HEADER.unpack_from(content)
        if version != NUMERICS_VERSION:
            raise ValueError(f"it has numerics version {version}, not {NUMERICS_VERSION}")
        sums = self._sums()
        most_tallies = MAX_DISTINCT_VALUES if self.value_counts else 0
        if size != sum(array.size for array in sums) or length > most_tallies:
            raise ValueError("its shape differs")
        cells, bits, counts = (
            [np.empty(span.stop - span.start, np.int64) for span in spans(length, BATCH)]
            for _ in range(3)
        )
        _inflate(content[_HEADER.size :], [*sums, *cells, *bits, *counts], pause)

        count = int(self.counts[0])
        if not 0 <= count <= MAX_TRAJECTORIES or (self.counts != count).any():
            raise ValueError("its numbers of trajectories are impossible")
        for bins in self.bin_counts:
            if (bins < 0).any() or (bins.sum(-1, np.float64) != count).any():
                raise ValueError("its bins do not add up")
        if self.value_counts:
            totals = np.zeros(len(self.counts) * self.ensemble.sample_rows)
            while cells:
                pause()
                own, values, tallied = cells.pop(0), bits.pop(0).view(np.float64), counts.pop(0)
                is_possible = (own >= 0) & (own < len(totals)) & np.isfinite(values) & (tallied > 0)
                if not is_possible.all():
                    raise ValueError("its counts of values are impossible")
                totals[own.min() : own.max() + 1] += np.bincount(own - own.min(), tallied)
                self.value_counts.add(Tallies.of(own, values, tallied).in_order())
            if (totals != count).any():
                raise ValueError("its counts of values do not add up")

    def _sums(self) -> list[Integers]:
        return [self.counts, self.whole_sums, self.real_sums, *self.bin_counts]

    def _blocks(self) -> Iterator[tuple[slice, slice]]:
        scenarios, times = self.whole_sums.shape[:2]
        return blocks(scenarios, times, PIECE_BYTES // self.ensemble.summary_row_bytes)


Part = Summary | Tallies


def _inflate(compressed: memoryview, arrays: Sequence[Integers], pause: Pause) -> None:
    """Fills the arrays in turn. The input is fed in pieces, as zlib copies what it leaves."""
    inflater = zlib.decompressobj()
    inputs = (compressed[span] for span in spans(len(compressed), PIECE_BYTES // 4))

    def read(size: int) -> bytes:
        data = b""
        while len(data) < size and not inflater.eof:
            more = inflater.unconsumed_tail or next(inputs, b"")
            data += inflater.decompress(more, size - len(data))
            if not more:
                break
        return data

    for array in arrays:
        flat = array.reshape(-1)
        for span in spans(len(flat), PIECE_BYTES // 8):
            pause()
            if len(data := read(flat[span].nbytes)) != flat[span].nbytes:
                raise ValueError("its length differs")
            flat[span] = np.frombuffer(data, np.int64)
    if read(1):
        raise ValueError("its length differs")
