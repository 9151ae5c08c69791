"""The compiled part of strings.py. Each `table` is a StringTable."""

cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.string cimport memcpy

import numpy as np

from .._util.loops cimport prefetch, regain_gil, release_gil_for

cnp.import_array()

cdef extern from "Python.h":
    PyObject* PyList_GetItem(list items, Py_ssize_t at) except NULL

cdef enum:
    AHEAD = 32  # how many strings ahead to prefetch


def encode_lists(lists):
    """The offsets of some iterables of `str`, and the text and starts of all their strings."""
    cdef list rows = [each if type(each) is list else list(each) for each in lists], strings
    offsets = np.cumsum([0, *map(len, rows)], dtype=np.int64)
    text, starts = np.empty(8 * offsets[len(rows)], np.uint8), np.zeros(offsets[len(rows)] + 1, np.int64)
    cdef const int64_t[::1] firsts = offsets
    cdef int64_t[::1] ends = starts[1:]
    cdef uint8_t[::1] room = text
    cdef Py_ssize_t row, at, count, size, end = 0
    cdef const char* utf8
    for row, strings in enumerate(rows):
        count = firsts[row + 1] - firsts[row]
        for at in range(count):
            prefetch(<char*>PyList_GetItem(strings, min(at + AHEAD, count - 1)))
            prefetch(<char*>PyList_GetItem(strings, min(at + AHEAD, count - 1)) + 56)  # where a short text may end
            string = <object>PyList_GetItem(strings, at)
            try:
                utf8 = PyUnicode_AsUTF8AndSize(string, &size)
            except UnicodeEncodeError:
                string = str.encode(string, errors="surrogatepass")
                utf8, size = string, len(string)
            if end + size > room.shape[0]:
                room = text = np.concatenate([text[:end], np.empty(end + size, np.uint8)])
            memcpy(&room[end], utf8, size)
            end += size
            ends[firsts[row] + at] = end
    return offsets, text[:end], starts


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


def find(table, const int32_t[::1] order, wanted_table, bounds):
    """`StringTable.find` for a (start, stop) range of the wanted strings."""
    cdef Strings strings = strings_of(table), wanted = strings_of(wanted_table)
    cdef int64_t group, at, place, start = bounds[0], count = bounds[1] - start, total = 0
    cdef int64_t[:, ::1] ranges = np.zeros((2, count), np.int64)
    cdef int64_t* firsts = &ranges[0, 0]
    cdef int64_t* lasts = &ranges[1, 0]
    cdef void* thread = release_gil_for(count * 64)
    for group in range((count + AHEAD - 1) // AHEAD):
        at = group * AHEAD
        _search_together(strings, &order[0], wanted, start + at, min(count - at, <int64_t>AHEAD), firsts + at)
        for at in range(group * AHEAD, min((group + 1) * AHEAD, count)):
            lasts[at] = firsts[at]
            while lasts[at] < strings.count and not _compare(strings, order[lasts[at]], wanted, start + at):
                lasts[at] += 1
            total += lasts[at] - firsts[at]
    regain_gil(thread)

    found = np.empty(total, np.int32), np.empty(total, np.int64)
    cdef int32_t[::1] rows = found[0]
    cdef int64_t[::1] owners = found[1]
    total = 0
    for at in range(count):
        for place in range(firsts[at], lasts[at]):
            rows[total], owners[total] = order[place], start + at
            total += 1
    return found


def places(table, const int32_t[::1] order, wanted_table):
    cdef Strings strings = strings_of(table), wanted = strings_of(wanted_table)
    found = np.zeros(wanted.count, np.int64)
    cdef int64_t[::1] firsts = found
    cdef int64_t group, at
    with nogil:
        for group in range((wanted.count + AHEAD - 1) // AHEAD):
            at = group * AHEAD
            _search_together(strings, &order[0], wanted, at, min(wanted.count - at, <int64_t>AHEAD), &firsts[at])
    return found


cdef void _search_together(
    Strings strings, const int32_t* order, Strings wanted, int64_t start, int64_t count, int64_t* firsts
) noexcept nogil:
    """Raise `firsts[i]` from 0 to the first place in `order` whose string is not before the wanted one `start + i`.

    A step of a binary search waits for three dependent reads. Taking the searches' steps in turn overlaps those waits.
    """
    cdef int64_t i, half, span = strings.count + 1  # how many places each answer may still be at
    while span > 1:
        half = span >> 1
        span -= half
        for i in range(count):
            prefetch(strings.starts + order[firsts[i] + half - 1])
        for i in range(count):
            prefetch(text_at(strings, order[firsts[i] + half - 1]))
        for i in range(count):
            firsts[i] += half & _compare(strings, order[firsts[i] + half - 1], wanted, start + i) >> 63
            prefetch(order + firsts[i] + (span >> 1) - 1)


cdef inline int64_t _compare(Strings left, int64_t left_row, Strings right, int64_t right_row) noexcept nogil:
    """Negative, 0 or positive as the left string's bytes sort before, with or after the right one's."""
    cdef int64_t left_size = size_at(left, left_row), right_size = size_at(right, right_row)
    cdef int64_t order = memcmp(text_at(left, left_row), text_at(right, right_row), min(left_size, right_size))
    return order if order else left_size - right_size
