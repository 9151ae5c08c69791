"""Pyserini's `LuceneIndexReader`, on our index. Only positions come from Lucene."""

import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from .._analysis.queries import Recipe, analyze, first_term, recorded_recipe
from .._engines.base import Engine
from .._engines.choice import cpu_engine
from .._formats.vectors.weights import quantize_file, write_weights
from .._index.fields import CONTENTS
from .._index.index import Index
from .._index.strings import StringTable
from .._ingest.cache import check_unchanged, load_index, require_lengths, unconverted_source
from .._java.bridge import import_pyserini, java_class, java_errors
from .._java.catalogue import fetch_index, print_indexes
from .._java.documents import Document, StoredDocuments, can_read_lucene
from .._java.lucene_folder import has_several_segments
from .._query.batch import QueryBatch
from .._query.similarity import Bm25, Qld, Similarity
from .._search.options import SearchOptions
from .._search.text_model import TextModel
from .._util.arguments import Count, checked
from .._util.arrays import bounded_ranges
from .._util.errors import GpuSparseError, InputError
from .._util.progress import counted

_DOCS_PER_STEP = 1 << 13
_WORDS_ONLY = Recipe(stopwords=(), stemmer=None)


class _OwnAnalyzer:
    """Stands for the analyzer that the index was made with, where None has another meaning."""

    def __repr__(self) -> str:
        return "<the index's own>"


_OWN = _OwnAnalyzer()


@dataclass
class IndexTerm:
    """A term, with the number of documents that have it (`df`) and its count in all of them (`cf`)."""

    term: str
    df: int
    cf: int


class Posting:
    """A document that has a term: Lucene's number for it (`docid`), and the term's count in it (`tf`)."""

    __slots__ = ("_positions_by_doc", "docid", "tf")

    def __init__(self, docid: int, tf: int, positions_by_doc: Callable[[], dict[int, list[int]]]) -> None:
        self.docid, self.tf, self._positions_by_doc = docid, tf, positions_by_doc

    @property
    def positions(self) -> list[int]:
        """The term's positions in the document, which need the Lucene index."""
        return self._positions_by_doc()[self.docid]

    def __repr__(self) -> str:
        try:
            return f"({self.docid}, {self.tf}) [{','.join(map(str, self.positions))}]"
        except GpuSparseError:
            return f"({self.docid}, {self.tf})"


