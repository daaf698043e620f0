"""Runs ensembles on a device: a backend loads kernels, and a kernel starts chunks."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from ssa_kernels.errors import LimitError
from ssa_kernels.runtime.devices.cpu import Cpu
from ssa_kernels.runtime.devices.device import Device, Module, Placed
from ssa_kernels.runtime.devices.toolchain import ENSEMBLE_TASK, REDUCTIONS
from ssa_kernels.runtime.devices.workspace import Resident, Workspace
from ssa_kernels.runtime.packing import Floats
from ssa_kernels.runtime.program import Program
from ssa_kernels.runtime.slicing import PIECE_BYTES, blocks, spans
from ssa_kernels.runtime.trajectory.failures import Status, explain
from ssa_kernels.runtime.variants import STOP_TIME, STOPPED
from ssa_kernels.tasks.ensemble.reduction import Reduction
from ssa_kernels.tasks.ensemble.request import Ensemble
from ssa_kernels.tasks.ensemble.summary import Part, Summary
from ssa_kernels.tasks.ensemble.value_counts import BATCH, TALLY_BYTES


class Backend:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.name = device.name
        self.description = device.description
        self.toolchain = device.toolchain

    @cached_property
    def reductions(self) -> Module:
        return self.device.module(self.toolchain.binary(REDUCTIONS))

    def resident(self, program: Program, task: str) -> Resident:
        """Compiles here and now, unless the toolchain has built it already."""
        module = self.device.module(self.toolchain.build(program, task))
        tables = self.device.place(program.tables)
        return Resident(program, self.device, module, tables, module.width())

    def load(self, program: Program, task: str = ENSEMBLE_TASK) -> Kernel:
        return Kernel(self.resident(program, task), self.reductions)


class CpuBackend(Backend):
    def __init__(self, cache_dir: Path, instruction_set: str | None = None) -> None:
        super().__init__(Cpu(cache_dir, instruction_set))


class CudaBackend(Backend):
    """One thread at a time may run its chunks.

    Raw output goes to device memory, or straight to pinned host memory. "auto" pins it on an
    integrated GPU, where a device buffer and its host copy would take the same RAM twice.
    """

    def __init__(
        self, cache_dir: Path, results_memory: Literal["auto", "device", "pinned"] = "auto"
    ) -> None:
        from ssa_kernels.runtime.devices.cuda import Gpu

        super().__init__(Gpu(cache_dir, results_memory))


class Kernel:
    def __init__(self, resident: Resident, reductions: Module) -> None:
        self.resident = resident
        self.reductions = reductions
        self.width = resident.width

    def capacity(self, ensemble: Ensemble) -> int:
        """The most trajectories that one chunk should hold."""
        return 1 if ensemble.spec.reaction_log else self.resident.capacity(ensemble.result_rows)

    def host_bytes(self, ensemble: Ensemble, size: int, *, is_raw: bool) -> int:
        """The most of the host's memory that a chunk of that size takes, until it is closed."""
        values = size * ensemble.sample_rows
        # A part and its temporaries; for tallies, those of sorting a page too.
        row, times = ensemble.summary_row_bytes, len(ensemble.spec.times)
        total = 2 * min(size * times * row, max(row, PIECE_BYTES))
        if ensemble.spec.count_values:
            total += 8 * TALLY_BYTES * min(values, BATCH)
        if self.resident.device.is_integrated or is_raw:  # raw results may be pinned
            slots = ensemble.compiled_outputs.slot_count
            total += self.resident.workspace_bytes(size, slots, ensemble.result_rows)
        return total

    def start(
        self, ensemble: Ensemble, scenarios: range, trajectories: range, *, is_raw: bool = True
    ) -> Chunk:
        """`trajectories` are offsets from the ensemble's first index.

        If only a summary is wanted, `is_raw=False` keeps the samples in the device's own memory.
        """
        return Chunk(self, ensemble, scenarios, trajectories, is_raw)


