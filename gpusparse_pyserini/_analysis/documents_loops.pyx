"""The compiled part of documents.py."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memset

import numpy as np

from .._index.strings_loops cimport Strings, first_slot, row_from_slot, size_at, strings_of, text_at
from .builtin_loops cimport MOST_BYTES, Analyzer, Span

cdef enum:
    STOPPED = 0  # the number of the empty term, which stop words become
    CACHE_BITS = 14
    KEY_BYTES = 16

ctypedef struct CachedToken:
    uint64_t[2] key  # its bytes and then zeros, with its size in the last byte
    int32_t term

cdef uint64_t[KEY_BYTES][2] KEY_MASKS  # for each size of token
for token_size in range(KEY_BYTES):
    memset(KEY_MASKS[token_size], 0xFF, token_size)


@cython.final
cdef class Counter:
    """Counts the terms of batches of texts, for one thread. It keeps its memory from one batch to the next."""

    cdef Analyzer analyzer
    cdef CachedToken[1 << CACHE_BITS] cache  # so that a frequent token is lowercased and stemmed once in a batch
    cdef _Numbering terms
    cdef _Buffer counts  # int32 [terms], in the present text
    cdef _Buffer present  # int32 [terms + 1]: first come the present text's terms
    cdef _Buffer places, posting_counts  # int32 [postings]

    def __init__(self, analyzer):
        self.analyzer, self.terms, self.counts, self.present = analyzer, _Numbering(), _Buffer(), _Buffer()
        self.places, self.posting_counts = _Buffer(), _Buffer()

    def count(self, table):
        """For a StringTable of texts: the arrays of `Counts`, and then the text and the starts of its terms."""
        cdef Strings texts = strings_of(table)
        documents = np.zeros((2, texts.count), np.int32)
        cdef int32_t[::1] lengths = documents[0], sizes = documents[1]
        cdef int64_t row
        cdef int32_t term_count
        with nogil:
            self._clear()
            for row in range(texts.count):
                term_count = self._count_text(texts, row)
                self._add_postings(term_count, &lengths[row], &sizes[row])
        postings = self.places.to_array(np.int32), self.posting_counts.to_array(np.int32)
        return *documents, *postings, self.terms.text.to_array(np.uint8), self.terms.starts.to_array(np.int64)[1:]

    cdef int _clear(self) except -1 nogil:
        cdef const char* nothing = ""
        memset(self.cache, 0, sizeof(self.cache))
        self.counts.size = self.present.size = self.places.size = self.posting_counts.size = 0
        self.terms.clear()
        self.present.append(0)
        return self._number(Span(nothing, nothing))

    cdef int32_t _count_text(self, Strings texts, int64_t row) except -1 nogil:
        """Fill `counts` and `present`, and return the number of distinct terms."""
        cdef const char* end = text_at(texts, row + 1)
        cdef Span token = self.analyzer.next_token(text_at(texts, row), end)
        cdef int32_t term, term_count = 0
        while token.start < end:
            term = self._term(token, text_at(texts, texts.count))
            self.present.ints()[term_count] = term  # with no branch, which would often be mispredicted
            term_count += self.counts.ints()[term] == 0
            self.counts.ints()[term] += 1
            token = self.analyzer.next_token(token.stop, end)
        return term_count

    cdef int _add_postings(self, int32_t term_count, int32_t* length, int32_t* size) except -1 nogil:
        cdef int32_t at, term
        for at in range(term_count):
            term = self.present.ints()[at]
            if term != STOPPED:
                self.places.append(term - 1)
                self.posting_counts.append(self.counts.ints()[term])
                length[0] += self.counts.ints()[term]
                size[0] += 1
            self.counts.ints()[term] = 0
        return 0

    cdef inline int32_t _term(self, Span token, const char* end_of_batch) except -1 nogil:
        cdef char[MOST_BYTES] room
        cdef uint64_t size = token.stop - token.start
        if size >= KEY_BYTES or end_of_batch - token.start < KEY_BYTES:
            return self._number(self.analyzer.term_of(token, room))
        cdef uint64_t[2] key
        memcpy(key, token.start, KEY_BYTES)
        cdef uint64_t low = key[0] & KEY_MASKS[size][0], high = key[1] & KEY_MASKS[size][1] | size << 56
        cdef CachedToken* cached = &self.cache[(low + 31 * high) * 0x9E3779B97F4A7C15ULL >> 64 - CACHE_BITS]
        if cached.key[0] != low or cached.key[1] != high:
            cached.key[0], cached.key[1], cached.term = low, high, self._number(self.analyzer.term_of(token, room))
        return cached.term

    cdef int32_t _number(self, Span term) except -1 nogil:
        cdef int32_t count = self.terms.count, number = self.terms.add(term.start, term.stop - term.start)
        if number == count:
            self.counts.append(0)
            self.present.append(0)
        return number


@cython.final
cdef class _Numbering:
    """Numbers strings in the order of first sight. Unlike a Vocabulary, it takes one at a time, without the GIL."""

    cdef _Buffer text, starts  # as in a StringTable
    cdef _Buffer slots  # int32, a hash table of the numbers
    cdef int64_t slot_count
    cdef int32_t count

    def __init__(self):
        self.text, self.starts, self.slots, self.slot_count = _Buffer(), _Buffer(), _Buffer(), 16

    cdef int clear(self) except -1 nogil:
        self.text.size = self.starts.size = self.count = 0
        (<int64_t*>self.starts.extend(sizeof(int64_t)))[0] = 0
        return self._rehash()

    cdef int32_t add(self, const char* text, int64_t size) except -1 nogil:
        cdef int64_t slot = first_slot(text, size, self.slot_count)
        cdef int32_t number = row_from_slot(self._strings(), self.slots.ints(), self.slot_count, slot, text, size)
        if number >= 0:
            return number
        memcpy(self.text.extend(size), text, size)
        (<int64_t*>self.starts.extend(sizeof(int64_t)))[0] = self.text.size
        self._insert(self.count, slot)
        self.count += 1
        if self.count > self.slot_count // 4:
            self.slot_count *= 2
            self._rehash()
        return self.count - 1

    cdef inline Strings _strings(self) noexcept nogil:
        return Strings(self.text.data, self.starts.data, False, self.count)

    cdef inline void _insert(self, int32_t number, int64_t slot) noexcept nogil:
        while self.slots.ints()[slot] >= 0:
            slot = slot + 1 & self.slot_count - 1
        self.slots.ints()[slot] = number

    cdef int _rehash(self) except -1 nogil:
        cdef Strings strings = self._strings()
        cdef int32_t row
        self.slots.size = 0
        memset(self.slots.extend(self.slot_count * sizeof(int32_t)), -1, self.slot_count * sizeof(int32_t))
        for row in range(self.count):
            self._insert(row, first_slot(text_at(strings, row), size_at(strings, row), self.slot_count))
        return 0


@cython.final
cdef class _Buffer:
    """Memory that grows without the GIL."""

    cdef char* data
    cdef int64_t size, room

    def __dealloc__(self):
        free(self.data)

    cdef inline int32_t* ints(self) noexcept nogil:
        return <int32_t*>self.data

    cdef inline int append(self, int32_t value) except -1 nogil:
        (<int32_t*>self.extend(sizeof(int32_t)))[0] = value
        return 0

    cdef inline char* extend(self, int64_t size) except NULL nogil:
        """Add some bytes at the end, and return their address. All earlier addresses become invalid."""
        if self.size + size >= self.room:
            self._grow(2 * (self.size + size) + 1)
        self.size += size
        return self.data + self.size - size

    cdef int _grow(self, int64_t room) except -1 nogil:
        cdef void* moved = realloc(self.data, room)
        if not moved:
            with gil:
                raise MemoryError
        self.data, self.room = <char*>moved, room
        return 0

    cdef to_array(self, dtype):
        array = np.empty(self.size, np.uint8)
        cdef uint8_t[::1] copy = array
        if self.size:
            memcpy(&copy[0], self.data, self.size)
        return array.view(dtype)
