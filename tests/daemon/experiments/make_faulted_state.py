"""Stores a log that met the faults of the release 3bcccbb. It was run once, with that release:

python -m tests.daemon.experiments.make_faulted_state FOLDER
"""

import shutil
import sys
import tempfile
from math import nan
from pathlib import Path

import ssa_client
from tests.support.daemon import Daemon
from tests.support.experiments import folder_of, write_spec

MODEL = "=> X; 10\nX => ; 0.5*X\nX = 20; N = 0; u = 1\nat u < 0.25: N = N + 1\n"
SPEC = """
period = 1
horizon = 4
particles = 16
max_events = 1000
objective = { track = "y" }
measure.y = { expression = "X", noise = { absolute = 2 } }
input.u = { range = [0, 0.5], delay = 1 }
"""
FRAMES = [
    {"time": 0, "cells": ["a", "b"], "target": 20, "budget": 1e-6},
    {"time": 1, "cells": ["a", "b"], "measured": {"y": [20, 400]}, "applied": {"u": [0, nan]}},
    {"time": 2, "cells": ["c"], "target": 20, "budget": 1e-6},
    {"time": 1.8e9, "cells": ["d", "c"], "applied": {"u": {1.8e9 + 1e7: 0}}},
    {"time": 3, "cells": ["e"], "target": 20, "budget": 1e-6},
    {"time": 1.8e9 + 1, "cells": ["d"]},
]


def main(target):
    daemon = Daemon(backend="cpu").start()
    try:
        with ssa_client.connect(daemon.address) as ssa, tempfile.TemporaryDirectory() as scratch:
            run = ssa.experiment("faulted", write_spec(Path(scratch), SPEC, MODEL), seed=1)
            for key, frame in enumerate(FRAMES):
                run.step(key=key, **frame)
                if key == 1:
                    run.close()
                    snapshot = (folder_of(daemon) / "snapshot").read_bytes()
        daemon.stop()
        (folder_of(daemon) / "snapshot").write_bytes(snapshot)  # as after a crash
        shutil.copytree(folder_of(daemon), target / "experiments" / folder_of(daemon).name)
    finally:
        daemon.remove()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
