"""Indexing the documents that an update adds, with the settings that the index was made with."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._encoders.base import MODEL_SCALE
from .._formats.vectors.reader import WORD_COUNT_KEY
from .._index.fields import CONTENTS
from .._index.index import Index
from .._index.manifest import Analysis, Method, Model, Source, Traits
from .._index.strings import StringTable
from .._index.writer import IndexWriter
from .._util.errors import InputError
from .._util.matrices import is_matrix
from .convert import is_an_index_or_ciff
from .docids import last_of_each
from .indexing import Rules, index_collection
from .options import Options, flag_of
from .sources import Collection, Files, open_collection


class Request(NamedTuple):
    """The user's settings for the added documents. The index's `Method` supplies those that are not given."""

    options: Options
    analysis: Analysis | None
    allows_other_model: bool


@dataclass(frozen=True)
class Additions:
    """The added documents, as an index of their own. Of those with one docid, all but the last are deleted in it."""

    index: Index
    emptied: StringTable  # the docids whose last document has no term


def no_additions() -> Additions:
    return Additions(IndexWriter(None).finish(Source("update")), StringTable.of([]))


def index_additions(given: Any, request: Request, old: Index, output: Path, scratch: Path) -> Additions:
    """Index the documents `given` in the folder `scratch`, in a way that fits the index `old`."""
    collection, writer = _opened(given, request.options, old), IndexWriter(scratch, request.options.sizes)
    writer.traits = Traits(old.traits.fields)
    options = (_for_bm25 if old.holds_text else _for_impact)(request, old, collection)
    options = replace(options, store=old.traits.has_store, repeated_ids="all")
    options.refuse_unused_reading()
    inherits_scale = not options.wants_texts and request.options.scale is None and options.scale is not None
    rules = Rules(needs_ids=True, undoes_scales=inherits_scale, check_model=partial(_check_model, old, request))
    inverter = index_collection(collection, options, writer, output, rules)
    if len({writer.method.analysis, old.method.analysis} - {None}) > 1:
        raise InputError(f"{old} is in the language {old.method.description}, and {collection} is not. Add its texts.")
    writer.method = Method.of(request.analysis, model=writer.method.model)
    index = writer.finish(Source("update"))
    if index.num_docs and old.holds_text != index.has_lengths:
        wanted, other = ("texts", "weights") if old.holds_text else ("weights", "the counts of a text index")
        raise InputError(f"{old} is an index of {wanted}. Add {wanted} to it, and not {other}.")
    if inherits_scale:
        _refuse_a_second_scaling(index, old, collection)
    index = index.with_segments(index.segments, np.flatnonzero(~last_of_each(index, inverter.left_out)))
    left_out = StringTable.of(inverter.left_out)
    return Additions(index, left_out.take(np.setdiff1d(np.arange(len(left_out)), index.find_docs(left_out)[1])))


def merged_method(old: Method, new: Method) -> Method:
    return Method.of(old.analysis or new.analysis, old.scale, old.model or new.model)


def analysis_for(old: Index, given: Analysis | None) -> Analysis | None:
    """The analysis of texts that are added to `old`: its own if it records one. The user may not give another."""
    if given and old.method.analysis not in (None, given):
        raise InputError(f"{old} is in the language {old.method.description}. Leave out {flag_of(given)}.")
    return given or old.method.analysis


def _opened(given: Any, options: Options, old: Index) -> Collection:
    if is_matrix(given) and options.vocabulary is None and old.columns is not None:
        options = replace(options, vocabulary=old.columns.tolist())
    collection = open_collection(given, options, may_be_texts=True)
    if isinstance(collection, Files) and is_an_index_or_ciff(collection.path):
        raise InputError(f"{collection} is an index. Add its documents as JSON vectors, which `export` writes.")
    return collection


def _for_bm25(request: Request, old: Index, collection: Collection) -> Options:
    options = request.options
    if options.encoder is not None:
        raise InputError(f"{old} is an index for BM25, and has no model. Leave out --encoder.")
    analysis = analysis_for(old, request.analysis)
    if not collection.holds_texts(WORD_COUNT_KEY):
        return options
    if analysis is None:
        raise InputError(
            f"{old} does not record how its texts were analysed. Say so once, with --language en for Anserini's "
            "default, another code, --pretokenized, or the --stemmer and stop words that it was built with "
            "(language= and so on in Python)."
        )
    return replace(options, bm25=True, analysis=analysis, fields=old.traits.fields[1:])


def _for_impact(request: Request, old: Index, collection: Collection) -> Options:
    options = request.options
    if request.analysis is not None:
        raise InputError(
            f"{old} is an index for impact search, and has no language. Leave out {flag_of(request.analysis)}."
        )
    if options.encoder is None and not collection.holds_texts("vector"):
        return replace(options, scale=options.scale or old.method.scale)
    model = old.method.model
    encoder = model and model.name if options.encoder is None else options.encoder
    if encoder is None:
        raise InputError(
            f"{collection} has no `vector`, and {old} names no model for texts. "
            "Add vectors, or give the model that encoded its documents with --encoder."
        )
    if model is not None:
        scale = options.scale or model.scale
        return replace(options, encoder=encoder, max_length=model.max_length, fp16=model.fp16, scale=scale)
    if not (scale := options.scale or old.method.scale):
        raise InputError(
            f"{old} does not record the scale of its weights. Give it once with --scale: {MODEL_SCALE} if "
            "`pyserini.encode` made them, and most often 100 otherwise."
        )
    return replace(options, scale=scale)


def _check_model(old: Index, request: Request, model: Model) -> None:
    if old.method.model and not request.allows_other_model:
        old.method.model.check_is_same(model.fingerprint, old)


def _refuse_a_second_scaling(new: Index, old: Index, collection: Collection) -> None:
    """Raise an error if the weights look scaled already: all were whole, and scaling took them far above `old`'s."""
    scale, largest, own_largest = old.method.scale or 1, new.postings.largest_weight(), old.postings.largest_weight()
    if not largest > own_largest * scale**0.5 > own_largest:
        return
    weights = new.postings.read(new.terms_of(CONTENTS)).weights
    if np.array_equal(np.rint(np.rint(weights / scale) * scale), weights):
        raise InputError(
            f"{collection} has only whole weights, and the scale {scale:g} of {old} would take them up to {largest:,}, "
            f"where its own reach {own_largest:,}. If they are scaled already, add --scale 1, and otherwise "
            f"--scale {scale:g} (scale= in Python)."
        )
