"""The tags of the fields of PostingsList, Posting and DocRecord in CommonIndexFileFormat.proto."""

from .protobuf_loops cimport BYTES, VARINT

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
