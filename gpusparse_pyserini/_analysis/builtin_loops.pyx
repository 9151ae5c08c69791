"""The compiled part of builtin.py."""

cimport cython
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int32_t, int64_t, uint8_t

from .._index.strings_loops cimport Strings, first_slot, row_from_slot, strings_of
from .porter_loops cimport porter_stem
from .utf8 cimport last_size, read_utf8, utf16_size, write_utf8

cdef enum:  # two states of the tokenizer
    DEAD_END = 0
    START = 1


cdef class Analyzer:
    """Splits a text into tokens, and makes a term of each. Threads may share it."""

    cdef Span next_token(self, const char* start, const char* end) noexcept nogil:
        """The first token in a text, or else an empty span at its end."""
        return Span(end, end)

    cdef Span term_of(self, Span token, char* room) noexcept nogil:
        """It is empty for a stop word, and may lie in `room`, which has MOST_BYTES."""
        return token

    def terms(self, bytes encoded):
        """The terms of a text in UTF-8."""
        cdef const char* text = encoded
        cdef const char* end = text + len(encoded)
        cdef char[MOST_BYTES] room
        cdef Span term, token = self.next_token(text, end)
        cdef list terms = []
        while token.start < end:
            term = self.term_of(token, room)
            if term.start < term.stop:
                terms.append(PyUnicode_DecodeUTF8(term.start, term.stop - term.start, NULL))
            token = self.next_token(token.stop, end)
        return terms


@cython.final
cdef class Whitespace(Analyzer):
    """Lucene's WhitespaceAnalyzer."""

    cdef const uint8_t[::1] is_space  # by code point, up to the last space

    def __init__(self, is_space):
        self.is_space = is_space

    cdef Span next_token(self, const char* start, const char* end) noexcept nogil:
        cdef Span token = Span(start, start)
        cdef const char* cursor = start
        cdef int units = 0
        cdef int32_t code
        while cursor < end and units < MOST_UNITS:  # so the last character may take it to 256
            code = read_utf8(&cursor)
            if code >= self.is_space.shape[0] or not self.is_space[code]:
                token.stop = cursor
                units += utf16_size(code)
            elif units:
                break
            else:
                token = Span(cursor, cursor)
        return token


@cython.final
cdef class English(Analyzer):
    """Anserini's DefaultEnglishAnalyzer."""

    cdef const uint8_t[::1] classes, is_accepting
    cdef const uint8_t[:, ::1] transitions  # by class and state
    cdef const int32_t[::1] lower_case  # by code point, up to the last capital
    cdef object stopword_table  # which keeps `stopwords` alive
    cdef Strings stopwords
    cdef const int32_t[::1] stopword_slots
    cdef bint stems

    def __init__(self, tables, stopwords, stems):
        self.classes, self.transitions, self.is_accepting, self.lower_case = tables
        self.stopword_table, self.stopwords, self.stopword_slots = stopwords, strings_of(stopwords), stopwords.slots
        self.stems = stems

    cdef Span next_token(self, const char* start, const char* end) noexcept nogil:
        """The longest match at the first place that has one. Like Lucene, it looks only MOST_UNITS ahead."""
        cdef const char* cursor
        cdef const char* stop
        cdef int state, units
        cdef int32_t code
        while start < end:
            cursor, stop, state, units = start, start, START, 0
            while cursor < end:
                code = read_utf8(&cursor)
                state = self.transitions[self.classes[code], state]
                units += utf16_size(code)
                if state == DEAD_END or units > MOST_UNITS:
                    break
                if self.is_accepting[state]:
                    stop = cursor
            if stop > start:
                return Span(start, stop)
            read_utf8(&start)
        return Span(end, end)

    cdef Span term_of(self, Span token, char* room) noexcept nogil:
        cdef int size = 0, units = 0
        cdef int32_t code = 0, before_last = 0
        while token.start < token.stop:
            before_last, code = code, read_utf8(&token.start)
            size += write_utf8(self.lower_case[code] if code < self.lower_case.shape[0] else code, room + size)
            units += utf16_size(code)
        if code in (c"s", c"S") and before_last in (c"'", 0x2019, 0xFF07):  # a possessive
            size -= 1 + last_size(room + size - 1)
            units -= 2
        if self._is_stopword(room, size):
            size = 0
        elif self.stems and units > 2:
            size = porter_stem(room, size)
        return Span(room, room + size)

    cdef bint _is_stopword(self, const char* text, int size) noexcept nogil:
        cdef int64_t slot_count = self.stopword_slots.shape[0], slot = first_slot(text, size, slot_count)
        return row_from_slot(self.stopwords, &self.stopword_slots[0], slot_count, slot, text, size) >= 0
