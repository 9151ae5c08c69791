"""A StringTable as compiled loops read it."""

from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

ctypedef struct Strings:
    const char* text
    const void* starts
    bint is_narrow  # whether the starts are uint32, and not int64
    int64_t count

ctypedef struct Words:
    uint64_t first
    uint64_t second


cdef inline Strings strings_of(table) except *:
    """Pointers into a StringTable, which the caller keeps alive."""
    cdef const uint8_t[::1] text = table.text
    cdef const int64_t[::1] wide
    cdef const uint32_t[::1] narrow
    if table.starts.itemsize == sizeof(uint32_t):
        narrow = table.starts
        return Strings(<const char*>&text[0], &narrow[0], True, narrow.shape[0] - 1)
    wide = table.starts
    return Strings(<const char*>&text[0], &wide[0], False, wide.shape[0] - 1)


cdef inline const void* start_address(Strings strings, int64_t row) noexcept nogil:
    return <const char*>strings.starts + row * (4 if strings.is_narrow else 8)


cdef inline int64_t start_at(Strings strings, int64_t row) noexcept nogil:
    return (<const uint32_t*>strings.starts)[row] if strings.is_narrow else (<const int64_t*>strings.starts)[row]


cdef inline const char* text_at(Strings strings, int64_t row) noexcept nogil:
    return strings.text + start_at(strings, row)


cdef inline int64_t size_at(Strings strings, int64_t row) noexcept nogil:
    return start_at(strings, row + 1) - start_at(strings, row)


cdef inline object string_at(Strings strings, int64_t row):
    return PyUnicode_DecodeUTF8(text_at(strings, row), size_at(strings, row), "replace")  # Lucene allows any bytes


cdef inline int64_t compare_bytes(const char* left, int64_t left_size, const char* right, int64_t size) noexcept nogil:
    """Negative, 0 or positive as the left string sorts before, with or after the right one."""
    cdef int64_t order = memcmp(left, right, min(left_size, size))
    return order if order else left_size - size


cdef inline bytearray strings_of_all(tables):
    """The memory of an array with the Strings of each StringTable."""
    cdef bytearray room = bytearray(len(tables) * sizeof(Strings))
    for number, table in enumerate(tables):
        (<Strings*><char*>room)[number] = strings_of(table)
    return room


cdef inline const Strings* table_with(const Strings* tables, int64_t* row) noexcept nogil:
    """Of tables that lie end to end, the one that has a row. `row` becomes its number in that table."""
    while row[0] >= tables.count:
        row[0] -= tables.count
        tables += 1
    return tables


cdef inline Words _words(const char* text, int64_t size) noexcept nogil:
    """Two numbers that tell a text of up to 16 bytes from any other of its size. A loop's end is hard to predict."""
    cdef uint32_t[4] parts
    cdef int64_t inner = size >> 3 << 2
    if size < 4:
        return Words(<uint8_t>text[0] | <uint8_t>text[size >> 1] << 8, <uint8_t>text[size - 1]) if size else Words(0, 0)
    memcpy(&parts[0], text, 4)
    memcpy(&parts[1], text + inner, 4)
    memcpy(&parts[2], text + size - 4 - inner, 4)
    memcpy(&parts[3], text + size - 4, 4)
    return Words(<uint64_t>parts[0] << 32 | parts[1], <uint64_t>parts[2] << 32 | parts[3])


cdef inline bint _are_equal(const char* left, const char* right, int64_t size) noexcept nogil:
    if size > 16:
        return not memcmp(left, right, size)
    cdef Words own = _words(left, size), other = _words(right, size)
    return not (own.first ^ other.first | own.second ^ other.second)


cdef inline uint64_t _mixed(uint64_t value) noexcept nogil:
    value *= 0x9E3779B97F4A7C15ULL
    return value ^ value >> 32


cdef inline int64_t first_slot(const char* text, int64_t size, int64_t slot_count) noexcept nogil:
    """Where a hash table's search for a string starts. `slot_count` is a power of two."""
    cdef uint64_t hashed = size
    cdef Words words
    while True:
        words = _words(text, min(size, <int64_t>16))
        hashed = _mixed(_mixed(hashed ^ words.first) ^ words.second)
        if size <= 16:
            return _mixed(hashed) & slot_count - 1
        text, size = text + 16, size - 16


cdef inline int32_t row_from_slot(
    Strings strings, const int32_t* slots, int64_t slot_count, int64_t slot, const char* text, int64_t size
) noexcept nogil:
    """The first row with a string, or -1, by a search of `hash_rows`'s table from the string's `first_slot`."""
    cdef int32_t row = slots[slot]
    while row >= 0 and (size_at(strings, row) != size or not _are_equal(text_at(strings, row), text, size)):
        slot = slot + 1 & slot_count - 1
        row = slots[slot]
    return row
