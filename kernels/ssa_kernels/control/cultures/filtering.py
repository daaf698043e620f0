"""A culture's filter: its particles run on as cells do, and are then matched to the sample."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from ssa_kernels.control.cells import StepCells
from ssa_kernels.control.cultures.learner import CultureLearner
from ssa_kernels.control.cultures.matching import Indices, match
from ssa_kernels.control.engine import RECOVERY, SAMPLES, Engine
from ssa_kernels.control.filtering import Filter
from ssa_kernels.control.frames import Estimate, FilterStatus, Frame
from ssa_kernels.runtime.devices.device import Zeros
from ssa_kernels.runtime.devices.workspace import Workspace
from ssa_kernels.runtime.packing import Fields, Floats
from ssa_kernels.runtime.slicing import spans
from ssa_kernels.tasks.filter.samples import (
    MAX_SAMPLE,
    SCORED_CELLS,
    Panel,
    panels_of,
    representatives,
)
from ssa_kernels.tasks.stages import Effort, Script, Stage, side_by_side

_NEAR, _DRAWS = RECOVERY.constant("COLLAPSE"), SAMPLES.constant("DRAWS")
_MOVING_STAGE = 2
_SCORING_PARTICLES = 2048
_VALUES_AT_ONCE = 2**16
"""Of samples and clouds, for a few milliseconds of NumPy."""
_MOVES_AT_ONCE = 2**14


@dataclass
class _Culture:
    index: int
    panels: list[Panel]
    scored: list[Indices]
    """For each panel, the cells that stand for it."""
    strays: Indices = field(default_factory=lambda: np.zeros(0, np.int64))
    """Those of the first panel's that no particle is near."""


