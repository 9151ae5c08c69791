"""The compiled part of vectors.py.

A batch's terms and weights are objects all over the heap, and its terms' rows all over the vocabulary. So each step
is taken for a block of entries, and asks for the memory that the next step will read.
"""

from cpython.dict cimport PyDict_CheckExact, PyDict_Next
from cpython.object cimport PyObject
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np

from .batch import EncoderWeights

from .._index.strings_loops cimport Strings, first_slot, row_from_slot, start_address, strings_of, text_at
from .._util.loops cimport prefetch

cdef extern from "Python.h":  # with plain pointers, for which Cython counts no references
    bint PyFloat_CheckExact(PyObject* value)
    bint PyLong_CheckExact(PyObject* value)
    bint PyUnicode_CheckExact(PyObject* value)
    double PyFloat_AsDouble(PyObject* value)
    double PyLong_AsDouble(PyObject* value) except? -1
    const char* PyUnicode_AsUTF8AndSize(PyObject* text, Py_ssize_t* size) except NULL

cdef enum:
    BLOCK = 64

ctypedef struct Entry:
    PyObject* term
    PyObject* weight
    const char* text
    Py_ssize_t size
    int64_t slot

ctypedef struct TermRange:
    int32_t first
    Strings terms
    const int32_t* slots  # NULL after the last range
    int64_t slot_count

cpdef enum:  # what `keep_terms` does with an entry
    UNKNOWN, KEPT, DROPPED


def count_listed_terms(queries):
    """The queries, with a dict of each term's count in place of each list or tuple of terms."""
    cdef dict counts
    vectors = []
    for query in queries:
        if isinstance(query, (list, tuple)):
            counts = {}
            for term in query:
                counts[term] = counts.get(term, 0) + 1
            query = counts
        vectors.append(query)
    return vectors


def flatten_dicts(list vectors, ranges):
    """`flatten_vectors` for dicts from `str` to `int` or `float`. Anything else gives None."""
    cdef Py_ssize_t query, total = _entry_count(vectors)
    if total < 0:
        return None
    cdef bytearray room = bytearray((len(ranges) + 1) * sizeof(TermRange))
    cdef TermRange* vocabulary = <TermRange*><char*>room
    cdef const int32_t[::1] slots
    for query, (first, table) in enumerate(ranges):
        slots = table.slots
        vocabulary[query] = TermRange(first, strings_of(table), &slots[0], slots.shape[0])
    flat = np.empty(len(vectors), np.int64), np.empty(total, np.int32), np.empty(total, np.float64)
    cdef int64_t[::1] lengths = flat[0]
    cdef int32_t[::1] terms = flat[1]
    cdef double[::1] weights = flat[2]
    if _entry_count(vectors) != total:  # NumPy let another thread change a dict. From here on, no Python code runs
        return None

    cdef Entry[BLOCK] block
    cdef Py_ssize_t position, count = 0, done = 0
    try:
        for query, vector in enumerate(vectors):
            position, lengths[query] = 0, len(vector)
            while PyDict_Next(vector, &position, &block[count].term, &block[count].weight):
                prefetch(block[count].term)
                prefetch(<char*>block[count].term + 56)  # a short string's text may be in the next cache line
                prefetch(block[count].weight)
                count += 1
                if count == BLOCK:
                    _read_block(block, count, vocabulary, &terms[done], &weights[done])
                    count, done = 0, done + count
        _read_block(block, count, vocabulary, &terms[done], &weights[done])
    except (TypeError, OverflowError, UnicodeEncodeError):
        return None
    return flat


cdef Py_ssize_t _entry_count(list vectors) except? -1:
    """How many entries the vectors have, or -1 unless all are dicts."""
    cdef Py_ssize_t count = 0
    for vector in vectors:
        if not PyDict_CheckExact(vector) and type(vector) is not EncoderWeights:
            return -1
        count += len(vector)
    return count


cdef int _read_block(
    Entry* block, Py_ssize_t count, const TermRange* ranges, int32_t* terms, double* weights
) except -1:
    cdef Strings vocabulary = ranges.terms
    cdef const int32_t* slots = ranges.slots
    cdef Py_ssize_t at
    cdef Entry* entry
    for at in range(count):
        entry = block + at
        if not PyUnicode_CheckExact(entry.term):
            raise TypeError
        weights[at] = _number(entry.weight)
        entry.text = PyUnicode_AsUTF8AndSize(entry.term, &entry.size)
        entry.slot = first_slot(entry.text, entry.size, ranges.slot_count)
        prefetch(&slots[entry.slot])
    for at in range(count):
        prefetch(start_address(vocabulary, slots[block[at].slot]))
    for at in range(count):
        prefetch(text_at(vocabulary, max(0, slots[block[at].slot])))
    for at in range(count):
        terms[at] = _term_id(ranges, block[at])
    return 0


cdef inline int32_t _term_id(const TermRange* own, Entry entry) noexcept:
    """An entry's id in the first range that has its term, or -1. Its `slot` is for the first range."""
    cdef int32_t row = row_from_slot(own.terms, own.slots, own.slot_count, entry.slot, entry.text, entry.size)
    while row < 0 and own[1].slots:
        own += 1
        entry.slot = first_slot(entry.text, entry.size, own.slot_count)
        row = row_from_slot(own.terms, own.slots, own.slot_count, entry.slot, entry.text, entry.size)
    return own.first + row if row >= 0 else -1


cdef inline double _number(PyObject* weight) except? -1:
    if PyLong_CheckExact(weight):
        return PyLong_AsDouble(weight)
    if PyFloat_CheckExact(weight):
        return PyFloat_AsDouble(weight)
    raise TypeError


def keep_terms(
    const int64_t[::1] lengths,
    const int32_t[::1] terms,
    const double[::1] weights,
    const uint8_t[::1] verdicts,
    double weight_limit,
):
    """Apply Pyserini's rules to the arrays of `flatten_vectors`, given a verdict on each entry's term.

    Returns a batch's starts, terms and weights; the position of an entry with a bad weight, or -1; and the first
    query whose weight is mostly on unknown terms, or -1.
    """
    count = terms.shape[0]
    batch = np.zeros(lengths.shape[0] + 1, np.int64), np.empty(count, np.int32), np.empty(count, np.float32)
    cdef int64_t[::1] starts = batch[0]
    cdef int32_t[::1] kept_terms = batch[1]
    cdef float[::1] kept_weights = batch[2]
    cdef int64_t query, at, kept = 0, first = 0, invalid = -1, foreign = -1
    cdef double known, unknown
    for query in range(lengths.shape[0]):
        known = unknown = 0
        for at in range(first, first + lengths[query]):
            if verdicts[at] == UNKNOWN:
                unknown += weights[at]
                continue
            known += fabs(weights[at])
            if verdicts[at] == KEPT:
                if not 0 <= weights[at] < weight_limit:
                    invalid = at
                kept_terms[kept], kept_weights[kept] = terms[at], fabs(weights[at])  # which turns -0.0 into 0.0
                kept += 1
        if foreign < 0 and unknown > known:
            foreign = query
        first += lengths[query]
        starts[query + 1] = kept
    return batch[0], batch[1][:kept], batch[2][:kept], invalid, foreign
