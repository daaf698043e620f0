import itertools
import sqlite3
from contextlib import closing

import pytest

from ssa_daemon.storage.database import checksum
from tests.daemon.models import BIRTH_DEATH, assert_same
from tests.support.daemon import refused


def test_requests_without_a_seed_draw_consecutive_reproducible_ranges(daemon, gene):
    first = daemon.run(gene, times=[20], trajectories=10, stream="a")
    with refused("INVALID_ARGUMENT", "bad_request"):
        daemon.run(gene, outputs=["nope"], stream="a")
    other = daemon.run(gene, times=[20], trajectories=10, stream="b")
    second = daemon.run(gene, times=[20], trajectories=10, stream="a")

    assert (first.stream, first.first_index, first.next_index) == ("a", 0, 10)
    assert (second.seed, second.first_index) == (first.seed, 10)
    assert other.seed != first.seed
    assert daemon.run(gene).stream == "default"
    again = daemon.run(gene, times=[20], trajectories=10, seed=second.seed, first_index=10)
    assert_same(again, second)


@pytest.mark.long
def test_no_range_is_handed_out_twice_across_threads_blocks_and_kills(start_daemon):
    daemon = start_daemon(backend="cpu")
    model = daemon.load(BIRTH_DEATH)
    results = []
    for end in (daemon.kill, daemon.stop, daemon.kill):
        results.append(daemon.run(model))
        # The large one outgrows the block that the first reserved.
        results.append(daemon.run(model, times=[0], trajectories=10**9, budget_seconds=0.2))
        calls = [daemon.begin(model, trajectories=1 + k) for k in range(30)]
        results += [call.result().result for call in calls]
        end()
        daemon.start()

    assert len({result.seed for result in results}) == 1
    ranges = sorted((result.first_index, result.next_index) for result in results)
    assert all(before[1] <= after[0] for before, after in itertools.pairwise(ranges))


def test_a_warm_request_writes_nothing_to_the_store(daemon, gene):
    daemon.run(gene)
    with closing(sqlite3.connect(daemon.state_dir / "ssa.sqlite")) as database:
        before = database.execute("PRAGMA data_version").fetchone()
        daemon.run(gene)
        assert database.execute("PRAGMA data_version").fetchone() == before
        daemon.run(gene, stream="never used before")
        assert database.execute("PRAGMA data_version").fetchone() != before


def test_streams_are_bounded_and_one_that_runs_out_gets_a_new_seed(start_daemon):
    daemon = start_daemon(backend="cpu")
    model, limit = daemon.load(BIRTH_DEATH), daemon.info().limits.max_streams
    with closing(sqlite3.connect(daemon.state_dir / "ssa.sqlite")) as database:
        rows = [(f"old {k}", 7, 2**63 - 5) for k in range(limit)]
        with database:
            query = "INSERT INTO streams VALUES (?, ?, ?, ?)"
            database.executemany(query, [(*row, checksum(*row)) for row in rows])
        exhausted = daemon.run(model, stream="old 0")
        daemon.run(model, stream="new")
        names = {name for (name,) in database.execute("SELECT name FROM streams")}

    assert (exhausted.seed != 7, exhausted.first_index) == (True, 0)
    assert names == {name for name, _, _ in rows} - {"old 1"} | {"new"}
