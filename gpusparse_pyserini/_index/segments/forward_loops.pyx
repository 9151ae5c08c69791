"""The compiled part of forward.py."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np

from ..._util.loops cimport prefetch, regain_gil, release_gil_for
from .postings cimport (
    Block, Cursor, Postings, new_block, next_block, open_at, posting_score, postings_of, prefetch_block,
    prefetch_records
)

cdef extern from *:
    ctypedef unsigned long long uint128 "unsigned __int128"
    int lowest_bit "__builtin_ctzll"(uint64_t bits) noexcept nogil

cdef enum:
    AHEAD = 8  # how many lists or rows ahead to prefetch
    CHUNK = 64  # vectors that are unpacked at a time
    MOST_PER_VECTOR = 5
    BUCKETS = 1 << 15

ctypedef fused Total:
    int32_t
    int64_t

ctypedef fused Length:
    uint8_t
    uint16_t
    uint32_t

ctypedef struct Packed:
    const int64_t* starts
    uint64_t* words  # two for each vector
    int per_vector
    int term_bits

ctypedef struct Query:
    const int32_t* terms
    const float* weights
    int64_t length
    int32_t* last_in_bucket  # a hash table of chains. Places in the query count from 1, and 0 ends a chain
    int32_t* earlier_in_bucket
    float* products  # for one row, at the places whose bit is set in `matches`
    uint64_t* matches


cdef Packed _packed(rows) except *:
    """Pointers into a Rows, which the caller keeps alive."""
    cdef const int64_t[::1] starts = rows.starts
    cdef const int64_t[:, ::1] vectors = rows.vectors
    return Packed(&starts[0], <uint64_t*>&vectors[0, 0], rows.format.per_vector, rows.format.term_bits)


def add_up(reader, Total[::1] totals, bint is_weighted, const int64_t[::1] terms, int64_t step, docs):
    """Add to `totals[doc]` the weight, or else 1, of these terms' postings in a range of documents."""
    cdef Postings postings = postings_of(reader)
    cdef uint8_t[::1] room = np.empty((terms.shape[0] + 2 * AHEAD) * sizeof(Cursor), np.uint8)
    cdef Cursor* cursors = <Cursor*>&room[0]
    cdef Total* by_doc = &totals[0]
    cdef int64_t i, at, end = docs.start, stop_doc = docs.stop
    cdef Block block
    new_block(&block, is_weighted)
    with nogil:
        _open_lists(postings, terms, end, cursors)
        while end < stop_doc:
            end = min(end + step, stop_doc)
            for i in range(terms.shape[0]):
                _prefetch_lists(postings, cursors + i, end)
                while next_block(postings, cursors + i, &block, end):
                    for at in range(block.size):
                        by_doc[block.docs[at]] += block.weights[at] if is_weighted else 1


def vector_starts(const Length[::1] counts, uint32_t per_vector):
    """The offsets, in vectors, of rows with these numbers of entries."""
    starts = np.empty(counts.shape[0] + 1, np.int64)
    cdef int64_t[::1] out = starts
    cdef int64_t row, total = 0
    with nogil:
        for row in range(counts.shape[0]):
            out[row] = total
            total += (<uint32_t>counts[row] + per_vector - 1) // per_vector
        out[counts.shape[0]] = total
    return starts


def add_postings(reader, int64_t first_doc, rows, int64_t[::1] ends, const int64_t[::1] terms, int64_t step, docs):
    """Append the postings of these terms in a range of documents, `step` at a time, to the rows `doc - first_doc`.

    `ends` has the bit at which each row's next entry goes. Rows that have no entry yet are cleared first.
    """
    cdef Postings postings = postings_of(reader)
    cdef Packed packed = _packed(rows)
    cdef uint8_t[::1] room = np.empty((terms.shape[0] + 2 * AHEAD) * sizeof(Cursor), np.uint8)
    cdef Cursor* cursors = <Cursor*>&room[0]
    cdef int64_t i, row, start, end = docs.start, stop_doc = docs.stop
    cdef Block block
    new_block(&block)
    with nogil:
        _open_lists(postings, terms, end, cursors)
        while end < stop_doc:
            start, end = end, min(end + step, stop_doc)
            for row in range(start - first_doc, end - first_doc):
                if ends[row] == 128 * packed.starts[row]:
                    memset(packed.words + 2 * packed.starts[row], 0, 16 * (packed.starts[row + 1] - packed.starts[row]))
            for i in range(terms.shape[0]):
                _prefetch_lists(postings, cursors + i, end)
                while next_block(postings, cursors + i, &block, end):
                    _add_block(&block, terms[i], packed, &ends[0] - first_doc)


