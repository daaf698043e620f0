"""Calls are counted before they take memory, and large ones are handled in pieces."""

import hashlib
import threading
import time

import grpc
import numpy as np
import psutil
import pytest

from ssa_daemon.errors import BusyError, CancelledError
from ssa_daemon.memory import Memory
from ssa_daemon.models.load_queue import LoadQueue
from ssa_daemon.scheduling.turns import Pacer, Turns
from ssa_daemon.settings import Settings
from ssa_kernels.runtime.slicing import no_pause
from ssa_proto import simulation_pb2 as pb
from ssa_proto.arrays import read_array, write_array
from tests.daemon.models import BIRTH_DEATH, ENDLESS, assert_same
from tests.support.daemon import Daemon, example, refused, wait_until

MIB = 1 << 20
RUN = "/ssa.v1.SimulationService/RunEnsemble"
BUSY, LIMIT = ("RESOURCE_EXHAUSTED", "busy"), ("RESOURCE_EXHAUSTED", "limit")


@pytest.fixture(scope="module")
def small(kernel_cache):
    """Its batch pool has 84 MiB, its control pool 28 and its pool of requests 33."""
    daemon = Daemon(cache_dir=kernel_cache, backend="cpu", max_memory_bytes=768 * MIB)
    try:
        yield daemon.start()
    finally:
        daemon.remove()


def held(daemon, pool):
    return daemon.metric("ssa_memory_held_bytes", pool=pool)


def wait_until_empty(daemon):
    pools = ("batch", "control", "requests")
    wait_until(lambda: not any(held(daemon, each) for each in pools), "the pools are empty")


def per_trajectory(name, values):
    override = pb.Override(name=name, per_trajectory=True)
    write_array(override, "values", values)
    return {"trajectories": len(values), "overrides": [override]}


def wide_quantiles(trajectories):
    values = per_trajectory("P", 1000.0 * np.arange(trajectories))
    return {"times": np.linspace(0, 1e-9, 1000), "quantile_levels": [0.5], "seed": 1} | values


@pytest.mark.long
def test_tallies_count_as_they_grow(small):
    gene = small.load(example("gene"))
    medians = read_array(small.run(gene, **wide_quantiles(301)), "quantiles").reshape(1000, 2)
    assert (medians == [0, 150_000]).all()
    with refused(*LIMIT, "max_queue_bytes"):
        small.run(gene, **wide_quantiles(3900))
    wait_until_empty(small)


def test_a_call_that_could_never_fit_is_refused_before_it_runs(small):
    model = small.load(BIRTH_DEATH)
    with refused(*LIMIT, "max_queue_bytes"):
        small.run(model, **ENDLESS | {"times": range(100_000), "scenarios": 20})
    wait_until_empty(small)


def test_a_slow_readers_reply_counts_and_control_is_served_meanwhile(small):
    model = small.load(BIRTH_DEATH)
    large = {"times": np.linspace(0, 1e-3, 1000), "scenarios": 600, "trajectories": 2}
    options = [("grpc.http2.bdp_probe", 0), ("grpc.max_receive_message_length", -1)]
    request = pb.StreamEnsembleRequest(spec=pb.EnsembleSpec(model_id=model, **large))
    with grpc.insecure_channel(small.address, options) as channel:
        unread = type(small.stub)(channel).StreamEnsemble(request)
        wait_until(lambda: held(small, "batch") > 50 * MIB, "the reply is counted")
        with refused(*BUSY, "batch work"):
            small.run(model, **large)
        assert small.run(model, priority=pb.PRIORITY_CONTROL, **large | {"scenarios": 200}).mean
        assert len(list(unread)[-1].result.mean) == 600_000
    wait_until_empty(small)


def test_a_large_control_request_gets_in_while_batch_requests_fill_their_pool(start_daemon):
    daemon = start_daemon(max_request_bytes=3 << 19, backend="cpu")
    model, large = daemon.load(BIRTH_DEATH), per_trajectory("k", np.ones(1 << 17))
    running = daemon.begin(model, **ENDLESS | large)
    daemon.wait_for_jobs(1)
    assert daemon.run(model, priority=pb.PRIORITY_CONTROL, **large).trajectories == 1 << 17
    running.cancel()
    wait_until_empty(daemon)


@pytest.mark.long
def test_a_request_that_would_swell_is_refused_unparsed(small):
    spec = pb.EnsembleSpec(overrides=[pb.Override()] * 600_000)
    with refused(*LIMIT, "once parsed"):
        small.stub.RunEnsemble(pb.RunEnsembleRequest(spec=spec))
    wait_until_empty(small)


@pytest.mark.parametrize("size", [5, 2 * MIB])
def test_bytes_that_are_no_message_are_refused(small, size):
    whole = pb.RunEnsembleRequest(spec=pb.EnsembleSpec(model_id="x" * size)).SerializeToString()
    for data in (whole[:-1], b"\xff" * size):
        with refused("INVALID_ARGUMENT", "bad_request", "not a valid message"):
            small.channel.unary_unary(RUN)(data)
    wait_until_empty(small)


