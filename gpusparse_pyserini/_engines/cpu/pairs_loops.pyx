"""The compiled part of pairs.py."""

from libc.stdint cimport int32_t, int64_t

from ..._index.segments.postings cimport Postings, find_weight, postings_of
from ..._query.formula cimport NO_CLAUSE, Formula, Scorer, formula_of, scorer_of, term_score


def score_pairs(
    segment, queries, scoring, const int64_t[::1] owners, const int32_t[::1] docs, float[::1] scores, bounds
):
    """For each i in a (start, stop) range, set `scores[i]` to the score of `docs[i]` for the query `owners[i]`."""
    cdef Postings postings = postings_of(segment.postings)
    cdef Formula formula = formula_of(segment, scoring)
    cdef const int64_t[::1] starts = queries.starts
    cdef const int32_t[::1] terms = queries.terms
    cdef int64_t pair, query, start = bounds[0], stop = bounds[1]
    with nogil:
        for pair in range(start, stop):
            query = owners[pair]
            scores[pair] = _sum(postings, formula, &terms[0], starts[query], starts[query + 1], docs[pair])


def entry_share(segment, scoring, int64_t entry, int32_t term, int32_t doc):
    """What a batch's entry for a term adds to a document's score, or None if the document lacks the term."""
    cdef int32_t weight = find_weight(postings_of(segment.postings), term, doc)
    return term_score(scorer_of(formula_of(segment, scoring), entry), doc, weight) if weight else None


cdef double _sum(
    Postings postings, Formula formula, const int32_t* terms, int64_t start, int64_t stop, int32_t doc
) noexcept nogil:
    """What the entries from `start` up to `stop` add to a document's score."""
    cdef double total = 0, in_clause = 0
    cdef int32_t weight, clause = NO_CLAUSE
    cdef int64_t entry
    cdef Scorer scorer
    for entry in range(start, stop):
        scorer, weight = scorer_of(formula, entry), find_weight(postings, terms[entry], doc)
        if scorer.clause != clause:
            total, in_clause, clause = total + <float>in_clause, 0, scorer.clause
        if weight and clause == NO_CLAUSE:
            total += term_score(scorer, doc, weight)
        elif weight:
            in_clause += term_score(scorer, doc, weight)
    return total + <float>in_clause
