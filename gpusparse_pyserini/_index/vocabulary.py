"""Numbering the terms of a collection, and splitting tokens into terms as Anserini's pretokenized indexing does."""

import re
from collections.abc import Iterable
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from .._util.arrays import next_power_of_two
from .strings import StringTable
from .vocabulary_loops import add_strings, mark_odd_tokens

# Java's Character.isWhitespace, which leaves out the no-break spaces.
JAVA_SPACES = [*range(9, 14), *range(28, 33), 0x1680, *range(0x2000, 0x2007), 0x2008, 0x2009, 0x200A]
JAVA_SPACES += [0x2028, 0x2029, 0x205F, 0x3000]
_WHITESPACE = re.compile(f"[{''.join(map(chr, JAVA_SPACES))}]+")
JAVA_BLANKS = "".join(map(chr, range(33)))  # what Java's trim removes
_IS_ODD_CHARACTER = np.bincount([*JAVA_SPACES, *map(ord, JAVA_BLANKS)]).astype(np.uint8)  # by code point
_MAX_TERM_UNITS = 255  # of UTF-16


class OddToken(NamedTuple):
    """A token that Lucene may not index as one term: it is empty or long, or has whitespace or a control character."""

    text: str
    terms: list[int]
    is_split: bool  # whether its terms differ from its text
    is_blank: bool  # Anserini skips a document that has only such tokens


class Vocabulary:
    """Numbers terms from 0 up, in the order of first sight. They may be millions, so none has a Python object."""

    def __init__(self) -> None:
        self._room, self._count = StringTable.of([]), 0  # the terms, with space for more after them
        self._slots = np.empty(0, np.int32)  # a hash table of the terms' numbers
        self.odd_tokens: dict[int, OddToken] = {}
        self._odd_numbers: dict[str, int] = {}

    @property
    def terms(self) -> StringTable:
        return self._room.slice(0, self._count)

    def term_numbers(self, terms: StringTable) -> np.ndarray:
        """The int32 number of each term, for terms that an analyzer made."""
        known = self.terms
        count, size = len(known) + len(terms), len(known.text) + len(terms.text)
        if count >= len(self._room) or size > len(self._room.text):
            count, size = next_power_of_two(count + 1), next_power_of_two(size)
            self._room = StringTable(np.empty(size, np.uint8), np.zeros(count + 1, np.int64))
            self._slots = np.full(2 * count, -1, np.int32)
            add_strings(self._room, 0, self._slots, known)
        numbers, self._count = add_strings(self._room, self._count, self._slots, terms)
        return numbers

    def numbers(self, tokens: Iterable[str]) -> np.ndarray:
        """The int32 number of each of the user's tokens: its term's, or from -1 down for an OddToken."""
        tokens = list(tokens)
        count, table = len(tokens), StringTable.of(tokens)
        is_odd = mark_odd_tokens(table, _IS_ODD_CHARACTER, _MAX_TERM_UNITS)
        if not is_odd.any():
            return self.term_numbers(table)
        odd = np.flatnonzero(is_odd).tolist()
        firsts = {tokens[at]: at for at in reversed(odd) if tokens[at] not in self._odd_numbers}
        pieces = {at: split_at_whitespace(tokens[at]) for at in sorted(firsts.values())}

        # A new odd token's pieces take its place, so that terms are numbered in the order in which they are read.
        sizes = (~is_odd).astype(np.int64)
        sizes[list(pieces)] = list(map(len, pieces.values()))
        rows = np.repeat(np.arange(count), sizes)
        is_piece = is_odd[rows]
        rows[is_piece] = count + np.arange(np.count_nonzero(is_piece))
        terms = self.term_numbers(StringTable.joined([table, StringTable.of(chain(*pieces.values()))]).take(rows))

        piece_numbers = iter(terms[is_piece].tolist())
        for at, own in pieces.items():
            text, own_terms = tokens[at], list(islice(piece_numbers, len(own)))
            self._odd_numbers[text] = number = -1 - len(self.odd_tokens)
            self.odd_tokens[number] = OddToken(text, own_terms, own != [text], not text.strip(JAVA_BLANKS))
        numbers = np.empty(count, np.int32)
        numbers[~is_odd], numbers[odd] = terms[~is_piece], [self._odd_numbers[tokens[at]] for at in odd]
        return numbers

    def token(self, number: int) -> str:
        if number < 0:
            return self.odd_tokens[number].text
        return self._room.slice(number, number + 1).text.tobytes().decode(errors="surrogatepass")


def split_at_whitespace(text: str) -> list[str]:
    """The terms that Lucene's WhitespaceTokenizer makes of a text."""
    if text.isalnum():  # as most tokens are
        return _cut(text)
    return [piece for word in _WHITESPACE.split(text) if word for piece in _cut(word)]


def _cut(word: str) -> list[str]:
    if 2 * len(word) <= _MAX_TERM_UNITS:
        return [word]
    pieces, start, units = [], 0, 0
    for stop, character in enumerate(word, 1):
        units += 1 + (character > "\uffff")
        if units >= _MAX_TERM_UNITS or stop == len(word):
            pieces.append(word[start:stop])
            start, units = stop, 0
    return pieces
