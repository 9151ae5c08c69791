"""Indexing a collection in the way that the options ask for."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from .._core.index_writer import IndexWriter
from .._core.manifest import Method, Model
from .._core.strings import StringTable
from .._core.vocabulary import Vocabulary
from .._util.errors import InputError
from .._util.progress import counted
from .encoding import index_with_model
from .inverter import Inverter, inverting
from .options import Options
from .sources import Collection
from .vectors import index_vectors
from .words import index_words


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
            index_with_model(collection, options, inverter, output, check_model)
        elif options.bm25:
            index_words(collection.texts(options.store), options.language or "en", inverter)
        else:
            vocabulary, writer.method = Vocabulary(), Method(scale=options.scale)
            batches = counted(
                "Reading", collection.vectors(vocabulary, options.store), lambda batch: len(batch.rows), "postings"
            )
            with closing(batches):  # so that the bar ends its line before any error is printed
                index_vectors(batches, vocabulary, options.scale, inverter)
            if collection.columns is not None:
                writer.set_columns(StringTable.of(collection.columns))
    return inverter


def require_postings(inverter: Inverter, collection: Collection, options: Options) -> None:
    if not inverter.posting_count:
        advice = ". Check that it is the right one." if options.scale is None else " once rounded. Try a larger scale."
        raise InputError(
            f"{collection} has no document with {'a term' if options.bm25 else 'a weight above 0'}{advice}"
        )
