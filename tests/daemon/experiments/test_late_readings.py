"""A reading that comes after later frames counts as it would have on time."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import linalg, stats

import ssa_client
from tests.support.experiments import CONTROL, COUNTER, MEASURE, bits, folder_for, write_spec

LATE = f"lag = 3\n{CONTROL}"
FOLLOWING = f"lag = 3\nparticles = 16\ndivide = ['X']\n{MEASURE}input.u = {{ delay = 0.75 }}\n"


def observe(run, key, time, cells, readings=None, **more):
    measured = None if readings is None else {"y": readings}
    return run.step(key=key, time=time, cells=cells, measured=measured, **more)


def controlled(run, numbers):
    """Each period decides without a reading, and then hears of the time two periods before."""
    found = []
    for now in numbers:
        found.append(run.step(key=now, time=now, cells=["a", "b"], target=[8, 14]))
        if now >= 2:
            found.append(observe(run, f"late {now}", now - 2, ["a", "b"], [now, now + 1]))
    return found


def test_the_estimate_is_the_master_equations(experiment):
    counts = np.arange(80)
    rates = np.diag(np.full(79, 10.0), -1) + np.diag(0.1 * counts[1:], 1)
    forward = linalg.expm((rates - np.diag(rates.sum(axis=0))) * 0.5)
    readings = {1: 7.0, 3: 17.0, 4: 15.0}
    chances = (counts == 0).astype(float)
    for frame in range(1, 6):
        chances = forward @ chances
        if frame in readings:
            chances = chances * stats.norm.pdf(readings[frame], counts, 2)
    mean = chances @ counts / chances.sum()

    run = experiment(f"lag = 2\nparticles = 20000\n{MEASURE}prior = {{ u = 1, g = 0.1 }}")
    for frame in (0, 2, 4, 5, 3, 1):
        observe(run, frame, frame / 2, ["a"], [readings.get(frame)])
    now = observe(run, "now", 2.5, ["a"])
    assert now.mean["X"][0] == pytest.approx(mean, abs=0.12)
    assert now.log_likelihood[0] == pytest.approx(np.log(chances.sum()), abs=0.06)


@settings(max_examples=12, deadline=None, derandomize=True, suppress_health_check=[*HealthCheck])
@given(st.integers(0, 2**32))
@pytest.mark.long
def test_any_order_within_the_lag_has_the_bits_of_time_order(experiment, seed):
    random = np.random.default_rng(seed)
    frames = []
    for number, time in enumerate(np.sort(random.integers(1, 20, 14)) / 2 + np.arange(14) / 1000):
        cells = [cell for cell in "ab" if random.random() < 0.8]
        frame = {"key": number, "time": time, "cells": cells}
        frame["readings"] = random.choice([3, 6, 9, 60, np.nan], len(cells))
        arrives = time + random.choice([0, 0, 1, 3])
        if number == 6:
            frame |= {"cells": ["a", "c"], "readings": [3, 3], "parents": {"c": "a"}}
            arrives = time
        frames.append((arrives, frame))
    commands = {"u": {time: time % 2 for time in range(12)}}

    def final(order):
        run = experiment(FOLLOWING)
        observe(run, "first", 0, ["a", "b"], applied=commands)
        for _, frame in order:
            observe(run, **frame)
        return bits(observe(run, "last", 11, ["a", "b"])), run.inspect().cells["a"].steps

    assert final(sorted(frames, key=lambda each: each[0])) == final(frames)


def test_the_reply_describes_the_readings_time_and_the_plan_stands(experiment):
    run, twin = experiment(LATE), experiment(LATE)
    for now in range(4):
        for each in (run, twin):
            last = each.step(key=now, time=now, cells=["a"], target=12)
    late = observe(run, "late", 1, ["a"], [0])
    assert (late.time, late.status[0], late.mean["X"][0]) == (1, "observed", 0)
    assert last.mean["X"][0] > 5
    assert run.inspect().cells["a"].time == 3
    rest = run.step(key=4, time=4, cells=["a"], target=12, budget=1e-9)
    assert rest.plan["u"][0, :3].tolist() == last.plan["u"][0, 1:].tolist()


def test_what_a_late_step_says_was_applied_replaces_the_latest_action(experiment):
    run = experiment(f"lag = 5\nparticles = 2000\n{MEASURE}prior.g = 0\ninput.u = {{}}")
    for now in range(3):
        observe(run, now, now, ["a"])
    observe(run, "late", 1, ["a"], applied={"u": 1})
    assert observe(run, 3, 3, ["a"]).mean["X"][0] == pytest.approx(10, abs=0.3)


@pytest.mark.parametrize(
    ("frame", "words"),
    [
        (
            {"time": 1.5},
            "3.5 before cell 'a' was last seen, which is more than the spec's lag of 3",
        ),
        ({"time": 3, "cells": ["a", "young"]}, "before 4, when cell 'young' joined"),
        ({"time": 3, "target": 5}, "can only observe"),
        ({"time": 3, "cells": ["a", "c"], "parents": {"c": "a"}}, "no cell can join or be born"),
        ({"time": 3, "cells": ["a", "new"]}, "Bring 'new' in with a step of its own"),
        ({"time": 3, "cells": ["a", "lost"]}, "'lost' was retired at 4"),
        ({"time": 4, "cells": ["lost"]}, "'lost' was retired at 4"),
    ],
)
def test_what_cannot_be_late_is_refused_and_loses_nothing(experiment, frame, words):
    run, twin = experiment(LATE), experiment(LATE)
    for each in (run, twin):
        for now in range(6):
            cells, retired = ["a", "young" if now > 3 else "lost"], ["lost"] * (now == 4)
            observe(each, now, now, cells, retired=retired)
    run.close()
    with pytest.raises(ssa_client.RequestError, match=words):
        run.step(**{"key": "late", "cells": ["a"]} | frame)
    first, second = (bits(observe(each, "late", 2, ["a"], [1])) for each in (run, twin))
    assert first == second
    assert observe(run, "again", 5, ["lost"]).log_likelihood == 0  # its id is free


def test_a_lag_that_rounding_overruns_is_kept(experiment):
    run = experiment(f"lag = 0.3\nparticles = 8\n{MEASURE}")
    for number in range(12):
        observe(run, number, number * 0.1, ["a"])
        if number >= 3:
            observe(run, f"late {number}", (number - 3) * 0.1, ["a"], [0])
    assert run.inspect().cells["a"].steps == 21


def test_it_survives_closing_and_replays(experiment, daemon, backend):
    expected = [bits(each) for each in controlled(experiment(LATE, backend="cpu"), range(9))]
    run = experiment(LATE, backend=backend)
    found = controlled(run, range(5))
    run.close()
    found += controlled(run, range(5, 7))
    cells = run.inspect().cells
    run.close()
    (folder_for(daemon, run.name) / "snapshot").unlink()
    assert run.inspect().cells == cells
    found += controlled(run, range(7, 9))
    assert [bits(each) for each in found] == expected
    assert not any(each.difference for each in run.replay())


@pytest.mark.long
def test_memory_does_not_grow_with_the_frames_in_a_lag(experiment):
    run, sizes = experiment(f"lag = 1000\nparticles = 20000\n{MEASURE}"), []
    for now in range(40):
        observe(run, now, now, ["a"], [0])
        sizes.append(run.inspect().experiment.resident_bytes)
    observe(run, "late", 0.5, ["a"], [0])
    assert run.inspect().experiment.resident_bytes < 1.05 * sizes[5]


@pytest.mark.long
def test_late_samples_of_cultures_have_the_bits_of_time_order(experiment):
    random = np.random.default_rng(1)
    samples = [[random.normal(12, 4, size) for size in (50, now % 3)] for now in range(5)]

    def final(order):
        run = experiment(f"cultures = true\nlag = 3\nparticles = 64\nprior.u = 1\n{MEASURE}")
        for now in order:
            observe(run, now, now, ["a", "b"], samples[now])
            run.close()
        return bits(observe(run, "last", 5, ["a", "b"]))

    assert final([0, 3, 1, 4, 2]) == final(range(5))


@pytest.mark.long
def test_shared_parameters_learn_from_late_readings_as_from_punctual_ones(experiment):
    """The plant has k = 16, so its counts are Poisson with a mean of 32 (1 - exp(-t/2))."""
    random, cells = np.random.default_rng(1), 24
    counts, readings = np.zeros(cells, int), []
    for _ in range(30):
        readings.append(counts + random.normal(0, 2, cells))
        counts = random.binomial(counts, np.exp(-0.5)) + random.poisson(32 * -np.expm1(-0.5), cells)

    def learned(lag):
        run = experiment(f"lag = 4\nadapt = ['k']\nparticles = 128\nprior.u = 1\n{MEASURE}")
        for now in range(30 + lag):
            observe(run, now, now, range(cells))
            if now >= lag:
                late = observe(run, f"late {now}", now - lag, range(cells), readings[now - lag])
        assert not any(each.difference for each in run.replay())
        return late.adapted["k"].value, late.predicted["y"].mean()

    found = learned(4)
    assert found == pytest.approx(learned(0), rel=0.02)
    assert found[0] == pytest.approx(16, rel=0.06)


@pytest.mark.long
def test_late_readings_and_fallbacks_of_an_outage_reach_the_daemon(start_daemon, tmp_path):
    """Nothing decays, so the mean of X is 100 times the time for which u was really on."""
    daemon, actions = start_daemon(), []
    with ssa_client.connect(daemon.address) as ssa:
        run = ssa.experiment("run", write_spec(tmp_path, f"lag = 2\n{COUNTER}"), fallback=True)
        for now in range(9):
            if now in (2, 8):
                daemon.kill() if now == 2 else daemon.start()
            wait = {"timeout": 0.05} if 2 <= now < 8 else {}
            if now >= 2:
                assert observe(run, f"late {now}", now - 2, ["a"], **wait).offline == bool(wait)
            decision = run.step(key=now, time=now, cells=["a"], target=1e4, **wait)
            actions.append(decision.action["u"][0])
        assert actions == [1, 1, 1, 1, 1, 0, 0, 0, 1]
        assert decision.mean["X"][0] == pytest.approx(500, abs=3)
        assert run.inspect().cells["a"].steps == 16


def test_a_refusal_tells_apart_the_times_of_a_clock_that_began_long_ago(experiment):
    run = experiment(f"lag = 3\n{MEASURE}")
    observe(run, 0, 29_000_002.5, ["a"])
    with pytest.raises(ssa_client.RequestError, match=r"29000001 is before 29000002\.5,"):
        observe(run, 1, 29_000_001, ["a"], [1.0])
