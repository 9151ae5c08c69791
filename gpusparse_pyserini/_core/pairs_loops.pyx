"""The compiled part of pairs.py."""

from libc.stdint cimport int32_t, int64_t

from .._util.loops cimport first_at_least
from .postings cimport Postings, posting_score, postings_of, weight_at


def score_pairs(index, queries, const int64_t[::1] owners, const int32_t[::1] docs, float[::1] scores, bounds):
    """For each i in a (start, stop) range, set `scores[i]` to the score of `docs[i]` for the query `owners[i]`."""
    cdef Postings postings = postings_of(index)
    cdef const int64_t[::1] starts = queries.starts
    cdef const int32_t[::1] terms = queries.terms
    cdef const float[::1] weights = queries.weights
    cdef int64_t pair, at, start = bounds[0], stop = bounds[1]
    cdef double total
    with nogil:
        for pair in range(start, stop):
            total = 0
            for at in range(starts[owners[pair]], starts[owners[pair] + 1]):
                total += posting_score(weights[at], _weight(postings, terms[at], docs[pair]))
            scores[pair] = total


def term_share(index, int32_t term, float query_weight, int32_t doc):
    """What a query's term adds to a document's score, or None if the document lacks it."""
    cdef int32_t weight = _weight(postings_of(index), term, doc)
    return posting_score(query_weight, weight) if weight else None


cdef inline int32_t _weight(Postings postings, int32_t term, int32_t doc) noexcept nogil:
    """A term's weight in a document, or 0 if it has no posting there."""
    cdef int64_t stop = postings.term_starts[term + 1]
    cdef int64_t at = first_at_least(postings.docs, postings.term_starts[term], stop, doc)
    return weight_at(postings, at) if at < stop and postings.docs[at] == doc else 0