@pytest.mark.long
def test_a_request_of_many_entries_means_the_same_as_its_short_form(daemon, birth_death):
    rates = np.linspace(1, 2, 60_000)
    shared = {"times": [1], "trajectories": 2, "seed": 4}
    overrides = [pb.Override(name="k", values=[k], scenario=n) for n, k in enumerate(rates)]
    assert pb.EnsembleSpec(overrides=overrides).ByteSize() > MIB
    long = daemon.run(birth_death, scenarios=len(rates), overrides=overrides, **shared)
    assert_same(long, daemon.run(birth_death, sweeps=[pb.Sweep(name="k", values=rates)], **shared))


@pytest.mark.parametrize(
    ("scenarios", "times", "trajectories", "budget"),
    [(1, 5000, 21, None), (900, 5, 21, None), (3, 700, 400, 600), (1, 2, 70_001, None)],
)
def test_a_summary_made_in_pieces_is_that_of_the_samples(
    daemon, gene, backend, scenarios, times, trajectories, budget
):
    levels, edges = [0, 0.25, 0.5, 1], [1, 3.5]
    result = daemon.run(
        gene,
        backend=backend,
        times=np.linspace(1, 9, times),
        scenarios=scenarios,
        sweeps=[pb.Sweep(name="k_m", values=np.linspace(1, 3, scenarios))],
        outputs=["P", "M + k_p/7"],
        quantile_levels=levels,
        histograms=[pb.HistogramSpec(output="P", edges=edges)],
        thresholds=[pb.Threshold(output="P", value=2)],
        include_samples=True,
        budget_seconds=budget,
        seed=2,
        **per_trajectory("k_p", np.linspace(1, 2, trajectories)),
    )
    samples = read_array(result, "samples").reshape(scenarios, trajectories, times, 2)
    quantiles = np.moveaxis(np.quantile(samples, levels, 1, method="inverted_cdf"), 0, -1)
    bins = (np.digitize(samples[..., :1], edges) == np.arange(3)).sum(1)
    np.testing.assert_allclose(read_array(result, "mean"), samples.mean(1).ravel(), 1e-10)
    np.testing.assert_allclose(read_array(result, "sd"), samples.std(1, ddof=1).ravel(), 1e-9)
    np.testing.assert_array_equal(read_array(result, "quantiles"), quantiles.ravel())
    np.testing.assert_array_equal(read_array(result.histograms[0], "counts"), bins.ravel())
    reached = (samples[..., 0] >= 2).mean(1).ravel()
    np.testing.assert_array_equal(read_array(result, "threshold_probabilities"), reached)


def test_large_partial_summaries_merge_and_keep_their_fingerprint(daemon, gene):
    fields = {
        "model_id": gene,
        "seed": 0,
        "times": np.linspace(1, 30, 3000),
        "scenarios": 2,
        "sweeps": [pb.Sweep(name="k_m", values=[1, 2])],
        "overrides": [pb.Override(name="M", values=[3])],
        "inputs": [pb.Input(name="k_p", times=[5], values=[4])],
        "outputs": ["P", "M"],
        "histograms": [pb.HistogramSpec(output="P", edges=[9])],
        "thresholds": [pb.Threshold(output="M", value=2)],
    }
    spec = fields | {"quantile_levels": [0.1, 0.5], "trajectories": 20}
    parts = [daemon.run(**spec, first_index=n, partial=True).partial_summary for n in (0, 20)]
    spec["trajectories"] = 40
    request = pb.MergeSummariesRequest(spec=pb.EnsembleSpec(**spec), partial_summaries=parts)
    merged, whole = daemon.stub.MergeSummaries(request).result, daemon.run(**spec)

    for field in ("mean", "sd", "quantiles", "histograms", "threshold_probabilities", "events"):
        assert getattr(merged, field) == getattr(whole, field)
    assert parts[0][:32] == hashlib.sha256(pb.EnsembleSpec(**fields).SerializeToString()).digest()


def test_a_cancelled_load_ends_its_processes(small):
    request = pb.LoadModelRequest(content=b"=> X; 1 + X/77.125\nX = 0")
    loading = small.stub.LoadModel.future(request)
    small.suspend_reader()
    loading.cancel()
    wait_until(lambda: not small.children(), "the reader has been ended")


def test_the_largest_load_gives_way_when_the_pools_want_their_memory():
    memory = Memory(Settings(max_memory_bytes=3072 * MIB))
    memory.base = psutil.Process().memory_info().rss
    loads = LoadQueue(memory, cores=6)
    with (
        loads.place(no_pause, is_for_experiment=False) as large,
        loads.place(no_pause, is_for_experiment=False) as modest,
        loads.place(no_pause, is_for_experiment=True) as loops,
    ):
        large.size, modest.size, loops.size = 900 * MIB, 100 * MIB, 1000 * MIB
        loads.check(large)
        memory.experiments.claim(1300 * MIB)
        loads.check(modest)
        loads.check(loops)
        with pytest.raises(BusyError, match="other work holds"):
            loads.check(large)


def test_paced_work_takes_turns_and_stops_with_its_caller():
    turns, working, overlaps, stopped = Turns(lambda: 0), set(), [], []

    def work(name):
        def check():
            if len(overlaps) >= 30:
                raise CancelledError

        with pytest.raises(CancelledError), Pacer(turns, check) as pause:
            time.sleep(0.003)  # the free turn
            while True:
                pause()
                working.add(name)
                time.sleep(0.003)
                overlaps.append(len(working) - 1)
                working.remove(name)
        stopped.append(name)

    threads = [threading.Thread(target=work, args=[name]) for name in "abc"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (sorted(stopped), max(overlaps)) == (["a", "b", "c"], 0)
