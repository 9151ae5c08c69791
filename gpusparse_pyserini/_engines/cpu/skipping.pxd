"""Leaving postings unread, exactly, by MaxScore within each tile.

A document must reach the *floor* to be among the best so far. Lists whose bounds in a tile total less than that are
*skipped*: no document can reach the floor by them alone. The other lists are added up, and the documents that the
skipped ones could still lift to the floor are the *candidates*. Only those are looked up in the skipped lists.
"""

from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.stdlib cimport qsort

from ..._index.segments.postings cimport (
    Block, Cursor, Peaks, Postings, peak_at, postings_left, skip_block, skip_to, weight_at
)
from ..._query.formula cimport BM25, NO_CLAUSE, QLD, Scorer, peak_score, term_score

cdef enum:
    EXACT_RANGE = 1 << 28  # float64 adds scores alike in any order while their sum is within this of the least weight
    BM25_LOOKUP_COST = 16  # the postings that must go unread for each lookup
    IMPACT_LOOKUP_COST = 64
    MOST_TRIED = 4  # lists that cannot be skipped, after which no other is tried

ctypedef struct QueryTerm:
    Scorer scorer
    Cursor cursor
    double bound  # the most that it adds to a score in this tile
    bint is_skipped
    Block* block  # which often reaches into the next tile

ctypedef struct Query:
    Postings postings
    Peaks peaks
    QueryTerm* terms
    int64_t count
    double share  # of the floor that skipped lists may add up to. It is 0 for a query that must read everything

ctypedef struct Plan:  # for one tile
    double total  # of all bounds
    double slack  # of the bounds of the skipped lists
    int64_t unread  # postings of the skipped lists

ctypedef struct Candidate:
    double sum
    int32_t doc


cdef inline void allow_skipping(Query* query, double largest_weight) noexcept nogil:
    """Unless the order of a query's terms can change a score, put the first to skip first, and give it a `share`."""
    cdef double total = 0, lightest = INT32_MAX
    cdef Scorer scorer
    cdef int64_t i
    query.share = 0
    for i in range(query.count):
        scorer = query.terms[i].scorer
        if scorer.kind == QLD or scorer.clause != NO_CLAUSE:
            return
        total += scorer.weight * (1 if scorer.kind == BM25 else largest_weight)
        lightest = min(lightest, scorer.weight) if scorer.weight else lightest
    if total <= lightest * EXACT_RANGE:
        query.share = 0.7
        qsort(query.terms, query.count, sizeof(QueryTerm), _by_weight_per_posting)


cdef inline int _by_weight_per_posting(const void* left, const void* right) noexcept nogil:
    cdef const QueryTerm* first = <const QueryTerm*>left
    cdef const QueryTerm* second = <const QueryTerm*>right
    cdef double own = <double>first.scorer.weight * (1 + postings_left(second.cursor))
    cdef double other = <double>second.scorer.weight * (1 + postings_left(first.cursor))
    return (own > other) - (own < other)


cdef inline Plan plan_tile(Query query, int64_t first_doc, int64_t stop, double floor) noexcept nogil:
    """Set each term's `bound` and `is_skipped`, and move its cursor to the tile."""
    cdef Plan plan = Plan(0, 0, 0)
    cdef QueryTerm* term
    cdef Cursor ahead
    cdef int64_t i, read = 0
    for i in range(query.count):
        term = query.terms + i
        skip_to(query.postings, &term.cursor, first_doc)
        if read == MOST_TRIED:
            term.is_skipped, plan.total = False, INFINITY
            continue
        ahead, term.bound = term.cursor, 0
        while ahead.doc < stop:
            term.bound = max(term.bound, block_bound(query, term, ahead))
            skip_block(query.postings, &ahead)
        plan.total += term.bound
        term.is_skipped = plan.slack + term.bound < query.share * floor
        if term.is_skipped:
            plan.slack += term.bound
            plan.unread += postings_left(term.cursor) - postings_left(ahead)
        else:
            read += 1
    return plan


cdef inline double block_bound(Query query, const QueryTerm* term, Cursor cursor) noexcept nogil:
    return peak_score(term.scorer, peak_at(query.peaks, cursor))


cdef inline int64_t finish_candidates(
    Query* query, Plan plan, Candidate* candidates, int64_t count, double floor
) noexcept nogil:
    """Add the skipped lists to the candidates' sums. Those that reach the floor move to the front, and are counted."""
    cdef int64_t i, lookups = 0
    for i in reversed(range(query.count)):
        if query.terms[i].is_skipped and query.terms[i].bound:
            lookups += count
            plan.slack -= query.terms[i].bound
            count = _look_up(query[0], query.terms + i, candidates, count, floor - plan.slack)
    # A larger share leaves more unread, and makes more candidates. The data decide where the best one lies.
    if lookups * (BM25_LOOKUP_COST if query.terms[0].scorer.kind == BM25 else IMPACT_LOOKUP_COST) > plan.unread:
        query.share = max(query.share * 0.8, 0.01)
    else:
        query.share = min(query.share * 1.02, 1)
    return count


cdef inline int64_t _look_up(
    Query query, QueryTerm* term, Candidate* candidates, int64_t count, double needed
) noexcept nogil:
    """Add a term's scores to some candidates, and keep those whose sums reach `needed`."""
    cdef Cursor cursor = term.cursor
    cdef Candidate candidate
    cdef int64_t at, kept = 0
    cdef int32_t weight, last_doc = 0
    for at in range(count):
        candidate = candidates[at]
        if candidate.doc < last_doc:  # they ascend within each of the lists that they came from
            cursor = term.cursor
        last_doc = candidate.doc
        skip_to(query.postings, &cursor, candidate.doc)
        if cursor.doc == candidate.doc:
            weight = weight_at(query.postings, cursor, term.block)
            candidate.sum += term_score(term.scorer, candidate.doc, weight) if weight else 0
        candidates[kept] = candidate
        kept += candidate.sum >= needed
    return kept
