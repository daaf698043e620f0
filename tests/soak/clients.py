"""The soak's clients. Each does one thing over and over, and raises on anything unexpected."""

import itertools
import math
import random
import threading
from collections import defaultdict
from contextlib import suppress

import pytest

import ssa_client
from tests.daemon.models import BIRTH_DEATH, variant

CELLS = 4
SPEC = """
model = "ccasr"
period = 5
horizon = 4
particles = 64
[measure.gfp]
expression = "40*F + 100"
noise = { relative = 0.2, absolute = 200 }
[input.light]
choices = [0, 1]
delay = 12
safe = 0
[objective]
track = "gfp"
"""


class Client:
    pause = 0.05

    def __init__(self, daemon, seed):
        self.daemon = daemon
        self.random = random.Random(seed)
        self.seed = seed
        self.calls = 0
        self.hurry = threading.Event()  # ends a pause

    def connect(self):
        return ssa_client.connect(self.daemon.address, wait=60)

    def audit(self):
        assert self.calls


class Instrument(Client):
    """Steps an experiment, and remembers what was acknowledged."""

    pause = 0.2

    def __init__(self, daemon, seed):
        super().__init__(daemon, seed)
        self.spec = daemon.directory / "soak.toml"
        self.spec.write_text(SPEC)
        self.acknowledged = []

    def rounds(self, ssa):
        run = self.open(ssa)
        while True:
            key = len(self.acknowledged)
            frame = {
                "key": key,
                "time": 5.0 * key,
                "cells": range(CELLS),
                "measured": {"gfp": [self.random.uniform(300, 900) for _ in range(CELLS)]},
                "target": 600 + 300 * math.sin(key / 20),
            }
            decision = run.step(**frame)
            assert decision.step == key, "a step was lost, or taken twice"
            self.acknowledged.append((frame, essence(decision)))
            yield

    def open(self, ssa):
        return ssa.experiment(f"soak-{self.seed}", self.spec, seed=self.seed)

    def audit(self):
        with self.connect() as ssa:
            run = self.open(ssa)
            for frame, expected in self.acknowledged:
                stored = run.step(**frame)
                assert stored.duplicate and essence(stored) == expected
            differences = [each.difference for each in run.replay()]
        assert differences == [""] * len(self.acknowledged) != []


def essence(decision):
    return decision.step, decision.log_likelihood.tobytes(), decision.action["light"].tobytes()


class Sampler(Client):
    """Draws from the daemon's streams, and remembers the ranges that it got."""

    pause = 0.02

    def __init__(self, daemon, seed):
        super().__init__(daemon, seed)
        self.ranges = []

    def rounds(self, ssa):
        model = ssa.load("gene")
        while True:
            count = self.random.randint(1, 200)
            result = model.ensemble(
                points=5,
                trajectories=count,
                stream=self.random.choice([None, "shared"]),
                priority=self.random.choice(["batch", "control"]),
                raw=count < 20,
            )
            self.ranges.append((result.seed, result.first_index, result.first_index + count))
            yield


def check_ranges(samplers):
    by_seed = defaultdict(list)
    for seed, *span in itertools.chain.from_iterable(each.ranges for each in samplers):
        by_seed[seed].append(span)
    assert len(by_seed) == 2, "a stream lost its seed"
    for spans in by_seed.values():
        for (_, end), (start, _) in itertools.pairwise(sorted(spans)):
            assert end <= start, "a random range was handed out twice"


class Quitter(Client):
    """Starts endless work, and leaves it by a deadline or by a cancel."""

    pause = 1.0

    def rounds(self, ssa):
        def give_up(_):
            raise InterruptedError

        model = ssa.load(BIRTH_DEATH.encode())
        while True:
            way = self.random.choice([{"timeout": 0.03}, {"budget": 0.03}, {"progress": give_up}])
            # A deadline may also pass while the daemon is down.
            ends = (InterruptedError, ssa_client.DeadlineError, ssa_client.UnavailableError)
            with pytest.raises(ends):
                seed = self.random.getrandbits(50)
                model.ensemble(times=[1e12], trajectories=1, max_events=2**62, seed=seed, **way)
            yield


class Bungler(Client):
    """Sends bad requests, each on a new connection, and loads and unloads models."""

    pause = 0.3

    def rounds(self, ssa):
        mistakes = [
            ({"set": {"nothing": 1}}, ssa_client.RequestError),
            ({"species": ["X +"]}, ssa_client.RequestError),
            ({"trajectories": 10**12}, ssa_client.LimitError),
            ({"set": {"k": -1}}, ssa_client.SimulationError),
        ]
        while True:
            options, error = self.random.choice(mistakes)
            with self.connect() as brief:
                model = brief.load(variant(self.random.randrange(3)).encode())
                with pytest.raises(error):
                    model.ensemble(until=1 + self.random.random(), **options)
                with suppress(ssa_client.NotFoundError):  # a retry finds it gone
                    brief.unload(model)
            if self.calls % 50 == 10:
                with pytest.raises(ssa_client.ModelError):
                    ssa.load(f"=> => {self.calls}".encode())
            yield
