"""Receives requests and counts their memory, before they are parsed.

gRPC tells a message's size only once it has all of it. Until a handler asks for the message,
flow control keeps it with the caller.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager, suppress

import grpc
from google.protobuf.message import Message

from ssa_daemon.errors import BusyError, CancelledError
from ssa_daemon.memory import Claim, Memory, Pool
from ssa_daemon.scheduling.turns import Pacer
from ssa_daemon.service.transport.decoding import Survey
from ssa_kernels.errors import LimitError, RequestError
from ssa_proto import MAX_MESSAGE_BYTES

LARGE_BYTES = 1 << 20
"""A smaller request, as from a control loop, is never kept out for its size."""
_SLOW_SECONDS = 0.1
_WATCH_SECONDS = 0.02


class Arrivals:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._unwatched = threading.Lock()
        self._uncounted = threading.Lock()

    def receive(self, messages: Iterator[bytes], *, is_step: bool) -> bytes:
        """One message at a time is simply waited for, so a lone caller pays for no thread.

        If another is slow to arrive while the daemon is larger than it has counted, it counts as
        the largest message there can be.
        """
        if self._unwatched.acquire(blocking=False):
            try:
                return _first(messages)
            finally:
                self._unwatched.release()
        arrival: Future[bytes] = Future()
        threading.Thread(target=_deliver, args=(messages, arrival), daemon=True).start()
        seconds = _SLOW_SECONDS
        while not wait([arrival], seconds).done:
            seconds = _WATCH_SECONDS
            if self._memory.overdraft():
                with _claim(self._pools(is_step, is_control=False), MAX_MESSAGE_BYTES):
                    return arrival.result()
        return arrival.result()

    def parse(self, data: bytes, request: Message, pacer: Pacer, *, is_step: bool) -> Claim:
        """Fills in a large request. The caller releases its claim."""
        survey = Survey(self._memory.requests.largest)
        with self._unsurveyed(len(data), is_step), pacer:
            survey.walk(request.DESCRIPTOR, memoryview(data), pacer)  # type: ignore[arg-type]
        pacer.is_control |= survey.is_control
        claim = _claim(self._pools(is_step, survey.is_control), survey.size)
        try:
            with pacer:
                survey.parse(request, pacer)
        except BaseException:
            claim.release()
            raise
        return claim

    @contextmanager
    def _unsurveyed(self, size: int, is_step: bool) -> Iterator[None]:
        """A request that finds no room may be control's, so one at a time is looked at anyway."""
        with ExitStack() as stack:
            try:
                stack.enter_context(_claim(self._pools(is_step, is_control=False), size))
            except BusyError:
                if not self._uncounted.acquire(timeout=_SLOW_SECONDS):
                    raise
                stack.callback(self._uncounted.release)
            yield

    def _pools(self, is_step: bool, is_control: bool) -> Sequence[Pool]:
        memory = self._memory
        if is_step:
            return memory.requests, memory.control, memory.experiments
        return (memory.requests, memory.control) if is_control else (memory.requests,)


def _claim(pools: Sequence[Pool], size: int) -> Claim:
    """In the first that has room, or else the first one's refusal."""
    for pool in pools:
        with suppress(BusyError, LimitError):
            return pool.claim(size)
    return pools[0].claim(size)


def _first(messages: Iterator[bytes]) -> bytes:
    try:
        return next(messages)
    except StopIteration:
        raise RequestError("the call has no request message") from None
    except grpc.RpcError:
        raise CancelledError("the call was cancelled") from None


def _deliver(messages: Iterator[bytes], arrival: Future[bytes]) -> None:
    try:
        arrival.set_result(_first(messages))
    except Exception as error:
        arrival.set_exception(error)
