"""The classes of hits.py.

A batch makes millions of hits, and allocating Python objects would take most of its time. So a few neighbouring hits
lie in one allocation, with their docids' bytes, and a docid or a number becomes an object only when it is read.
"""

cimport cython
from cpython.list cimport PyList_New
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject, PyObject_GenericGetAttr
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from .._index.strings_loops cimport Strings, start_at, strings_of

from .._util.errors import GpuSparseError

cdef extern from "Python.h":
    enum:
        Py_tp_dealloc, Py_TPFLAGS_DEFAULT
    ctypedef struct PyTypeObject
    ctypedef struct PyType_Slot:
        int slot
        void* pfunc
    ctypedef struct PyType_Spec:
        const char* name
        int basicsize
        int itemsize
        unsigned int flags
        PyType_Slot* slots
    object PyType_FromSpecWithBases(PyType_Spec* spec, object bases)
    PyObject* PyObject_Init(PyObject* memory, PyTypeObject* type)
    void PyObject_Free(void* memory)
    int PyList_SetItem(object items, Py_ssize_t place, PyObject* item) except -1  # which takes over a reference

cdef enum:
    NEIGHBOURS = 32

ctypedef struct Neighbours:  # whose hits follow it in memory, and then `text`. It is all that a kept hit holds on to
    int64_t alive
    PyObject* documents  # a StoredDocuments, or None
    char* text
    int64_t[NEIGHBOURS + 1] starts  # of each docid in `text`


@cython.no_gc
cdef class Hit:
    """One retrieved document. Like Pyserini's, it can be changed, hashed and given further attributes."""

    cdef PyObject* _assigned  # NULL, or a dict of what a script or the constructor set, which hides the hit's own
    cdef Neighbours* _neighbours  # NULL unless a search made it
    cdef double _score
    cdef int32_t _doc, _place

    def __init__(self, docid, score, lucene_docid):
        _assigned(self).update(docid=docid, score=score, lucene_docid=lucene_docid)

    def __dealloc__(self):
        Py_XDECREF(self._assigned)

    @property
    def docid(self):
        """The collection's own id."""
        return _docid(self) if self._neighbours else None

    @property
    def score(self):
        """As Pyserini reports it."""
        return self._score

    @property
    def lucene_docid(self):
        """The document's number."""
        return self._doc

    @property
    def lucene_document(self):
        """The stored fields, fetched now: a dict if the index keeps them, and otherwise Lucene's own object."""
        if not self._neighbours or <object>self._neighbours.documents is None:
            raise GpuSparseError("This hit does not know its index. Call `searcher.doc(hit.lucene_docid)`.")
        document = (<object>self._neighbours.documents).by_id(self.lucene_docid)
        return document and document.lucene_document()

    @property
    def raw(self):
        """The stored field `raw`, fetched now. None if it is not stored."""
        document = self.lucene_document
        return document and document.get("raw")

    @property
    def contents(self):
        """The stored field `contents`, fetched now. None if it is not stored."""
        document = self.lucene_document
        return document and document.get("contents")

    def __getattribute__(self, name):
        if self._assigned and name in _assigned(self):
            return _assigned(self)[name]
        if name is "docid" and self._neighbours:  # a script's names are interned, so these two need no lookup
            return _docid(self)
        return self._score if name is "score" else PyObject_GenericGetAttr(self, name)

    def __setattr__(self, name, value):
        _assigned(self)[name] = value

    def __eq__(self, other):
        return _fields(self) == _fields(other) if isinstance(other, Hit) else NotImplemented

    def __hash__(self):
        return hash(self.lucene_docid)  # scripts change `score` and `docid`, and this must stay

    def __repr__(self):
        return "Hit(docid={!r}, score={!r}, lucene_docid={!r})".format(*_fields(self))

    def __reduce__(self):
        plain = PairHit if isinstance(self, PairHit) else Hit
        return plain, _fields(self), (None, _assigned(self)) if self._assigned else None  # pickle sets each attribute


