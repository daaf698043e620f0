"""The signals that stop or reload the daemon, as a queue that the main thread can wait on."""

from __future__ import annotations

import select
import signal
import socket


class Signals:
    """Signals arrive through a socket. After NVRTC has compiled, they no longer interrupt a wait
    on a lock, so a Python handler alone would never run.
    """

    def __init__(self) -> None:
        self._reader, self._writer = socket.socketpair()
        self._writer.setblocking(False)
        signal.set_wakeup_fd(self._writer.fileno())
        self.claim()

    def claim(self) -> None:
        """Again after starting a native library, which may have set handlers of its own."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)

    def next(self, timeout: float | None) -> signal.Signals | None:
        if not select.select([self._reader], [], [], timeout)[0]:
            return None
        return signal.Signals(self._reader.recv(1)[0])
