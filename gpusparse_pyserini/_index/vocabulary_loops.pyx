"""The compiled part of vocabulary.py."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

import numpy as np

from .._util.loops cimport prefetch
from .strings_loops cimport Strings, first_slot, row_from_slot, size_at, start_address, start_at, strings_of, text_at

cdef enum:
    AHEAD = 8  # how many strings ahead to prefetch, for each of a lookup's three dependent reads


def add_strings(room, int64_t count, int32_t[::1] slots, wanted_table):
    """The int32 row of each wanted string in the StringTable `room`, and its new count of strings.

    `slots` is the hash table of the first `count` strings in `room`. Other wanted strings are added, and must fit.
    """
    cdef Strings known = strings_of(room), wanted = strings_of(wanted_table)
    cdef uint8_t[::1] text = room.text
    cdef int64_t[::1] starts = room.starts, firsts = np.zeros(wanted.count + 3 * AHEAD, np.int64)
    found = np.empty(wanted.count, np.int32)
    cdef int32_t[::1] rows = found
    cdef int64_t at, size, slot, slot_count = slots.shape[0]
    with nogil:
        for at in range(wanted.count):
            firsts[at] = first_slot(text_at(wanted, at), size_at(wanted, at), slot_count)
        for at in range(wanted.count):
            prefetch(&slots[firsts[at + 3 * AHEAD]])
            prefetch(start_address(known, max(0, slots[firsts[at + 2 * AHEAD]])))
            prefetch(text_at(known, max(0, slots[firsts[at + AHEAD]])))
            size, slot = size_at(wanted, at), firsts[at]
            rows[at] = row_from_slot(known, &slots[0], slot_count, slot, text_at(wanted, at), size)
            if rows[at] < 0:
                while slots[slot] >= 0:
                    slot = slot + 1 & slot_count - 1
                memcpy(&text[starts[count]], text_at(wanted, at), size)
                starts[count + 1] = starts[count] + size
                rows[at] = slots[slot] = count
                count += 1
    return found, count


def mark_odd_tokens(table, const uint8_t[::1] is_odd_character, int64_t most_bytes):
    """Whether each token is empty, has more than `most_bytes`, or has an odd character of one or three bytes."""
    cdef Strings tokens = strings_of(table)
    marks = np.empty(tokens.count, np.uint8)
    cdef uint8_t[::1] is_odd = marks
    cdef const uint8_t* text = <const uint8_t*>tokens.text
    cdef int64_t row, at, code
    with nogil:
        for row in range(tokens.count):
            is_odd[row] = not 0 < size_at(tokens, row) <= most_bytes
        row = 0
        for at in range(start_at(tokens, tokens.count)):
            code = text[at]
            if code >= 0x80:
                if code >> 4 != 0xE:
                    continue
                code = (code & 15) << 12 | (text[at + 1] & 63) << 6 | text[at + 2] & 63
            if code < is_odd_character.shape[0] and is_odd_character[code]:
                while start_at(tokens, row + 1) <= at:
                    row += 1
                is_odd[row] = True
    return marks.view(bool)
