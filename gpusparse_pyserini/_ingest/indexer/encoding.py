"""Indexing texts with a model: check them all, encode them a chunk at a time, and index the weights meanwhile."""

import logging
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from ..._encoders.choice import document_encoder_loader
from ..._index.documents import Documents, Texts
from ..._index.manifest import Method, Model
from ..._index.strings import StringTable
from ..._index.vocabulary import Vocabulary
from ..._util.child import in_child_process
from ..._util.errors import InputError
from ..._util.matrices import Csr, stacked
from ..._util.progress import progress_bar
from ..._util.threads import streamed_map
from ..options import Options
from ..sources import Collection, Files, entries_of
from .checkpoints import Checkpoint, Encoded
from .inverter import Inverter
from .vectors import index_vectors

if TYPE_CHECKING:
    from ..._encoders.workers import Workers

_log = logging.getLogger(__name__)

CHUNK_DOCUMENTS = 1 << 15  # which are sorted by length together
_CHUNK_CHARACTERS = 1 << 25
_CHUNKS_AHEAD = 2  # one is tokenised while another is on the GPUs


def index_with_model(
    collection: Collection,
    texts: Iterable[Texts],
    options: Options,
    inverter: Inverter,
    output: Path,
    check_model: Callable[[Model], None],
) -> None:
    """`texts` are the collection's, and `output` names the checkpoints. `check_model` may refuse the model."""
    load = document_encoder_loader(options.encoder, options.max_length)
    with ExitStack() as stack:
        threads = stack.enter_context(ThreadPoolExecutor(_CHUNKS_AHEAD))  # first, since they end once the workers have
        spool = stack.enter_context(inverter.writer.scratch_file())
        with _checking(collection, texts, spool) as checked:
            encoder, name = load()
            from ..._encoders.workers import Workers  # which imports torch

            workers = stack.enter_context(closing(Workers(encoder, options.device, options.fp16, options.scale)))
            doc_count = checked()
        check_model(model := Model(name, workers.fingerprint, options.max_length, bool(options.fp16), options.scale))
        inverter.writer.method = Method(model=model)
        inverter.writer.set_columns(StringTable.of(workers.tokens))

        vocabulary = Vocabulary()
        progress = stack.enter_context(progress_bar("Encoding", doc_count, "documents"))
        chunks = _ChunkEncoder(workers, output, progress.update)
        numbers = vocabulary.numbers(workers.tokens, len(workers.tokens))
        encoded = streamed_map(chunks.encode, _chunks(spool), threads, _CHUNKS_AHEAD)
        index_vectors(chain.from_iterable(_batches(*each, numbers) for each in encoded), vocabulary, None, inverter)
    if workers.cut_count:
        _log.warning(
            f"The model reads only the first {encoder.document_length:,} tokens of a document. Documents cut: "
            f"{workers.cut_count:,} of the {doc_count - sum(chunks.resumed):,} encoded. To keep all of their text, "
            "raise --max-length, or split them into passages."
        )
    if chunks.resumed:
        _log.info(f"An earlier run had encoded {sum(chunks.resumed):,} of the {doc_count:,} documents.")


class _ChunkEncoder:
    def __init__(self, workers: "Workers", output: Path, advance: Callable[[int], object]) -> None:
        self._workers, self._output, self._advance = workers, output, advance
        self.resumed: list[int] = []  # the sizes of the batches that were found on disk

    def encode(self, chunk: list[Texts]) -> tuple[list[Texts], Csr, np.ndarray]:
        """The chunk, its weights in any order, and each document's row in them."""
        texts = [text for batch in chunk for text in batch.model_inputs()]
        checkpoint = Checkpoint(self._output, self._workers.settings, texts)
        done, is_waiting = list[Encoded](), np.ones(len(texts), bool)
        for batch in checkpoint.saved():
            if is_waiting[batch.rows].all():
                done.append(batch)
                is_waiting[batch.rows] = False
                self.resumed.append(len(batch.rows))
                self._advance(len(batch.rows))
        waiting = np.flatnonzero(is_waiting)

        def keep(rows: np.ndarray, weights: Csr) -> None:
            done.append(batch := Encoded(waiting[rows], weights))
            checkpoint.save(batch)
            self._advance(len(rows))

        self._workers.encode([texts[row] for row in waiting.tolist()], keep)
        rows, weights = zip(*done, strict=True)
        return chunk, stacked(weights), np.argsort(np.concatenate(rows))


def _checking(
    collection: Collection, texts: Iterable[Texts], spool: BinaryIO
) -> AbstractContextManager[Callable[[], int]]:
    """Give a function that waits for `_check_and_spool`. A child does that if torch is yet to be imported."""
    check = partial(_check_and_spool, texts, spool, str(collection))
    if isinstance(collection, Files) and not sys.modules.keys() & {"torch", "jnius"}:
        return in_child_process(check)
    doc_count = check()
    return nullcontext(lambda: doc_count)


def _check_and_spool(batches: Iterable[Texts], spool: BinaryIO, name: str) -> int:
    """Read the whole corpus, so that a bad record shows before any is encoded. Returns the number of documents."""
    count, blank_count, first_blank = 0, 0, ""
    with progress_bar("Checking", None, "documents") as progress:
        for batch in batches:
            pickle.dump(batch, spool)
            blanks = [row for row, text in enumerate(batch.model_inputs()) if not text]
            if blanks and not blank_count:
                first_blank = f"{batch.docids[blanks[0]]!r} ({batch.place(blanks[0])})"
            count, blank_count = count + len(batch.docids), blank_count + len(blanks)
            progress.update(len(batch.docids))
    if blank_count == count > 1:
        raise InputError(f"{name} has no document with any text. Check that it is the right one.")
    if blank_count:
        _log.warning(f"Documents with no text are encoded too: {blank_count:,}. The first is {first_blank}.")
    pickle.dump(None, spool)
    spool.flush()
    return count


def _chunks(spool: BinaryIO) -> Iterator[list[Texts]]:
    spool.seek(0)
    chunk, count, characters = [], 0, 0
    while (batch := pickle.load(spool)) is not None:
        chunk.append(batch)
        count += len(batch.docids)
        characters += sum(map(len, chain(batch.bodies, batch.raws)))
        if count >= CHUNK_DOCUMENTS or characters >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, count, characters = [], 0, 0
    if chunk:
        yield chunk


def _batches(chunk: list[Texts], weights: Csr, places: np.ndarray, numbers: np.ndarray) -> Iterator[Documents]:
    first = 0
    for texts in chunk:
        own = weights.take(places[first : first + len(texts.docids)])
        first += len(texts.docids)
        yield Documents(texts.docids, *entries_of(own, numbers), texts.place, texts.stored())
