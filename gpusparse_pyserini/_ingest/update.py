"""Adding documents to an index, and deleting them from it."""

import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._formats.corpus.roles import Reading
from .._index.folder import is_index, read_folder
from .._index.index import Index, open_index
from .._index.manifest import Source
from .._index.sizes import StepSizes
from .._index.strings import StringTable
from .._index.writer import rewriting_index
from .._java.documents import can_read_lucene, source_folder
from .._java.exporter import NoStoredText, copy_lucene
from .._java.lucene_folder import is_lucene_index
from .._util import public
from .._util.atomic import locking, scratch_folder
from .._util.errors import InputError
from .additions import Additions, Request, index_additions, merged_method, no_additions
from .deletions import Deletions, read_deletions
from .indexer.encoding import remove_checkpoints
from .indexer.merging import merge
from .options import Options, analysis_of
from .recognition import not_an_index

_log = logging.getLogger(__name__)


@public
def update_index(
    index_dir: str | os.PathLike[str],
    *,
    add: Any = None,
    delete: Iterable[str] | os.PathLike[str] | None = None,
    scale: float | None = None,
    vocabulary: Iterable[str] | Mapping[str, int] | None = None,
    docids: Iterable[str] | None = None,
    encoder: Any = None,
    language: str | None = None,
    device: str | None = None,
    pretokenized: bool = False,
    id_field: str | int | None = None,
    text_fields: Iterable[str | int] | str | int | None = None,
    quoting: str | None = None,
    allow_other_model: bool = False,
    stemmer: str | None = None,
    keep_stopwords: bool = False,
    stopwords: str | os.PathLike[str] | Iterable[str] | None = None,
) -> None:
    """Delete some documents of an index and add others, in one step. A searcher that is open keeps its old view.

    Args:
        index_dir: A converted index.
        add: Texts or vectors, in any form that `convert_index` takes. Each needs an id, and replaces any document
            with that id. One with a `vector` counts as a vector, unless `encoder` is given.
        delete: Docids, or the `Path` of a file of them. They are deleted before anything is added.
        allow_other_model: Encode with a model whose parameters are not those that encoded the index's documents.

    The other keywords are those of `convert_index`. By default they are what the index was made with.
    """
    folder = Path(index_dir)
    if add is None and delete is None:
        raise InputError("Give documents to add, docids to delete, or both.")
    analysis = analysis_of(language, pretokenized, stemmer, keep_stopwords, stopwords)
    _check_updatable(folder)
    reading = Reading.of(id_field, text_fields, quoting)
    deletions = read_deletions(() if delete is None else delete, reading if add is None else Reading())
    options = Options(scale, vocabulary, docids, encoder, device=device, reading=reading)
    update(folder, add, deletions, Request(options, analysis, allow_other_model))


def update(folder: Path, add: Any, deletions: Deletions, request: Request) -> None:
    with locking(folder):
        store_lucenes_documents(open_index(folder, verify=False))
        before = open_index(folder, verify=False)
    with scratch_folder(folder) as scratch:
        # Encoding may take hours, so it runs without the lock.
        additions = no_additions() if add is None else index_additions(add, request, before, folder, scratch)
        with locking(folder):
            _apply(open_index(folder), before, additions, deletions, folder, request.options.sizes)
    if additions.index.method.model:
        remove_checkpoints(folder)


def _check_updatable(folder: Path) -> None:
    def check() -> None:
        if is_lucene_index(folder):
            raise InputError(
                f"{folder} is a Lucene index, which is never written to. "
                "Convert it with `python -m gpusparse_pyserini.convert`, and update the result."
            )
        if not is_index(folder):
            raise not_an_index(folder)

    read_folder(folder, check)


def store_lucenes_documents(index: Index) -> None:
    """Copy Lucene's stored documents into the index. `doc` reads them from Lucene only until the first update."""
    if index.store is not None or not can_read_lucene(index.source):
        return
    lucene = source_folder(index.source)
    try:
        with rewriting_index(index, index.source, [lucene]) as writer:
            copy_lucene(lucene, writer, store=True)
    except NoStoredText:
        pass
    except InputError as error:
        raise InputError(f"{index} was not updated, since it would lose its stored documents. {error}") from error


def updated_source(old: Index) -> Source:
    return Source("update", old.source.path, origin=old.source.origin or old.source.kind)


def _apply(
    old: Index, before: Index, additions: Additions, deletions: Deletions, folder: Path, sizes: StepSizes
) -> None:
    """Rewrite `old`, the index as it is now. `before` is the index as it was when the additions were indexed."""
    new = additions.index
    method, used = merged_method(old.method, new.method), merged_method(before.method, new.method)
    fits = _Kind.of(old) == _Kind.of(before) and merged_method(old.method, used) == merged_method(used, old.method)
    if new.num_docs and not fits:
        raise InputError(f"{folder} was made anew in another way meanwhile. Nothing was changed, so update it again.")
    is_kept = old.is_live.copy()

    def remove(docs: np.ndarray) -> int:
        count = int(is_kept.sum())
        is_kept[docs] = False
        return count - int(is_kept.sum())

    deleted, emptied = remove(deletions.find(old)), remove(old.find_docs(additions.emptied)[0])
    replaced = remove(old.find_docs(new.docids.take(np.flatnonzero(additions.is_kept)))[0])
    if (added := int(additions.is_kept.sum())) or deleted or emptied:
        with rewriting_index(old, updated_source(old), sizes=sizes) as writer:
            writer.method = method
            if (columns := _columns(old, new)) is not None:
                writer.set_columns(columns)
            merge(old, is_kept, new, additions.is_kept, writer)
    if emptied:
        _log.warning(f"Documents that are deleted because what was added under their ids is empty: {emptied:,}.")
    _log.info(f"Documents deleted: {deleted + emptied:,}. Added: {added:,}. Replaced by those: {replaced:,}.")


class _Kind(NamedTuple):
    """The properties of an index, other than its `method`, that decide how added documents are indexed."""

    holds_text: bool
    has_other_fields: bool
    has_store: bool

    @classmethod
    def of(cls, index: Index) -> "_Kind":
        return cls(index.holds_text, len(index.fields) > 1, index.store is not None)


def _columns(old: Index, new: Index) -> StringTable | None:
    return new.columns if old.columns is None else old.columns
