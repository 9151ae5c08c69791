"""Reading and writing one character of UTF-8 or UTF-16. The text must be well formed."""

from libc.stdint cimport int32_t, uint8_t, uint16_t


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


cdef inline int utf16_size(int32_t code) noexcept nogil:
    return 1 + (code > 0xFFFF)


cdef inline int write_utf16(int32_t code, uint16_t* out) noexcept nogil:
    """Returns the number of units."""
    if code <= 0xFFFF:
        out[0] = code
        return 1
    out[0], out[1] = 0xD800 | (code - 0x10000) >> 10, 0xDC00 | code & 0x3FF
    return 2


cdef inline int utf16_to_utf8(const uint16_t* units, int count, char* out) noexcept nogil:
    """Returns the number of bytes, which is at most 3 for each unit."""
    cdef int at = 0, size = 0
    cdef int32_t code
    while at < count:
        code = units[at]
        if code >> 11 == 0xD800 >> 11:
            code = 0x10000 + ((code & 0x3FF) << 10 | units[at + 1] & 0x3FF)
        at += utf16_size(code)
        size += write_utf8(code, out + size)
    return size
