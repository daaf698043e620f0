"""Caps a Jetson's GPU clock, and puts it back: on exit, or at the next start after a crash."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from ssa_daemon.power.governor import Usage
from ssa_daemon.power.jetson import Jetson
from ssa_daemon.power.sysfs import read_number, read_text, write_number

_REVIEW_SECONDS = 2.0
_CONTROL_SECONDS = 10.0
"""How long the clock stays free after control work."""
_SATURATED = 0.9
_HELD = 0.02


class _Limits(BaseModel):
    """The clock's limits before the cap."""

    version: Literal[1] = 1
    mode: str | None
    min_hertz: int
    max_hertz: int


class GpuClock:
    """`record` is a file that holds the limits to restore, for as long as there is a cap.

    `cap` and `restore` raise OSError without write access to the devfreq files.
    """

    def __init__(self, jetson: Jetson, record: Path) -> None:
        self._jetson = jetson
        self._record = record

    def is_writable(self) -> bool:
        gpu = self._jetson.find_gpu()
        return gpu is not None and os.access(gpu / "max_freq", os.W_OK)

    def steps(self) -> list[int]:
        """The clocks that nvpmodel's mode allows, in hertz, from the lowest."""
        if not (gpu := self._jetson.find_gpu()) or not (limits := self._limits(gpu)):
            return []
        return [hertz for hertz in _listed(gpu) if hertz <= limits.max_hertz]

    def limit(self) -> int | None:
        gpu = self._jetson.find_gpu()
        return read_number(gpu / "max_freq") if gpu else None

    def cap(self, hertz: float) -> None:
        """Takes the highest step that is no higher, or else the lowest."""
        if not (steps := self.steps()):
            return
        step = max((each for each in steps if each <= hertz), default=steps[0])
        if step == steps[-1]:
            self.restore()
        elif (
            step != self.limit()
            and (gpu := self._jetson.find_gpu())
            and (limits := self._limits(gpu))
        ):
            if limits != self._recorded():
                draft = self._record.with_suffix(".new")
                draft.write_text(self._unthrottled(gpu, limits).model_dump_json(), "utf-8")
                draft.replace(self._record)
            if (read_number(gpu / "min_freq") or 0) > step:  # as after jetson_clocks
                write_number(gpu / "min_freq", step)
            write_number(gpu / "max_freq", step)

    def restore(self) -> None:
        if self._record.exists() and (gpu := self._jetson.find_gpu()):
            limits = self._limits(gpu)
            if limits and limits == self._recorded() and limits.max_hertz != self.limit():
                write_number(gpu / "max_freq", limits.max_hertz)
                if limits.min_hertz != read_number(gpu / "min_freq"):
                    write_number(gpu / "min_freq", limits.min_hertz)
            self._record.unlink()

    def _limits(self, gpu: Path) -> _Limits | None:
        """The recorded ones, unless a reboot or nvpmodel has replaced the cap since."""
        lowest, highest = read_number(gpu / "min_freq"), read_number(gpu / "max_freq")
        if lowest is None or highest is None:
            return None
        mode, recorded = self._jetson.read_mode(), self._recorded()
        if recorded and recorded.mode == mode and highest < recorded.max_hertz:
            return recorded
        return _Limits(mode=mode, min_hertz=lowest, max_hertz=highest)

    def _unthrottled(self, gpu: Path, shown: _Limits) -> _Limits:
        """devfreq shows the lower of the limit that was written and the one that heat imposes.

        Writing the mode's limit tells which that is, since it replaces only the first.
        """
        listed, ceiling = _listed(gpu), self._jetson.read_mode_limit() or math.inf
        allowed = max((hertz for hertz in listed if hertz <= ceiling), default=0)
        if shown.max_hertz >= allowed:
            return shown
        write_number(gpu / "max_freq", allowed)
        if (read_number(gpu / "max_freq") or 0) > shown.max_hertz:
            write_number(gpu / "max_freq", shown.max_hertz)
            return shown
        # The lower limit is shown no higher than the upper one, so heat hides a pinned clock too.
        is_pinned = shown.min_hertz == shown.max_hertz > listed[0]
        lowest = allowed if is_pinned else shown.min_hertz
        return _Limits(mode=shown.mode, min_hertz=lowest, max_hertz=allowed)

    def _recorded(self) -> _Limits | None:
        with suppress(ValueError):
            return _Limits.model_validate_json(read_text(self._record))
        return None


def _listed(gpu: Path) -> list[int]:
    return sorted(map(int, read_text(gpu / "available_frequencies").split()))


class ClockSteering:
    """Lowers the clock while pacing leaves the GPU idle, since an event then takes less energy."""

    def __init__(self, clock: GpuClock, usage: Usage, now: float) -> None:
        self._clock = clock
        self._usage = usage
        self._reviewed = (now, usage.busy_seconds, usage.held_seconds)

    def steer(self, now: float) -> None:
        clock, usage = self._clock, self._usage
        then, busy, held = self._reviewed
        serves_control = now - usage.control_at < _CONTROL_SECONDS
        if now - then < _REVIEW_SECONDS and not serves_control:
            return
        self._reviewed = (now, usage.busy_seconds, usage.held_seconds)
        busy, held = usage.busy_seconds - busy, usage.held_seconds - held
        if serves_control or busy + held < _SATURATED * (now - then):
            clock.restore()
            return
        steps, limit = clock.steps(), clock.limit()
        if limit not in steps:
            return
        duty, place = busy / (busy + held), steps.index(limit)
        if duty > 1 - _HELD:
            clock.cap(steps[min(place + 1, len(steps) - 1)])
        elif place and duty * limit < _SATURATED * steps[place - 1]:  # it would still keep up
            clock.cap(steps[place - 1])
