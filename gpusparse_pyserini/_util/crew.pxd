from libc.stdint cimport int64_t

ctypedef void (*Work)(void* job, int64_t start, int64_t stop) noexcept nogil

cdef int share(Work work, void* job, int64_t count, int64_t step) except -1
