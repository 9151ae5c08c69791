"""Turning whatever the user has into an index: a Lucene index, a CIFF file, texts or vectors."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from .._anserini.export import copy_lucene
from .._anserini.lucene_folder import is_lucene_index, lucene_source
from .._core.index_writer import writing_index
from .._core.manifest import Source, is_index
from .._formats.ciff import copy_ciff, is_ciff
from .._util.atomic import real_path
from .._util.errors import InputError
from .._util.naming import public
from .checkpoints import remove_checkpoints
from .indexing import index_collection, require_postings
from .options import Options
from .recognition import near_miss
from .sources import Files, Matrix, open_collection


@public
def convert_index(
    source: str | os.PathLike[str] | Any,
    output: str | os.PathLike[str],
    *,
    scale: float | None = None,
    vocabulary: Iterable[str] | Mapping[str, int] | None = None,
    docids: Iterable[str] | None = None,
    encoder: Any = None,
    bm25: bool = False,
    language: str | None = None,
    store: bool = False,
    device: str | None = None,
    max_length: int | None = None,
    fp16: bool = False,
) -> None:
    """Write an index that `GpuImpactSearcher` or `GpuLuceneSearcher` can open.

    Args:
        source: The path of a Lucene index, a CIFF file, or a file or folder of vectors or texts, which are told apart
            by content and only read. Or an ir_datasets id, an iterable of documents, or a SciPy or torch matrix with a
            row for each. Texts need `encoder` or `bm25`.
        output: A folder that is new, empty, or a converted index to replace.
        scale: For vectors or a matrix with fractional weights: store round(weight * scale).
        vocabulary: For a matrix: each column's token, or a mapping from token to column.
        docids: For a matrix, or an iterable of bare texts or vectors: each one's id.
        encoder: A SPLADE or uniCOIL model's name or folder, or a `SparseEncoder`. Stores round(weight / 5 * 256).
        bm25: Count the words of texts with Lucene's analyzer. For a CIFF file: keep its documents' lengths.
        language: That of the analyzer, such as "zh". By default, English.
        store: Keep the documents in the index, for `doc` and `hit.lucene_document`.
        device: Where `encoder` runs: "cpu", "cuda", "cuda:1", "cuda:0,cuda:1" or "all". By default, a GPU if any.
        max_length: How many tokens of a document `encoder` reads. By default 256, or a `SparseEncoder`'s own limit.
        fp16: Run `encoder` in half precision.
    """
    options = Options(scale, vocabulary, docids, encoder, bm25, language, store, device, max_length, fp16)
    collection, folder = open_collection(source, options, options.wants_texts), Path(output)
    if isinstance(collection, Files):
        _check_path(collection.path, folder)
        if is_an_index_or_ciff(collection.path):
            _copy(collection.path, folder, options)
            return
    elif isinstance(collection, Matrix) and store:
        raise InputError("A matrix has no text to store. Leave out `store`.")
    with writing_index(folder, collection.source("corpus" if options.wants_texts else "vectors")) as writer:
        require_postings(index_collection(collection, options, writer, folder), collection, options)
    if encoder is not None:
        remove_checkpoints(folder)


def is_an_index_or_ciff(path: Path) -> bool:
    return is_index(path) or is_lucene_index(path) or is_ciff(path)


def _check_path(source: Path, output: Path) -> None:
    if is_index(source):
        raise InputError(f"{source} is converted already. Search it as it is.")
    if real_path(output).is_relative_to(source.resolve()):
        raise InputError(f"{output} is inside the source, which is never written to. Choose another folder.")
    if not is_lucene_index(source) and (error := near_miss(source)):
        raise error


def _copy(source: Path, output: Path, options: Options) -> None:
    """Convert a Lucene index or a CIFF file."""
    if options.scale is not None:
        raise InputError(f"{source} has integer weights already. Leave out the scale.")
    if options.encoder is not None or (options.bm25 and source.is_dir()):
        raise InputError(f"{source} is indexed already. Leave out --encoder and --bm25, or give a corpus of texts.")
    if source.is_dir():
        with writing_index(output, lucene_source(source)) as writer:
            copy_lucene(source, writer, options.store)
    elif options.store:
        raise InputError(f"{source} is a CIFF file, which has no text to store. Leave out --store.")
    else:
        with writing_index(output, Source("ciff", str(source.resolve()))) as writer:
            copy_ciff(source, writer, options.bm25, options.language)
