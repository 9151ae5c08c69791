"""Adding documents to an index, and deleting them from it."""

import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from .._anserini.lucene_folder import is_lucene_index
from .._core.index import Index, open_index
from .._core.index_writer import check_replaceable, writing_index
from .._core.manifest import Source, is_index
from .._core.strings import StringTable
from .._util.atomic import locking, read_folder, scratch_folder
from .._util.errors import InputError
from .._util.naming import public
from .additions import Additions, index_additions, merged_method, no_additions
from .checkpoints import remove_checkpoints
from .deletions import Deletions, read_deletions
from .merging import merge
from .options import Options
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
) -> None:
    """Delete some documents of an index and add others, in one step. A searcher that is open keeps its old view.

    Args:
        index_dir: A converted index.
        add: Texts or vectors, in any form that `convert_index` takes. Each replaces any document with its docid.
        delete: Docids, or the `Path` of a file with one on each line. They are deleted before anything is added.

    The other keywords are those of `convert_index`. By default they are what the index was made with.
    """
    folder = Path(index_dir)
    if add is None and delete is None:
        raise InputError("Give documents to add, docids to delete, or both.")
    _check_updatable(folder)
    before = open_index(folder, verify=False)
    deletions = read_deletions(() if delete is None else delete)
    options = Options(scale, vocabulary, docids, encoder, device=device)
    with scratch_folder(folder) as scratch:
        # Encoding may take hours, so other updates need not wait for it.
        additions = no_additions() if add is None else index_additions(add, options, language, before, folder, scratch)
        with locking(folder):
            _apply(open_index(folder), before, additions, deletions, folder)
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
    check_replaceable(folder)


def _apply(old: Index, before: Index, additions: Additions, deletions: Deletions, folder: Path) -> None:
    new = additions.index
    method, used = merged_method(old.method, new.method), merged_method(before.method, new.method)
    fits = _Kind.of(old) == _Kind.of(before) and merged_method(old.method, used) == merged_method(used, old.method)
    if len(additions.docids) and not fits:
        raise InputError(f"{folder} was made anew in another way meanwhile. Nothing was changed, so update it again.")
    is_kept = old.is_live.copy()
    is_kept[deletions.find(old)] = False
    deleted = old.num_live_docs - int(is_kept.sum())
    is_kept[old.find_docs(additions.docids)[0]] = False
    replaced, added = old.num_live_docs - deleted - int(is_kept.sum()), int(additions.is_kept.sum())
    if deleted or replaced or added:
        with writing_index(folder, Source("update", old.source.path)) as writer:
            writer.method = method
            if (columns := _columns(old, new)) is not None:
                writer.set_columns(columns)
            merge(old, is_kept, new, additions.is_kept, writer)
        if old.source.kind == "lucene" and old.store is None:
            _log.warning(f"{folder} now differs from {old.source.path}, so `doc` no longer reads documents from there.")
    _log.info(f"Documents deleted: {deleted:,}. Added: {added:,}. Replaced by those: {replaced:,}.")


class _Kind(NamedTuple):
    """What added documents were made to fit, beside an index's `method`."""

    holds_text: bool
    has_other_fields: bool
    has_store: bool

    @classmethod
    def of(cls, index: Index) -> "_Kind":
        return cls(index.holds_text, len(index.fields) > 1, index.store is not None)


def _columns(old: Index, new: Index) -> StringTable | None:
    return new.columns if old.columns is None else old.columns
