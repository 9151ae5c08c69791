"""A StringTable as compiled loops read it."""

from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp

ctypedef struct Strings:
    const char* text
    const int64_t* starts
    int64_t count


cdef inline Strings strings_of(table) except *:
    """Pointers into a StringTable, which the caller keeps alive."""
    cdef const uint8_t[::1] text = table.text
    cdef const int64_t[::1] starts = table.starts
    return Strings(<const char*>&text[0], &starts[0], starts.shape[0] - 1)


cdef inline const char* text_at(Strings strings, int64_t row) noexcept nogil:
    return strings.text + strings.starts[row]


cdef inline int64_t size_at(Strings strings, int64_t row) noexcept nogil:
    return strings.starts[row + 1] - strings.starts[row]


cdef inline object string_at(Strings strings, int64_t row):
    return PyUnicode_DecodeUTF8(text_at(strings, row), size_at(strings, row), "replace")  # Lucene allows any bytes


cdef inline int64_t first_slot(const char* text, int64_t size, int64_t slot_count) noexcept nogil:
    """Where a hash table's search for a string starts, by its FNV-1a hash. `slot_count` is a power of two."""
    cdef uint64_t hashed = 0xCBF29CE484222325ULL
    cdef int64_t at
    for at in range(size):
        hashed = (hashed ^ <uint8_t>text[at]) * 0x100000001B3ULL
    return (hashed ^ hashed >> 32) & slot_count - 1


cdef inline int32_t row_from_slot(
    Strings strings, const int32_t* slots, int64_t slot_count, int64_t slot, const char* text, int64_t size
) noexcept nogil:
    """The first row with a string, or -1, by a search of `hash_rows`'s table from the string's `first_slot`."""
    cdef int32_t row = slots[slot]
    while row >= 0 and (size_at(strings, row) != size or memcmp(text_at(strings, row), text, size)):
        slot = slot + 1 & slot_count - 1
        row = slots[slot]
    return row
