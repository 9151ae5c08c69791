"""The compiled part of plain.py."""

from cpython.unicode cimport PyUnicode_DecodeASCII
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcmp, memcpy

import numpy as np

cdef enum:
    MAX_CELLS = 6
    EXACT_DIGITS = 15  # in a float64

ctypedef struct Cell:
    const char* text
    int64_t size


def parse_lines(bytes block, char separator, int width, int qid_at, int docid_at, int rank_at, int score_at):
    """Parse whole lines of `width` cells each. Raises ValueError unless all are plain.

    Returns each stretch of one qid as (qid, first line), the docids' text and starts, the ranks and the scores.
    """
    if width > MAX_CELLS or not block.endswith(b"\n"):
        raise ValueError
    cdef int64_t line, lines = block.count(b"\n")
    columns = np.empty(len(block), np.uint8), np.zeros(lines + 1, np.int64), np.empty(lines), np.empty(lines)
    cdef uint8_t[::1] text = columns[0]
    cdef int64_t[::1] starts = columns[1]
    cdef double[::1] ranks = columns[2], scores = columns[3]
    cdef const char* at = block
    cdef Cell[MAX_CELLS] cells
    cdef Cell qid = Cell(at, 0)
    stretches = []
    for line in range(lines):
        at = _split(at, separator, width, cells)
        if cells[qid_at].size != qid.size or memcmp(cells[qid_at].text, qid.text, qid.size):
            qid = cells[qid_at]
            stretches.append((_string(qid), line))
        memcpy(&text[starts[line]], cells[docid_at].text, cells[docid_at].size)
        starts[line + 1] = starts[line] + cells[docid_at].size
        ranks[line], scores[line] = _number(cells[rank_at]), _number(cells[score_at])
    return stretches, columns[0][: starts[lines]].copy(), *columns[1:]


cdef inline const char* _split(const char* at, char separator, int width, Cell* cells) except NULL:
    """Find the cells of the line at `at`, and return where the next line starts."""
    cdef int place
    if at[0] == c"#":  # which may start a comment
        raise ValueError
    for place in range(width):
        cells[place].text = at
        while c" " < at[0] <= c"~" and at[0] != c'"':
            at += 1
        cells[place].size = at - cells[place].text
        at += at[0] == c"\r" and place == width - 1
        if not cells[place].size or at[0] != (separator if place < width - 1 else c"\n"):
            raise ValueError
        at += 1
    return at


cdef inline double _number(Cell cell) except? -1:
    """`float(cell)`. A few digits and their power of ten are exact, so their quotient is rounded correctly."""
    cdef int64_t at, digits = 0, scale = 0
    for at in range(cell.size):
        if c"0" <= cell.text[at] <= c"9" and at <= EXACT_DIGITS - (scale == 0):
            digits, scale = 10 * digits + cell.text[at] - c"0", 10 * scale
        elif cell.text[at] == c"." and at and not scale:
            scale = 1
        else:
            return _any_number(cell)
    return <double>digits / scale if scale else digits


cdef double _any_number(Cell cell) except? -1:
    cdef double number = float(_string(cell))
    if number != number:
        raise ValueError
    return number


cdef inline object _string(Cell cell):
    return PyUnicode_DecodeASCII(cell.text, cell.size, NULL)
