"""Puts the parts' replies together into the reply that one daemon would have given."""

from collections import defaultdict
from typing import NamedTuple

from ssa_client._ensembles.run import Outcome, RawArrays, allocate, raw_shapes
from ssa_client._fleet.parts import Part, as_slice
from ssa_proto import MAX_MESSAGE_BYTES
from ssa_proto import simulation_pb2 as wire
from ssa_proto.arrays import read_array, write_array

_STATISTICS = ("mean", "sd", "quantiles", "threshold_probabilities", "share_stopped")
_MERGE_COUNT = 16
_MERGE_BYTES = MAX_MESSAGE_BYTES // 2
"""Summaries wait until there are that many, or that many bytes, or their scenario is complete."""


class Merge(NamedTuple):
    scenario: int
    summaries: list[bytes]
    is_final: bool


class Assembly:
    """The client cannot read partial summaries. It keeps them, so that losing a node loses none."""

    def __init__(self, spec: wire.EnsembleSpec, outline: wire.EnsembleResult) -> None:
        self._result = outline
        shapes = raw_shapes(spec, outline, spec.trajectories)
        self._raw = {field: allocate(shape) for field, shape in shapes.items()}
        self.raw_bytes = sum(array.nbytes for array in self._raw.values())
        self.simulated = 0
        self.events = 0
        self._backends: set[wire.Backend.ValueType] = set()
        self._unmerged: defaultdict[int, list[tuple[int, bytes]]] = defaultdict(list)
        self._finished: dict[int, wire.EnsembleResult] = {}  # by their first scenario
        self._missing = outline.scenarios

    @property
    def is_complete(self) -> bool:
        return not self._missing

    def add_part(self, part: Part, reply: wire.EnsembleResult, raw: RawArrays) -> None:
        for field, array in raw.items():
            self._raw[field][as_slice(part.scenarios), as_slice(part.trajectories)] = array
        self.simulated += part.size
        self.events += reply.events
        self._backends.update(reply.backends)
        self.add_summary(part.scenarios.start, reply)

    def add_summary(self, scenario: int, reply: wire.EnsembleResult) -> None:
        if reply.partial_summary:
            self._unmerged[scenario].append((reply.trajectories, reply.partial_summary))
        else:
            self._finished[scenario] = reply
            self._missing -= reply.scenarios

    def take_merge(self) -> Merge | None:
        """Summaries that are worth merging now. The merged one comes back by `add_summary`."""
        whole = self._result.trajectories
        for scenario, waiting in self._unmerged.items():
            taken, size = 0, 0
            for _, data in waiting[:_MERGE_COUNT]:
                size += len(data)
                if taken >= 2 and size > _MERGE_BYTES:
                    break
                taken += 1
            is_full = taken >= 2 and (taken == _MERGE_COUNT or size > _MERGE_BYTES)
            if is_full or sum(count for count, _ in waiting) == whole:
                counts, summaries = zip(*waiting[:taken], strict=True)
                del waiting[:taken]
                if not waiting:
                    del self._unmerged[scenario]
                return Merge(scenario, list(summaries), sum(counts) == whole)
        return None

    def outcome(self) -> Outcome:
        result = self._result
        result.events = self.events
        result.backends.extend(sorted(self._backends))
        for each in self._finished[0].histograms:
            result.histograms.add(output=each.output, edges=each.edges)
        # The scenario is every array's slowest axis, so they only have to be laid end to end.
        for scenario in sorted(self._finished):
            reply = self._finished.pop(scenario)
            for field in _STATISTICS:
                write_array(result, field, read_array(reply, field))
            for whole, part in zip(result.histograms, reply.histograms, strict=True):
                write_array(whole, "counts", read_array(part, "counts"))
        return result, self._raw
