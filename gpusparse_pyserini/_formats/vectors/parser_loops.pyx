"""The compiled part of parser.py. `bounds` is always the [items, 2] starts and stops of items in `text`."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy

import numpy as np

cpdef enum:
    UNKNOWN = -0x7FFFFFFF  # a number that no token has
    PROBES = 4
    KEY_WORDS = 3  # a token whose JSON takes more bytes than these hold is decoded each time

cdef enum:
    KEY_BYTES = 8 * KEY_WORDS
    EXACT_DIGITS = 15  # in a float64


def find_members(const uint8_t[::1] text, const int64_t[::1] starts):
    """For valid JSON: each member's row, the bounds of its name and of its value, and whether all are flat objects."""
    room = np.count_nonzero(np.asarray(text) == ord(":"))
    members = np.empty(room, np.int32), np.empty((room, 2), np.int64), np.empty((room, 2), np.int64)
    cdef int32_t[::1] rows = members[0]
    cdef int64_t[:, ::1] names = members[1], values = members[2]
    cdef int64_t row, at, stop, name_start, name_stop, value_start, count = 0
    cdef bint is_flat = True
    cdef uint8_t byte
    with nogil:
        for row in range(starts.shape[0] - 1):
            at, stop = starts[row] + 1, starts[row + 1]
            is_flat &= text[starts[row]] == c"{"
            name_start = name_stop = value_start = 0  # of the member that is being read, and 0 until they are found
            while at < stop:
                byte = text[at]
                if byte == c'"':
                    is_flat &= not value_start
                    name_start, at = at, at + 1
                    while at < stop and text[at] != c'"':
                        at += 2 if text[at] == c"\\" else 1
                    name_stop = min(at + 1, stop)
                elif byte == c":":
                    value_start = at + 1
                elif value_start and (byte == c"," or byte == c"}"):
                    rows[count], names[count, 0], names[count, 1] = row, name_start, name_stop
                    values[count, 0], values[count, 1] = value_start, at
                    count, value_start = count + 1, 0
                elif byte == c"{" or byte == c"[":
                    is_flat = False
                at += 1
    return members[0][:count], members[1][:count], members[2][:count], is_flat


def whole_numbers(const uint8_t[::1] text, const int64_t[:, ::1] bounds):
    """A float64 for each item: its number if it is a few digits, else -1."""
    found = np.empty(bounds.shape[0])
    cdef double[::1] numbers = found
    cdef int64_t item, at, start, stop
    cdef uint64_t number
    cdef bint is_whole
    with nogil:
        for item in range(bounds.shape[0]):
            start, stop = bounds[item, 0], bounds[item, 1]
            number, is_whole = 0, stop - start <= EXACT_DIGITS
            for at in range(start + (text[start] == c" "), stop):
                is_whole &= c"0" <= text[at] <= c"9"
                number = 10 * number + text[at] - c"0"
            numbers[item] = <int64_t>number if is_whole else -1
    return found


def json_array(const uint8_t[::1] text, const int64_t[:, ::1] bounds):
    """The bytes of a JSON array of the items."""
    array = np.empty(2 + bounds.shape[0] + np.diff(bounds).sum(), np.uint8)
    cdef uint8_t[::1] out = array
    cdef int64_t item, size = 1
    with nogil:
        for item in range(bounds.shape[0]):
            memcpy(&out[size], &text[bounds[item, 0]], bounds[item, 1] - bounds[item, 0])
            size += bounds[item, 1] - bounds[item, 0] + 1
            out[size - 1] = c","
    size = max(size, 2)
    out[0], out[size - 1] = c"[", c"]"
    return array[:size]


def cache_keys(const uint8_t[::1] text, const int64_t[:, ::1] bounds):
    """An int64 [items, KEY_WORDS] array of each item's bytes, padded with zeros. One that is too long is all zeros."""
    padded = np.zeros((bounds.shape[0], KEY_WORDS), np.int64)
    cdef int64_t[:, ::1] keys = padded
    cdef int64_t item
    with nogil:
        for item in range(bounds.shape[0]):
            if bounds[item, 1] - bounds[item, 0] <= KEY_BYTES:
                memcpy(&keys[item, 0], &text[bounds[item, 0]], bounds[item, 1] - bounds[item, 0])
    return padded


def recall(const int64_t[:, ::1] cache, const int64_t[:, ::1] keys):
    """The cached token number of each key, or UNKNOWN. A row of the cache is a key and its number."""
    found = np.full(keys.shape[0], UNKNOWN, np.int32)
    cdef int32_t[::1] tokens = found
    cdef int64_t item, start, slot
    with nogil:
        for item in range(keys.shape[0]):
            start = _first_slot(&keys[item, 0], cache.shape[0])
            for slot in range(start, start + PROBES):
                if keys[item, 0] and not memcmp(&cache[slot, 0], &keys[item, 0], KEY_BYTES):
                    tokens[item] = cache[slot, KEY_WORDS]
                    break
    return found


def remember(int64_t[:, ::1] cache, const int64_t[:, ::1] keys, const int32_t[::1] tokens):
    """Cache each key's token number in its own slot or a free one, or else in the last that was probed."""
    cdef int64_t item, start, slot
    with nogil:
        for item in range(keys.shape[0]):
            if keys[item, 0]:
                start = slot = _first_slot(&keys[item, 0], cache.shape[0])
                while slot < start + PROBES - 1 and cache[slot, 0] and cache[slot, KEY_WORDS] != tokens[item]:
                    slot += 1
                memcpy(&cache[slot, 0], &keys[item, 0], KEY_BYTES)
                cache[slot, KEY_WORDS] = tokens[item]


cdef inline int64_t _first_slot(const int64_t* key, int64_t cache_rows) noexcept nogil:
    cdef uint64_t mixed = 0
    cdef int word
    for word in range(KEY_WORDS):
        mixed = (mixed + key[word]) * 0x2545F4914F6CDD1DULL
    return mixed >> 40 & cache_rows - PROBES - 1


def has_repeats(const int32_t[::1] rows, const int32_t[::1] tokens, int64_t token_count):
    """Whether any row has the same token twice."""
    cdef int32_t[::1] last_rows = np.full(token_count, -1, np.int32)
    cdef int64_t item, token
    for item in range(tokens.shape[0]):
        token = tokens[item] if tokens[item] >= 0 else token_count + tokens[item]  # an odd token's is negative
        if last_rows[token] == rows[item]:
            return True
        last_rows[token] = rows[item]
    return False
