import struct
import zlib

import numpy as np
import pytest

from ssa_kernels.runtime.sealing import seal, unseal
from ssa_proto import simulation_pb2 as pb
from tests.support.daemon import refused
from tests.support.experiments import MODEL

SPEC = {
    "times": [1, 2],
    "seed": 3,
    "overrides": [pb.Override(name="u", values=[1])],
    "quantile_levels": [0.5],
    "thresholds": [pb.Threshold(output="X", value=9)],
}
OUTER_HEADER, INNER_HEADER = 32 + 2 + 16, 28


@pytest.fixture
def part(daemon):
    model = daemon.load(MODEL)

    def run(first, count, **changes):
        spec = SPEC | {"first_index": first, "trajectories": count, "partial": True} | changes
        return daemon.run(model, **spec).partial_summary

    return run


@pytest.fixture
def merge(daemon):
    def call(*summaries, **changes):
        spec = pb.EnsembleSpec(model_id=daemon.load(MODEL), trajectories=30, **SPEC | changes)
        request = pb.MergeSummariesRequest(spec=spec, partial_summaries=summaries)
        return daemon.stub.MergeSummaries(request).result

    return call


def test_parts_merge_in_any_grouping(daemon, part, merge):
    ends = merge(part(20, 10), part(0, 1), partial=True)
    assert (ends.trajectories, ends.mean) == (11, [])
    merged = merge(part(1, 19), ends.partial_summary)
    whole = daemon.run(daemon.load(MODEL), trajectories=30, **SPEC)
    for field in ("mean", "sd", "quantiles", "threshold_probabilities", "events", "next_index"):
        assert getattr(merged, field) == getattr(whole, field)


def test_summaries_that_do_not_make_the_request_are_refused(part, merge):
    first, second = part(0, 10), part(10, 20)
    for summaries, words in [
        ((), "no partial summaries"),
        ((first,), "hold 10 of the 30"),
        ((first, first, second), "two partial summaries hold"),
        ((first, part(10, 21)), "indices 10 to 30"),
        ((first, part(10, 20, seed=4)), "another request"),
        ((first, part(10, 20, times=[1, 3])), "another request"),
        ((first, part(10, 20, quantile_levels=[])), "do not add up"),
        ((first, second[:-1]), "damaged"),
        ((first, b""), "damaged"),
        ((first, seal(b"short")), "damaged"),
    ]:
        with refused("INVALID_ARGUMENT", "bad_request", words):
            merge(*summaries)
    with refused("INVALID_ARGUMENT", "bad_request", "needs the seed"):
        merge(first, second, seed=None)
    with refused("RESOURCE_EXHAUSTED", "limit", "partial summaries"):
        merge(*[first] * 65)


def test_a_sound_checksum_is_not_trusted(part, merge):
    content = unseal(part(0, 30))
    outer, inner = content[:OUTER_HEADER], unseal(content[OUTER_HEADER:])
    header = inner[:INNER_HEADER]
    words = np.frombuffer(zlib.decompress(inner[INNER_HEADER:]), np.int64)
    _, _, sums, tallies = struct.unpack("<IQQQ", header)

    def packed(header=header, words=words):
        return seal(outer + seal(header + zlib.compress(words.tobytes())))

    def changed(place, value):
        copy = words.copy()
        copy[place] = value
        return packed(words=copy)

    assert merge(packed()).trajectories == 30
    for data, cause in [
        (packed(header=struct.pack("<I", 999) + header[4:]), "numerics version 999"),
        (packed(words=np.zeros(10**6, np.int64)), "length differs"),
        (changed(0, -1), "trajectories are impossible"),
        (changed(sums - 1, 31), "bins do not add up"),
        (changed(sums, 2), "values are impossible"),
        (changed(sums + tallies, np.array(np.nan).view(np.int64)), "values are impossible"),
        (changed(-1, 31), "values do not add up"),
    ]:
        with refused("INVALID_ARGUMENT", "bad_request", cause):
            merge(data)


def test_preparing_reserves_indices_and_runs_nothing(daemon):
    spec = pb.EnsembleSpec(model_id=daemon.load(MODEL), times=[1], trajectories=10**10, stream="p")
    first, second = (
        daemon.stub.PrepareEnsemble(pb.PrepareEnsembleRequest(spec=spec)) for _ in range(2)
    )
    assert first.result.next_index == first.result.first_index + 10**10 == second.result.first_index
    assert (first.result.outputs, first.result.mean) == (["X"], [])
    assert first.concurrent_trajectories >= 1