class Chunk:
    """Some trajectories of some scenarios. Its state stays on the device between slices."""

    def __init__(
        self,
        kernel: Kernel,
        ensemble: Ensemble,
        scenarios: range,
        trajectories: range,
        is_raw: bool,
    ) -> None:
        self._is_raw = is_raw
        self._kernel = kernel
        self._ensemble = ensemble
        self._scenarios = scenarios
        self._trajectories = trajectories
        self._workspace: Workspace | None = None
        self.events = 0
        self.progress = 0.0

    def advance(self, seconds: float) -> bool:
        """Works for about that long, and at least a little. True once finished."""
        workspace = self._workspace = self._workspace or self._allocate()
        failure = workspace.advance(seconds)
        self.events, self.progress = workspace.tally.events, workspace.progress
        if failure is None:
            return workspace.finished
        ensemble, spec = self._ensemble, self._ensemble.spec
        scenario, offset = divmod(failure.tally.item, len(self._trajectories))
        which = f"trajectory {spec.first_index + self._trajectories[offset]} (seed {spec.seed})"
        if spec.scenarios > 1:
            which += f" of scenario {self._scenarios[scenario]}"
        if spec.reaction_log and failure.tally.status == Status.TOO_MANY_EVENTS:
            raise LimitError(
                f"the reaction log holds {spec.max_events:,} events of a trajectory, and {which} "
                f"passes that at time {failure.tally.time:g}. End sooner, or raise max_events"
            )
        raise explain(failure, ensemble.program, ensemble.outputs, which, spec.max_events)

    def summarize(self) -> Summary:
        summary = Summary.empty(self._ensemble, self._scenarios)
        for part in self.parts():
            summary.add(part)
        return summary

    def parts(self) -> Iterator[Part]:
        """Its summary in parts, each of which is quick to make and to add."""
        ensemble, workspace, length = self._ensemble, self._done(), len(self._trajectories)
        most_rows = min(
            PIECE_BYTES // ensemble.summary_row_bytes,
            self._kernel.resident.device.chunk_bytes // (8 * length * len(ensemble.outputs)),
        )
        for block in blocks(len(self._scenarios), len(ensemble.spec.times), most_rows):
            reduction = Reduction(
                self._kernel.reductions, ensemble, workspace, self._scenarios, length, block
            )
            yield reduction.sums()
            if ensemble.spec.count_values:
                yield from reduction.tallies()

    def samples(self) -> Floats:
        """[scenario, trajectory, time, output]"""
        rows = self._rows(0, self._ensemble.sample_rows)
        samples = rows.reshape(*rows.shape[:2], -1, len(self._ensemble.outputs))
        return samples[..., : len(self._ensemble.reported)]

    def final_states(self) -> Floats:
        """[scenario, trajectory, state variable]"""
        return self._rows(self._ensemble.sample_rows, len(self._ensemble.program.state_names))

    def stop_times(self) -> Floats:
        """[scenario, trajectory], with NaN where the condition never held."""
        first, names = self._ensemble.sample_rows, self._ensemble.program.state_names
        stopped, times = (self._rows(first + names.index(n), 1) for n in (STOPPED, STOP_TIME))
        return np.where(stopped, times, np.nan)[..., 0]

    def logged_reactions(self, most: int) -> Iterator[Floats]:
        """Those of its one trajectory, in pieces of [reaction, time or channel]."""
        workspace, device = self._done(), self._kernel.resident.device
        assert workspace.stride == 1
        for span in spans(self.events, most):
            row = self._ensemble.first_log_row + 2 * span.start
            count = min(most, self.events - span.start)
            yield device.read(workspace.result_buffer, 8 * row, 2 * count).reshape(-1, 2).copy()

    def close(self) -> None:
        self._workspace = None

    def _allocate(self) -> Workspace:
        ensemble, spec = self._ensemble, self._ensemble.spec
        device = self._kernel.resident.device
        return Workspace(
            self._kernel.resident,
            _uploaded_task(device, ensemble),
            items=len(self._scenarios) * len(self._trajectories),
            slot_count=ensemble.compiled_outputs.slot_count,
            result_rows=ensemble.result_rows,
            allocate_results=device.allocate_results if self._is_raw else device.allocate,
            items_per_scenario=len(self._trajectories),
            first_scenario=self._scenarios.start,
            first_trajectory=self._trajectories.start,
            seed=spec.seed,
            first_index=spec.first_index,
            max_events=spec.max_events,
        )

    def _done(self) -> Workspace:
        assert self._workspace and self._workspace.finished, "the chunk has no results"
        return self._workspace

    def _rows(self, first: int, count: int) -> Floats:
        workspace = self._done()
        stride, shape = workspace.stride, (len(self._scenarios), len(self._trajectories))
        rows = self._kernel.resident.device.read(
            workspace.result_buffer, 8 * first * stride, count * stride
        )
        return rows.reshape(count, stride)[:, : shape[0] * shape[1]].T.copy().reshape(*shape, count)


def _uploaded_task(device: Device, ensemble: Ensemble) -> Placed:
    if device.name not in ensemble.uploads:
        ensemble.uploads[device.name] = device.place(ensemble.task)
    return ensemble.uploads[device.name]
