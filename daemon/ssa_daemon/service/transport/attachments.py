"""Open Attach calls. They hold no thread, so any number of idle clients costs next to nothing."""

from __future__ import annotations

import threading
from collections.abc import Callable

import grpc

from ssa_daemon.errors import BusyError
from ssa_daemon.limits import MAX_ATTACHMENTS
from ssa_daemon.supervision.activity import Activity
from ssa_proto import simulation_pb2 as pb

Send = Callable[[pb.AttachResponse | None], None]
"""Sends a message, or with None ends the call."""


class Attachments:
    def __init__(self, activity: Activity) -> None:
        self._activity = activity
        self._lock = threading.Lock()
        self._open: set[Send] = set()

    def add(self, context: grpc.ServicerContext, send: Send) -> None:
        with self._lock:
            if len(self._open) >= MAX_ATTACHMENTS:
                raise BusyError(f"{MAX_ATTACHMENTS} clients are attached already")
            self._open.add(send)
        self._activity.begin()

        def detach() -> None:
            with self._lock:
                self._open.remove(send)
            self._activity.end()

        if context.add_callback(detach):
            send(pb.AttachResponse())
        else:
            detach()

    def close(self) -> None:
        with self._lock:
            still_open = list(self._open)
        for send in still_open:
            send(None)
