"""Indexing texts with a model: check them all, encode them a chunk at a time, and index the weights meanwhile.

Encoded batches stay on disk as checkpoints until the index is written, so that a killed run can resume.
`.NAME.encoding/KEY/` has a file for each batch of one chunk. KEY is a hash of the chunk's texts and of the model's
settings, so a batch is used again only where encoding would give the same weights.
"""

import logging
import pickle
import shutil
import sys
import uuid
import zipfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import msgspec
import numpy as np
import xxhash

from ..._encoders.choice import document_encoder_loader
from ..._index.documents import Documents, Texts
from ..._index.manifest import Method, Model
from ..._index.strings import StringTable
from ..._index.vocabulary import Vocabulary
from ..._util.atomic import hidden_paths, write_errors
from ..._util.child import in_child_process
from ..._util.errors import InputError
from ..._util.matrices import Csr, stacked
from ..._util.progress import progress_bar
from ..._util.threads import streamed_map
from ..options import Options
from ..sources import Collection, Files, entries_of
from .inverter import Inverter
from .vectors import index_vectors

if TYPE_CHECKING:
    from ..._encoders.workers import Workers

_log = logging.getLogger(__name__)

_CHUNK_CHARACTERS = 1 << 25
_CHUNKS_AHEAD = 2  # one is tokenised while another is on the GPUs
_CHECKPOINTS = "encoding"  # the ending of their folder's name


def index_with_model(
    collection: Collection,
    texts: Iterable[Texts],
    options: Options,
    inverter: Inverter,
    output: Path,
    check_model: Callable[[Model], None],
) -> None:
    """Encode and index the collection's `texts`. `output` names the checkpoints. `check_model` may refuse the model."""
    load = document_encoder_loader(options.encoder, options.max_length)
    with ExitStack() as stack:
        threads = stack.enter_context(ThreadPoolExecutor(_CHUNKS_AHEAD))  # closed last, after the workers it waits on
        spool = stack.enter_context(inverter.writer.scratch_file())
        with _checking(collection, texts, spool) as checked:
            encoder, name = load()
            from ..._encoders.workers import Workers  # which imports torch

            workers = Workers(encoder, options.device, options.fp16, options.scale, options.sizes.batch_tokens)
            stack.callback(workers.close)
            doc_count = checked()
        check_model(model := Model(name, workers.fingerprint, options.max_length, bool(options.fp16), options.scale))
        inverter.writer.method = Method(model=model)
        inverter.writer.set_columns(StringTable.of(workers.tokens))

        vocabulary = Vocabulary()
        progress = stack.enter_context(progress_bar("Encoding", doc_count, "documents"))
        chunks = _ChunkEncoder(workers, output, progress.update)
        numbers = vocabulary.numbers(workers.tokens)
        encoded = streamed_map(chunks.encode, _chunks(spool, options.sizes.chunk_documents), threads, _CHUNKS_AHEAD)
        index_vectors(chain.from_iterable(_batches(*each, numbers) for each in encoded), vocabulary, None, inverter)
    if workers.cut_count:
        _log.warning(
            f"The model reads only the first {encoder.document_length:,} tokens of a document. Documents cut: "
            f"{workers.cut_count:,} of the {doc_count - sum(chunks.resumed):,} encoded. To keep all of their text, "
            "raise --max-length, or split them into passages."
        )
    if chunks.resumed:
        _log.info(f"An earlier run had encoded {sum(chunks.resumed):,} of the {doc_count:,} documents.")


class _Encoded(NamedTuple):
    rows: np.ndarray  # places in the chunk
    weights: Csr  # a row for each


class _Checkpoint:
    """The saved batches of one chunk."""

    def __init__(self, output: Path, settings: str, texts: list[str]) -> None:
        key = xxhash.xxh3_128_hexdigest(msgspec.msgpack.encode([settings, texts]))
        self._output, self._folders = output, [folder / key for folder in hidden_paths(output, _CHECKPOINTS)]

    def save(self, batch: _Encoded) -> None:
        path = self._folders[0] / uuid.uuid4().hex
        # Another conversion to the same name removes the folder when it ends.
        with write_errors(self._output), suppress(FileNotFoundError):
            path.parent.parent.mkdir(0o700, exist_ok=True)  # private, since the weights reveal much of the texts
            path.parent.mkdir(0o700, exist_ok=True)
            with path.open("wb") as file:
                np.savez(file, batch.rows, *batch.weights)
            path.rename(path.with_suffix(".npz"))

    def saved(self) -> Iterator[_Encoded]:
        """The batches that pass their checksums."""
        for path in sorted(path for folder in self._folders for path in folder.glob("*.npz")):
            with suppress(OSError, EOFError, ValueError, zipfile.BadZipFile), np.load(path) as arrays:
                rows, starts, columns, values, width = arrays.values()
                yield _Encoded(rows, Csr(starts, columns, values, int(width)))


def remove_checkpoints(output: Path) -> None:
    for folder in hidden_paths(output, _CHECKPOINTS):
        shutil.rmtree(folder, ignore_errors=True)


class _ChunkEncoder:
    def __init__(self, workers: "Workers", output: Path, advance: Callable[[int], object]) -> None:
        self._workers, self._output, self._advance = workers, output, advance
        self.resumed: list[int] = []  # the sizes of the batches that were found on disk

    def encode(self, chunk: list[Texts]) -> tuple[list[Texts], Csr, np.ndarray]:
        """The chunk, its weights in any order, and each document's row in them."""
        texts = [text for batch in chunk for text in batch.model_inputs()]
        checkpoint = _Checkpoint(self._output, self._workers.settings, texts)
        done, is_waiting = list[_Encoded](), np.ones(len(texts), bool)
        for batch in checkpoint.saved():
            if is_waiting[batch.rows].all():
                done.append(batch)
                is_waiting[batch.rows] = False
                self.resumed.append(len(batch.rows))
                self._advance(len(batch.rows))
        waiting = np.flatnonzero(is_waiting)

        def keep(rows: np.ndarray, weights: Csr) -> None:
            done.append(batch := _Encoded(waiting[rows], weights))
            checkpoint.save(batch)
            self._advance(len(rows))

        self._workers.encode([texts[row] for row in waiting.tolist()], keep)
        rows, weights = zip(*done, strict=True)
        return chunk, stacked(weights), np.argsort(np.concatenate(rows))


def _checking(
    collection: Collection, texts: Iterable[Texts], spool: BinaryIO
) -> AbstractContextManager[Callable[[], int]]:
    """Run `_check_and_spool`, and give a function that waits for its result. While torch loads, a child can run it."""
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


def _chunks(spool: BinaryIO, most_documents: int) -> Iterator[list[Texts]]:
    spool.seek(0)
    chunk, count, characters = [], 0, 0
    while (batch := pickle.load(spool)) is not None:
        chunk.append(batch)
        count += len(batch.docids)
        characters += sum(map(len, chain(batch.bodies, batch.raws)))
        if count >= most_documents or characters >= _CHUNK_CHARACTERS:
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
