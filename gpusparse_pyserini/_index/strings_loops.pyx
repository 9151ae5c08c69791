"""The compiled part of strings.py. Each `table` is a StringTable."""

cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.string cimport memcpy

import numpy as np

from .._util.crew cimport share
from .._util.loops cimport prefetch, regain_gil, release_gil_for

cnp.import_array()

cdef extern from "Python.h":
    PyObject* PyList_GetItem(list items, Py_ssize_t at) except NULL

cdef enum:
    AHEAD = 32  # how many strings ahead to prefetch
    TAKEN_PER_STEP = 1 << 12
    FOUND_PER_STEP = 32

ctypedef struct Sorted:  # an update searches a segment's docids without verifying them, so these reads stay in bounds
    Strings strings
    uint64_t text_size
    const int32_t* order

ctypedef struct Taking:
    const Strings* tables
    const int64_t* rows
    const char** sources
    int64_t* starts  # at first each string's size, in the next one's place
    char* text

ctypedef struct Finding:
    Sorted known
    Strings wanted
    int64_t* firsts  # each wanted string is at these places of the order, up to `lasts`
    int64_t* lasts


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


def take(tables, const int64_t[::1] rows):
    """The text and starts of the chosen strings of some tables that lie end to end."""
    room = strings_of_all(tables)
    cdef int64_t at, count = rows.shape[0], total = sum(map(len, tables))
    for at in range(count):
        if not 0 <= rows[at] < total:
            raise IndexError(f"There is no string {rows[at]} among {total}.")
    starts = np.empty(count + 1, np.int64)
    cdef int64_t[::1] new_starts = starts, sources = np.empty(count, np.int64)
    cdef Taking job = Taking(<Strings*><char*>room, &rows[0], <const char**>&sources[0], &new_starts[0], NULL)
    share(_find_sources, &job, count, TAKEN_PER_STEP)
    new_starts[0] = 0
    for at in range(count):
        new_starts[at + 1] += new_starts[at]
    text = np.empty(new_starts[count], np.uint8)
    job.text = cnp.PyArray_BYTES(text)
    share(_copy_sources, &job, count, TAKEN_PER_STEP)
    return text, starts


cdef void _find_sources(void* taking, int64_t start, int64_t stop) noexcept nogil:
    cdef Taking job = (<Taking*>taking)[0]
    cdef const Strings* table
    cdef int64_t at, row
    for at in range(start, stop):
        prefetch(start_address(job.tables[0], job.rows[min(at + AHEAD, stop - 1)]))
        row = job.rows[at]
        table = table_with(job.tables, &row)
        job.sources[at], job.starts[at + 1] = text_at(table[0], row), size_at(table[0], row)


cdef void _copy_sources(void* taking, int64_t start, int64_t stop) noexcept nogil:
    cdef Taking job = (<Taking*>taking)[0]
    cdef int64_t at
    for at in range(start, stop):
        prefetch(job.sources[min(at + AHEAD, stop - 1)])
        memcpy(job.text + job.starts[at], job.sources[at], job.starts[at + 1] - job.starts[at])


def as_list(table):
    cdef Strings strings = strings_of(table)
    cdef int64_t row
    return [string_at(strings, row) for row in range(strings.count)]


def as_array(table):
    """A table's strings, which must be valid UTF-8, as an array of `StringDType`."""
    cdef Strings strings = strings_of(table)
    cdef cnp.ndarray array = np.empty(strings.count, np.dtypes.StringDType())
    cdef char* first = cnp.PyArray_BYTES(array)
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
    return array


def hash_rows(table):
    """An open-addressed table of the strings' rows, with -1 in its empty slots, and whether any string repeats."""
    cdef Strings strings = strings_of(table)
    hashed = np.full(2 << len(table).bit_length(), -1, np.int32)
    cdef int32_t[::1] slots = hashed
    cdef int64_t row, slot, other
    cdef bint has_repeats = False
    cdef void* thread = release_gil_for(strings.count)
    for row in range(strings.count):
        slot = first_slot(text_at(strings, row), size_at(strings, row), slots.shape[0])
        while slots[slot] >= 0:
            other = slots[slot]
            has_repeats |= not compare_bytes(
                text_at(strings, other), size_at(strings, other), text_at(strings, row), size_at(strings, row)
            )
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


