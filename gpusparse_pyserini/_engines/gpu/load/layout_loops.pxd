from libc.stdint cimport int32_t

# An element of `Layout.lists`.
ctypedef struct List:
    int32_t term
    int32_t skipped
    int32_t size
    int32_t sublist
    int32_t chunks
