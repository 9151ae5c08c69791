cdef enum:
    MOST_UNITS = 255  # of UTF-16, at which Lucene cuts a token
    MOST_BYTES = 3 * MOST_UNITS

ctypedef struct Span:
    const char* start
    const char* stop


cdef class Analyzer:
    cdef Span next_token(self, const char* start, const char* end) noexcept nogil
    cdef Span term_of(self, Span token, char* room) noexcept nogil
