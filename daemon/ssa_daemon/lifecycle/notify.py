"""systemd's notify protocol: lines of NAME=VALUE, in a datagram to $NOTIFY_SOCKET."""

from __future__ import annotations

import os
import socket

from ssa_daemon.logs import log


class Notifier:
    """Does nothing unless a service manager listens."""

    def __init__(self) -> None:
        # Taken out of the environment, since they are not meant for the compilers.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        period = os.environ.pop("WATCHDOG_USEC", "")
        is_watched = period and os.environ.pop("WATCHDOG_PID", "") in ("", str(os.getpid()))
        self.watchdog_seconds = int(period) / 1e6 if is_watched else None
        self._address = "\0" + address[1:] if address.startswith("@") else address

    def send(self, **fields: object) -> None:
        if not self._address:
            return
        lines = (f"{name}={' '.join(str(value).split())}\n" for name, value in fields.items())
        message = "".join(lines).encode(errors="replace")
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.sendto(message, socket.MSG_DONTWAIT, self._address)
        except OSError as error:
            log.warning("systemd could not be notified", why=str(error))
