"""Slices what calls do on their own threads: parsing, validating, merging and encoding.

That work holds the interpreter's lock, for which a step waits dozens of times, and each time
behind every busy thread. So one call at a time does such work, and rests while control is served.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from ssa_kernels.runtime.slicing import Pause

_TURN_SECONDS = 0.002
_REST_SECONDS = 0.008


class Turns:
    def __init__(self, count_control_jobs: Callable[[], int]) -> None:
        self.steps: set[object] = set()
        """Something for each experiment's step that is being served."""
        self._count_control_jobs = count_control_jobs
        self._turn = threading.Lock()
        self._next_in_line = threading.Lock()  # or whoever ends a turn would take the next too

    def begin(self) -> None:
        with self._next_in_line:
            self._turn.acquire()
        if self.steps or self._count_control_jobs():
            time.sleep(_REST_SECONDS)

    def end(self) -> None:
        self._turn.release()


class Pacer:
    """One call's `Pause`. Use it within `with`, around work that waits for nothing else.

    The first turn of a block is free, so a small call never waits. `check` raises if the caller
    has gone.
    """

    __slots__ = ("_check", "_has_turn", "_turns", "_until", "is_control")

    def __init__(self, turns: Turns, check: Pause, *, is_control: bool = False) -> None:
        self.is_control = is_control
        self._turns = turns
        self._check = check
        self._has_turn = False
        self._until = 0.0

    def __call__(self) -> None:
        if time.monotonic() < self._until:
            return
        self.__exit__()
        self._check()
        if not self.is_control:
            self._turns.begin()
            self._has_turn = True
        self.__enter__()

    def __enter__(self) -> Pacer:
        self._until = time.monotonic() + _TURN_SECONDS
        return self

    def __exit__(self, *_: object) -> None:
        if self._has_turn:
            self._has_turn = False
            self._turns.end()
