cdef int porter_stem(char* letters, int size) noexcept nogil