def find(table, order, wanted_table):
    """`StringTable.find`."""
    cdef Sorted known = _sorted(table, order)
    cdef int64_t at, place, count = len(wanted_table), total = 0
    cdef int64_t[:, ::1] ranges = np.zeros((2, count), np.int64)
    cdef Finding job = Finding(known, strings_of(wanted_table), &ranges[0, 0], &ranges[1, 0])
    share(_find_ranges, &job, count, FOUND_PER_STEP)
    for at in range(count):
        total += job.lasts[at] - job.firsts[at]
    found = np.empty(total, np.int32), np.empty(total, np.int64)
    cdef int32_t[::1] rows = found[0]
    cdef int64_t[::1] owners = found[1]
    total = 0
    for at in range(count):
        for place in range(job.firsts[at], job.lasts[at]):
            rows[total], owners[total] = _row_at(known, place), at
            total += 1
    return found


cdef void _find_ranges(void* finding, int64_t start, int64_t stop) noexcept nogil:
    cdef Finding job = (<Finding*>finding)[0]
    cdef int64_t at
    _search_together(job.known, job.wanted, start, stop - start, job.firsts + start)
    for at in range(start, stop):
        job.lasts[at] = _end_of_equal(job.known, job.firsts[at], job.wanted, at)


def find_one(table, order, bytes text):
    """The rows with one string, as a list."""
    cdef Sorted known = _sorted(table, order)
    cdef int64_t[2] starts = [0, len(text)]
    cdef Strings wanted = Strings(text, &starts[0], False, 1)
    cdef int64_t place, first = 0
    _search_together(known, wanted, 0, 1, &first)
    return [_row_at(known, place) for place in range(first, _end_of_equal(known, first, wanted, 0))]


cdef Sorted _sorted(table, const int32_t[::1] order) except *:
    return Sorted(strings_of(table), len(table.text), &order[0])


cdef void _search_together(Sorted known, Strings wanted, int64_t start, int64_t count, int64_t* firsts) noexcept nogil:
    """Raise `firsts[i]` from 0 to the first place in the order whose string is not before the wanted one `start + i`.

    A step of a binary search waits for three dependent reads. Taking the searches' steps in turn overlaps those waits.
    """
    cdef int64_t i, half, span = known.strings.count + 1  # how many places each answer may still be at
    while span > 1:
        half = span >> 1
        span -= half
        for i in range(count):
            prefetch(start_address(known.strings, _row_at(known, firsts[i] + half - 1)))
        for i in range(count):
            prefetch(text_at(known.strings, _row_at(known, firsts[i] + half - 1)))
        for i in range(count):
            firsts[i] += half & _compare(known, firsts[i] + half - 1, wanted, start + i) >> 63
            prefetch(known.order + firsts[i] + (span >> 1) - 1)


cdef inline int64_t _end_of_equal(Sorted known, int64_t place, Strings wanted, int64_t row) noexcept nogil:
    while place < known.strings.count and not _compare(known, place, wanted, row):
        place += 1
    return place


cdef inline int64_t _row_at(Sorted known, int64_t place) noexcept nogil:
    return min(<uint32_t>known.order[place], <uint32_t>(known.strings.count - 1))


cdef inline int64_t _compare(Sorted known, int64_t place, Strings wanted, int64_t row) noexcept nogil:
    cdef uint64_t stop = min(<uint64_t>start_at(known.strings, _row_at(known, place) + 1), known.text_size)
    cdef uint64_t start = min(<uint64_t>start_at(known.strings, _row_at(known, place)), stop)
    return compare_bytes(known.strings.text + start, stop - start, text_at(wanted, row), size_at(wanted, row))
