import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ssa_daemon.ensembles.chunks import Sizer, Tiler
from ssa_daemon.models.costs import Speed


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 12), st.integers(1, 40), st.randoms(use_true_random=True))
def test_tiles_cover_everything_once_in_consecutive_rounds(scenarios, trajectories, random):
    tiler = Tiler(scenarios, trajectories)
    covered = np.zeros((scenarios, trajectories), int)
    while tiler.remaining:
        size = random.randint(1, 60)
        tile = tiler.take(size, random.randint(1, 50))
        assert 0 < tile.size <= size
        assert set(tile.trajectories) <= set(tile.round)
        assert covered[:, : tile.round.start].all()
        covered[np.ix_(tile.scenarios, tile.trajectories)] += 1

    assert (covered == 1).all()


def test_a_few_long_trajectories_go_to_several_threads_and_short_ones_to_one():
    def first_size(seconds_each):
        return Sizer(16, workers=2, width=8, smallest=8, seconds_each=seconds_each).balanced(16)

    assert first_size(None) == first_size(10.0) == 8
    assert first_size(1e-6) >= 16


@given(st.integers(1, 3000), st.integers(2, 16))
@settings(derandomize=True, deadline=None)
def test_where_each_lane_costs_time_the_workers_get_even_shares(total, workers):
    sizer = Sizer(total, workers, width=16, smallest=1, seconds_each=10.0)
    shares = [0] * workers
    while remaining := total - sum(shares):
        shares[np.argmin(shares)] += min(
            remaining, sizer.aligned(sizer.balanced(remaining), remaining)
        )

    assert max(shares) <= min(1.3 * np.ceil(total / workers), total / workers + 16)


def test_chunks_under_a_budget_grow_from_measurements_and_shrink_with_the_time_left():
    sizer = Sizer(10**9, workers=2, width=8, smallest=8, seconds_each=None)
    sizes = []
    for _ in range(6):
        sizes.append(sizer.affordable(1.0))
        sizer.learn(sizes[-1], sizes[-1] * 1e-5)

    assert sizes[0] == 8
    assert 0.1 < sizes[-1] * 1e-5 < 0.5
    assert sizer.affordable(0.01) * 1e-5 < 0.005


def test_a_wrong_guess_of_a_device_speed_is_corrected():
    true = Speed(width=10_000, smallest_load=1 / 8, overhead=1e-4, step_seconds=2e-5)
    guess = Speed(width=10_000, smallest_load=1 / 8, overhead=4e-4, step_seconds=6e-7)
    work = [(8, 5), (10**6, 1000)]
    for trajectories, steps in work * 20:
        guess.learn(trajectories, steps, true.seconds(trajectories, steps))

    for each in work:
        np.testing.assert_allclose(guess.seconds(*each), true.seconds(*each), rtol=0.1)
