"""Reading and writing protobuf's fields in compiled code."""

from libc.stdint cimport int64_t, uint8_t, uint64_t

cdef enum:
    VARINT = 0
    FIXED64 = 1
    BYTES = 2
    FIXED32 = 5
    MAX_VARINT_BYTES = 10

# The tags of the fields of PostingsList, Posting and DocRecord in CommonIndexFileFormat.proto.
cdef enum:
    TERM = 1 << 3 | BYTES
    DOC_FREQ = 2 << 3 | VARINT
    TOTAL_FREQ = 3 << 3 | VARINT
    POSTING = 4 << 3 | BYTES
    GAP = 1 << 3 | VARINT
    WEIGHT = 2 << 3 | VARINT
    DOC_NUMBER = 1 << 3 | VARINT
    DOCID = 2 << 3 | BYTES
    DOC_LENGTH = 3 << 3 | VARINT

ctypedef struct Field:
    int64_t tag  # its number << 3 | its wire type
    int64_t value  # if it is a varint, and otherwise where its bytes start
    int64_t stop

cdef int read_field(const uint8_t* data, int64_t at, int64_t stop, Field* field) except -1 nogil


cdef inline uint8_t* put_varint(uint8_t* at, uint64_t value) noexcept nogil:
    """Write a varint, and return the place after it."""
    while value >= 128:
        at[0], at, value = value & 127 | 128, at + 1, value >> 7
    at[0] = value
    return at + 1
