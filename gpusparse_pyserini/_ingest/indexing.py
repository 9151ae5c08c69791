"""Indexing a collection in the way that the options ask for."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from .._index.documents import Texts
from .._index.manifest import Method, Model, Source, Traits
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


class Rules(NamedTuple):
    """What an update requires of the documents that it adds. The defaults are those of a new index."""

    needs_ids: bool = False  # or else texts without ids are numbered
    undoes_scales: bool = False  # whether to divide exported weights by the scale that they were exported with
    check_model: Callable[[Model], None] = lambda _: None  # may refuse the model before anything is encoded


_NEW_INDEX = Rules()


def index_whole(collection: Collection, options: Options, writer: IndexWriter, output: Path) -> None:
    """Make a new index of the collection. `output` is the index's final folder, which names checkpoints."""
    if options.repeated_ids != "last":
        _require_postings(index_collection(collection, options, writer, output), collection, options)
        return
    with writer.scratch_writer() as scratch:
        _require_postings(inverter := index_collection(collection, options, scratch, output), collection, options)
        everything = scratch.finish(Source("corpus"))
        copy_kept(everything, last_of_each(everything, inverter.left_out), writer)


def index_collection(
    collection: Collection, options: Options, writer: IndexWriter, output: Path, rules: Rules = _NEW_INDEX
) -> Inverter:
    """Give the collection to `writer`, and return the Inverter, which has its counts. `output` names checkpoints."""
    writer.traits |= Traits(has_store=options.store)
    with inverting(writer, options.fields) as inverter:
        if not options.wants_texts:
            _index_vectors(collection, options, inverter, rules.undoes_scales)
        else:
            texts = checked_texts(collection, options, writer, rules.needs_ids)
            if options.bm25:
                index_words(texts, options.analysis, inverter)
            else:
                index_with_model(collection, texts, options, inverter, output, rules.check_model)
    return inverter


def checked_texts(
    collection: Collection, options: Options, writer: IndexWriter, needs_ids: bool = False
) -> Iterator[Texts]:
    return _with_checked_ids(collection.texts(options, needs_ids), options, writer)


def _index_vectors(collection: Collection, options: Options, inverter: Inverter, undoes_scales: bool) -> None:
    vocabulary, writer = Vocabulary(), inverter.writer
    writer.method = Method(scale=options.scale)
    if isinstance(collection, Files) and not options.store:
        # Anserini keeps repeated ids, and with nothing stored no hit can show another document's text.
        options = replace(options, repeated_ids="all")
    vectors = _with_checked_ids(collection.vectors(vocabulary, options), options, writer)
    batches = counted("Reading", vectors, lambda batch: len(batch.rows), "postings")
    with closing(batches):  # so that the bar ends its line before any error is printed
        index_vectors(batches, vocabulary, options.scale, inverter, undoes_scales)
    if collection.columns is not None:
        writer.set_columns(StringTable.of(collection.columns))


def _with_checked_ids(batches: Iterable[Batch], options: Options, writer: IndexWriter) -> Generator[Batch]:
    if options.repeated_ids is not None:
        yield from with_fit_ids(batches)
        return
    with writer.scratch_file() as spool:
        yield from with_distinct_ids(with_fit_ids(batches), spool)


def _require_postings(inverter: Inverter, collection: Collection, options: Options) -> None:
    if not inverter.posting_count and not collection.is_empty_on_purpose:
        advice = ". Check that it is the right one. To start with no documents, give --empty, or in Python []."
        advice = advice if options.scale is None else " once rounded. Try a larger scale."
        raise InputError(
            f"{collection} has no document with {'a term' if options.bm25 else 'a weight above 0'}{advice}"
        )
