"""Keeps a loop going while the daemon cannot, and tells the daemon afterwards what happened.

The step after a fallback carries it as `applied`, which replaces whatever the daemon would have
advised.
"""

import logging
import math
import threading
from contextlib import suppress
from itertools import repeat
from typing import NamedTuple

import numpy as np

from ssa_client import _errors as errors
from ssa_client._experiments.backlog import Backlog, Launch, Send
from ssa_client._experiments.decision import Decision
from ssa_client._experiments.info import ExperimentSpec
from ssa_client._records import Array
from ssa_proto import experiments_pb2 as wire
from ssa_proto.arrays import read_array, write_array

_NOT_THE_CALLERS = (errors.UnavailableError, errors.DeadlineError, errors.DaemonError)
_ALL = ""  # stands for the cell of a shared input; no cell has this id
_log = logging.getLogger("ssa_client")


class _Plan(NamedTuple):
    time: float
    values: Array
    unreported: float = math.nan
    """A fallback's action, until the daemon has heard of it."""

    def periods_past(self, time: float, period: float) -> int:
        """A plan says nothing of a time before its own, as if it had run out."""
        periods = (time - self.time) / period
        return round(periods) if 0 <= periods < len(self.values) else len(self.values)


class _Last(NamedTuple):
    decision: Decision
    unreported: dict[str, Array]
    frame: bytes


class Fallback:
    def __init__(self, spec: ExperimentSpec, launch: Launch) -> None:
        self._spec = spec
        self._backlog = Backlog(launch)
        self._lock = threading.Lock()
        self._plans: dict[str, dict[str, _Plan]] = {name: {} for name in spec.decided_inputs}
        self._last: _Last | None = None

    def step(self, request: wire.StepExperimentRequest, send: Send) -> Decision:
        if not math.isfinite(time := request.frame.time):
            raise errors.RequestError(f"the time must be finite, not {time}")
        with self._lock:
            last = self._last if self._last and self._last.decision.key == request.key else None
            unreported = last.unreported if last else self._unreported(request.frame)
            for name, values in unreported.items():
                _report(request.frame, name, values)
            content = request.frame.SerializeToString()
            if last and last.frame != content:
                raise errors.ConflictError(
                    f"the key {request.key!r} belongs to the previous step, whose content was "
                    "different; give each frame its own key"
                )
            if last and last.decision.offline:
                return last.decision  # it may have been acted on

            try:
                decision = self._backlog.send_after(request, send)
            except _NOT_THE_CALLERS as error:
                if last:
                    return last.decision
                _log.warning("Step %r falls back on the last plan: %s", request.key, error)
                decision = self._decide(request)
                self._backlog.add(request, error)
            self._remember(request.frame, decision)
            self._last = _Last(decision, unreported, content)
            return decision

    def catch_up(self, send: Send) -> None:
        with self._lock:
            self._backlog.catch_up(send)

    def hand_over(self, send: Send) -> None:
        """A last try at the missed steps. It does not wait for a step on another thread."""
        if self._lock.acquire(blocking=False):
            try:
                with suppress(errors.SsaError):
                    self._backlog.catch_up(send)
            finally:
                self._lock.release()
        if (key := self._backlog.first_key) is not None:
            _log.warning("The daemon has not confirmed the steps from %r on.", key)

    def _known(self, name: str, frame: wire.Frame) -> list[_Plan | None]:
        """Each cell's last plan, which a new cell inherits; or the one plan of a shared input."""
        plans = self._plans[name]
        if self._spec.inputs[name].shared:
            return [plans.get(_ALL)]
        parents = {birth.cell: birth.parent for birth in frame.births}
        return [plans.get(cell) or plans.get(parents.get(cell, _ALL)) for cell in frame.cells]

    def _unreported(self, frame: wire.Frame) -> dict[str, Array]:
        unreported = {}
        for name in self._plans:
            plans = self._known(name, frame)
            values = [plan.unreported if plan else math.nan for plan in plans]
            if not all(map(math.isnan, values)):
                unreported[name] = np.array(values)
        return unreported

    def _decide(self, request: wire.StepExperimentRequest) -> Decision:
        spec, frame = self._spec, request.frame
        result = wire.StepResult(
            key=request.key,
            status=[wire.PLAN_STATUS_FALLBACK] * len(frame.cells),
            estimate_names=spec.estimate_names,
            quantile_levels=spec.quantile_levels,
        )
        if (frame.target or not frame.cells) and spec.period and spec.horizon:
            for name in self._plans:
                known = self._known(name, frame)
                plans = np.full((len(known), spec.horizon), spec.inputs[name].safe)
                for row, plan, wanted in zip(plans, known, self._wanted(name, frame), strict=True):
                    if plan:
                        rest = plan.values[plan.periods_past(frame.time, spec.period) :][:wanted]
                        row[: len(rest)] = rest
                plans = np.broadcast_to(plans, (len(frame.cells), spec.horizon))
                write_array(result.inputs.add(name=name), "plan", plans)
        return Decision(frame.time, frame.cells, result, offline=True)

    def _wanted(self, name: str, frame: wire.Frame) -> list[int]:
        """For each of `_known`, the periods in which the input can still serve a target."""
        settings, horizon = self._spec.inputs[name], self._spec.horizon or 0
        rows = 1 if settings.shared else len(frame.cells)
        if not (frame.target and self._spec.period):
            return [horizon] * rows
        target = read_array(frame, "target")
        is_wish = ~np.isnan(target.reshape(len(frame.cells) if frame.target_per_cell else 1, -1))
        ends = np.arange(1, is_wish.shape[1] + 1) if is_wish.shape[1] > 1 else horizon
        last = (is_wish * ends).max(axis=None if settings.shared else 1)
        lag = math.floor(settings.delay / self._spec.period)
        wanted = np.where(last >= horizon, horizon, np.maximum(last - lag, 0))
        return [int(each) for each in np.broadcast_to(wanted, rows)]

    def _remember(self, frame: wire.Frame, decision: Decision) -> None:
        for name, plans in self._plans.items():
            cells = [_ALL] if self._spec.inputs[name].shared else decision.cells
            if name in decision.plan and not decision.offline:
                rows = decision.plan[name].copy()  # the caller may change its own
                for cell, row in zip(cells, rows, strict=False):
                    plans[cell] = _Plan(frame.time, row)
            else:
                # The plan keeps its own clock, so that it runs out however short the frames are.
                actions = decision.action.get(name, repeat(math.nan))
                known, wanted = self._known(name, frame), self._wanted(name, frame)
                for cell, plan, more, action in zip(cells, known, wanted, actions, strict=False):
                    kept = plan or _Plan(frame.time, np.empty(0))
                    end = kept.periods_past(frame.time, self._spec.period or math.inf) + more
                    plans[cell] = _Plan(kept.time, kept.values[:end], float(action))
            for cell in frame.retired:
                plans.pop(cell, None)


def _report(frame: wire.Frame, name: str, values: Array) -> None:
    """What the caller says was applied wins."""
    applied = next((each for each in frame.applied if each.input == name), None)
    if applied is None:
        applied = frame.applied.add(input=name)
    else:
        given = read_array(applied, "values")
        values = np.where(np.isnan(given), values, given)
        applied.ClearField("values")
    write_array(applied, "values", values)
