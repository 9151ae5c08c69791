"""Pyserini's `vectorizer`: documents as the rows of a SciPy matrix. It needs scikit-learn."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from ._pyserini.reader import LuceneIndexReader
from ._util.errors import import_optional

__all__ = ["BM25Vectorizer", "TfidfVectorizer", "Vectorizer"]


class Vectorizer:
    """Weighs each term by its count. There is a column for each term that is in more than `min_df` documents."""

    def __init__(self, lucene_index_path: str | os.PathLike[str], min_df: int = 1, verbose: bool = False) -> None:
        self.index_reader = reader = LuceneIndexReader(lucene_index_path)
        self._doc_freqs = {term.term: term.df for term in reader.terms() if term.df > min_df}
        self.min_df, self.stats, self.vocabulary_ = min_df, reader.stats(), list(self._doc_freqs)
        self.num_docs, self.vocabulary_size = reader._index.num_counted_docs, len(self.vocabulary_)  # noqa: SLF001
        self.term_to_index = {term: column for column, term in enumerate(self.vocabulary_)}

    def get_vectors(self, docids: Iterable[str], norm: str | None = "l2") -> Any:
        """A row for each document, scaled to a `norm` of 1. An unknown docid has an empty row."""
        normalize = import_optional("sklearn.preprocessing", "A vectorizer").normalize
        matrix = self._matrix([self._weights(docid) for docid in docids])
        return normalize(matrix, norm=norm) if norm else matrix

    def get_query_vector(self, query: str) -> Any:
        """One row, with the query's count of each term."""
        return self._matrix([Counter(self.index_reader.analyze(query))])

    def _weights(self, docid: str) -> Mapping[str, float]:
        counts = self.index_reader.get_document_vector(docid) or {}
        return {term: self._weight(docid, term, counts[term]) for term in counts if term in self.term_to_index}

    def _weight(self, docid: str, term: str, count: int) -> float:
        return count

    def _matrix(self, rows: list[Mapping[str, float]]) -> Any:
        columns = self.term_to_index
        entries = [
            (row[term], number, columns[term]) for number, row in enumerate(rows) for term in row if term in columns
        ]
        values, *places = zip(*entries, strict=True) if entries else ([], [], [])
        return import_optional("scipy.sparse", "A vectorizer").csr_matrix((values, places), (len(rows), len(columns)))


class TfidfVectorizer(Vectorizer):
    """Weighs each term by its count times log(documents / df)."""

    def _weight(self, docid: str, term: str, count: int) -> float:
        return count * math.log(self.num_docs / self._doc_freqs[term])


class BM25Vectorizer(Vectorizer):
    """Weighs each term by its BM25 score."""

    def _weight(self, docid: str, term: str, count: int) -> float:
        return self.index_reader.compute_bm25_term_weight(docid, term, analyzer=None)
