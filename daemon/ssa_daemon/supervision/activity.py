"""Knows whether anyone is using the daemon, for --idle-exit."""

from __future__ import annotations

import threading
import time


class Activity:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open_calls = 0
        self._last_call = time.monotonic()

    def begin(self) -> None:
        with self._lock:
            self._open_calls += 1

    def end(self) -> None:
        with self._lock:
            self._open_calls -= 1
            self.touch()

    def touch(self) -> None:
        self._last_call = time.monotonic()

    @property
    def idle_seconds(self) -> float:
        with self._lock:
            return 0.0 if self._open_calls else time.monotonic() - self._last_call
