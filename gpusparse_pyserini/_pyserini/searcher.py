"""What Pyserini's two searchers share: a pipeline, the stored documents, and the settings of feedback."""

import os
from collections.abc import Mapping
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self, cast

from .._analysis.queries import is_analyzer, is_java_analyzer
from .._engines.placement import Placement
from .._index.index import Index
from .._ingest.cache import unconverted_source
from .._java.documents import Document, StoredDocuments
from .._java.lucene_folder import holds_source
from .._search.feedback.methods import Rm3, Rocchio
from .._search.hits import Hit, checked_qids
from .._search.opening import DeferredPipeline, Kind, map_index
from .._search.options import Feedback, SearchOptions
from .._search.pipeline import Pipeline
from .._search.refresh import refresh
from .._search.run import FilterOption, Run, retrieve
from .._util.errors import GpuSparseError, InputError
from .._util.threads import ProcessLock

FeedbackOption = bool | Mapping[str, Any] | None

_MADE_BY_OPENING = ("_pipeline", "_changing", "num_docs")


class Searcher:
    _kind: ClassVar[Kind]
    _hit_type: ClassVar[type[Hit]] = Hit
    _made_on_use: ClassVar[tuple[str, ...]] = ("object",)  # cached properties, which a pickle leaves out

    def __init__(
        self,
        index_dir: str | os.PathLike[str] | Index,
        prebuilt_index_name: str | None,
        placement: Placement,
        options: SearchOptions,
    ) -> None:
        self.index_dir: Any = None if isinstance(index_dir, Index) else index_dir
        self.prebuilt_index_name = prebuilt_index_name
        self._placement, self._options = placement, options
        self._methods_set: frozenset[type] = frozenset()  # as in Pyserini, a method that another replaced still counts
        self._open(index_dir if isinstance(index_dir, Index) else Path(index_dir))

    @cached_property
    def num_docs(self) -> int:
        """The number of documents. As in Lucene, deleted ones count until they are merged away."""
        return cast(DeferredPipeline, self._pipeline).num_docs or self._documents.java_searcher().get_total_num_docs()

    def unset_rm3(self) -> None:
        """Turn feedback off."""
        self._unset_feedback(Rm3)

    def unset_rocchio(self) -> None:
        """Turn feedback off."""
        self._unset_feedback(Rocchio)

    def is_using_rm3(self) -> bool:
        """Whether `set_rm3` was called, and `unset_rm3` not since."""
        return Rm3 in self._methods_set

    def is_using_rocchio(self) -> bool:
        """Whether `set_rocchio` was called, and `unset_rocchio` not since."""
        return Rocchio in self._methods_set

    def doc(self, docid: str | int) -> Document | None:
        """A document's stored fields, by its docid or by Lucene's number for it."""
        return self._documents.by_id(docid)

    def doc_by_field(self, field: str, q: str | float) -> Document | None:
        """The first document with this value: in a field that Lucene indexed, or with `--store` in any field."""
        return self._documents.by_field(field, q)

    def refresh(self) -> bool:
        """Take up the index's newest commit, and return whether there was one. Only what is new is loaded.

        Other threads may search meanwhile, and each of their calls sees one commit. Earlier hits keep their documents.
        """
        with self._changing:
            if isinstance(self._origin, Index):
                return False
            if self._awaits_conversion:
                return self._reopen_lucene(self._origin)
            return refresh(lambda: self._pipeline, self._use, self._origin, self._placement, self._check_index)

    def close(self) -> None:
        """Release the GPU memory and the index's files. Hits that are still held keep the files that they need."""
        with self._changing:
            self._forget("object")
            self._pipeline.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self.close()

    def __repr__(self) -> str:
        where = "in memory" if self.index_dir is None else repr(os.fspath(self.index_dir))
        count = "" if self._awaits_conversion else f"{self.num_docs:,} documents, "
        return f"<{type(self).__name__}: {where}, {count}{self._pipeline}>"

    def __copy__(self) -> Self:
        """A searcher with settings of its own, on the same engine."""
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self))  # in one step, since another thread may add a cached property
        vars(twin).pop("object", None)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """The settings, with the index only if it has no folder. Unpickling opens the index again."""
        analyzers = self._options.analyzer, self._options.feedback and self._options.feedback.analyzer
        if any(map(is_java_analyzer, analyzers)):
            raise GpuSparseError("A Lucene analyzer cannot be pickled. Call `set_analyzer` after unpickling.")
        made = _MADE_BY_OPENING + self._made_on_use
        return {name: value for name, value in vars(self).items() if name not in made}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open(self._origin)

    @property
    def _awaits_conversion(self) -> bool:
        return isinstance(self._pipeline, DeferredPipeline) and self._pipeline.num_docs is None

    @property
    def _documents(self) -> StoredDocuments:
        return self._pipeline.documents

    def _call_options(self, **changes: Any) -> SearchOptions:
        """The settings of this moment, with one call's own arguments."""
        return self._options.replace(**changes)

    def _check_index(self, index: Index) -> None:
        """Raise an error if this searcher does not suit the index."""

    def _open(self, origin: Path | Index) -> None:
        if isinstance(origin, Path) and (lucene := unconverted_source(origin, self._kind == "text")):
            self._pipeline = cast(Pipeline, DeferredPipeline(lucene, self._kind, self._placement))
        else:
            mapped = map_index(origin, self._kind)
            self._check_index(mapped.index)
            self._use(mapped.open(self._placement))
        self._origin: Path | Index = origin if isinstance(origin, Index) else origin.absolute()
        self._changing = vars(self).get("_changing") or ProcessLock()

    def _reopen_lucene(self, folder: Path) -> bool:
        if holds_source(folder, self._documents.source):
            return False
        self._forget("num_docs", *self._made_on_use)
        self._open(folder)
        return True

    def _use(self, pipeline: Pipeline) -> None:
        """A call reads `_pipeline` once, so that all of it sees one commit."""
        self._pipeline, self.num_docs = pipeline, pipeline.index.num_docs
        self._forget(*self._made_on_use)

    def _forget(self, *cached_properties: str) -> None:
        for name in cached_properties:
            vars(self).pop(name, None)

    def _batch_search(self, queries: Any, qids: Any, options: SearchOptions) -> dict[Any, list[Hit]]:
        encoded = (pipeline := self._pipeline).encode(queries, options)
        qids = checked_qids(len(encoded), qids)
        return dict(zip(qids, pipeline.search(encoded, options.replace(encoder=None), self._hit_type), strict=True))

    def _retrieve(self, topics: Mapping[str, Any], filter: FilterOption, options: SearchOptions) -> Run:
        return retrieve(self._pipeline, topics, filter, options)

    def _set_feedback(self, method: Rm3 | Rocchio) -> None:
        self._methods_set |= {type(method)}
        self._options = self._options.replace(feedback=Feedback(method, self._options.analyzer, self.is_using_rm3()))

    def _unset_feedback(self, method: type) -> None:
        self._methods_set -= {method}
        self._options = self._options.replace(feedback=None)

    def _feedback_for(self, rm3: FeedbackOption, rocchio: FeedbackOption) -> Feedback | None:
        """From the keywords of `retrieve`. None keeps the searcher's setting, and False turns a method off."""
        methods = [method for method in (_method(Rm3, rm3), _method(Rocchio, rocchio)) if method]
        if len(methods) > 1:
            raise InputError("Give either `rm3` or `rocchio`, not both.")
        if methods:
            return Feedback(methods[0], self._options.analyzer, isinstance(methods[0], Rm3))
        is_off = (rm3 is False and self.is_using_rm3()) or (rocchio is False and self.is_using_rocchio())
        return None if is_off else self._options.feedback


