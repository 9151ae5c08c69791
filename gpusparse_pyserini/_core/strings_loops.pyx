"""The compiled part of strings.py. Each `table` is a StringTable."""

cimport numpy as cnp
from libc.string cimport memcpy

import numpy as np

from .._util.loops cimport prefetch, regain_gil, release_gil_for

cnp.import_array()

cdef enum:
    AHEAD = 32  # strings that are on their way from memory


def take(table, const int64_t[::1] rows):
    """The text and starts of the chosen strings."""
    cdef Strings strings = strings_of(table)
    cdef int64_t at, count = rows.shape[0]
    for at in range(count):
        if not 0 <= rows[at] < strings.count:
            raise IndexError(f"There is no string {rows[at]} among {strings.count}.")
    starts = np.empty(count + 1, np.int64)
    cdef int64_t[::1] new_starts = starts, old_starts = np.empty(count, np.int64)
    cdef void* thread = release_gil_for(count)
    new_starts[0] = 0
    for at in range(count):
        prefetch(strings.starts + rows[min(at + AHEAD, count - 1)])
        old_starts[at] = strings.starts[rows[at]]
        new_starts[at + 1] = new_starts[at] + size_at(strings, rows[at])
    regain_gil(thread)

    text = np.empty(new_starts[count], np.uint8)
    cdef uint8_t[::1] new_text = text
    thread = release_gil_for(count)
    for at in range(count):
        prefetch(strings.text + old_starts[min(at + AHEAD, count - 1)])
        memcpy(&new_text[new_starts[at]], strings.text + old_starts[at], new_starts[at + 1] - new_starts[at])
    regain_gil(thread)
    return text, starts


def as_list(table):
    cdef Strings strings = strings_of(table)
    cdef int64_t row
    return [string_at(strings, row) for row in range(strings.count)]


def copy_to_array(table, cnp.ndarray array, int64_t start):
    """Put a table's strings, which must be valid UTF-8, in a new array of `StringDType`, from the place `start`."""
    cdef Strings strings = strings_of(table)
    cdef char* first = cnp.PyArray_BYTES(array) + start * cnp.PyArray_ITEMSIZE(array)
    cdef int64_t row, step = cnp.PyArray_ITEMSIZE(array)
    cdef int status = 0
    cdef cnp.npy_string_allocator* allocator = cnp.NpyString_acquire_allocator(
        <cnp.PyArray_StringDTypeObject*>cnp.PyArray_DESCR(array)
    )
    for row in range(strings.count):
        status |= cnp.NpyString_pack(
            allocator, <cnp.npy_packed_static_string*>(first + row * step), text_at(strings, row), size_at(strings, row)
        )
    cnp.NpyString_release_allocator(allocator)
    if status:
        raise MemoryError


def hash_rows(table):
    """An open-addressed table of the strings' rows, with -1 in its empty slots, and whether any string repeats."""
    cdef Strings strings = strings_of(table)
    hashed = np.full(2 << len(table).bit_length(), -1, np.int32)
    cdef int32_t[::1] slots = hashed
    cdef int64_t row, slot
    cdef bint has_repeats = False
    cdef void* thread = release_gil_for(strings.count)
    for row in range(strings.count):
        slot = first_slot(text_at(strings, row), size_at(strings, row), slots.shape[0])
        while slots[slot] >= 0:
            has_repeats |= not _compare(strings, slots[slot], strings, row)
            slot = slot + 1 & slots.shape[0] - 1
        slots[slot] = row
    regain_gil(thread)
    return hashed, has_repeats


def look_up(table, const int32_t[::1] slots, wanted_table):
    """The first row with each wanted string, or -1. `slots` is from `hash_rows`."""
    cdef Strings strings = strings_of(table), wanted = strings_of(wanted_table)
    found = np.empty(wanted.count, np.int32)
    cdef int32_t[::1] rows = found
    cdef int64_t at, slot
    cdef void* thread = release_gil_for(wanted.count)
    for at in range(wanted.count):
        slot = first_slot(text_at(wanted, at), size_at(wanted, at), slots.shape[0])
        rows[at] = row_from_slot(strings, &slots[0], slots.shape[0], slot, text_at(wanted, at), size_at(wanted, at))
    regain_gil(thread)
    return found


def equal_ranges(table, const int32_t[::1] order, wanted_table):
    """An int64 [2, wanted] array: the start and stop of each wanted string's equals in the sorted `order`."""
    cdef Strings strings = strings_of(table), wanted = strings_of(wanted_table)
    ranges = np.empty((2, wanted.count), np.int64)
    cdef int64_t[:, ::1] out = ranges
    cdef int64_t at, low, high, middle
    with nogil:
        for at in range(wanted.count):
            low, high = 0, order.shape[0]
            while low < high:
                middle = (low + high) // 2
                if _compare(strings, order[middle], wanted, at) < 0:
                    low = middle + 1
                else:
                    high = middle
            while high < order.shape[0] and not _compare(strings, order[high], wanted, at):
                high += 1
            out[0, at], out[1, at] = low, high
    return ranges


cdef inline int64_t _compare(Strings left, int64_t left_row, Strings right, int64_t right_row) noexcept nogil:
    """Negative, 0 or positive as the left string's bytes sort before, with or after the right one's."""
    cdef int64_t left_size = size_at(left, left_row), right_size = size_at(right, right_row)
    cdef int64_t order = memcmp(text_at(left, left_row), text_at(right, right_row), min(left_size, right_size))
    return order if order else left_size - right_size
