"""The compiled part of hits.py."""

from cpython.list cimport PyList_New
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int32_t, int64_t

from .._index.strings_loops cimport Strings, string_at, strings_of

cdef extern from "Python.h":
    """
    PyAPI_FUNC(PyObject*) PyObject_Vectorcall(PyObject*, PyObject* const*, size_t, PyObject*);  // 3.11 has it unlisted
    """
    object PyObject_Vectorcall(object function, PyObject** arguments, size_t count, PyObject* names)
    int PyList_SetItem(object items, Py_ssize_t place, object item) except -1  # which takes over a reference


def make_hits(make_hit, const int64_t[::1] offsets, arrays, docids_table):
    """A list of hits for each query with these offsets in a SearchArrays.

    The StringTable has the docid of each hit, from the first of these.
    """
    cdef const float[::1] scores = arrays.scores
    cdef const int32_t[::1] docs = arrays.lucene_docids
    cdef Strings docids = strings_of(docids_table)
    cdef int64_t query, at
    cdef PyObject* fields[3]
    lists = []
    for query in range(offsets.shape[0] - 1):
        hits = PyList_New(offsets[query + 1] - offsets[query])
        for at in range(offsets[query], offsets[query + 1]):
            docid = string_at(docids, at - offsets[0])
            score, doc = <object>scores[at], <object>docs[at]
            fields[0], fields[1], fields[2] = <PyObject*>docid, <PyObject*>score, <PyObject*>doc
            hit = PyObject_Vectorcall(make_hit, fields, 3, NULL)
            Py_INCREF(hit)
            PyList_SetItem(hits, at - offsets[query], hit)
        lists.append(hits)
    return lists
