"""Opening an index for searching. This is the one place that decides between impact search and text search."""

import logging
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from .._engines.choice import open_engine
from .._engines.placement import Placement
from .._index.index import Index
from .._index.manifest import Source
from .._ingest.cache import check_unchanged, load_index, verified
from .._java.documents import StoredDocuments
from .._util.errors import closed_searcher
from .impact_model import ImpactModel
from .pipeline import Pipeline
from .scheduler import BatchSizes
from .text_model import TextModel

_log = logging.getLogger(__name__)

Kind = Literal["impact", "text"]


@dataclass(frozen=True)
class MappedIndex:
    """An index whose terms and statistics can be read, so that a mistake shows before a GPU takes its time to start."""

    index: Index
    kind: Kind
    folder: Path | None  # as the user named it, which may be a Lucene index. None for an index in memory

    def open(self, placement: Placement, sizes: BatchSizes = BatchSizes()) -> Pipeline:
        """Verify the rest of the index while the engine starts."""

        def whole_index() -> Index:
            return verified(self.index, self.folder, self.kind == "text") if self.folder else self.index

        engine = open_engine(self.index, whole_index, placement)
        return Pipeline((TextModel if self.kind == "text" else ImpactModel)(engine.index), engine, sizes)


def map_index(origin: Path | Index, kind: Kind | None = None) -> MappedIndex:
    """Map the index in a folder, or take one in memory. With no `kind`, an index of text gets text search."""
    folder = origin if isinstance(origin, Path) else None
    index = load_index(origin, verify=False, needs_lengths=kind == "text") if isinstance(origin, Path) else origin
    if kind == "impact" and index.holds_text:
        _log.warning(
            "%s was not built with --impact. Its counts of words will serve as weights, as they do in Pyserini's "
            "impact search. For BM25, leave out --impact or use LuceneSearcher.",
            origin,
        )
    if kind == "text" and not index.holds_text and index.contents.token_count > index.contents.doc_count:
        _log.warning(
            "%s looks like an impact index, and BM25 will take its weights for counts of words. "
            "For impact search, add --impact or use LuceneImpactSearcher.",
            origin,
        )
    return MappedIndex(index, kind or ("text" if index.holds_text else "impact"), folder)


class DeferredPipeline:
    """Stands for the Pipeline of a Lucene index that is not converted yet. The first use converts it and opens that."""

    def __init__(self, source: Source, kind: Kind, placement: Placement) -> None:
        self._source, self._kind, self._placement = source, kind, placement
        self._lock = threading.Lock()
        self._opened: Pipeline | None = None
        self._lucenes_documents = StoredDocuments(source)
        self.is_closed = False
        self.num_docs: int | None = None  # until it is opened

    @property
    def documents(self) -> StoredDocuments:
        """Many programs only fetch documents, which Lucene serves at once."""
        if self.is_closed:
            raise closed_searcher()
        return self._lucenes_documents

    def __getattr__(self, name: str) -> Any:
        with self._lock:
            if self.is_closed:
                raise closed_searcher()
            if self._opened is None:
                mapped = map_index(Path(self._source.path or ""), self._kind)
                check_unchanged(mapped.index, self._source)
                self._opened, self.num_docs = mapped.open(self._placement), mapped.index.num_docs
        return getattr(self._opened, name)

    def close(self) -> None:
        with self._lock:
            self.is_closed = True
        self._lucenes_documents.close()
        if self._opened is not None:
            self._opened.close()

    def __str__(self) -> str:
        return str(self._opened or ("closed" if self.is_closed else "not converted yet"))
