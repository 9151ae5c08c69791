"""The functions of keys.py for one key at a time."""

from libc.stdint cimport int32_t, int64_t, uint32_t

cpdef enum:
    NO_HIT = 0
    SCORE_SHIFT = 32

ctypedef union Float32:
    float value
    int32_t bits


cdef inline int32_t bits_of(float value) noexcept nogil:
    return Float32(value=value).bits


cdef inline int64_t make_key(float score, int32_t tie_rank) noexcept nogil:
    return <int64_t>bits_of(score) << SCORE_SHIFT | ~<uint32_t>tie_rank


cdef inline float key_score(int64_t key) noexcept nogil:
    return Float32(bits=key >> SCORE_SHIFT).value


cdef inline uint32_t key_tie_rank(int64_t key) noexcept nogil:
    return ~<uint32_t>key


cdef inline int32_t key_doc(int64_t key) noexcept nogil:
    return <int32_t>key - 1


cdef inline float score_below(int64_t key) noexcept nogil:
    """The largest float32 that is below a key's score, or 0 if the score is 0."""
    return Float32(bits=max((key >> SCORE_SHIFT) - 1, 0)).value