@cython.no_gc
cdef class PairHit(Hit):
    """A hit that also unpacks as (docid, score), as those of a `Run` and of Pyserini's `SlimSearcher` do."""

    def __getitem__(self, place):
        return (self.docid, self.score)[place]

    def __len__(self):
        return 2


cdef inline object _docid(Hit hit):
    cdef const int64_t* span = hit._neighbours.starts + hit._place
    return PyUnicode_DecodeUTF8(hit._neighbours.text + span[0], span[1] - span[0], "replace")


cdef dict _assigned(Hit hit):
    if not hit._assigned:
        values = {}
        Py_INCREF(values)
        hit._assigned = <PyObject*>values
    return <dict>hit._assigned


cdef tuple _fields(hit):
    return hit.docid, hit.score, hit.lucene_docid


cdef void _free(PyObject* hit) noexcept:
    cdef Neighbours* neighbours = (<Hit>hit)._neighbours
    cdef PyObject* subclass = <PyObject*>hit.ob_type
    Py_XDECREF((<Hit>hit)._assigned)
    if not neighbours:  # a script called the class
        PyObject_Free(hit)
    elif neighbours.alive > 1:
        neighbours.alive -= 1
    else:
        Py_XDECREF(neighbours.documents)
        PyMem_Free(neighbours)
    Py_XDECREF(subclass)


cdef _among_neighbours(base):
    """A subclass whose instances may lie among Neighbours. Cython cannot give a class its own way to free them."""
    cdef PyType_Slot[2] slots = [PyType_Slot(Py_tp_dealloc, <void*>_free), PyType_Slot(0, NULL)]
    cdef PyType_Spec spec = PyType_Spec("gpusparse_pyserini.Hit", 0, 0, Py_TPFLAGS_DEFAULT, &slots[0])
    return PyType_FromSpecWithBases(&spec, (base,))


cdef dict _SUBCLASSES = {Hit: _among_neighbours(Hit), PairHit: _among_neighbours(PairHit)}
cdef int64_t HIT_BYTES = Hit.__basicsize__


def make_hits(
    hit_type, documents, const int64_t[::1] offsets, const int32_t[::1] docs, const cython.floating[::1] scores, table
):
    """A list of hits for each query with these offsets into the arrays. The StringTable has their docids alone."""
    cdef Strings docids = strings_of(table)
    cdef PyTypeObject* subclass = <PyTypeObject*>_SUBCLASSES[hit_type]
    cdef int64_t query, at, place, count, own
    cdef Neighbours* neighbours = NULL
    cdef PyObject* hit
    lists = []
    for query in range(offsets.shape[0] - 1):
        count = offsets[query + 1] - offsets[query]
        hits = PyList_New(count)
        for place in range(count):
            at, own = offsets[query] + place, place % NEIGHBOURS
            if not own:
                neighbours = _neighbours(documents, docids, at - offsets[0], min(count - place, <int64_t>NEIGHBOURS))
            hit = PyObject_Init(<PyObject*>(<char*>(neighbours + 1) + own * HIT_BYTES), subclass)
            (<Hit>hit)._neighbours, (<Hit>hit)._place = neighbours, own
            (<Hit>hit)._doc, (<Hit>hit)._score = docs[at], scores[at]
            PyList_SetItem(hits, place, hit)
        lists.append(hits)
    return lists


cdef Neighbours* _neighbours(documents, Strings docids, int64_t first, int64_t count) except NULL:
    """Room for so many hits, with the docids from the row `first`."""
    cdef int64_t place, start = start_at(docids, first), size = start_at(docids, first + count) - start
    cdef Neighbours* made = <Neighbours*>PyMem_Malloc(sizeof(Neighbours) + count * HIT_BYTES + size)
    if not made:
        raise MemoryError
    Py_INCREF(documents)
    made.alive, made.documents, made.text = count, <PyObject*>documents, <char*>(made + 1) + count * HIT_BYTES
    memset(made + 1, 0, count * HIT_BYTES)
    memcpy(made.text, docids.text + start, size)
    for place in range(count + 1):
        made.starts[place] = start_at(docids, first + place) - start
    return made
