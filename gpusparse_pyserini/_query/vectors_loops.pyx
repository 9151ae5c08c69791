"""The compiled part of vectors.py.

A batch's terms and weights are objects all over the heap, and its terms' rows all over the vocabulary. So each step
is taken for a block of entries, and asks for the memory that the next step will read.
"""

from cpython.dict cimport PyDict_CheckExact, PyDict_Next
from cpython.float cimport PyFloat_AsDouble, PyFloat_CheckExact
from cpython.long cimport PyLong_AsDouble, PyLong_CheckExact
from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_CheckExact
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t

import numpy as np

from .batch import EncoderWeights

from .._index.strings_loops cimport Strings, first_slot, row_from_slot, strings_of, text_at
from .._util.loops cimport prefetch

cdef enum:
    BLOCK = 64

ctypedef struct Entry:
    PyObject* term
    PyObject* weight
    const char* text
    Py_ssize_t size
    int64_t slot


def flatten_dicts(list vectors, terms_table, const int32_t[::1] slots):
    """`flatten_vectors` for dicts from `str` to `int` or `float`. Anything else gives None."""
    cdef Py_ssize_t query, total = _entry_count(vectors)
    if total < 0:
        return None
    cdef Strings vocabulary = strings_of(terms_table)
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
                    _read_block(block, count, vocabulary, slots, &terms[done], &weights[done])
                    count, done = 0, done + count
        _read_block(block, count, vocabulary, slots, &terms[done], &weights[done])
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
    Entry* block, Py_ssize_t count, Strings vocabulary, const int32_t[::1] slots, int32_t* terms, double* weights
) except -1:
    cdef Py_ssize_t at
    cdef Entry* entry
    for at in range(count):
        entry = block + at
        if not PyUnicode_CheckExact(<object>entry.term):
            raise TypeError
        weights[at] = _number(<object>entry.weight)
        entry.text = PyUnicode_AsUTF8AndSize(<object>entry.term, &entry.size)
        entry.slot = first_slot(entry.text, entry.size, slots.shape[0])
        prefetch(&slots[entry.slot])
    for at in range(count):
        prefetch(vocabulary.starts + slots[block[at].slot])
    for at in range(count):
        prefetch(text_at(vocabulary, max(0, slots[block[at].slot])))
    for at in range(count):
        entry = block + at
        terms[at] = row_from_slot(vocabulary, &slots[0], slots.shape[0], entry.slot, entry.text, entry.size)
    return 0


cdef inline double _number(weight) except? -1:
    if PyLong_CheckExact(weight):
        return PyLong_AsDouble(weight)
    if PyFloat_CheckExact(weight):
        return PyFloat_AsDouble(weight)
    raise TypeError


def keep_terms(
    const int64_t[::1] lengths,
    const int32_t[::1] terms,
    const double[::1] weights,
    const double[::1] idf,
    double min_idf,
    double weight_limit,
):
    """Apply Pyserini's rules to the arrays of `flatten_vectors`.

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
            if terms[at] < 0:
                unknown += weights[at]
                continue
            known += fabs(weights[at])
            if idf[terms[at]] > min_idf:
                if not 0 <= weights[at] < weight_limit:
                    invalid = at
                kept_terms[kept], kept_weights[kept] = terms[at], fabs(weights[at])  # which turns -0.0 into 0.0
                kept += 1
        if foreign < 0 and unknown > known:
            foreign = query
        first += lengths[query]
        starts[query + 1] = kept
    return batch[0], batch[1][:kept], batch[2][:kept], invalid, foreign
