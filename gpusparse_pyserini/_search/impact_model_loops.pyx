"""The compiled part of impact_model.py."""

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t

import numpy as np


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
