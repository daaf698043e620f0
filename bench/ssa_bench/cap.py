"""A daemon under a cap on its memory, which is enforced from outside as a cgroup would."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import psutil

from ssa_bench import heavy
from ssa_bench.bench import Bench
from ssa_bench.control.speed import Loop
from ssa_bench.daemon import Daemon, MemoryWatch
from ssa_bench.results import Measurement, at_most
from ssa_client import Client, LimitError, UnavailableError

Call = Callable[[], object]

_COPIES = 3
"""Of each kind of call, in flight at once."""
_PAUSE_SECONDS = 0.25
_PATIENCE_SECONDS = 120
_METHOD = "the most resident memory of the daemon with its children"


def _cap_bytes(bench: Bench) -> int:
    """Never more than the unit would have on this machine."""
    wanted = 10**9 if bench.options.quick else 3 * 10**9
    return min(wanted, int(0.75 * psutil.virtual_memory().total))


@contextmanager
def _capped(bench: Bench) -> Iterator[tuple[Daemon, MemoryWatch]]:
    bench.stop_daemons()
    cap = _cap_bytes(bench)
    capped = bench.fresh_daemon("cpu", settings={"max_memory_bytes": cap})
    with capped as daemon, daemon.watching_memory(cap) as watch:
        yield daemon, watch


def _peak(watch: MemoryWatch, cap: int, **details: object) -> Measurement:
    return Measurement("peak", watch.peak / 1e6, "MB", _METHOD, at_most(cap / 1e6), details)


def _outcome(call: Call) -> str:
    """Any other error fails the step. So does a daemon that has gone, by its watch."""
    try:
        call()
    except LimitError:
        return "limit"
    except UnavailableError:
        return "busy"
    return "served"


def _insist(call: Call) -> str:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (outcome := _outcome(call)) == "busy" and time.monotonic() < deadline:
        time.sleep(_PAUSE_SECONDS)
    return outcome


def _largest(call: Callable[[int], object], size: float, shrink: float = 0.85) -> int:
    """From above, since a refusal is cheap."""
    while _insist(partial(call, int(size))) != "served":
        if (size := size * shrink) < 1:
            raise RuntimeError(f"no size of {call} is admitted")
    return int(size)


def snapshot(bench: Bench) -> Iterator[Measurement]:
    with _capped(bench) as (daemon, watch):
        crowd = heavy.Crowd.open(daemon.client, particles=1024)
        idle = daemon.process.memory_info().rss
        watch.peak = 0  # the compiler has gone
        crowd.grow(20_000)
        frame = _largest(lambda cells: crowd.step(range(cells)), crowd.cells)
        (counted,) = (each.resident_bytes for each in daemon.client.experiments())
        crowd.snapshot()
        crowd.resume()
    yield _peak(watch, _cap_bytes(bench), cells=crowd.cells, cells_a_step=frame)
    method = f"of {crowd.cells:,} cells of 1,024 particles, as the daemon lists them"
    yield Measurement("counted", counted / 1e6, "MB", method)
    method = "the peak through the largest step, a snapshot and a resume, over the counted bytes"
    target = None if bench.options.quick else at_most(1.25)  # the interpreter outweighs that
    yield Measurement("over_counted", watch.peak / counted, "times", method, target)
    method = "the same, less the memory of the daemon before the first cell"
    growth = (watch.peak - idle) / counted
    yield Measurement("growth_over_counted", growth, "times", method, at_most(1.25))


def tallies(bench: Bench) -> Iterator[Measurement]:
    with _capped(bench) as (daemon, watch), ThreadPoolExecutor(8) as pool:
        daemon.client.load("gene")
        watch.peak = 0
        calls = [partial(heavy.wide_quantiles, daemon.client, 1000)] * 8
        outcomes = Counter(pool.map(_outcome, calls))
    yield _peak(watch, _cap_bytes(bench))
    method = "of eight at once, each for the median of 3,900 different counts at 1,000 times"
    yield Measurement("served", outcomes["served"], "calls", method, details=dict(outcomes))


def _largest_calls(bench: Bench, client: Client) -> dict[str, partial[None]]:
    limits = client.info().limits
    ceilings = {
        heavy.wide_quantiles: 4000,
        heavy.summary: limits["max_summary_cells"],
        heavy.sweep: limits["max_scenarios"],
        heavy.histogram: 20_000,
        heavy.raw: limits["max_message_bytes"] / 8 / 200,
        heavy.large_request: limits["max_message_bytes"] / 8,
        heavy.new_model: limits["max_model_bytes"] / 40,
    }
    calls, coarsely = {}, 0.5 if bench.options.quick else 0.7
    for call, ceiling in ceilings.items():
        is_slow_to_refuse = call in (heavy.wide_quantiles, heavy.new_model)
        size = _largest(partial(call, client), ceiling, coarsely if is_slow_to_refuse else 0.85)
        bench.announce(f"  the largest {call.__name__} has the size {size:,}")
        calls[call.__name__] = partial(call, client, size)
    return calls


@contextmanager
def _repeating(calls: list[tuple[str, Call]]) -> Iterator[dict[str, Counter[str]]]:
    outcomes: dict[str, Counter[str]] = {name: Counter() for name, _ in calls}
    done, counting = threading.Event(), threading.Lock()

    def repeat(name: str, call: Call) -> None:
        while not done.wait(_PAUSE_SECONDS):
            outcome = _outcome(call)
            with counting:
                outcomes[name][outcome] += 1

    with ThreadPoolExecutor(len(calls)) as pool:
        running = [pool.submit(repeat, *each) for each in calls]
        try:
            yield outcomes
        finally:
            done.set()
    for each in running:
        each.result()


def _exercise(bench: Bench, crowd: heavy.Crowd, frame: int) -> None:
    def step() -> None:
        crowd.step(range(frame))

    for call in (step, crowd.snapshot, crowd.resume, crowd.export, step):
        bench.announce(f"  {call.__name__}, with {crowd.cells:,} cells")
        if (outcome := _insist(call)) != "served":
            raise RuntimeError(f"the experiment's {call.__name__} was refused: {outcome}")


def all_at_once(bench: Bench) -> Iterator[Measurement]:
    with _capped(bench) as (daemon, watch):
        client = daemon.client
        loop = Loop(client, "cpu", "small", 1)
        loop.step()
        calls = _largest_calls(bench, client)
        crowd = heavy.Crowd.open(client, particles=4096)
        crowd.cells = frame = _largest(lambda cells: crowd.step(range(cells)), 20_000)
        others: list[tuple[str, Call]] = [*list(calls.items()) * _COPIES, ("loop", loop.step)]
        with _repeating(others) as outcomes:
            _exercise(bench, crowd, frame)
            crowd.grow(10**9)  # in batches, which take less room while they run
            _exercise(bench, crowd, 1)
        client.info()

    sizes = {name: call.args[-1] for name, call in calls.items()}
    yield _peak(watch, _cap_bytes(bench), cells=crowd.cells, cells_a_step=frame, sizes=sizes)
    steps = outcomes.pop("loop")
    total = sum(outcomes.values(), Counter())
    for outcome in ("served", "busy", "limit"):
        details = {name: each[outcome] for name, each in outcomes.items()}
        yield Measurement(outcome, total[outcome], "calls", "of the largest calls", None, details)
    refused, method = steps.total() - steps["served"], "of a one-cell loop beside all that"
    yield Measurement("refused_steps", refused, "steps", method, at_most(0), dict(steps))
