"""What the adapters for other frameworks share."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from .._index.index import Index
from .._index.opening import open_index
from .._index.records import TEXT_FIELDS, WITHOUT_COLUMNS, StoredFields, record_of
from .._ingest.convert import convert_index
from .._search.filters import Filters
from .._search.hits import Hit
from .._search.opening import map_index
from .._util.errors import InputError
from .impact import GpuImpactSearcher
from .lucene import GpuLuceneSearcher
from .searcher import Searcher, pipeline_and_options

_NOT_METADATA = ("metadata", *WITHOUT_COLUMNS)


class Passage(NamedTuple):
    docid: str
    score: float
    text: str
    metadata: dict[str, Any]


def open_searcher(given: Any, encoder: Any = None, device: str | None = None) -> Searcher:
    """A searcher as it is, or one of the kind that suits an index, with this encoder and device."""
    if isinstance(given, Searcher):
        return given
    if not isinstance(given, str | os.PathLike | Index):
        raise InputError(f"Give a searcher or an index's path, not {type(given).__name__}.")
    origin: Any = given if isinstance(given, Index) else Path(given)
    if encoder is None and map_index(origin).kind == "text":
        return GpuLuceneSearcher(origin, device=device)
    return GpuImpactSearcher(origin, encoder, device=device)


def index_documents(
    documents: Iterable[Any], path: str | os.PathLike[str] | None, encoder: Any, device: str | None, store: bool = True
) -> Searcher:
    """A searcher for a new index, with BM25 unless there is an encoder. With no path, its files have no name."""
    with tempfile.TemporaryDirectory(prefix="gpusparse-") as scratch:
        folder = Path(scratch, "index") if path is None else Path(path)
        convert_index(documents, folder, encoder=encoder, bm25=encoder is None, store=store, device=device)
        return open_searcher(open_index(folder) if path is None else folder, encoder, device)


def find_passages(searcher: Searcher, queries: Sequence[Any], k: int, filters: Filters) -> list[list[Passage]]:
    """Each query's hits with their stored documents, from one batch and one commit."""
    pipeline, options = pipeline_and_options(searcher, k=k, filter=filters)
    if not pipeline.documents.has_texts():
        raise InputError(
            "The index stores no documents, so a retriever has no text to return. Convert it with --store."
        )
    lists: list[list[Hit]] = pipeline.search(queries, options, Hit)
    stored = iter(pipeline.documents.texts([hit.lucene_docid for hits in lists for hit in hits]))
    return [list(map(_passage, hits, islice(stored, len(hits)))) for hits in lists]


def _passage(hit: Hit, stored: StoredFields) -> Passage:
    fields = stored | (record := record_of(stored) or {})
    text = stored.get("contents") or next(filter(None, map(fields.get, TEXT_FIELDS)), "")
    inner = record["metadata"] if isinstance(record.get("metadata"), dict) else {}
    outer = {key: value for key, value in (record | stored).items() if key not in _NOT_METADATA and value is not None}
    return Passage(hit.docid, hit.score, str(text), inner | outer)
