"""Enough of protobuf's wire format for CIFF, compiled: its libraries make a Python object of every posting."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from .._util.compiled import compiled

VARINT, FIXED64, BYTES, FIXED32 = 0, 1, 2, 5
BLOCK_BYTES = 1 << 22
_MAX_VARINT_BYTES = 10
_MAX_MESSAGE_BYTES = 2**31 - 1


class Malformed(Exception):
    """Its argument says what is wrong."""


class MessageStream:
    """Messages that each follow their own length."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._unread = np.frombuffer(b"", np.uint8)

    def read(self, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the next `count` messages in blocks: some bytes, and the (start, stop) of each message in them."""
        while count:
            bounds, missing = _whole_messages(self._unread, count)
            if len(bounds):
                yield self._unread, bounds
                self._unread, count = self._unread[bounds[-1, 1] :], count - len(bounds)
            elif more := self._file.read(max(missing, BLOCK_BYTES)):
                self._unread = np.frombuffer(self._unread.tobytes() + more, np.uint8)
            else:
                raise Malformed("it ends too soon")

    def is_finished(self) -> bool:
        return not len(self._unread) and not self._file.read(1)


def tag(field: int, wire_type: int) -> int:
    return field << 3 | wire_type


@compiled
def read_field(data: np.ndarray, at: int, stop: int) -> tuple[int, int, int]:
    """The field's tag, its value if it is a varint or else where its bytes start, and where it ends."""
    field_tag, at = _read_varint(data, at, stop)
    wire_type, value = field_tag & 7, at
    if wire_type == VARINT:
        value, at = _read_varint(data, at, stop)
    elif wire_type == BYTES:
        size, value = _read_varint(data, at, stop)
        at = value + size if 0 <= size <= stop else stop + 1
    elif wire_type in (FIXED32, FIXED64):
        at += 4 if wire_type == FIXED32 else 8
    else:
        raise Malformed("a field has an unknown type")
    if at > stop:
        raise Malformed("a field runs past the end of its message")
    return field_tag, value, at


@compiled
def _read_varint(data: np.ndarray, start: int, stop: int) -> tuple[int, int]:
    """The value and where it ends, which is past `stop` if it is incomplete."""
    value = 0
    for at in range(start, min(stop, start + _MAX_VARINT_BYTES)):
        value |= int(data[at] & 127) << 7 * (at - start)
        if data[at] < 128:
            return value, at + 1
    return 0, stop + 1


@compiled
def _whole_messages(data: np.ndarray, most: int) -> tuple[np.ndarray, int]:
    """The bounds of the leading messages that are complete, and how many bytes the next one lacks."""
    bounds = np.empty((min(most, len(data)), 2), np.int64)
    at = 0
    for count in range(len(bounds)):
        size, start = _read_varint(data, at, len(data))
        if not 0 <= size <= _MAX_MESSAGE_BYTES or (start > len(data) and len(data) - at >= _MAX_VARINT_BYTES):
            raise Malformed("a message has an impossible length")
        at = start + size
        if at > len(data):
            return bounds[:count], at - len(data)
        bounds[count, 0], bounds[count, 1] = start, at
    return bounds, 0
