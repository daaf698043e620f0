"""Waits for a backend that should work here but did not start, as before its driver has loaded.

A process in which CUDA has failed to start may never get it. So a child tries, and once that works
the daemon starts afresh. Models, experiments and sensors then find the backend as at any start.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping

from ssa_daemon.core import Core
from ssa_daemon.errors import SettingsError
from ssa_daemon.lifecycle.preflight import check
from ssa_daemon.lifecycle.signals import Signals
from ssa_daemon.logs import log
from ssa_daemon.processors import expected_backends
from ssa_daemon.settings import Settings
from ssa_daemon.trial import start_trial

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1.0, 300.0
_QUIET_SECONDS = 1.0
_PATIENCE_SECONDS = 60.0
"""For a quiet moment. A daemon that has none needs the backend most."""
_RESTARTED = "SSA_RESTARTED_FOR_BACKEND"


class LateBackend:
    def __init__(self, core: Core, load_settings: Callable[[], Settings]) -> None:
        missing = (each for each in expected_backends(core.settings) if each not in core.processors)
        self.name = next(missing, None)
        """One at most, since the daemon has started."""
        # What works in a child but not here must not restart the daemon for ever.
        self.is_awaited = self.name is not None and _RESTARTED not in os.environ
        self._core = core
        self._load_settings = load_settings
        self._trial: subprocess.Popen[str] | None = None
        self._pause = _FIRST_PAUSE_SECONDS
        self._try_at = time.monotonic() + self._pause
        self._found_at: float | None = None

    def is_restart_due(self) -> bool:
        """Call it often. It never waits."""
        now = time.monotonic()
        if self._found_at is None:
            self._look(now)
            return False
        is_quiet = self._core.activity.idle_seconds >= _QUIET_SECONDS
        if not is_quiet and now - self._found_at < _PATIENCE_SECONDS:
            return False
        try:
            check(self._load_settings())
        except SettingsError as error:
            log.error("broken settings hold up the restart", backend=self.name, why=str(error))
            self._found_at = None
            return False
        return True

    def close(self) -> None:
        if self._trial:
            with self._trial:
                self._trial.kill()
            self._trial = None

    def _look(self, now: float) -> None:
        if self._trial is None and self.name and now >= self._try_at:
            self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
            self._try_at = now + self._pause
            # What it compiles there shortens the restart.
            cache_dir = next(iter(self._core.processors.values())).backend.toolchain.cache_dir
            try:
                self._trial = start_trial(self.name, cache_dir)
            except OSError as error:
                log.warning("a backend could not be tried", backend=self.name, why=str(error))
        elif self._trial and (status := self._trial.poll()) is not None:
            self.close()
            if status == 0:
                log.info("backend has come", backend=self.name)
                self._found_at = now


def restart(environment: Mapping[str, str], signals: Signals) -> None:
    """Becomes a new daemon under the same process id, unless a signal has asked for a stop."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # the new one reads its settings anyway
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)
    if set(iter(lambda: signals.next(0), None)) <= {signal.SIGHUP}:
        os.execve(sys.executable, sys.orig_argv, {**environment, _RESTARTED: "1"})
