"""The time of a one-cell step beside each kind of heavy call, which another process makes."""

from __future__ import annotations

import multiprocessing
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing.connection import Connection
from typing import NamedTuple

import ssa_client
from ssa_bench import heavy
from ssa_bench.bench import Bench
from ssa_bench.control.speed import WARM_UP_STEPS, Loop, p99
from ssa_bench.machine import require_two_cores
from ssa_bench.results import Measurement, UnmeasurableError, at_most
from ssa_client import Client

Round = Callable[[], object]


class Load(NamedTuple):
    description: str
    prepare: Callable[[Client, bool], Round]
    """Told whether the run is quick."""


def _ensemble(call: Callable[[Client, int], None], size: int) -> Callable[[Client, bool], Round]:
    def prepare(client: Client, _quick: bool) -> Round:
        client.load("gene")
        return partial(call, client, size)

    return prepare


def _snapshot(client: Client, quick: bool) -> Round:
    crowd = heavy.Crowd.open(client, particles=1024)
    crowd.grow(4000 if quick else 20_000)
    return lambda: [each() for each in (crowd.snapshot, crowd.resume)]


def _models(client: Client, _quick: bool) -> Round:
    pool = ThreadPoolExecutor(8)
    return lambda: list(pool.map(partial(heavy.new_model, client), [8] * 8))


def _export(client: Client, quick: bool) -> Round:
    crowd = heavy.Crowd.open(client, particles=16)
    for _ in range(4 if quick else 16):
        crowd.step(range(5000), target=1000)
    return crowd.export


LOADS = {
    "quantiles": Load(
        "the median of 3,900 different counts at 1,000 times", _ensemble(heavy.wide_quantiles, 1000)
    ),
    "summary": Load("two million summary values", _ensemble(heavy.summary, 2_000_000)),
    "sweep": Load("a sweep of 100,000 scenarios", _ensemble(heavy.sweep, 100_000)),
    "snapshot": Load("the snapshot and resume of a large experiment", _snapshot),
    "models": Load("eight loads of new models at once", _models),
    "export": Load("the export of steps of 5,000 cells", _export),
}


def measure(bench: Bench, name: str) -> Iterator[Measurement]:
    require_two_cores()
    count = 100 if bench.options.quick else 300
    with bench.fresh_daemon("cpu", settings={"cpu_threads": 2}) as daemon:
        loop = Loop(daemon.client, "cpu", "small", 1)
        loop.steps(WARM_UP_STEPS)
        with _other_process(daemon.client.address, name, bench.options.quick) as other:
            _hear(other)
            idle = loop.paced(count // 2)
            other.send("start")
            loaded = loop.paced(count)
            other.send("finish this round")
            while not other.poll():
                loaded += loop.paced(1)
            rounds = _hear(other)
            idle += loop.paced(count // 2)

    alone = p99("idle_p99", idle, "a step of one cell with the default search, on two threads")
    beside = p99("loaded_p99", loaded, f"the same beside {LOADS[name].description}")
    yield from (alone, beside)
    method, details = "the difference of the two", {"seconds_of_each_round": rounds}
    yield Measurement("p99_rise", beside.value - alone.value, "ms", method, at_most(30), details)
    least, most = (1000 * max(step.seconds for step in steps) for steps in (idle, loaded))
    yield Measurement("idle_worst", least, "ms", "the slowest step alone")
    yield Measurement("loaded_worst", most, "ms", "the slowest step beside the load")
    yield Measurement("worst_rise", most - least, "ms", method, at_most(100))


@contextmanager
def _other_process(address: str, name: str, quick: bool) -> Iterator[Connection]:
    """In a thread, the load's client would hold the interpreter lock of the timed loop."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_make_load, args=(theirs, address, name, quick))
    process.start()
    theirs.close()
    try:
        yield ours
    finally:
        process.kill()
        process.join()
        ours.close()


def _make_load(pipe: Connection, address: str, name: str, quick: bool) -> None:
    try:
        with ssa_client.connect(address) as client:
            one_round = LOADS[name].prepare(client, quick)
            pipe.send("ready")
            pipe.recv()
            rounds: list[float] = []
            while not (rounds and pipe.poll()):
                start = time.perf_counter()
                one_round()
                rounds.append(time.perf_counter() - start)
        pipe.send(rounds)
    except ssa_client.SsaError as error:
        pipe.send(error)
    pipe.recv(), pipe.recv()  # a pipe that closed first would hide what was sent


def _hear(pipe: Connection) -> object:
    if isinstance(message := pipe.recv(), ssa_client.LimitError):
        raise UnmeasurableError(f"this machine's daemon refuses the load: {message}")
    if isinstance(message, Exception):
        raise message
    return message
