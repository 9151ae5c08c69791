"""Turning whatever the user has into an index: a Lucene index, a CIFF file, texts or vectors."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._formats.ciff.reader import copy_ciff, is_ciff
from .._formats.corpus.roles import Reading
from .._formats.text import input_path
from .._index.commits import writing_index
from .._index.folder import is_index, tidy
from .._index.manifest import VERSION, Source, read_commit
from .._index.opening import read_index
from .._java.exporter import copy_lucene
from .._java.lucene_folder import is_lucene_index, lucene_source
from .._util import public
from .._util.atomic import locking, real_path, write_errors
from .._util.errors import InputError
from .corpus_store import store_corpus
from .indexer.encoding import remove_checkpoints
from .indexer.merging import copy_with_deletions
from .indexing import index_whole
from .options import Options, analysis_of
from .recognition import near_miss
from .segments import upgrade
from .sources import Files, Matrix, open_collection

_log = logging.getLogger(__name__)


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
    pretokenized: bool = False,
    id_field: str | int | None = None,
    text_fields: Iterable[str | int] | str | int | None = None,
    quoting: str | None = None,
    repeated_ids: str | None = None,
    corpus: str | os.PathLike[str] | Any = None,
    overwrite: bool = False,
    stemmer: str | None = None,
    keep_stopwords: bool = False,
    stopwords: str | os.PathLike[str] | Iterable[str] | None = None,
) -> None:
    """Write an index that `GpuImpactSearcher` or `GpuLuceneSearcher` can open.

    Args:
        source: The path of a Lucene index, a CIFF file, or a file or folder of vectors or texts, which are told apart
            by content and only read. Or an ir_datasets id, an iterable of documents, or a SciPy or torch matrix with a
            row for each. One dict is one document. Texts need `encoder` or `bm25`. An empty list starts an empty
            index. A converted index of an old format is upgraded, in place if it is `output` too.
        output: A folder that is new, empty, or a converted index to replace.
        scale: For vectors or a matrix with fractional weights, or for `encoder`: store round(weight * scale).
        vocabulary: For a matrix: each column's token, or a mapping from token to column.
        docids: For a matrix, or an iterable of bare texts or vectors: each one's id.
        encoder: A SPLADE or uniCOIL model's name or folder, or a `SparseEncoder`. Its scale is Pyserini's 51.2.
        bm25: Count the words of texts as Lucene does. For a CIFF file: keep its documents' lengths.
        language: That of the analyzer, such as "zh". By default, English.
        store: Keep the documents in the index, for `doc` and `hit.lucene_document`.
        device: Where `encoder` runs: "cpu", "cuda", "cuda:1", "cuda:0,cuda:1" or "all". By default, a GPU if any.
        max_length: How many tokens of a document `encoder` reads. By default 256, or a `SparseEncoder`'s own limit.
        fp16: Run `encoder` in half precision.
        pretokenized: For `bm25`: only split texts at whitespace.
        id_field: The field of a text's id, by its name or its column's number from 1.
        text_fields: The fields to index, in the same way.
        quoting: Whether quotes in a table mark its cells ("csv") or are text ("none"). By default, the file shows it.
        repeated_ids: Of documents that share an id, keep the "last", or "all" as Anserini does.
        corpus: For a Lucene index or a CIFF file: texts to store as its documents.
        overwrite: Replace an index even if it has been updated since it was converted.
        stemmer: For `bm25` in English: "porter", which is the default, "krovetz" or "none".
        keep_stopwords: For `bm25` in English: index stop words too.
        stopwords: For `bm25` in English: the stop words, in place of Lucene's. A list, or a file with one on each line.
    """
    analysis = analysis_of(language, pretokenized, stemmer, keep_stopwords, stopwords)
    options = Options(scale, vocabulary, docids, encoder, bm25, analysis, store, device, max_length, fp16)
    options = replace(options, repeated_ids=repeated_ids, reading=Reading.of(id_field, text_fields, quoting))
    convert(source, Path(output), options, corpus, overwrite)


def convert(source: Any, folder: Path, options: Options, corpus: Any = None, overwrite: bool = False) -> None:
    collection = open_collection(source, options, options.wants_texts)
    if isinstance(collection, Files):
        if is_index(collection.path):
            _upgrade(collection.path, folder, options != Options(sizes=options.sizes) or corpus is not None, overwrite)
            return
        _check_path(collection.path, folder)
        if is_an_index_or_ciff(collection.path):
            _copy(collection.path, folder, options, corpus, overwrite)
            return
    elif isinstance(collection, Matrix) and options.store:
        raise InputError("A matrix has no text to store. Leave out `store`.")
    if corpus is not None:
        raise InputError(f"{collection} is no Lucene index or CIFF file. Leave out the corpus beside it.")
    options.refuse_unused_reading()
    kind = "corpus" if options.wants_texts else "vectors"
    with writing_index(folder, collection.source(kind), _paths(source), overwrite, sizes=options.sizes) as writer:
        index_whole(collection, options, writer, folder)
    if options.encoder is not None:
        remove_checkpoints(folder)


def is_an_index_or_ciff(path: Path) -> bool:
    return is_index(path) or is_lucene_index(path) or is_ciff(path)


def _upgrade(source: Path, output: Path, has_options: bool, overwrite: bool) -> None:
    is_in_place = real_path(source) == real_path(output)
    if has_options or (read_commit(source).version == VERSION and not is_in_place):
        raise InputError(f"{source} is converted already. Search it as it is, or upgrade it with no other option.")
    if is_in_place:
        with locking(source), write_errors(source):
            old = read_index(source)  # first, since a damaged manifest would show `tidy` the wrong files
            tidy(source)
            if old.manifest.version < VERSION:
                upgrade(old)
            else:
                _log.info(f"{source} has today's format already.")
    else:
        old = read_index(source)
        with writing_index(output, old.source, [source], overwrite) as writer:
            copy_with_deletions(old, old.is_live, writer)


def _check_path(source: Path, output: Path) -> None:
    if real_path(output).is_relative_to(source.resolve()):
        raise InputError(f"{output} is inside the source, which is never written to. Choose another folder.")
    if not is_lucene_index(source) and (error := near_miss(source)):
        raise error


def _copy(source: Path, output: Path, options: Options, corpus: Any, overwrite: bool) -> None:
    """Convert a Lucene index or a CIFF file."""
    if options.scale is not None:
        raise InputError(f"{source} has integer weights already. Leave out the scale.")
    if options.encoder is not None or (options.bm25 and source.is_dir()):
        raise InputError(f"{source} is indexed already. Leave out --encoder and --bm25, or give a corpus of texts.")
    if corpus is None and (options.reading != Reading() or options.repeated_ids):
        raise InputError(f"{source} is indexed already. Leave out the flags that say how to read a corpus.")
    if corpus is None and options.store and not source.is_dir():
        raise InputError(f"{source} is a CIFF file, which has no text to store. Leave out --store, or add --corpus.")
    texts = None if corpus is None else open_collection(corpus, options, may_be_texts=True)
    origin = lucene_source(source) if source.is_dir() else Source("ciff", str(source.resolve()))
    with writing_index(output, origin, _paths(source, corpus), overwrite, sizes=options.sizes) as writer:
        if source.is_dir():
            copy_lucene(source, writer, options.store and texts is None)
        else:
            copy_ciff(source, writer, options.bm25, options.analysis)
        if texts is not None:
            store_corpus(texts, options, writer)


def _paths(*given: Any) -> list[Path]:
    return [input_path(os.fspath(each)) for each in given if isinstance(each, str | os.PathLike)]
