"""The compiled part of documents.py."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcmp, memcpy

import numpy as np

from .._index.strings_loops cimport Strings, fnv_hash, strings_of, text_at
from .builtin_loops cimport MOST_BYTES, Analyzer, Span

cdef enum:
    STOPPED = -1  # in the place of a term's number
    SHORT = 7  # the most bytes of a string that is its own key

ctypedef struct Posting:
    int32_t term
    int32_t count

ctypedef struct Slot:
    uint64_t key  # 0 if the slot is empty
    int32_t number


def count_terms(Analyzer analyzer, table):
    """For a StringTable of texts: each one's length and number of terms, the postings, and the terms' arrays."""
    cdef Strings texts = strings_of(table)
    documents = np.zeros((2, texts.count), np.int32)
    cdef int32_t[::1] lengths = documents[0], sizes = documents[1]
    cdef _Counter counter = _Counter(analyzer)
    cdef int64_t row, first
    with nogil:
        for row in range(texts.count):
            first = counter.posting_count
            lengths[row] = counter.add(text_at(texts, row), text_at(texts, row + 1))
            sizes[row] = counter.posting_count - first
    terms = counter.terms.text.to_array(np.uint8), counter.terms.starts.to_array(np.int64)
    return documents, counter.postings.to_array(np.int32).reshape(-1, 2), terms


@cython.final
cdef class _Counter:
    """Gathers the postings of one text after another. It makes a term of each distinct token only once."""

    cdef Analyzer analyzer
    cdef _Numbering tokens, terms
    cdef _Buffer term_of_token  # int32 [tokens]
    cdef _Buffer latest_posting  # int64 [terms]
    cdef _Buffer postings
    cdef int64_t posting_count

    def __init__(self, analyzer):
        self.analyzer, self.tokens, self.terms = analyzer, _Numbering(), _Numbering()
        self.term_of_token, self.latest_posting, self.postings = _Buffer(), _Buffer(), _Buffer()

    cdef int32_t add(self, const char* start, const char* end) except -1 nogil:
        """Returns the text's length in terms."""
        cdef int64_t first = self.posting_count
        cdef int64_t* latest
        cdef int32_t term, length = 0
        cdef Span token = self.analyzer.next_token(start, end)
        while token.start < end:
            term = self._term(token)
            if term != STOPPED:
                latest = <int64_t*>self.latest_posting.data + term
                if latest[0] < first:
                    latest[0] = self.posting_count
                    (<Posting*>self.postings.extend(sizeof(Posting)))[0] = Posting(term, 0)
                    self.posting_count += 1
                (<Posting*>self.postings.data)[latest[0]].count += 1
                length += 1
            token = self.analyzer.next_token(token.stop, end)
        return length

    cdef inline int32_t _term(self, Span token) except -2 nogil:
        cdef int32_t token_count = self.tokens.count, number = self.tokens.add(token)
        if number < token_count:
            return (<int32_t*>self.term_of_token.data)[number]
        cdef char[MOST_BYTES] room
        cdef Span text = self.analyzer.term_of(token, room)
        cdef int32_t term_count = self.terms.count, term = self.terms.add(text) if text.start < text.stop else STOPPED
        if term == term_count:
            (<int64_t*>self.latest_posting.extend(sizeof(int64_t)))[0] = -1
        (<int32_t*>self.term_of_token.extend(sizeof(int32_t)))[0] = term
        return term


@cython.final
cdef class _Numbering:
    """Numbers strings in the order of first sight. Unlike a Vocabulary it grows without the GIL, and favours speed."""

    cdef _Buffer text, starts  # as in a StringTable
    cdef Slot* slots
    cdef int bits  # of a slot's place
    cdef int32_t count

    def __init__(self):
        self.text, self.starts = _Buffer(), _Buffer()
        (<int64_t*>self.starts.extend(sizeof(int64_t)))[0] = 0
        self._rehash(8)

    def __dealloc__(self):
        free(self.slots)

    cdef inline int32_t add(self, Span string) except -1 nogil:
        """The number of a string that is not empty."""
        cdef int64_t size = string.stop - string.start
        cdef uint64_t key = _key(string.start, size), place = self._first_place(key)
        while self.slots[place].key:
            if self.slots[place].key == key and (size <= SHORT or self._is(self.slots[place].number, string)):
                return self.slots[place].number
            place = self._next_place(place)
        self.slots[place] = Slot(key, self.count)
        memcpy(self.text.extend(size), string.start, size)
        (<int64_t*>self.starts.extend(sizeof(int64_t)))[0] = self.text.size
        self.count += 1
        if self.count >> self.bits - 1:
            self._rehash(self.bits + 2)
        return self.count - 1

    cdef inline bint _is(self, int32_t number, Span string) noexcept nogil:
        cdef const int64_t* start = <int64_t*>self.starts.data + number
        cdef int64_t size = string.stop - string.start
        return start[1] - start[0] == size and not memcmp(self.text.data + start[0], string.start, size)

    cdef inline uint64_t _first_place(self, uint64_t key) noexcept nogil:
        return key * 0x9E3779B97F4A7C15ULL >> 64 - self.bits

    cdef inline uint64_t _next_place(self, uint64_t place) noexcept nogil:
        return place + 1 & (1ULL << self.bits) - 1

    cdef int _rehash(self, int bits) except -1 nogil:
        cdef Slot* old = self.slots
        cdef Slot* slots = <Slot*>calloc(1ULL << bits, sizeof(Slot))
        if not slots:
            with gil:
                raise MemoryError
        cdef uint64_t at, place, old_size = 1ULL << self.bits if old else 0
        self.slots, self.bits = slots, bits
        for at in range(old_size):
            if old[at].key:
                place = self._first_place(old[at].key)
                while slots[place].key:
                    place = self._next_place(place)
                slots[place] = old[at]
        free(old)
        return 0


cdef inline uint64_t _key(const char* text, int64_t size) noexcept nogil:
    """A short string's bytes, or a longer one's hash, above a byte with the size."""
    cdef const uint8_t* bytes = <const uint8_t*>text
    cdef uint32_t head, tail
    cdef uint64_t key
    if size > SHORT:
        key = fnv_hash(text, size)
    elif size >= 4:  # two reads that overlap, since a loop's end would often be mispredicted
        memcpy(&head, text, 4)
        memcpy(&tail, text + size - 4, 4)
        key = head | <uint64_t>tail << 8 * (size - 4)
    else:
        key = bytes[0] | bytes[size >> 1] << 8 | bytes[size - 1] << 16
    return key << 8 | min(size, 255)


@cython.final
cdef class _Buffer:
    """Memory that grows without the GIL."""

    cdef char* data
    cdef int64_t size, room

    def __dealloc__(self):
        free(self.data)

    cdef inline char* extend(self, int64_t size) except NULL nogil:
        """Add some bytes at the end, and return their address. All earlier addresses become invalid."""
        cdef void* moved
        if self.size + size > self.room:
            moved = realloc(self.data, 2 * (self.size + size))
            if not moved:
                with gil:
                    raise MemoryError
            self.data, self.room = <char*>moved, 2 * (self.size + size)
        self.size += size
        return self.data + self.size - size

    cdef to_array(self, dtype):
        return np.frombuffer(bytearray(self.data[: self.size]) if self.size else bytearray(), dtype)
