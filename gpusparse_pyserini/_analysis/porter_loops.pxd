from libc.stdint cimport uint16_t


cdef int porter_stem(uint16_t* units, int size) noexcept nogil
