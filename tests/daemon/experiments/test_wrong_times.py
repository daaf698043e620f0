"""A time in the wrong unit costs one frame, and never the experiment."""

import pytest

from ssa_client import RequestError
from tests.support.experiments import CONTROL, MEASURE, bits, run_frames

UNIX = 1.8e9
SHARED = CONTROL.replace("delay = 1.25", "shared = true")


@pytest.mark.parametrize(
    "wrong",
    [
        {"time": UNIX, "cells": ["a", "b"], "target": 10},
        {"time": UNIX, "cells": ["new"], "target": 10},
        {"time": -UNIX, "cells": ["new"]},
        {"time": UNIX, "cells": []},
        {"time": 4, "cells": ["a"], "applied": {"u": {UNIX: 1}}},
    ],
)
def test_it_is_refused_and_changes_nothing(experiment, wrong):
    run = experiment()
    found = run_frames(run, range(4))
    run.close()
    with pytest.raises(RequestError, match="model's unit"):
        run.step(key=4, **wrong)
    assert found + run_frames(run, [4, 5]) == run_frames(experiment(), range(6))


def test_an_experiment_without_a_period_is_guarded_from_its_second_frame(experiment):
    run = experiment(MEASURE)
    run.step(key=0, time=0, cells=["a"], retired=["a"])
    with pytest.raises(RequestError, match="model's unit"):
        run.step(key=1, time=UNIX, cells=["a"])


@pytest.mark.parametrize("start", [0, UNIX])
def test_a_pause_of_days_is_stepped_over_even_in_seconds(experiment, start):
    run = experiment(CONTROL.replace('k = "normal(10, 1)"', "k = 1e-3, g = 1e-4"))
    for key, time in enumerate([0, 1, 7 * 86400]):
        found = run.step(key=key, time=start + time, cells=["a"], applied={"u": 2})
    assert found.filter_status == ["tracking"]
    assert found.mean["X"] == pytest.approx([20], abs=2.5)


@pytest.mark.parametrize("spec", [CONTROL, SHARED], ids=["own", "shared"])
def test_a_wrong_first_frame_is_overruled_by_the_second(experiment, spec):
    run = experiment(spec)
    run.step(key=0, time=UNIX, cells=["a"], target=1000)
    found = run.step(key=1, time=1, cells=["a"], applied={"u": 1})
    assert found.filter_status == ["restarted"]
    found = run.step(key=2, time=21, cells=["a"], target=1000, budget=1e-6)
    assert (found.filter_status, found.action["u"]) == (["tracking"], [0])
    assert found.mean["X"] == pytest.approx([20], abs=2.5)
    assert bits(list(run.log())[-1].decision) == bits(found)
    assert not any(step.difference for step in run.replay())
