"""The compiled part of protobuf.py."""

from libc.stdint cimport INT32_MAX

import numpy as np


class Malformed(Exception):
    """The data is not valid CIFF. The argument says why."""


def whole_messages(const uint8_t[::1] data, int64_t most):
    """The [messages, 2] bounds of the leading messages that are complete, and how many bytes the next one lacks."""
    cdef int64_t count, size, start, at = 0, stop = data.shape[0]
    found = np.empty((min(most, stop), 2), np.int64)
    cdef int64_t[:, ::1] bounds = found
    for count in range(bounds.shape[0]):
        start = _read_varint(&data[0], at, stop, &size)
        if not 0 <= size <= INT32_MAX or (start > stop and stop - at >= MAX_VARINT_BYTES):
            raise Malformed("a message has an impossible length")
        at = start + size
        if at > stop:
            return found[:count], at - stop
        bounds[count, 0], bounds[count, 1] = start, at
    return found, 0


def fields_in(const uint8_t[::1] data, int64_t start, int64_t stop):
    """The value of each field of a message that is a varint or bytes, by the field's number."""
    cdef Field field = Field(0, 0, start)
    values = {}
    while field.stop < stop:
        read_field(&data[0], field.stop, stop, &field)
        if field.tag & 7 == VARINT:
            values[field.tag >> 3] = field.value
        elif field.tag & 7 == BYTES:
            values[field.tag >> 3] = bytes(data[field.value : field.stop])
    return values


def varint(uint64_t value):
    cdef uint8_t[MAX_VARINT_BYTES] data
    return (<char*>data)[: put_varint(data, value) - data]


cdef int read_field(const uint8_t* data, int64_t at, int64_t stop, Field* field) except -1 nogil:
    """Read the field at `at`, in a message that ends at `stop`."""
    cdef int64_t size
    at = field.value = _read_varint(data, at, stop, &field.tag)
    if field.tag & 7 == VARINT:
        at = _read_varint(data, at, stop, &field.value)
    elif field.tag & 7 == BYTES:
        field.value = _read_varint(data, at, stop, &size)
        at = field.value + size if 0 <= size <= stop else stop + 1
    elif field.tag & 7 == FIXED32:
        at += 4
    elif field.tag & 7 == FIXED64:
        at += 8
    else:
        raise Malformed("a field has an unknown type")
    if at > stop:
        raise Malformed("a field runs past the end of its message")
    field.stop = at
    return 0


cdef inline int64_t _read_varint(const uint8_t* data, int64_t start, int64_t stop, int64_t* value) noexcept nogil:
    """Set `value`, and return where it ends, which is past `stop` if it is incomplete."""
    cdef int64_t at
    cdef uint64_t bits = 0
    for at in range(start, min(stop, start + MAX_VARINT_BYTES)):
        bits |= <uint64_t>(data[at] & 127) << 7 * (at - start)
        if data[at] < 128:
            value[0] = bits
            return at + 1
    value[0] = 0
    return stop + 1
