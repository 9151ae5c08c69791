"""The part of protobuf's wire format that CIFF uses. Its libraries would make a Python object of every posting."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from .protobuf_loops import Malformed, varint, whole_messages


class MessageStream:
    """Reads a file of messages, each preceded by its length."""

    def __init__(self, file: BinaryIO, block_bytes: int) -> None:
        self._file, self._block_bytes = file, block_bytes
        self._unread = np.frombuffer(b"", np.uint8)

    def read(self, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the next `count` messages in blocks: some bytes, and the (start, stop) of each message in them."""
        while count:
            bounds, missing = whole_messages(self._unread, count)
            if len(bounds):
                yield self._unread, bounds
                self._unread, count = self._unread[bounds[-1, 1] :], count - len(bounds)
            elif more := self._file.read(max(missing, self._block_bytes)):
                self._unread = np.frombuffer(self._unread.tobytes() + more, np.uint8)
            else:
                raise Malformed("it ends too soon")

    def is_finished(self) -> bool:
        return not len(self._unread) and not self._file.read(1)


def number_field(number: int, value: int) -> bytes:
    return varint(number << 3) + varint(value)


def bytes_field(number: int, value: bytes) -> bytes:
    return varint(number << 3 | 2) + with_length(value)


def with_length(data: bytes) -> bytes:
    return varint(len(data)) + data
