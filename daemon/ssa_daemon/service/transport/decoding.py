"""Finds what a large request will take once parsed, and then parses it in pieces."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import reduce

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError, Message

from ssa_daemon.limits import check_limit
from ssa_kernels.runtime.slicing import Pause
from ssa_proto import simulation_pb2 as pb

_PIECE_BYTES = 1 << 17
_ENTRY_BYTES = 128
"""What protobuf adds to a string or a nested message, however short."""
_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_PRIORITY = pb.EnsembleSpec.DESCRIPTOR.fields_by_name["priority"].number
_MODEL_FILES = ("content", "model")
"""The handler's copy of such a field lasts as long as the load."""


@dataclass
class Survey:
    most_bytes: int
    size: int = 0
    is_control: bool = False
    pieces: list[tuple[tuple[str, ...], memoryview]] = field(default_factory=list)
    """Runs of whole fields, each with the path to the message that has them."""

    def walk(
        self, kind: Descriptor, data: memoryview, pause: Pause, path: tuple[str, ...] = ()
    ) -> None:
        is_spec = kind.full_name == pb.EnsembleSpec.DESCRIPTOR.full_name
        start = end = 0
        while end < len(data):
            pause()
            first = end
            tag, end = _varint(data, end)
            number, wire_type = divmod(tag, 8)
            if wire_type == _VARINT:
                value, end = _varint(data, end)
                if is_spec and number == _PRIORITY:
                    self.is_control = value == pb.PRIORITY_CONTROL
            elif wire_type == _DELIMITED:
                length, body = _varint(data, end)
                end = body + length
                self.size += _ENTRY_BYTES
                known = kind.fields_by_number.get(number)
                if known and known.name in _MODEL_FILES:
                    self.size += length
                elif known and known.name == "spec" and known.message_type and end <= len(data):
                    self._add(path, data[start:first])
                    self.walk(known.message_type, data[body:end], pause, (*path, known.name))
                    start = end
            elif wire_type in _FIXED_BYTES:
                end += _FIXED_BYTES[wire_type]
            else:
                raise DecodeError("a field has an unknown wire type")
            if end - start > _PIECE_BYTES:
                self._add(path, data[start:end])
                start = end
        self._add(path, data[start:])

    def parse(self, message: Message, pause: Pause) -> None:
        while self.pieces:
            pause()
            path, piece = self.pieces.pop(0)
            reduce(getattr, path, message).MergeFromString(piece)  # type: ignore[arg-type]

    def _add(self, path: tuple[str, ...], piece: memoryview) -> None:
        if piece:
            self.pieces.append((path, piece))
            self.size += len(piece)
        advice = "send fewer entries at a time, or raise the daemon's max_request_bytes"
        check_limit("bytes in the request once parsed", self.size, self.most_bytes, advice)


def _varint(data: memoryview, position: int) -> tuple[int, int]:
    value = shift = 0
    while position < len(data) and shift < 70:
        byte = data[position]
        value |= (byte & 0x7F) << shift
        position, shift = position + 1, shift + 7
        if byte < 0x80:
            return value, position
    raise DecodeError("a number is cut short")