class LuceneIndexReader:
    """Pyserini's `LuceneIndexReader`: the terms, statistics and documents of the field `contents`. It uses no GPU.

    Unless a method is given an analyzer, it uses the one that the index was made with.

    Args:
        index_dir: A converted index, or a Lucene one. That is converted into a cache when terms are first needed.
    """

    def __init__(self, index_dir: str | os.PathLike[str] | Index) -> None:
        self._lock = threading.Lock()
        self._loaded: Index | None = None
        if isinstance(index_dir, Index):
            self._loaded, self._source = index_dir, index_dir.source
        elif source := unconverted_source(Path(index_dir)):
            self._source = source
        else:
            self._loaded = load_index(Path(index_dir))
            self._source = self._loaded.source
        self._documents = StoredDocuments(self._loaded or self._source)

    @classmethod
    def from_prebuilt_index(cls, prebuilt_index_name: str, verbose: bool = False) -> Self:
        """Let Pyserini download the index, once."""
        return cls(fetch_index(prebuilt_index_name, "text", verbose))

    @staticmethod
    def list_prebuilt_indexes() -> None:
        """Print the name and description of each of Pyserini's prebuilt text indexes."""
        print_indexes("text")

    @property
    def reader(self) -> Any:
        """Lucene's own `IndexReader`. With no Lucene index it is this object, which our query generators accept."""
        return self._documents.java_searcher().reader if can_read_lucene(self._source) else self

    @property
    def object(self) -> Any:
        """Anserini's `IndexReaderUtils`, whose methods take `reader`."""
        return java_class("io.anserini.index.IndexReaderUtils")

    def stats(self) -> dict[str, int]:
        """The numbers of `documents`, `non_empty_documents`, `unique_terms` and `total_terms`.

        As in Pyserini, `unique_terms` is -1 for a Lucene index that has several segments.
        """
        if (index := self._loaded) is None:
            found = self.object.getIndexStats(self.reader)
            return {name: found.get(name) for name in found.keySet().toArray()}
        contents = index.contents
        return {
            "total_terms": contents.token_count,
            "documents": index.num_live_docs,
            "non_empty_documents": contents.doc_count,
            "unique_terms": -1 if has_several_segments(self._source) else len(index.counted_terms()),
        }

    def validate(self, prebuilt_index_name: str, verbose: bool = False) -> bool:
        """Compare `stats` with those of a prebuilt index, and raise an error if they differ. False if it is unknown."""
        catalogue, stats = import_pyserini("prebuilt_index_info"), self.stats()
        if not (known := (catalogue.IMPACT_INDEX_INFO | catalogue.TF_INDEX_INFO).get(prebuilt_index_name)):
            return False
        for name in ("documents", "unique_terms", "total_terms"):
            if stats[name] != known[name] and -1 not in (stats[name], known[name]):
                raise InputError(f"The index has {stats[name]:,} {name}, and {prebuilt_index_name} {known[name]:,}.")
        if verbose:
            print(stats)
        return True

    def analyze(self, text: str, analyzer: Any = None) -> list[str]:
        """The terms of a text."""
        return analyze(self._analyzer(_OWN if analyzer is None else analyzer), [text])[0]

    def terms(self) -> Iterator[IndexTerm]:
        """Every term, in the order of their bytes."""
        index = self._index
        order = (terms := index.counted_terms())[index.terms.take(terms).byte_order()]
        for bounds in bounded_ranges(len(order), _DOCS_PER_STEP):
            ids = order[slice(*bounds)]
            counts = index.doc_freqs[ids].tolist(), index.total_freqs[ids].tolist()
            yield from map(IndexTerm, index.terms.take(ids).tolist(), *counts)

    def get_term_counts(self, term: str, analyzer: Any = _OWN) -> tuple[int, int | None]:
        """A word's `df` and `cf`. With `analyzer=None` it is not stemmed, and may be a stop word.

        Several words are a phrase, which has no `cf` and needs the Lucene index.
        """
        analyzer = _WORDS_ONLY if analyzer is None else self._analyzer(analyzer)
        if len(terms := analyze(analyzer, [term])[0]) > 1:
            return self._phrase_count(terms), None
        if (term_id := self._index.contents.term_id(first_term(analyzer, term))) is None:
            return 0, 0
        return int(self._index.doc_freqs[term_id]), int(self._index.total_freqs[term_id])

    def get_postings_list(self, term: str, analyzer: Any = _OWN) -> list[Posting] | None:
        """A word's postings, or None if the index lacks it. With `analyzer=None` it is a term already."""
        term = self._term(term, analyzer)
        if (term_id := self._index.contents.term_id(term)) is None or not self._index.doc_freqs[term_id]:
            return None
        positions = cache(partial(self._positions_by_doc, term))
        docs, counts = self._index.postings.of_term(term_id)
        return [Posting(doc, count, positions) for doc, count in zip(docs.tolist(), counts.tolist(), strict=True)]

    def get_document_vector(self, docid: str) -> dict[str, int] | None:
        """A document's count of each term, or None if there is none. The first call builds the forward index."""
        if not len(docs := self._docs_named(docid)):
            return None
        _, terms, counts = self._rows(docs[:1])
        return dict(sorted(zip(self._index.terms.take(terms).tolist(), counts.tolist(), strict=True)))

    def get_term_positions(self, docid: str) -> dict[str, list[int]] | None:
        """A document's positions for each term, or None if there is none. They need the Lucene index."""
        lucene = self._lucene_for_positions()
        with java_errors("Positions need an index built with --storePositions and --storeDocvectors"):
            found = self.object.getTermPositions(lucene, docid)
        return None if found is None else {term: found.get(term).toArray() for term in found.keySet().toArray()}

    def doc(self, docid: str) -> Document | None:
        """A document's stored fields."""
        return self._documents.by_id(docid)

    def doc_by_field(self, field: str, q: str) -> Document | None:
        """The stored fields of the document that has this value in an indexed field."""
        return self._documents.by_field(field, q)

    def doc_raw(self, docid: str) -> str | None:
        """A document's stored field `raw`."""
        return None if (document := self.doc(docid)) is None else document.raw()

    def doc_contents(self, docid: str) -> str | None:
        """A document's stored field `contents`."""
        return None if (document := self.doc(docid)) is None else document.contents()

    def compute_bm25_term_weight(
        self, docid: str, term: str, analyzer: Any = _OWN, k1: float = 0.9, b: float = 0.4
    ) -> float:
        """A word's BM25 score in a document. With `analyzer=None` it is a term already."""
        return self._score(docid, [self._term(term, analyzer)], Bm25(k1, b))

    def compute_query_document_score(self, docid: str, query: str, similarity: Any = None) -> float:
        """A document's score for a query: by BM25, or by a `similarity` from `LuceneSimilarities`."""
        return self._score(docid, query, _similarity(similarity))

    def convert_internal_docid_to_collection_docid(self, docid: int) -> str | None:
        """The docid of the document with this Lucene number, or None if there is none."""
        number = checked("Lucene's number for a document", docid, Count)
        if (index := self._loaded) is None:
            return None if (document := self._documents.by_id(number)) is None else document.docid()
        return index.docids[number] if index.has_number(number) else None

    def convert_collection_docid_to_internal_docid(self, docid: str) -> int:
        """Lucene's number for the document with this docid, or -1 if there is none."""
        if self._loaded is None and isinstance(docid, str):
            return self.object.convertDocidToLuceneDocid(self.reader, docid)
        return int(docs[0]) if len(docs := self._docs_named(docid)) else -1

    def dump_documents_BM25(self, file_path: str | os.PathLike[str], k1: float = 0.9, b: float = 0.4) -> None:
        """Write each document as a line of JSON, with its `id` and the `vector` of its terms' BM25 scores."""
        index, bm25 = self._index, Bm25(k1, b)
        live = np.flatnonzero(index.is_live).astype(np.int32)
        steps = (live[slice(*bounds)] for bounds in bounded_ranges(len(live), _DOCS_PER_STEP))
        vectors = ((docs, *self._rows(docs, bm25)) for docs in counted("Writing", steps, len, "documents"))
        write_weights(index, vectors, Path(file_path))

    def quantize_weights(
        self, input_file_path: str | os.PathLike[str], output_file_path: str | os.PathLike[str], bits: int = 8
    ) -> None:
        """Copy a file of JSON vectors, with the weights spread over the whole numbers from 1 to 2**bits."""
        quantize_file(Path(input_file_path), Path(output_file_path), checked("bits", bits, Count))

    @property
    def _index(self) -> Index:
        with self._lock:
            if self._loaded is None:
                check_unchanged(index := load_index(Path(self._source.path or "")), self._source)
                self._loaded = index
            return self._loaded

    @cached_property
    def _engine(self) -> Engine:
        return cpu_engine(self._index)

    @cached_property
    def _model(self) -> TextModel:
        return TextModel(require_lengths(self._index))

    def _analyzer(self, analyzer: Any) -> Any:
        if analyzer is not _OWN:
            return analyzer
        return Recipe() if self._loaded is None else recorded_recipe(self._loaded.method)  # Lucene records none

    def _term(self, word: str, analyzer: Any) -> str:
        if not isinstance(word, str):
            raise InputError(f"A term is a string, not {word!r}.")
        return word if analyzer is None else first_term(self._analyzer(analyzer), word)

    def _docs_named(self, docid: str) -> np.ndarray:
        if not isinstance(docid, str):
            raise InputError(f"A docid is a string, not {docid!r}.")
        return self._index.find_docs(StringTable.of([docid]))[0]

    def _score(self, docid: str, query: Any, similarity: Similarity) -> float:
        batch = self._model.prepare([query], SearchOptions(similarity=similarity))[0].whole()
        docs = self._docs_named(docid)
        return float(_as_anserini(self._engine.score(batch, np.array([0, len(docs)]), docs)).max(initial=0))

    def _rows(self, docs: np.ndarray, bm25: Bm25 | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The `DocumentRows` of ascending documents, in `contents` only. With `bm25`, weights are its scores."""
        index, rows = self._index, self._engine.rows(docs)
        kept = np.flatnonzero(index.field_numbers(rows.terms) == 0)
        starts, terms = kept.searchsorted(rows.starts), rows.terms[kept]
        if bm25 is None:
            return starts, terms, rows.weights[kept]
        weights = bm25.term_weights(require_lengths(index).contents, np.ones(1, np.float32), index.doc_freqs[terms])
        each = QueryBatch(np.arange(len(terms) + 1), terms, weights, similarity=bm25)  # a query for each posting
        return starts, terms, _as_anserini(self._engine.score(each, each.starts, np.repeat(docs, np.diff(starts))))

    def _lucene_for_positions(self) -> Any:
        if (lucene := self.reader) is self:
            raise GpuSparseError(
                "Positions and phrases need the Lucene index that this one was converted from, and Pyserini, since "
                "our index keeps no positions. Build one with `python -m pyserini.index.lucene --storePositions`."
            )
        return lucene

    def _positions_by_doc(self, term: str) -> dict[int, list[int]]:
        lucene = self._lucene_for_positions()
        postings = self.object.getPostingsListForAnalyzedTerm(lucene, term).toArray()
        return {posting.getDocid(): posting.getPositions() for posting in postings}

    def _phrase_count(self, terms: list[str]) -> int:
        lucene = self._lucene_for_positions()
        phrase = java_class("org.apache.lucene.search.PhraseQuery")(CONTENTS, *terms)
        with java_errors("A phrase needs an index built with --storePositions"):
            return java_class("org.apache.lucene.search.IndexSearcher")(lucene).count(phrase)


IndexReader = LuceneIndexReader  # its name in earlier releases of Pyserini


def _as_anserini(scores: np.ndarray) -> np.ndarray:
    """Anserini picks the document by a clause that scores 1, and subtracts that afterwards."""
    return scores + np.float32(1) - np.float32(1)


def _similarity(given: Any) -> Similarity:
    """One of ours, from one of ours or of Lucene's."""
    if given is None or isinstance(given, Similarity):
        return given or Bm25()
    if (name := type(given).__name__.rpartition(".")[2]) == "BM25Similarity":
        return Bm25(given.getK1(), given.getB())
    if name == "LMDirichletSimilarity":
        return Qld(given.getMu())
    raise InputError(f"Give `LuceneSimilarities.bm25()` or `LuceneSimilarities.qld()`, not a {name}.")
