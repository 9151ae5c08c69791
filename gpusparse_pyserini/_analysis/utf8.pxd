"""Reading and writing one character of UTF-8. The text must be well formed."""

from libc.stdint cimport int32_t, uint8_t


cdef inline int32_t read_utf8(const char** cursor) noexcept nogil:
    """The code point at a cursor, which moves past it."""
    cdef int32_t code = <uint8_t>cursor[0][0]
    cdef int at, size = 1
    if code >= 0x80:
        size = 2 + (code >= 0xE0) + (code >= 0xF0)
        code &= 0x7F >> size
        for at in range(1, size):
            code = code << 6 | cursor[0][at] & 0x3F
    cursor[0] += size
    return code


cdef inline int write_utf8(int32_t code, char* out) noexcept nogil:
    """Returns the number of bytes."""
    if code < 0x80:
        out[0] = code
        return 1
    cdef int at, size = 2 + (code >= 0x800) + (code >= 0x10000)
    for at in range(size - 1, 0, -1):
        out[at] = 0x80 | code & 0x3F
        code >>= 6
    out[0] = 0xFF00 >> size | code
    return size


cdef inline int last_size(const char* end) noexcept nogil:
    """The number of bytes of the character before `end`."""
    cdef int size = 1
    while end[-size] & 0xC0 == 0x80:
        size += 1
    return size


cdef inline int utf16_size(int32_t code) noexcept nogil:
    return 1 + (code > 0xFFFF)
