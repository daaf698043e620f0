"""Prints what a daemon makes of this client's shipped models, as JSON: `... ADDRESS`."""

import dataclasses
import json
import sys
import warnings

import ssa_client

TRAJECTORIES = 64

warnings.simplefilter("ignore", ssa_client.ModelWarning)
found = {}
with ssa_client.connect(sys.argv[1]) as ssa:
    for name in ssa_client.example_models():
        model = ssa.load(name)
        description = dataclasses.asdict(model.describe())
        del description["model"], description["warnings"]
        result = model.ensemble(points=2, trajectories=TRAJECTORIES, seed=1)
        found[name] = {
            "description": description | {"until": result.times[-1]},
            "numerics_version": result.numerics_version,
            "mean": {each: result.mean[each][-1] for each in result.species},
            "error": {each: result.sd[each][-1] / TRAJECTORIES**0.5 for each in result.species},
        }
print(json.dumps(found))
