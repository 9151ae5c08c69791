"""Indexing a collection in the way that the options ask for."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from .._index.documents import Texts
from .._index.manifest import Method, Model, Source
from .._index.strings import StringTable
from .._index.vocabulary import Vocabulary
from .._index.writer import IndexWriter
from .._util.errors import InputError
from .._util.progress import counted
from .docids import Batch, last_of_each, with_distinct_ids, with_fit_ids
from .indexer.encoding import index_with_model
from .indexer.inverter import Inverter, inverting
from .indexer.merging import copy_kept
from .indexer.vectors import index_vectors
from .indexer.words import index_words
from .options import Options
from .sources import Collection, Files


def index_whole(collection: Collection, options: Options, writer: IndexWriter, output: Path) -> None:
    """Make a new index of the collection. `output` is where it will be."""
    if options.repeated_ids != "last":
        _require_postings(index_collection(collection, options, writer, output), collection, options)
        return
    with writer.scratch_writer() as scratch:
        _require_postings(inverter := index_collection(collection, options, scratch, output), collection, options)
        everything = scratch.finish(Source("corpus"))
        copy_kept(everything, last_of_each(everything, inverter.left_out), writer)


def index_collection(
    collection: Collection,
    options: Options,
    writer: IndexWriter,
    output: Path,
    check_model: Callable[[Model], None] = lambda _: None,
) -> Inverter:
    """Give the collection to `writer`, and return what counted its documents. The last two are for a model."""
    with inverting(writer) as inverter:
        if options.encoder is not None:
            texts = checked_texts(collection, options, writer)
            index_with_model(collection, texts, options, inverter, output, check_model)
        elif options.bm25:
            index_words(checked_texts(collection, options, writer), options.language or "en", inverter)
        else:
            _index_vectors(collection, options, inverter)
    return inverter


def checked_texts(collection: Collection, options: Options, writer: IndexWriter) -> Iterator[Texts]:
    return _with_checked_ids(collection.texts(options), options, writer)


def _index_vectors(collection: Collection, options: Options, inverter: Inverter) -> None:
    vocabulary, writer = Vocabulary(), inverter.writer
    writer.method = Method(scale=options.scale)
    if isinstance(collection, Files) and not options.store:  # as Anserini does, and no text can be mistaken for another
        options = replace(options, repeated_ids="all")
    vectors = _with_checked_ids(collection.vectors(vocabulary, options.store), options, writer)
    batches = counted("Reading", vectors, lambda batch: len(batch.rows), "postings")
    with closing(batches):  # so that the bar ends its line before any error is printed
        index_vectors(batches, vocabulary, options.scale, inverter, options.is_scale_remembered)
    if collection.columns is not None:
        writer.set_columns(StringTable.of(collection.columns))


def _with_checked_ids(batches: Iterable[Batch], options: Options, writer: IndexWriter) -> Generator[Batch]:
    if options.repeated_ids is not None:
        yield from with_fit_ids(batches)
        return
    with writer.scratch_file() as spool:
        yield from with_distinct_ids(with_fit_ids(batches), spool)


def _require_postings(inverter: Inverter, collection: Collection, options: Options) -> None:
    if not inverter.posting_count:
        advice = ". Check that it is the right one." if options.scale is None else " once rounded. Try a larger scale."
        raise InputError(
            f"{collection} has no document with {'a term' if options.bm25 else 'a weight above 0'}{advice}"
        )
