"""Adding documents to an index, and deleting them from it."""

import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .._formats.corpus.roles import Reading
from .._index.commits import rewriting_index
from .._index.folder import is_index, read_folder, tidy
from .._index.index import Index
from .._index.manifest import VERSION, Source, read_commit
from .._index.opening import read_index
from .._index.sizes import StepSizes
from .._java.documents import can_read_lucene, load_metadata, source_folder
from .._java.exporter import NoStoredText, copy_lucene
from .._java.lucene_folder import is_lucene_index
from .._query.matching import Where
from .._query.where import parse
from .._util import public
from .._util.arrays import distinct
from .._util.atomic import locking, scratch_folder, write_errors
from .._util.errors import InputError
from .additions import Additions, Request, index_additions, merged_method, no_additions
from .deletions import Deletions, read_deletions
from .indexer.encoding import remove_checkpoints
from .options import Options, analysis_of
from .recognition import not_an_index
from .segments import Changes, commit_changes, upgrade

_log = logging.getLogger(__name__)


@public
def update_index(
    index_dir: str | os.PathLike[str],
    *,
    add: Any = None,
    delete: Iterable[str] | os.PathLike[str] | None = None,
    delete_where: Mapping[str, Any] | None = None,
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
    merge: bool = False,
) -> str:
    """Delete some documents of an index and add others, in one step. An open searcher sees that after `refresh`.

    Returns the name of the index's commit, as a server's `/health` gives it.

    Args:
        index_dir: A converted index.
        add: Texts or vectors, in any form that `convert_index` takes. Each needs an id, and replaces any document
            with that id. One with a `vector` counts as a vector, unless `encoder` is given.
        delete: Docids, or the `Path` of a file of them. They are deleted before anything is added.
        delete_where: A filter on fields, as in `DocFilter`. The documents that it allows are deleted too.
        allow_other_model: Encode with a model whose parameters are not those that encoded the index's documents.
        merge: Rewrite the index as one segment, which takes every deleted document off the disk.

    The other keywords are those of `convert_index`. By default they are what the index was made with.
    """
    folder = Path(index_dir)
    if add is None and delete is None and delete_where is None and not merge:
        raise InputError("Give documents to add, docids to delete, or both. Or add --merge, or in Python merge=True.")
    analysis = analysis_of(language, pretokenized, stemmer, keep_stopwords, stopwords)
    _check_updatable(folder)
    reading = Reading.of(id_field, text_fields, quoting)
    deletions = read_deletions(() if delete is None else delete, reading if add is None else Reading())
    if delete_where is not None:
        deletions = deletions._replace(where=Where(parse(delete_where)))
    options = Options(scale, vocabulary, docids, encoder, device=device, reading=reading)
    return update(folder, add, deletions, Request(options, analysis, allow_other_model), merge)


def update(folder: Path, add: Any, deletions: Deletions, request: Request, merges_all: bool = False) -> str:
    with locking(folder):
        before = ready_for_changes(folder)
    if deletions.where:
        deletions.where.check(load_metadata(before))
    with scratch_folder(folder) as scratch:
        # Encoding may take hours, so it runs without the lock.
        additions = no_additions() if add is None else index_additions(add, request, before, folder, scratch)
        with locking(folder):
            _apply(read_index(folder, before), before, additions, deletions, merges_all, request.options.sizes)
            commit = read_commit(folder).name
    if additions.index.method.model:
        remove_checkpoints(folder)
    return commit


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


def ready_for_changes(folder: Path) -> Index:
    """The index in a locked folder, with Lucene's stored documents, which `doc` reads there only until it changes."""
    index = read_index(folder)
    with write_errors(folder):
        tidy(folder)
    if index.traits.has_store or not can_read_lucene(index.source):
        return index
    lucene = source_folder(index.source)
    try:
        with rewriting_index(index, index.source, [lucene]) as writer:
            copy_lucene(lucene, writer, store=True)
    except NoStoredText:
        return index
    except InputError as error:
        raise InputError(f"{index} was not updated, since it would lose its stored documents. {error}") from error
    return read_index(folder)


def updated_source(old: Index) -> Source:
    return Source("update", old.source.path, origin=old.source.origin or old.source.kind)


def _apply(
    old: Index, before: Index, additions: Additions, deletions: Deletions, merges_all: bool, sizes: StepSizes
) -> None:
    """Change `old`, the index as it is now. `before` is the index as it was when the additions were indexed."""
    new = additions.index
    method, used = merged_method(old.method, new.method), merged_method(before.method, new.method)
    fits = old.traits == before.traits and merged_method(old.method, used) == merged_method(used, old.method)
    if new.num_docs and not fits:
        raise InputError(f"{old} was made anew in another way meanwhile. Nothing was changed, so update it again.")
    deleted = distinct(deletions.find(old))
    emptied = np.setdiff1d(old.find_docs(additions.emptied)[0], deleted)
    replaced = np.setdiff1d(old.find_docs(new.docids.take(np.flatnonzero(new.is_live)))[0], deleted)
    gone = np.concatenate([deleted, emptied, replaced])
    if new.num_live_docs or len(gone) or (merges_all and (len(old.segments) > 1 or len(old.deleted))):
        commit_changes(old, Changes(updated_source(old), method, gone, new, merges_all), sizes)
    elif merges_all and old.manifest.version < VERSION:
        upgrade(old)
    if len(emptied):
        _log.warning(f"Documents that are deleted because what was added under their ids is empty: {len(emptied):,}.")
    _log.info(
        f"Documents deleted: {len(deleted) + len(emptied):,}. Added: {new.num_live_docs:,}. "
        f"Replaced by those: {len(replaced):,}."
    )
