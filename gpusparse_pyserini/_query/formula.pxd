"""A Formula as compiled loops read it, and what one posting adds to a score under it."""

from libc.math cimport log
from libc.stdint cimport int32_t, int64_t, uint8_t

from .._index.segments.postings cimport BLOCK_SIZE, Block, Peak, posting_score

cdef enum:
    IMPACT, BM25, QLD

cdef enum:
    NO_CLAUSE = -1

ctypedef struct Formula:
    int kind
    const float* weights
    const int32_t* fields
    const int32_t* clauses  # or NULL
    const double* by_length
    const double* smoothing
    const uint8_t* norms
    int64_t doc_count

ctypedef struct Scorer:  # for one entry of a batch
    int kind
    float weight
    int32_t clause  # as in `QueryBatch.clauses`
    double smoothing
    const uint8_t* norms
    const double* by_length


cdef inline Formula formula_of(segment, formula) except *:
    """Pointers into a Segment and a Formula, which the caller keeps alive."""
    cdef const float[::1] weights = formula.weights
    if formula.kind == IMPACT:
        return Formula(IMPACT, &weights[0], NULL, NULL, NULL, NULL, NULL, 0)
    cdef const int32_t[::1] fields = formula.fields
    cdef const int32_t[::1] clauses = formula.clauses
    cdef const double[::1] by_length = formula.by_length
    cdef const double[::1] smoothing = formula.smoothing
    cdef const uint8_t[:, ::1] norms = segment.norms
    cdef const int32_t* any_clauses = &clauses[0] if clauses.shape[0] else NULL
    return Formula(
        formula.kind, &weights[0], &fields[0], any_clauses, &by_length[0], &smoothing[0], &norms[0, 0], norms.shape[1]
    )


cdef inline Scorer scorer_of(Formula formula, int64_t entry) noexcept nogil:
    if formula.kind == IMPACT:
        return Scorer(IMPACT, formula.weights[entry], NO_CLAUSE, 0, NULL, NULL)
    cdef int32_t field = formula.fields[entry]
    return Scorer(
        formula.kind,
        formula.weights[entry],
        formula.clauses[entry] if formula.clauses else NO_CLAUSE,
        formula.smoothing[entry] if formula.kind == QLD else 0,
        formula.norms + field * formula.doc_count,
        formula.by_length + field * 256,
    )


cdef inline float term_score(Scorer scorer, int32_t doc, int32_t weight) noexcept nogil:
    """What a posting adds. In a text index, its weight is the term's count in the document."""
    if scorer.kind == IMPACT:
        return posting_score(scorer.weight, weight)
    cdef float count = weight
    cdef double by_length = scorer.by_length[scorer.norms[doc]]
    if scorer.kind == BM25:
        return _bm25(scorer.weight, count, by_length)
    cdef double score = scorer.weight * (log(1 + count / scorer.smoothing) + by_length)
    return score if score > 0 else 0


cdef inline void score_block(Scorer scorer, const Block* block, double* scores) noexcept nogil:
    """`term_score` for each posting. Each kind has loops of its own, so that they run in vectors."""
    cdef const int32_t* weights = block.weights
    cdef float[BLOCK_SIZE] by_length
    cdef int64_t i, size = block.size
    if scorer.kind == IMPACT:
        for i in range(size):
            scores[i] = posting_score(scorer.weight, weights[i])
    elif scorer.kind == BM25:
        for i in range(size):
            by_length[i] = scorer.by_length[scorer.norms[block.docs[i]]]
        for i in range(size):
            scores[i] = _bm25(scorer.weight, weights[i], by_length[i])
    else:
        for i in range(size):
            scores[i] = term_score(scorer, block.docs[i], weights[i])


cdef inline float peak_score(Scorer scorer, Peak peak) noexcept nogil:
    """The most that a block's postings add, for impacts or BM25. Neither's rounding can reverse an order."""
    if scorer.kind == IMPACT:
        return posting_score(scorer.weight, peak.largest_weight)
    return _bm25(scorer.weight, peak.largest_weight, scorer.by_length[peak.smallest_norm])


cdef inline float _bm25(float weight, float count, float by_length) noexcept nogil:
    return weight - weight / (<float>1 + count * by_length)