def cultures_at_once(engine: Engine, largest_sample: int) -> int:
    spec = engine.setup.spec
    values = len(spec.measures) * (min(largest_sample, MAX_SAMPLE) + _DRAWS * spec.particles)
    scoring = len(spec.measures) * SCORED_CELLS * min(spec.particles, _SCORING_PARTICLES)
    return min(engine.at_once(scoring), max(1, _VALUES_AT_ONCE // values))


def matching_bytes(engine: Engine, frame: Frame) -> int:
    """The most that a step holds for its samples, besides the frame."""
    setup, count = engine.setup, len(frame.cells)
    particles, measures = setup.spec.particles, len(setup.spec.measures)
    largest = max(frame.sample_sizes, default=1)
    each = 8 * (3 * measures + 8) * (min(largest, MAX_SAMPLE) + _DRAWS * particles + SCORED_CELLS)
    at_once = min(count, (engine.workers + 1) * cultures_at_once(engine, largest))
    moving = min(count * particles, max(particles, _MOVES_AT_ONCE))
    return (
        at_once * (each + engine.pool.cloud_bytes)
        + 8 * (measures + 1) * count * particles
        + 8 * count * measures * (2 + 8 * len(setup.adapted))
        + 8 * (6 * measures + 24) * moving
        + engine.stage_bytes(engine.recovery, moving, 1, 2 + setup.cloud_rows)
    )


class CultureFilter(Filter):
    def __init__(self, engine: Engine, effort: Effort, step_cells: StepCells, frame: Frame) -> None:
        super().__init__(engine, effort, step_cells, replace(frame, measured={}))
        self.learner: CultureLearner = CultureLearner(engine, step_cells)
        count, self._particles = len(frame.cells), engine.setup.spec.particles
        self._measured = frame.measured
        self._sizes = frame.sample_sizes or [1] * count
        self._ends = list(accumulate(self._sizes))
        self._increments = np.zeros(count)
        self._set_aside = np.zeros(count, np.int64)
        self._effective_sizes = np.zeros(count)
        self._goals: dict[int, tuple[Indices, Floats]] = {}
        """For a culture: the particles to be moved, and their readings as [particle, measure]."""
        self._status = np.full(count, FilterStatus.TRACKING, np.int64)

    def run(self) -> Script[Estimate]:
        prior = yield from super().run()  # it has no readings, so it only lets time pass
        self._effective_sizes[:] = prior.effective_sample_size
        if not self._measured:
            return prior
        at_once = cultures_at_once(self._engine, max(self._sizes, default=0))
        yield from side_by_side(self._match, len(self._sizes), at_once)
        yield from self._move()
        yield from self._describe(np.flatnonzero(self._sizes))

        described = self.described[:, self._engine.setup.estimate_rows]
        earlier = prior.readings_set_aside
        set_aside = self._set_aside + (0 if earlier is None else earlier)
        return replace(
            prior,
            mean=described[..., 0],
            sd=described[..., 1],
            quantiles=described[..., 2:],
            effective_sample_size=self._effective_sizes,
            log_likelihood=prior.log_likelihood + self._increments,
            status=np.maximum(prior.status, self._status),
            readings_set_aside=set_aside if set_aside.any() else None,
        )

    def _match(self, part: slice) -> None:
        cultures = [c for c in map(self._culture, range(part.start, part.stop)) if c.panels]
        if not cultures:
            return
        engine, setup, particles = self._engine, self._engine.setup, self._particles
        indices, measures = [each.index for each in cultures], len(setup.spec.measures)
        clouds, keys = self.addresses[indices], self._step_cells.keys[indices]
        signals = clouds + 8 * particles * len(setup.columns)
        self._score(cultures, signals)
        shape = len(cultures), measures, _DRAWS, particles
        drawing = signals, keys, len(cultures), particles, setup.measure_table, measures
        threads = len(cultures) * measures * particles
        (drawn,) = engine.call("draw_readings", threads, *drawing, Zeros(shape, np.float64))
        self.learner.compare(np.array(indices), clouds, drawn, [each.panels for each in cultures])
        sources = np.array([*map(self._sources, cultures, drawn)])

        scratch = engine.device.allocate(len(cultures) * engine.pool.cloud_bytes)
        spares = scratch.address + engine.pool.cloud_bytes * np.arange(len(cultures))
        sizes = len(cultures), particles, setup.cloud_rows
        in_order = np.broadcast_to(np.arange(particles), sources.shape)
        engine.call("copy_particles", sources.size, clouds, spares, sources, *sizes)
        engine.call("copy_particles", sources.size, spares, clouds, in_order, *sizes)

    def _culture(self, index: int) -> _Culture:
        size, measures = self._sizes[index], self._engine.setup.spec.measures
        own = slice(self._ends[index] - size, self._ends[index])
        readings = [self._measured[n][own] if n in self._measured else None for n in measures]
        panels = panels_of(readings)
        ends = self._engine.setup.measure_table[["low", "high"]]
        for panel in panels:  # a reading past an end says no more than one at it
            low, high = (ends[name][panel.measures, None] for name in ("low", "high"))
            np.clip(panel.readings, low, high, out=panel.readings)
        most = SCORED_CELLS // max(len(panels), 1)
        return _Culture(index, panels, [representatives(each.readings, most) for each in panels])

    def _score(self, cultures: Sequence[_Culture], signals: Indices) -> None:
        """Adds up each culture's log-likelihood, and finds its strays."""
        setup, particles = self._engine.setup, self._particles
        rows = [
            self._readings_of(panel, cells)
            for each in cultures
            for panel, cells in zip(each.panels, each.scored, strict=True)
        ]
        owners = np.repeat(signals, [sum(map(len, each.scored)) for each in cultures])
        count, step = len(owners), -(-particles // _SCORING_PARTICLES)
        scores, is_stray = self._engine.call(
            "score_cells",
            count,
            *(owners, np.concatenate(rows), count, particles, step),
            *(setup.measure_table, len(setup.spec.measures), _NEAR),
            *(Zeros((count,), np.float64), Zeros((count,), np.int64)),
        )
        end = 0
        for culture in cultures:
            for panel, cells in zip(culture.panels, culture.scored, strict=True):
                own, end = slice(end, end + len(cells)), end + len(cells)
                if panel is culture.panels[0]:
                    culture.strays = cells[is_stray[own] > 0]
                is_left_out = ~np.isfinite(scores[own])
                is_left_out |= (is_stray[own] > 0) & (not self._tolerates_outliers)
                each = panel.size / len(cells)
                total = math.fsum(scores[own][~is_left_out].tolist())
                self._increments[culture.index] += each * total
                left_out = round(each * int(is_left_out.sum()))
                self._set_aside[culture.index] += left_out * len(panel.measures)

    def _sources(self, culture: _Culture, drawn: Floats) -> Indices:
        """Of the new cloud's particles. It notes those that are to be moved."""
        measures, particles = list(self._engine.setup.spec.measures.values()), self._particles
        key = int(self._step_cells.keys[culture.index])
        steps = self._step_cells.cells[culture.index].steps
        sources, goals = np.arange(particles), np.full((particles, len(measures)), np.nan)
        strays = culture.strays
        for panel, scored in zip(culture.panels, culture.scored, strict=True):
            expected = math.fsum(measures[each].outliers for each in panel.measures)
            turn = np.roll(np.arange(len(panel.measures)), steps)  # each measure is first in turn
            found = match(
                drawn[panel.measures[turn]][..., sources],
                panel.readings[turn],
                strays,
                max(0.0, len(strays) / len(scored) - expected),
                (key >> 11) / 2**53,
            )
            sources, goals, strays = sources[found.sources], goals[found.sources], strays[:0]
            is_moved = found.goals >= 0
            goals[is_moved] = self._readings_of(panel, found.goals[is_moved])
        moved = np.flatnonzero(~np.isnan(goals).all(axis=1))
        if moved.size:
            self._goals[culture.index] = moved, goals[moved]
        copies = np.bincount(sources)
        effective = particles * particles / int((copies * copies).sum())
        self._effective_sizes[culture.index] = min(effective, self._effective_sizes[culture.index])
        return sources

    def _readings_of(self, panel: Panel, cells: Indices) -> Floats:
        """[cell, measure of the spec]"""
        readings = np.full((len(cells), len(self._engine.setup.spec.measures)), np.nan)
        readings[:, panel.measures] = panel.readings[:, cells].T
        return readings

    def _move(self) -> Script[None]:
        """Walks particles to their sampled cells, along the reactions that change what was read."""
        cultures = sorted(self._goals)
        self._status[cultures] = FilterStatus.COLLAPSED
        for block in spans(len(cultures), max(1, _MOVES_AT_ONCE // self._particles)):
            chosen = cultures[block]
            fields = yield from self._step_cells.task_fields(np.array(chosen), self.addresses)
            moves = [self._goals[index] for index in chosen]
            places, goals = map(np.concatenate, zip(*moves, strict=True))
            counts = [len(each) for each, _ in moves]
            # To the task, each particle is a cell of its own.
            starts = np.repeat(np.asarray(fields["cells"]), counts)
            starts["cloud"] += 8 * places.astype(np.uint64)
            starts["key"] += places.astype(np.uint64)
            panels, panel_of = np.unique(~np.isnan(goals), axis=0, return_inverse=True)
            for number, is_read in enumerate(panels):
                own = panel_of.ravel() == number
                has_arrived = yield from self._walk(
                    {**fields, "cells": starts[own]}, goals[own], np.flatnonzero(is_read)
                )
                self._status[np.repeat(chosen, counts)[own][has_arrived]] = FilterStatus.RECOVERED

    def _walk(self, fields: Fields, goals: Floats, measures: Indices) -> Script[NDArray[np.bool_]]:
        engine, setup = self._engine, self._engine.setup
        task = RECOVERY.struct("Task").pack(
            stage=_MOVING_STAGE,
            times=[self._frame.time],
            readings=goals,
            measured_channels=setup.channels_changing(measures.tolist()),
            **self.learner.fields,
            **fields,
        )
        places, has_arrived = np.asarray(fields["cells"])["cloud"], np.zeros(len(goals), bool)

        def place(workspace: Workspace, moved: range) -> None:
            part, count = slice(moved.start, moved.stop), len(moved)
            given = workspace.results, workspace.stride, places[part], count, self._particles
            rest = setup.cloud_rows, _NEAR, Zeros((count,), np.int64)
            (has_arrived[part],) = engine.call("place_particles", count, *given, *rest)

        sizes = len(goals), 1, 2 + setup.cloud_rows
        yield from Stage(engine, self._effort, engine.recovery, task, *sizes).run(place)
        return has_arrived
