"""Sorting a batch's filters into short and long. Each query may have a filter of its own, with a document or two."""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t

import numpy as np

from ...._query.filters import DocBits

cnp.import_array()


def sort_out(filters, int64_t most_excluded):
    """The distinct filters that the tiles apply, as bits, and the most documents that any other one excludes."""
    cdef int64_t longest = 0
    with_bits = {}
    for each in filters:
        if each is None:
            continue
        if type(each) is DocBits or each.is_allowed or len(each.docs) > most_excluded:
            with_bits[each] = None
        else:
            longest = max(longest, <int64_t>len(each.docs))
    return list(with_bits), longest


def list_documents(filters, dict bitmaps, shard_docs):
    """The int32 documents of the filters that have no row in `bitmaps`, numbered within a shard, and their spans.

    Those are int32 [queries, 3]: the start and the count of a query's documents, and its row or -1.
    """
    cdef dict first_queries = {}
    cdef int64_t query, earlier, at, count = 0, first_doc = shard_docs.start, stop_doc = shard_docs.stop
    for each in set(filters):
        count += 0 if each is None or each in bitmaps else len(each.docs)
    arrays = np.empty(count, np.int32), np.empty((len(filters), 3), np.int32)
    cdef int32_t[::1] listed = arrays[0]
    cdef int32_t[:, ::1] spans = arrays[1]
    cdef cnp.ndarray docs
    cdef int32_t doc
    count = 0
    for query, each in enumerate(filters):
        spans[query, 0], spans[query, 1], spans[query, 2] = count, 0, bitmaps.get(each, -1)
        if each is None or spans[query, 2] >= 0:
            continue
        earlier = first_queries.setdefault(each, query)
        if earlier == query:
            docs = each.docs
            assert cnp.PyArray_TYPE(docs) == cnp.NPY_INT32
            for at in range(len(docs)):
                doc = (<int32_t*>cnp.PyArray_GETPTR1(docs, at))[0]
                if first_doc <= doc < stop_doc:
                    listed[count] = doc - first_doc
                    count += 1
            spans[query, 1] = count - spans[query, 0]
        spans[query, 0], spans[query, 1] = spans[earlier, 0], spans[earlier, 1]
    return arrays[0][:count], arrays[1]