cdef void _open_lists(Postings postings, const int64_t[::1] terms, int64_t doc, Cursor* cursors) noexcept nogil:
    """Open a cursor on each term's postings from `doc` on. 2 * AHEAD blank cursors follow them."""
    cdef int64_t i
    for i in range(terms.shape[0]):
        cursors[i] = open_at(postings, terms[i], doc)
    memset(cursors + terms.shape[0], 0, 2 * AHEAD * sizeof(Cursor))


cdef inline void _prefetch_lists(Postings postings, const Cursor* cursors, int64_t stop_doc) noexcept nogil:
    if cursors[2 * AHEAD].doc < stop_doc:
        prefetch_records(postings, cursors[2 * AHEAD])
    if cursors[AHEAD].doc < stop_doc:
        prefetch_block(postings, cursors[AHEAD])


cdef inline void _add_block(const Block* block, uint64_t term, Packed packed, int64_t* ends) noexcept nogil:
    """Append a block's postings to their rows."""
    cdef int64_t at, bit, entry_bits = 128 // packed.per_vector
    cdef int64_t last_entry = (packed.per_vector - 1) * entry_bits, last_step = 128 - last_entry
    cdef uint64_t entry
    for at in range(block.size):
        entry, bit = <uint64_t>block.weights[at] << packed.term_bits | term, ends[block.docs[at]]
        ends[block.docs[at]] = bit + (last_step if bit & 127 == last_entry else entry_bits)
        packed.words[bit >> 6] |= entry << (bit & 63)
        if entry_bits & 31:  # the bits that cross into the upper word, in two shifts since one by 64 is undefined
            packed.words[bit >> 6 | 1] |= entry >> 1 >> (63 - (bit & 63))


def copy_rows(source, const int64_t[::1] firsts, target, bounds):
    """Fill a (start, stop) range of the rows of `target` from the vectors of `source` that start at `firsts`."""
    cdef Packed old = _packed(source), new = _packed(target)
    cdef int64_t row, ahead, start = bounds[0], stop = bounds[1]
    cdef void* thread = release_gil_for(new.starts[stop] - new.starts[start])
    for row in range(start, stop):
        ahead = min(row + AHEAD, stop - 1)
        _prefetch_vectors(old, firsts[ahead], new.starts[ahead + 1] - new.starts[ahead])
        memcpy(
            new.words + 2 * new.starts[row], old.words + 2 * firsts[row], 16 * (new.starts[row + 1] - new.starts[row])
        )
    regain_gil(thread)


cdef inline void _prefetch_vectors(Packed packed, int64_t first, int64_t count) noexcept nogil:
    cdef int64_t vector
    for vector in range(first, first + min(count + 3, <int64_t>CHUNK), 4):
        prefetch(packed.words + 2 * vector)


def entry_starts(rows):
    """The int64 [rows + 1] offsets of the rows' used entries."""
    cdef Packed packed = _packed(rows)
    starts = np.zeros(len(rows.starts), np.int64)
    cdef int64_t[::1] out = starts
    cdef uint64_t[MOST_PER_VECTOR] entries
    cdef int64_t row, vectors, i, total = 0, count = out.shape[0] - 1
    cdef void* thread = release_gil_for(count)
    for row in range(count):
        prefetch(packed.words + 2 * packed.starts[min(row + 2 * AHEAD, count)] - 2)
        vectors = packed.starts[row + 1] - packed.starts[row]
        if vectors:
            total += (vectors - 1) * packed.per_vector
            for i in range(_unpack(packed, packed.starts[row + 1] - 1, 1, entries)):
                total += entries[i] != 0
        out[row + 1] = total
    regain_gil(thread)
    return starts


def unpack_rows(rows, unpacked, bounds):
    """Fill a (start, stop) range of the rows of a DocumentRows, which has its `entry_starts`."""
    cdef Packed packed = _packed(rows)
    cdef const int64_t[::1] starts = unpacked.starts
    cdef int32_t[::1] terms = unpacked.terms, weights = unpacked.weights
    cdef uint64_t[CHUNK * MOST_PER_VECTOR] entries
    cdef uint64_t term_mask = (<uint64_t>1 << packed.term_bits) - 1
    cdef int64_t row, vector, at, i, count, start = bounds[0], stop = bounds[1]
    cdef void* thread = release_gil_for(starts[stop] - starts[start])
    for row in range(start, stop):
        at = starts[row]
        vector = packed.starts[row]
        while vector < packed.starts[row + 1]:
            count = min(_unpack(packed, vector, packed.starts[row + 1] - vector, entries), starts[row + 1] - at)
            for i in range(count):
                terms[at + i] = entries[i] & term_mask
                weights[at + i] = entries[i] >> packed.term_bits
            at += count
            vector += CHUNK
    regain_gil(thread)