def pipeline_and_options(searcher: Searcher, **changes: Any) -> tuple[Pipeline, SearchOptions]:
    """What an adapter needs to search as a user's searcher would now."""
    return searcher._pipeline, searcher._call_options(**changes)


def check_analyzer(analyzer: Any) -> None:
    if not is_analyzer(analyzer):
        raise InputError(f"Give a Lucene analyzer, such as `get_lucene_analyzer()`, not {analyzer!r}.")


def refuse_python_feedback(use_python: bool) -> None:
    if use_python:
        raise InputError(
            "`use_python` is not supported: its results are not Anserini's. Leave it out, or use Pyserini."
        )


def _method(kind: type[Rm3 | Rocchio], option: FeedbackOption) -> Rm3 | Rocchio | None:
    name, known = kind.__name__.lower(), [setting.name for setting in fields(kind)]
    if not isinstance(option, bool | Mapping | None):
        raise InputError(f"`{name}` must be True, False or a dict of the arguments of set_{name}, not {option!r}.")
    if not isinstance(option, Mapping):
        return kind() if option else None
    settings = dict(option)
    refuse_python_feedback(settings.pop("use_python", False))
    if unknown := [setting for setting in settings if setting not in known]:
        raise InputError(f"`{name}` has no setting {unknown[0]!r}. Choose from {', '.join(known)}.")
    return kind(**settings)
