"""Writing text in compiled code. Each function adds the character `ending`, and returns the place after it."""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy


cdef inline char* put_text(char* at, const char* text, int64_t size, char ending) noexcept nogil:
    memcpy(at, text, size)
    at[size] = ending
    return at + size + 1


cdef inline char* put_integer(char* at, uint64_t value, int least_digits, char ending) noexcept nogil:
    cdef int place, digits = 1
    cdef uint64_t rest = value
    while rest >= 10:
        digits, rest = digits + 1, rest // 10
    digits = max(digits, least_digits)
    for place in range(digits - 1, -1, -1):
        at[place], value = c"0" + value % 10, value // 10
    at[digits] = ending
    return at + digits + 1
