"""Indexing the documents that an update adds, in the way that the index's own were."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .._core.index import Index
from .._core.index_writer import IndexWriter
from .._core.manifest import Method, Model, Source
from .._core.matrices import is_matrix
from .._core.strings import StringTable
from .._formats.vectors import WORD_COUNT_KEY
from .._util.errors import InputError
from .convert import is_an_index_or_ciff
from .indexing import index_collection
from .options import Options
from .sources import Collection, Files, open_collection

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Additions:
    index: Index
    is_kept: np.ndarray  # bool [documents]: the last one with each docid
    docids: StringTable  # of all that were given, with a term or not


def no_additions() -> Additions:
    return Additions(IndexWriter(None).finish(Source("update")), np.zeros(0, bool), StringTable.of([]))


def index_additions(
    given: Any, options: Options, language: str | None, old: Index, output: Path, scratch: Path
) -> Additions:
    """`options` and `language` are the user's, which `old` completes. The index is written in the folder `scratch`."""
    if len(old.fields) > 1:
        raise InputError(
            f"{old} has the fields {', '.join(old.fields)}, and documents can be added only to an index with one. "
            "Add them to the Lucene index, and convert that again."
        )
    collection, writer = _opened(given, options, old), IndexWriter(scratch)
    check_model = partial(_check_model, old, options.encoder is not None)
    options = (_for_bm25 if old.holds_text else _for_impact)(options, language, old, collection)
    options = replace(options, store=old.store is not None)
    inverter = index_collection(collection, options, writer, output, check_model)
    if len({writer.method.language, old.method.language} - {None}) > 1:
        raise InputError(f"{old} is in the language {old.method.language}, and {collection} is not. Add its texts.")
    writer.method = Method(language=language, model=writer.method.model)  # and not a language that was only assumed
    index = writer.finish(Source("update"))
    if index.num_docs and old.holds_text != bool(len(index.lengths)):
        wanted, other = ("texts", "weights") if old.holds_text else ("weights", "the counts of a text index")
        raise InputError(f"{old} is an index of {wanted}. Add {wanted} to it, and not {other}.")
    left_out = StringTable.of(inverter.left_out)
    is_kept = _last_of_each(index, left_out, np.array(list(inverter.left_out.values()), np.int64))
    return Additions(index, is_kept, StringTable.joined([index.docids, left_out]))


def merged_method(old: Method, new: Method) -> Method:
    return Method(old.scale, old.language or new.language, old.model or new.model)


def _opened(given: Any, options: Options, old: Index) -> Collection:
    if is_matrix(given) and options.vocabulary is None and old.columns is not None:
        options = replace(options, vocabulary=old.columns.tolist())
    collection = open_collection(given, options, may_be_texts=True)
    if isinstance(collection, Files) and is_an_index_or_ciff(collection.path):
        raise InputError(f"{collection} is an index. Add its documents as JSON vectors, which `export` writes.")
    return collection


def _for_bm25(options: Options, language: str | None, old: Index, collection: Collection) -> Options:
    if options.encoder is not None:
        raise InputError(f"{old} is an index for BM25, and has no model. Leave out --encoder.")
    if language is not None and old.method.language not in (None, language):
        raise InputError(f"{old} is in the language {old.method.language}. Leave out --language.")
    if not collection.holds_texts(WORD_COUNT_KEY):
        return options
    if not (language := language or old.method.language):
        _log.warning(f"{old} does not record its analyzer, so English's is used. For another, add --language.")
    return replace(options, bm25=True, language=language)


def _for_impact(options: Options, language: str | None, old: Index, collection: Collection) -> Options:
    if language is not None:
        raise InputError(f"{old} is an index for impact search, and has no language. Leave out --language.")
    if options.encoder is None and not collection.holds_texts("vector"):
        return replace(options, scale=options.scale or old.method.scale)
    model = old.method.model
    encoder = model and model.name if options.encoder is None else options.encoder
    if encoder is None:
        raise InputError(
            f"{collection} has no `vector`, and {old} names no model for texts. "
            "Add vectors, or give the model that encoded its documents with --encoder."
        )
    if model is None:
        _log.warning(f"New weights are stored as round(weight / 5 * 256). Check that {old} has the same scale.")
        return options
    return replace(options, encoder=encoder, max_length=model.max_length, fp16=model.fp16)


def _check_model(old: Index, is_named: bool, model: Model) -> None:
    if old.method.model and old.method.model.fingerprint != model.fingerprint:
        problem = f"{model.name or 'This model'} does not have the parameters that encoded the documents of {old}"
        if not is_named:
            raise InputError(f"{problem}. Convert the collection again, or name the right model with --encoder.")
        _log.warning(f"{problem}, so old and new scores may not compare.")


def _last_of_each(index: Index, left_out: StringTable, positions: np.ndarray) -> np.ndarray:
    """A later document replaces one with the same docid. So does one with no term, which came after `positions`."""
    is_kept = np.ones(index.num_docs, bool)
    repeats = index.docids.repeats(index.tie_order)
    is_kept[index.tie_order[index.tie_ranks[repeats] - 1]] = False
    docs, owners = index.find_docs(left_out)
    is_kept[docs[docs < positions[owners]]] = False
    if not is_kept.all():
        example = index.docids[int(is_kept.argmin())]
        _log.warning(
            f"Added documents that a later one with the same id replaces: {(~is_kept).sum():,}. "
            f"The first is {example!r}."
        )
    return is_kept
