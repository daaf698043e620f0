"""Notes each request while it is served. Turns away those that crash the daemon or fill it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from typing import Any

import grpc
from google.protobuf.message import Message

from ssa_daemon.core import Core
from ssa_daemon.errors import BusyError, CrashedError
from ssa_daemon.service.calls import Call
from ssa_daemon.supervision.crashes import mark_of

_ENSEMBLE_METHODS = (
    "LoadModel",
    "DescribeModel",
    "RunEnsemble",
    "StreamEnsemble",
    "PrepareEnsemble",
    "MergeSummaries",
)
_EXPERIMENT_SERVICE = "/ssa.v1.ExperimentService"
_LARGE_BYTES = 1 << 20
"""A smaller request, as from a control loop, is never kept out for its size."""


class Admission(grpc.ServerInterceptor):
    def __init__(self, core: Core) -> None:
        self._core = core
        self._handlers: dict[str, Any] = {}
        self._lock = threading.Lock()
        self._held_bytes = 0

    def intercept_service(
        self, continuation: Callable[[Any], Any], handler_call_details: grpc.HandlerCallDetails
    ) -> Any:
        path = handler_call_details.method
        if path not in self._handlers:
            if (handler := continuation(handler_call_details)) is None:
                return None
            self._handlers[path] = self._guarded(path, handler)
        return self._handlers[path]

    def _guarded(self, path: str, handler: Any) -> Any:
        service, _, method = path.rpartition("/")
        is_experiment = service == _EXPERIMENT_SERVICE
        if not (is_experiment or method in _ENSEMBLE_METHODS):
            return handler
        crashes, name = self._core.crashes, method.encode()

        def enter(request: Message, context: grpc.ServicerContext) -> tuple[bytes, slice, int]:
            identity = _identity(request)
            mark = mark_of(name, identity, is_experiment=is_experiment)
            size = len(identity) if len(identity) >= _LARGE_BYTES else 0
            try:
                crashes.check(mark)
                if size:
                    self._hold(size)
            except (CrashedError, BusyError):
                with Call(method, context, self._core.activity):
                    raise
            return mark, crashes.in_flight.add(mark), size

        def leave(slot: slice, size: int) -> None:
            crashes.in_flight.remove(slot)
            if size:
                with self._lock:
                    self._held_bytes -= size

        def unary(request: Message, context: grpc.ServicerContext) -> Any:
            mark, slot, size = enter(request, context)
            try:
                reply = handler.unary_unary(request, context)
            finally:
                leave(slot, size)
            crashes.acquit(mark)
            return reply

        def stream(request: Message, context: grpc.ServicerContext) -> Iterator[Any]:
            mark, slot, size = enter(request, context)
            try:
                yield from handler.unary_stream(request, context)
            finally:
                leave(slot, size)
            crashes.acquit(mark)

        coders = handler.request_deserializer, handler.response_serializer
        if handler.response_streaming:
            return grpc.unary_stream_rpc_method_handler(stream, *coders)
        return grpc.unary_unary_rpc_method_handler(unary, *coders)

    def _hold(self, size: int) -> None:
        with self._lock:
            if self._held_bytes and self._held_bytes + size > self._core.memory.requests.limit:
                raise BusyError(
                    f"other large requests hold {self._held_bytes >> 20} MiB; try again later"
                )
            self._held_bytes += size


def _identity(request: Any) -> bytes:
    """A step is known by its key, since a retry has less of its budget left."""
    if request.DESCRIPTOR.name == "StepExperimentRequest":
        return f"{request.name}\0{request.key}".encode()
    content: bytes = request.SerializeToString()
    return content
