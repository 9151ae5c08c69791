"""The compiled part of keys.py."""


def merge_rows(const int64_t[:, :] left, const int64_t[:, :] right, int64_t[:, ::1] merged):
    """Fill each row of `merged` with the largest keys of the same rows of `left` and `right`, which descend."""
    cdef Py_ssize_t row, place, from_left
    cdef int64_t left_key, right_key
    with nogil:
        for row in range(merged.shape[0]):
            from_left = 0
            for place in range(merged.shape[1]):
                left_key, right_key = left[row, from_left], right[row, place - from_left]
                merged[row, place] = max(left_key, right_key)
                from_left += left_key > right_key
