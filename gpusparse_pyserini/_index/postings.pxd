"""An index's postings as compiled loops read them, and what one posting adds to a score."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t

ctypedef struct Postings:
    const int64_t* term_starts
    const int32_t* docs
    const void* weights
    bint has_wide_weights


cdef inline Postings postings_of(index) except *:
    """Pointers into an Index, which the caller keeps alive."""
    cdef const int64_t[::1] term_starts = index.term_starts
    cdef const int32_t[::1] docs = index.docs
    cdef const uint8_t[::1] weights = index.weights.view("u1")
    return Postings(&term_starts[0], &docs[0], &weights[0], index.weights.itemsize == sizeof(int32_t))


cdef inline int32_t weight_at(Postings postings, int64_t at) noexcept nogil:
    if postings.has_wide_weights:
        return (<const int32_t*>postings.weights)[at]
    return (<const uint16_t*>postings.weights)[at]


cdef inline float posting_score(float query_weight, int32_t document_weight) noexcept nogil:
    return query_weight * <float>document_weight