cdef int64_t _unpack(Packed packed, int64_t first, int64_t count, uint64_t* entries) noexcept nogil:
    """Write the entries, used or not, of at most CHUNK of `count` vectors, and return how many they are."""
    cdef const uint64_t* words = packed.words + 2 * first
    count = min(count, <int64_t>CHUNK)
    if packed.per_vector == 5:  # with a constant, the compiler unrolls the loop and knows each shift
        _unpack_as(5, words, count, entries)
    elif packed.per_vector == 4:
        _unpack_as(4, words, count, entries)
    elif packed.per_vector == 3:
        _unpack_as(3, words, count, entries)
    else:
        _unpack_as(2, words, count, entries)
    return count * packed.per_vector


cdef inline void _unpack_as(int per_vector, const uint64_t* words, int64_t count, uint64_t* entries) noexcept nogil:
    cdef int i, entry_bits = 128 // per_vector
    cdef int64_t vector
    cdef uint128 bits
    for vector in range(count):
        bits = <uint128>words[2 * vector + 1] << 64 | words[2 * vector]
        for i in range(per_vector):
            entries[vector * per_vector + i] = <uint64_t>(bits >> i * entry_bits) & ~<uint64_t>0 >> 64 - entry_bits


def score_rows(rows, queries, const int64_t[::1] starts, const int32_t[::1] chosen, float[::1] scores, bounds):
    """Fill a (start, stop) range of `scores`. Query q is paired with the rows `chosen[starts[q] : starts[q + 1]]`."""
    cdef int64_t pair = bounds[0], stop = bounds[1], i, ahead
    cdef int64_t number = np.searchsorted(starts, pair, "right") - 1, longest = 0
    cdef Packed packed = _packed(rows)
    cdef const int64_t[::1] query_starts = queries[0]
    cdef const int32_t[::1] terms = queries[1]
    cdef const float[::1] weights = queries[2]
    for i in range(number, np.searchsorted(starts, stop)):
        longest = max(longest, query_starts[i + 1] - query_starts[i])
    cdef int32_t[::1] links = np.zeros(BUCKETS + longest + 1, np.int32)
    cdef float[::1] products = np.empty(longest, np.float32)
    cdef uint64_t[::1] matches = np.zeros(longest // 64 + 1, np.uint64)
    cdef Query query = Query(NULL, NULL, 0, &links[0], &links[BUCKETS], &products[0], &matches[0])
    with nogil:
        while pair < stop:
            while starts[number + 1] <= pair:
                number += 1
            i = query_starts[number]
            _set_query(&query, &terms[i], &weights[i], query_starts[number + 1] - i)
            while pair < min(stop, starts[number + 1]):
                prefetch(packed.starts + chosen[min(pair + AHEAD, stop - 1)])
                ahead = chosen[min(pair + AHEAD // 2, stop - 1)]
                _prefetch_vectors(packed, packed.starts[ahead], packed.starts[ahead + 1] - packed.starts[ahead])
                _match_row(query, packed, chosen[pair])
                scores[pair] = _take_sum(query)
                pair += 1


cdef void _set_query(Query* query, const int32_t* terms, const float* weights, int64_t length) noexcept nogil:
    """Take the last query's terms out of the hash table, and put these in."""
    cdef int64_t i
    for i in range(query.length):
        query.last_in_bucket[query.terms[i] % BUCKETS] = 0
    query.terms, query.weights, query.length = terms, weights, length
    for i in range(length):
        query.earlier_in_bucket[i + 1] = query.last_in_bucket[terms[i] % BUCKETS]
        query.last_in_bucket[terms[i] % BUCKETS] = i + 1


cdef inline void _match_row(Query query, Packed packed, int64_t row) noexcept nogil:
    """Note the product of each term that the query and a row share."""
    cdef uint64_t[CHUNK * MOST_PER_VECTOR] entries
    cdef uint64_t entry, term_mask = (<uint64_t>1 << packed.term_bits) - 1, bucket_mask = term_mask & (BUCKETS - 1)
    cdef int64_t i, likely, place, vector = packed.starts[row]
    while vector < packed.starts[row + 1]:
        likely = 0
        for i in range(_unpack(packed, vector, packed.starts[row + 1] - vector, entries)):  # without a branch
            entries[likely] = entry = entries[i]
            likely += query.last_in_bucket[entry & bucket_mask] != 0
        for i in range(likely):
            place = query.last_in_bucket[entries[i] & bucket_mask]
            while place and query.terms[place - 1] != <int32_t>(entries[i] & term_mask):
                place = query.earlier_in_bucket[place]
            if place and entries[i]:
                place -= 1
                query.products[place] = posting_score(query.weights[place], entries[i] >> packed.term_bits)
                query.matches[place >> 6] |= <uint64_t>1 << (place & 63)
        vector += CHUNK


cdef inline double _take_sum(Query query) noexcept nogil:
    """Sum the noted products in the query's order, and clear them."""
    cdef double total = 0
    cdef int64_t word
    for word in range((query.length + 63) >> 6):
        while query.matches[word]:
            total += query.products[64 * word + lowest_bit(query.matches[word])]
            query.matches[word] &= query.matches[word] - 1
    return total
