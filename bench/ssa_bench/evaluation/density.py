"""Milluzzi, George and Lam's device metrics, our kernels' use of them, and projections."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator

from ssa_bench.evaluation import ceilings
from ssa_bench.evaluation.loads import MODELS, program_of
from ssa_bench.evaluation.published import BOARDS, JETSONS, LARGE_GPU, Board
from ssa_bench.evaluation.subject import Specification, Subject
from ssa_bench.results import Measurement, Result, UnmeasurableError


def measure(subject: Subject) -> Iterator[Result]:
    step = subject.bench.step
    for backend in ("cuda", "cpu"):
        device, name = _Device(subject, backend), f"density.{backend}"
        yield from step(f"{name}.compute", device.compute)
        yield from step(f"{name}.memory", device.memory)
        if device.limits:
            yield from subject.bench.derive(f"{name}.compute.density", device.density)
            yield from subject.bench.derive(f"{name}.memory.bandwidth", device.bandwidth)
        for model in MODELS:
            yield from step(f"{name}.{model}", device.utilization, model)
        if backend == "cuda":
            yield from step("density.projected", device.projections)


def projected_rate(rate: float, moves_bytes: bool, device: Specification, board: Board) -> float:
    """If the board were used as fully as the device, in whichever respect allows less."""
    ratios = [board.density / device.density]
    if moves_bytes and device.bytes_per_second:
        ratios.append(board.bytes_per_second / device.bytes_per_second)
    return rate * min(ratios)


class _Device:
    def __init__(self, subject: Subject, backend: str) -> None:
        self._subject = subject
        self._backend = backend
        self.limits: dict[str, float] = {}
        self._rates: dict[str, float] = {}

    def compute(self) -> Iterator[Measurement]:
        ceiling = ceilings.multiply_adds(self._subject.engine(self._backend))
        self.limits["compute_ceiling"] = ceiling
        yield Measurement("ceiling", ceiling, "op/s", "float32 multiply-adds, each counted once")

    def density(self) -> tuple[float, str, str]:
        device = self._subject.specification(self._backend)
        self.limits["density"] = device.density
        return device.density, "op/s", f"{device.basis}, a cycle each"

    def memory(self) -> Iterator[Measurement]:
        ceiling = ceilings.bytes_moved(self._subject.engine(self._backend))
        self.limits["memory_ceiling"] = ceiling
        yield Measurement("ceiling", ceiling, "B/s", "read and written by a large copy")

    def bandwidth(self) -> tuple[float, str, str]:
        if not (bandwidth := self._subject.specification(self._backend).bytes_per_second):
            raise UnmeasurableError("the memory's rated bandwidth is unknown")
        self.limits["bandwidth"] = bandwidth
        return bandwidth, "B/s", "rated: transfers a second x bus width"

    def utilization(self, model: str) -> Iterator[Measurement]:
        seconds = 0.25 if self._subject.quick else 2
        with self._subject.loads(self._backend).running(model, 1) as rate_since:
            time.sleep(seconds / 2)
            rate_since()
            time.sleep(seconds)
            rate = rate_since()
        self._rates[model] = rate
        work = program_of(model).work_per_event
        method = "the kernel alone, filling the device"
        yield Measurement("rate", rate, "events/s", method, details=work._asdict())
        for amount, unit, limits in (
            (work.operations, "operations", ("density", "compute_ceiling")),
            (work.bytes, "bytes", ("bandwidth", "memory_ceiling")),
        ):
            for limit in limits:
                if limit in self.limits:
                    share = 100 * rate * amount / self.limits[limit]
                    method = f"at {amount:.0f} {unit} an event, the lowering's estimate"
                    yield Measurement(f"of_{limit}", share, "%", method)

    def projections(self) -> Iterator[Measurement]:
        device = self._subject.specification(self._backend)
        if device.bytes_per_second is None:
            device = device._replace(bytes_per_second=self.limits.get("memory_ceiling"))
        method = "a projection, at the utilization measured here"
        for model, rate in self._rates.items():
            moves_bytes = program_of(model).work_per_event.bytes > 0
            rates = {each.name: projected_rate(rate, moves_bytes, device, each) for each in BOARDS}
            rivals = {"this_gpu": rate, slug(LARGE_GPU): rates[LARGE_GPU.name]}
            for board in JETSONS:
                name, projected = f"{model}.{slug(board)}", rates[board.name]
                yield Measurement(f"{name}.rate", projected, "events/s", method)
                for rival, rival_rate in rivals.items():
                    boards = math.ceil(rival_rate / projected)
                    yield Measurement(f"{name}.to_match_{rival}", boards, "boards", method)


def slug(board: Board) -> str:
    return board.name.lower().replace(" ", "_")
