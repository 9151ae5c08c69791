"""Indexing document vectors as Anserini would, except that no weight is changed in silence."""

import logging
import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, compress
from pathlib import Path

import numpy as np

from .._core.documents import Documents
from .._core.index import DOCUMENT_LIMIT
from .._core.index_writer import writing_index
from .._core.manifest import Source
from .._core.scoring import WEIGHT_LIMIT
from .._core.strings import StringTable
from .._core.vocabulary import Vocabulary
from .._util.arguments import Scale, checked
from .._util.errors import InputError
from .._util.pairs import pack_pairs
from .._util.progress import progress_bar
from .transposer import Transposer

_log = logging.getLogger(__name__)
_SHOWN_CHARACTERS = 40


def index_documents(
    batches: Iterable[Documents], vocabulary: Vocabulary, scale: float | None, output: Path, source: Source
) -> None:
    """Write the index of these batches of documents to `output`. `scale` multiplies weights before they are rounded."""
    rules = _Rules(vocabulary, scale)
    with writing_index(output, source) as writer, writer.scratch_file() as scratch:
        transposer, doc_count = Transposer(scratch), 0
        with progress_bar("Reading", None, "postings") as progress:
            for batch in batches:
                postings, is_indexed = rules.apply(batch)
                docs = doc_count - 1 + np.cumsum(is_indexed)
                doc_count += int(is_indexed.sum())
                if doc_count >= DOCUMENT_LIMIT:
                    raise InputError("An index holds fewer than 2**31 documents. Split the collection.")
                transposer.add(postings.tokens, docs[postings.rows], postings.weights)
                writer.add_documents(StringTable.of(compress(batch.docids, is_indexed)))
                progress.update(len(batch.rows))
        if not doc_count:
            raise InputError(
                f"{source.path or 'The matrix'} has no document with a weight above 0"
                + (". Check that it is the right one." if scale is None else " once rounded. Try a larger scale.")
            )
        lengths = transposer.finish()
        with progress_bar("Writing", int(lengths.sum()), "postings") as progress:
            for docs, weights in transposer.postings():
                writer.add_postings(docs, weights)
                progress.update(len(docs))
        used = np.flatnonzero(lengths)
        writer.add_terms(StringTable.of(vocabulary.terms).take(used), lengths[used])
    rules.report()


class _Rules:
    """Makes integer weights and Lucene's terms of what the user gave, and keeps count of what that changes."""

    def __init__(self, vocabulary: Vocabulary, scale: float | None) -> None:
        self._vocabulary = vocabulary
        self._scale = None if scale is None else checked("The scale", scale, Scale)
        self._split_tokens: set[int] = set()
        self._first_split = self._first_skipped = ""
        self._skipped = self._rounded_away = 0

    def apply(self, batch: Documents) -> tuple[Documents, np.ndarray]:
        """The postings to index, and for each document whether it is indexed."""
        batch = self._quantise(batch)
        is_odd = batch.tokens < 0
        is_indexed = np.zeros(len(batch.docids), bool)
        is_indexed[batch.rows[~is_odd]] = True
        if is_odd.any():
            odd_tokens = map(self._vocabulary.odd_tokens.__getitem__, batch.tokens[is_odd].tolist())
            is_indexed[batch.rows[is_odd][[not token.is_blank for token in odd_tokens]]] = True
            batch = self._split(batch, is_odd)
            batch = batch.only(is_indexed[batch.rows])
        for row in np.flatnonzero(~is_indexed).tolist():
            self._skipped += 1
            self._first_skipped = self._first_skipped or f"{batch.docids[row]!r} ({batch.place(row)})"
        return batch, is_indexed

    def report(self) -> None:
        if self._rounded_away:
            _log.info(f"Weights that round to 0 at this scale are left out: {self._rounded_away:,}.")
        if self._split_tokens:
            _log.warning(
                "As in Anserini, tokens are split at whitespace and cut every 255 characters, and each piece gets the "
                f"token's weight. Tokens changed: {len(self._split_tokens):,}. The first is {self._first_split}."
            )
        if self._skipped:
            _log.warning(
                "As in Anserini, documents with no term are left out of the index. "
                f"Documents left out: {self._skipped:,}. The first is {self._first_skipped}."
            )

    def _quantise(self, batch: Documents) -> Documents:
        given = batch.weights
        self._require(batch, (given >= 0) & (given < math.inf), "Give finite weights of at least 0.")
        with np.errstate(over="ignore"):
            weights = np.rint(given * (self._scale or 1))
        if self._scale is None:
            remedy = "An index holds integers. Pass --scale 100 (scale=100 in Python) to store round(weight * 100)."
            self._require(batch, weights == given, remedy)
        self._require(batch, weights < WEIGHT_LIMIT, "Choose a scale that keeps weights below 2**31.")
        self._rounded_away += int(np.count_nonzero(given) - np.count_nonzero(weights))
        return replace(batch, weights=weights).only(weights > 0)

    def _split(self, batch: Documents, is_odd: np.ndarray) -> Documents:
        """The batch with each odd token replaced by its terms. The weights of a term that then repeats are added."""
        odd, plain = batch.only(is_odd), batch.only(~is_odd)
        pieces = [self._pieces(odd, at) for at in range(len(odd.rows))]
        counts = list(map(len, pieces))
        rows = np.concatenate([plain.rows, np.repeat(odd.rows, counts)])
        terms = np.concatenate([plain.tokens, np.fromiter(chain.from_iterable(pieces), np.int32)])
        weights = np.concatenate([plain.weights, np.repeat(odd.weights, counts)])
        _, firsts, groups = np.unique(pack_pairs(rows, terms), return_index=True, return_inverse=True)
        batch = replace(batch, rows=rows[firsts], tokens=terms[firsts], weights=np.bincount(groups, weights))
        self._require(batch, batch.weights < WEIGHT_LIMIT, "Choose a scale that keeps weights below 2**31.")
        return batch

    def _pieces(self, batch: Documents, at: int) -> list[int]:
        number = int(batch.tokens[at])
        text, terms, _ = self._vocabulary.odd_tokens[number]
        if number not in self._split_tokens and list(map(self._vocabulary.token, terms)) != [text]:
            self._split_tokens.add(number)
            self._first_split = self._first_split or f"{_shown(text)} ({batch.place(batch.rows[at])})"
        return terms

    def _require(self, batch: Documents, is_valid: np.ndarray, remedy: str) -> None:
        if not is_valid.all():
            at = is_valid.argmin()
            token, weight = _shown(self._vocabulary.token(batch.tokens[at])), str(batch.weights[at]).removesuffix(".0")
            raise InputError(f"{batch.place(batch.rows[at])}: the token {token} has the weight {weight}. {remedy}")


def _shown(token: str) -> str:
    return repr(token[:_SHOWN_CHARACTERS]) + ("..." if len(token) > _SHOWN_CHARACTERS else "")
