from libc.stdint cimport int32_t, int64_t

# A row of `Layout.lists`.
ctypedef struct List:
    int64_t start
    int64_t stop
    int32_t term
    int32_t segment
    int32_t pieces
