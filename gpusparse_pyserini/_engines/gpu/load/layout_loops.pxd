from libc.stdint cimport int32_t

# A row of `Layout.lists`.
ctypedef struct List:
    int32_t term
    int32_t skipped
    int32_t size
    int32_t segment
    int32_t pieces
