"""What released_records.json was made from. The release 3bcccbb wrote it, and it never changes."""

from math import nan

import numpy as np

from ssa_kernels.control import Decision, Estimate, PlanStatus, StepResult, Work
from ssa_proto import experiments_pb2 as pb

FRAMES = {
    "empty": pb.Frame(),
    "no cells": pb.Frame(time=-1.5, applied=[{"input": "u"}], retired=["b", "a"]),
    "everyday": pb.Frame(
        time=5, cells=["a"], measured=[{"measure": "y", "values": [0.1]}], target=[7]
    ),
    "everything": pb.Frame(
        time=1e-7,
        cells=["ΔlacI", "b"],
        measured=[{"measure": "z", "values": [-nan, -0.0]}, {"measure": "y", "values": [1, 2]}],
        target=[1, nan, 3, 4],
        target_per_cell=True,
        target_per_period=True,
        applied=[{"input": "v", "values": [0.5]}, {"input": "u", "values": [nan, 1]}],
        applied_schedules=[
            {"input": "w", "times": [0], "values": [2]},
            {"input": "v", "cell": "b", "times": [-2, -1], "values": [0, 1]},
        ],
        births=[{"cell": "b", "parent": "a"}],
        retired=["c", "a"],
        plans=[
            {"input": "v", "count": 2, "values": [0, 1, 1, 0]},
            {"input": "u", "count": 2, "values": range(8), "per_cell": True},
        ],
    ),
}


def _numbers(first, *shape):
    return first + np.arange(np.prod(shape), dtype=float).reshape(shape) / 8


_ESTIMATE = Estimate(
    names=("y", "X"),
    mean=_numbers(1, 2, 2),
    sd=_numbers(2, 2, 2),
    quantiles=_numbers(3, 2, 2, 1),
    effective_sample_size=_numbers(4, 2),
    log_likelihood=_numbers(-5, 2),
    status=np.array([0, 2]),
)
_DECIDED = {
    "plan": {"v": _numbers(6, 2, 2), "u": _numbers(7, 2, 2)},
    "status": [PlanStatus.CUT_SHORT, PlanStatus.FALLBACK],
    "cost": np.array([np.inf, nan]),
    "cost_error": _numbers(8, 2),
    "forecast": _numbers(9, 2, 2, 1),
}
_SCORES = {"plan_costs": _numbers(10, 2, 2), "plan_cost_errors": _numbers(11, 2, 2)}
RESULTS = {
    "observed": StepResult(_ESTIMATE, None, Work(0, False), 12, 13, None),
    "searched": StepResult(_ESTIMATE, Decision(**_DECIDED), Work(3, True), 2**60, 14, 0.25),
    "scored": StepResult(_ESTIMATE, Decision(**_DECIDED, **_SCORES), Work(1, True), 0, 0, 0.0),
}

SPECS = {
    "least": 'measure.y = { expression = "X", noise = { absolute = 2 } }',
    "everything": """
model = "plant.ant"
molecules_per_unit = 10
period = 5
horizon = 4
particles = 100
quantiles = [0.25, 0.75]
max_events = 1000
prior = { X = "poisson(4)", a = 1, b = "normal(1, 2)", c = "lognormal(0, 1)", d = "uniform(1, 2)" }
objective = { track = "y", band = 3 }
search = { plans = 8, trajectories = 4, racing = false, rounds = 2, forecast_trajectories = 16 }
input.u = { choices = [0, 1], delay = 2, safe = 0.5, dose_penalty = 1, switch_penalty = 2 }
input.v = { range = [0, 2], shared = true }
[measure.y]
expression = "2*X"
noise = { absolute = 1, relative = 0.1 }
range = [0, 100]
outliers = 0.01
""",
}
