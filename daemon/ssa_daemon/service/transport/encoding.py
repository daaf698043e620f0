"""Encodes a reply whose arrays are large in pieces, where protobuf would do it in one.

It also spares two copies: the one in the message, and the one in protobuf's encoder.
"""

from __future__ import annotations

from typing import Any, Generic, TypeVar

from google.protobuf.message import Message
from numpy.typing import NDArray

from ssa_kernels.runtime.slicing import Pause, byte_pieces, no_pause
from ssa_proto.arrays import field_header, write_array

M = TypeVar("M", bound=Message)

_FEW_BYTES = 1 << 14


class Draft(Generic[M]):
    """A message, and further fields of it that are encoded already. Fields may be in any order."""

    def __init__(self, message: M, pause: Pause = no_pause) -> None:
        self.message = message
        self.pause = pause
        self._pieces: list[bytes] = []

    def write_array(self, field: str, values: NDArray[Any]) -> None:
        """The array has the field's own type: float64 or int64."""
        if values.nbytes <= _FEW_BYTES:
            write_array(self.message, field, values)
        else:
            self.write_bytes(field, list(byte_pieces(values, self.pause)))

    def write_bytes(self, field: str, pieces: list[bytes]) -> None:
        self._pieces += [field_header(self.message, field, sum(map(len, pieces))), *pieces]

    def pieces(self) -> list[bytes]:
        pieces, self._pieces = self._pieces, []
        return [self.message.SerializeToString(), *pieces]

    def within(self, outer: Message, field: str) -> Any:
        """`outer`, whose field this message is; or its bytes, which `serialize` passes on."""
        if not self._pieces:
            return outer
        pieces = self.pieces()
        outer.ClearField(field)
        header = field_header(outer, field, sum(map(len, pieces)))
        return b"".join([outer.SerializeToString(), header, *pieces])


def serialize(reply: Message | bytes) -> bytes:
    return reply if isinstance(reply, bytes) else reply.SerializeToString()
