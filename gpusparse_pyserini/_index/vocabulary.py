"""Numbers for tokens, and the terms that Anserini's pretokenized indexing makes of each."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

# Java's Character.isWhitespace, which leaves out the no-break spaces.
_WHITESPACE = re.compile("[\t-\r\x1c-\x20\u1680\u2000-\u2006\u2008-\u200a\u2028\u2029\u205f\u3000]+")
JAVA_BLANKS = "".join(map(chr, range(33)))  # what Java's trim removes
_MAX_TERM_UNITS = 255  # of UTF-16


class OddToken(NamedTuple):
    """A token that Lucene does not index as one term: it is blank, holds whitespace, or is too long."""

    text: str
    terms: list[int]
    is_blank: bool  # Anserini skips a document that has only such tokens


class Vocabulary(dict[str, int]):
    """Gives each token a number on first sight: from 0 up if it is one term as it stands, else from -1 down."""

    def __init__(self) -> None:
        self.odd_tokens: dict[int, OddToken] = {}
        self.terms: list[str] = []
        self._blank_terms: dict[str, int] = {}

    def __missing__(self, token: str) -> int:
        pieces = split_at_whitespace(token)
        if pieces == [token] and not _is_blank(token):
            self[token] = self._add_term(token)
        else:
            terms = list(map(self._term_number, pieces))
            self[token] = -1 - len(self.odd_tokens)
            self.odd_tokens[self[token]] = OddToken(token, terms, _is_blank(token))
        return self[token]

    def numbers(self, tokens: Iterable[str], count: int) -> np.ndarray:
        return np.fromiter(map(self.__getitem__, tokens), np.int32, count)

    def token(self, number: int) -> str:
        return self.terms[number] if number >= 0 else self.odd_tokens[number].text

    def _term_number(self, term: str) -> int:
        if not _is_blank(term):
            return self[term]
        if term not in self._blank_terms:  # control characters: a term, and yet an odd token
            self._blank_terms[term] = self._add_term(term)
        return self._blank_terms[term]

    def _add_term(self, term: str) -> int:
        self.terms.append(term)
        return len(self.terms) - 1


def _is_blank(token: str) -> bool:
    return not token.strip(JAVA_BLANKS)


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
