"""The compiled part of metadata.py: sorting documents' values into columns, and finding the documents with some."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

import hashlib

from ..records import METADATA, WITHOUT_COLUMNS

ctypedef fused Code:
    uint8_t
    uint16_t
    uint32_t

cdef enum:
    WHOLE = 64
    BYTES_PER_ENTRY = 16  # of memory, for each value of a document
    BYTES_PER_VALUE = 160  # and for each distinct value of a column

WHOLE_CHARACTERS = WHOLE

cdef dict KINDS = {str: "string", int: "number", float: "number", bool: "boolean"}
cdef frozenset LEFT_OUT = frozenset(WITHOUT_COLUMNS)


cpdef str shortened(str text):
    """What a column keeps of a string. It tells unequal ones apart, and keeps the order against any short one."""
    if len(text) <= WHOLE:
        return text
    return text[:WHOLE] + hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()


cdef class OpenChunk:
    """`fields` maps a name and then a kind to a column: its entries' documents, their codes, and each value's code."""

    cdef readonly dict fields
    cdef readonly int64_t doc_count, held_bytes

    def __init__(self):
        self.fields = {}

    def add(self, dict fields):
        doc = self.doc_count
        for name, value in fields.items():
            if name in LEFT_OUT:
                continue
            if type(value) is dict and name == "metadata":
                for inner, each in (<dict>value).items():
                    self._add_field(doc, METADATA + inner, each)
            else:
                self._add_field(doc, name, value)
        self.doc_count += 1

    cdef _add_field(self, object doc, name, given):
        cdef dict columns = self.fields.get(name)
        if columns is None:
            columns = self.fields[name] = {}
        if type(given) is not list:
            self._add_value(doc, columns, given)
            return
        for value in <list>given:
            if type(value) is float or type(value) is dict or type(value) is list:  # such as an embedding
                self._add_value(doc, columns, given)
                return
            self._add_value(doc, columns, value)

    cdef _add_value(self, object doc, dict columns, value):
        cdef list docs, codes
        cdef dict distinct
        if value is None:
            return
        kind = KINDS.get(type(value), "other")
        value = shortened(value) if type(value) is str else 0 if kind == "other" else value
        docs, codes, distinct = columns.get(kind) or columns.setdefault(kind, ([], [], {}))
        code = distinct.get(value)
        if code is None:
            code = distinct[value] = len(distinct)
            self.held_bytes += BYTES_PER_VALUE
        docs.append(doc)
        codes.append(code)
        self.held_bytes += BYTES_PER_ENTRY


def mark(
    uint8_t[::1] bits, int64_t first_doc, const uint8_t[::1] passes, const Code[::1] codes, const int32_t[::1] docs
):
    """Set the bit of each document of a Column with a value that `passes`. Its chunk starts at `first_doc`."""
    cdef int64_t entry, doc, count = codes.shape[0], done = 0
    cdef uint8_t byte
    if docs is None and first_doc % 8 == 0:
        done = count - count % 8
        for doc in range(0, done, 8):
            byte = 0
            for entry in range(8):
                byte |= passes[codes[doc + entry]] << entry
            bits[(first_doc + doc) >> 3] |= byte
    for entry in range(done, count):
        doc = first_doc + (entry if docs is None else docs[entry])
        bits[doc >> 3] |= passes[codes[entry]] << (doc & 7)
