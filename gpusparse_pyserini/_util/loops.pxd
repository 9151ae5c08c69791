"""What compiled loops share."""

from libc.stdint cimport int32_t, int64_t

cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
    #define VECTORISED __attribute__((flatten, target_clones("avx2", "default")))
    #else
    #define VECTORISED
    #endif
    """
    # In place of `void`, for a function that is compiled, with all that it calls, both with AVX2 and without.
    ctypedef void vectorised "VECTORISED void"
    void prefetch "__builtin_prefetch"(const void* address) noexcept nogil

cdef extern from "Python.h":
    void* PyEval_SaveThread()
    void PyEval_RestoreThread(void* thread)

cdef enum:
    FEW_STEPS = 4096  # which take less time than handing the GIL to another thread does


cdef inline void* release_gil_for(int64_t steps) noexcept:
    """Start a `with nogil`, unless the work is short. Nothing may use Python until `regain_gil` gets the result."""
    return PyEval_SaveThread() if steps > FEW_STEPS else NULL


cdef inline void regain_gil(void* thread) noexcept:
    if thread:
        PyEval_RestoreThread(thread)


cdef inline int64_t first_at_least(const int32_t* values, int64_t start, int64_t stop, int64_t wanted) noexcept nogil:
    """The first place from `start` whose value is `wanted` or more, or else `stop`. The values ascend."""
    cdef int64_t middle
    while start < stop:
        middle = start + ((stop - start) >> 1)
        if values[middle] < wanted:
            start = middle + 1
        else:
            stop = middle
    return start
