"""Feeds systemd's watchdog while work goes on, and ends a process that cannot recover."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from ssa_daemon.core import Core
from ssa_daemon.lifecycle.notify import Notifier
from ssa_daemon.logs import log
from ssa_kernels import DeviceError

_LOOK_SECONDS = 2.0
_RESTORE_SECONDS = 1.0


@contextmanager
def watching(core: Core, notifier: Notifier) -> Iterator[None]:
    def check_error(error: BaseException) -> None:
        if isinstance(error, DeviceError) and error.is_sticky:
            _give_up(core, notifier, f"{error}; CUDA cannot be used again in this process")

    core.scheduler.on_error = check_error
    done = threading.Event()
    thread = threading.Thread(target=_watch, args=(core, notifier, done), name="watchdog")
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _watch(core: Core, notifier: Notifier, done: threading.Event) -> None:
    limit = core.settings.max_slice_seconds
    period = min(_LOOK_SECONDS, limit / 4, (notifier.watchdog_seconds or limit) / 4)
    was_stalled = False
    while not done.wait(period):
        is_stalled = core.scheduler.stalled_seconds() > limit
        # One look is not enough: the whole process may just have been stopped and continued.
        if is_stalled and was_stalled:
            _give_up(core, notifier, f"a kernel has hung for more than {limit:g} s")
        if notifier.watchdog_seconds and not is_stalled:
            notifier.send(WATCHDOG=1)
        was_stalled = is_stalled


def _give_up(core: Core, notifier: Notifier, why: str) -> NoReturn:
    """An orderly stop would wait for the workers, and would clear the requests in flight."""
    try:
        log.error("giving up", why=why)
        notifier.send(STATUS=why)
        core.crashes.record_fault(why)
        restoring = threading.Thread(target=core.power.close, daemon=True)
        restoring.start()
        restoring.join(_RESTORE_SECONDS)
    finally:
        os._exit(os.EX_SOFTWARE)
