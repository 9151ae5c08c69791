"""Reading protobuf's fields in compiled code."""

from libc.stdint cimport int64_t, uint8_t

cdef enum:
    VARINT = 0
    FIXED64 = 1
    BYTES = 2
    FIXED32 = 5

ctypedef struct Field:
    int64_t tag  # its number << 3 | its wire type
    int64_t value  # if it is a varint, and otherwise where its bytes start
    int64_t stop

cdef int read_field(const uint8_t* data, int64_t at, int64_t stop, Field* field) except -1 nogil
