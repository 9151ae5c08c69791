"""What Pyserini's two searchers share: an open index, its stored documents, and the settings of feedback."""

import gc
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self

from .._engines.choice import open_engine
from .._engines.placement import Placement
from .._index.index import Index
from .._ingest.cache import load_index
from .._java.documents import Document, StoredDocuments
from .._search.feedback.expansion import Feedback
from .._search.feedback.methods import Rm3, Rocchio
from .._search.hits import Hit, hit_class
from .._search.pipeline import Retriever
from .._util.errors import GpuSparseError, InputError, closed_searcher
from .._util.matrices import is_matrix

_MADE_BY_OPENING = ("_columns", "_documents", "_gatherer", "_hit_class", "_model", "_retriever")


class _Closed:
    """Takes the place of what a closed searcher has let go of."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name) if name.startswith("__") else closed_searcher()


class Searcher:
    _hit_base: type[Hit] = Hit
    _needs_lengths = False
    _made_on_use: tuple[str, ...] = ("object",)

    def __init__(
        self, index_dir: str | os.PathLike[str] | Index, prebuilt_index_name: str | None, placement: Placement
    ) -> None:
        self.index_dir: Any = None if isinstance(index_dir, Index) else index_dir
        self.prebuilt_index_name = prebuilt_index_name
        self._placement = placement
        self._analyzer: Any = None
        self._feedback: Feedback | None = None
        self._methods_set: frozenset[type] = frozenset()  # as in Pyserini, a method that another replaced still counts
        self._open(index_dir if isinstance(index_dir, Index) else Path(index_dir))

    def unset_rm3(self) -> None:
        self._unset_feedback(Rm3)

    def unset_rocchio(self) -> None:
        self._unset_feedback(Rocchio)

    def is_using_rm3(self) -> bool:
        return Rm3 in self._methods_set

    def is_using_rocchio(self) -> bool:
        return Rocchio in self._methods_set

    def doc(self, docid: str | int) -> Document | None:
        """A document's stored fields, by its docid or by Lucene's number for it."""
        return documents_of(self).by_id(docid)

    def doc_by_field(self, field: str, q: str) -> Document | None:
        """The stored fields of the document that has this value in an indexed field."""
        return documents_of(self).by_field(field, q)

    def close(self) -> None:
        """Release the GPU memory and the index's files. Hits that are still held keep those that they need."""
        if isinstance(self._documents, _Closed):
            return
        self._retriever.close()
        self._documents.close()
        has_mapped_store = self._documents.is_mapped
        vars(self).update(dict.fromkeys(("_columns", "_documents", "_hit_class", "_model"), _Closed()))
        vars(self).pop("object", None)
        if has_mapped_store:  # the class of our hits holds it, and only the collector frees a class
            gc.collect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self.close()

    def __repr__(self) -> str:
        where = "in memory" if self.index_dir is None else repr(os.fspath(self.index_dir))
        return f"<{type(self).__name__}: {where}, {self.num_docs:,} documents, {self._retriever}>"

    def __copy__(self) -> Self:
        """A searcher with settings of its own, on the same engine."""
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self))  # in one step, since another thread may add a cached property
        vars(twin).pop("object", None)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """The settings, with the index only if it has no folder. Unpickling opens it again."""
        if any(map(_is_lucene_analyzer, [self._analyzer, self._feedback and self._feedback.analyzer])):
            raise GpuSparseError("A Lucene analyzer cannot be pickled. Call `set_analyzer` after unpickling.")
        made = _MADE_BY_OPENING + self._made_on_use
        return {name: value for name, value in vars(self).items() if name not in made}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open(self._origin)

    def _check_index(self, index: Index) -> None:
        """Raise an error if this searcher does not suit the index in a folder."""

    def _open(self, origin: Path | Index) -> None:
        if isinstance(origin, Index):
            index, engine = open_engine(lambda: origin, self._placement)
        else:
            load = partial(load_index, origin, needs_lengths=self._needs_lengths)
            self._check_index(load(verify=False))  # so that a wrong folder fails before a GPU takes its time to start
            index, engine = open_engine(load, self._placement)
        self._origin: Path | Index = origin if isinstance(origin, Index) else origin.absolute()
        self.num_docs = index.num_docs
        self._documents = StoredDocuments(index)
        self._hit_class = hit_class(self._hit_base, self._documents)
        self._retriever = Retriever(index, engine)

    def _set_feedback(self, method: Rm3 | Rocchio, debug: bool) -> None:
        self._feedback = Feedback(method, debug, self._analyzer)
        self._methods_set |= {type(method)}

    def _unset_feedback(self, method: type) -> None:
        self._feedback = None
        self._methods_set -= {method}


def engine_name(searcher: Searcher) -> str:
    """Where a searcher's engine runs, such as cpu or cuda:0."""
    return str(searcher._retriever.engine)  # noqa: SLF001


def index_of(searcher: Searcher) -> Index:
    return searcher._retriever.index  # noqa: SLF001


def documents_of(searcher: Searcher) -> StoredDocuments:
    index_of(searcher)  # which raises an error if a copy of the searcher has closed it
    return searcher._documents  # noqa: SLF001


def check_analyzer(analyzer: Any) -> None:
    if not _is_lucene_analyzer(analyzer):
        raise InputError(f"Give a Lucene analyzer, such as Pyserini's `get_lucene_analyzer()`, not {analyzer!r}.")


def check_is_many(queries: Any) -> None:
    if isinstance(queries, str | bytes | Mapping) and not is_matrix(queries):  # SciPy's DOK matrix is a dict
        raise InputError("Give a list of queries, or call `search` for one.")


def _is_lucene_analyzer(analyzer: Any) -> bool:
    return hasattr(analyzer, "tokenStream")
