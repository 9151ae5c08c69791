"""Reading a Lucene index, from the frames that conversion/PostingsExporter.java streams."""

import fcntl
import os
import struct
import subprocess
import sys
import tempfile
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from enum import IntEnum
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .._index.records import StoredFields
from .._index.strings import StringTable
from .._index.writer import IndexWriter
from .._util.arrays import starts_of
from .._util.cleanup import cleaning_up
from .._util.errors import GpuSparseError, InputError
from .._util.progress import progress_bar
from .bridge import split_strings
from .jvm import find_anserini_jar, jvm_settings, memory_options

_CHILD_SCRIPT = Path(__file__).with_name("export_process.py")
_HEADER = struct.Struct("<iii")
_PIPE_BYTES = 1 << 20
_REINDEX = "Index it with `python -m pyserini.index.lucene`, and for vectors add `--impact --pretokenized`."
_REFUSALS = {
    "Dense": "it holds dense vectors, not term weights. Search it with Pyserini's --dense.",
    "NoContents": f"it has no terms in the field `contents`. {_REINDEX}",
    "NoWeights": f"its field `contents` has no weights. {_REINDEX}",
    "NoId": f"it has no field `id`, so Anserini did not build it. {_REINDEX}",
    "NoStored": "it stores no text. Leave out --store, or give its texts with --corpus.",
    "Lucene8": f"Lucene 8 wrote it, and only Lucene 9 and 10 indexes are supported. {_REINDEX}",
    "IndexFormatTooOldException": f"it is older than Lucene 9, the oldest that is supported. {_REINDEX}",
}


class NoStoredText(InputError):
    """The Lucene index has no stored documents to copy."""


class _Frame(IntEnum):
    SUMMARY = 1
    POSTINGS = 2
    TERMS = 3
    DOCUMENTS = 4
    FAILURE = 5
    END = 6
    LENGTHS = 7
    FIELD = 8
    STORED = 9


def copy_lucene(folder: Path, writer: IndexWriter, store: bool = False) -> None:
    """Give a Lucene index's fields and docids to `writer`, and with `store` its stored documents."""
    with closing(_export(folder, store)) as frames:
        _, posting_count, _ = next(frames)
        waiting: list[np.ndarray] = []  # the frames of postings or of norms, until the frame that ends them
        with progress_bar("Converting", int(_long(*posting_count)), "postings") as progress:
            for kind, integers, text in frames:
                if kind in (_Frame.POSTINGS, _Frame.LENGTHS):
                    waiting.append(integers if kind == _Frame.POSTINGS else text)
                    progress.update(len(integers) // 2)
                else:
                    earlier, waiting = waiting[0] if len(waiting) == 1 else np.concatenate(waiting or [text[:0]]), []
                    _copy_frame(kind, integers, text, earlier, writer)


def stored_documents(folder: Path) -> Iterator[StoredFields]:
    with closing(_export(folder, store=True)) as frames:
        for kind, _, text in frames:
            yield from map(_stored_fields, split_strings(text.tobytes())) if kind == _Frame.STORED else ()


def _copy_frame(kind: int, integers: np.ndarray, text: np.ndarray, earlier: np.ndarray, writer: IndexWriter) -> None:
    if kind == _Frame.TERMS:
        sizes, lengths, doc_freqs, high, low = integers.reshape(-1, 5).T
        terms = StringTable(text, starts_of(sizes))
        writer.add_lists(terms, lengths, earlier[0::2], earlier[1::2], doc_freqs, _long(high, low))
    elif kind == _Frame.FIELD:
        writer.end_field(text.tobytes().decode(), earlier, integers[0], _long(*integers[1:]))
    elif kind == _Frame.STORED:
        writer.store.add(map(_stored_fields, split_strings(text.tobytes())))
    else:
        sizes, is_deleted = integers.reshape(-1, 2).T
        writer.add_documents(StringTable(text, starts_of(sizes)), is_deleted)


def _stored_fields(strings: list[str]) -> StoredFields:
    """Where a name repeats, its first value, which is what Lucene's `get` returns."""
    return dict(zip(strings[-2::-2], strings[::-2], strict=True))


def _long(high: Any, low: Any) -> Any:
    return np.int64(high) << 31 | low


def _export(folder: Path, store: bool) -> Generator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield the exporter's frames, each as its kind, its int32 values and its bytes.

    It runs in a child process, since a process can start only one JVM and the user's Pyserini may need that.
    """
    try:
        java = jvm_settings()
    except GpuSparseError as error:
        raise GpuSparseError(f"Cannot convert {folder}. {error} Or convert the index on another machine.") from error
    read_end, write_end = os.pipe()
    with suppress(OSError, AttributeError):  # only Linux can widen a pipe
        fcntl.fcntl(write_end, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    options = [*java.options, *memory_options("-Xmx768m")]
    command = [sys.executable, "-P", _CHILD_SCRIPT, folder, f"/dev/fd/{write_end}", bool(store), *options]
    environment = {
        **os.environ,
        "JAVA_HOME": str(java.home),
        "CLASSPATH": os.pathsep.join(java.classpath),
        "PYTHONPATH": os.pathsep.join(sys.path),
        "LC_ALL": "C.UTF-8",  # Java decodes paths by the locale, and cannot open one outside ASCII under LC_ALL=C
    }
    with os.fdopen(read_end, "rb") as pipe, tempfile.TemporaryFile() as messages:
        with os.fdopen(write_end, "wb"):
            child = subprocess.Popen(
                list(map(str, command)), env=environment, pass_fds=[write_end], stdout=messages, stderr=messages
            )
        with child, cleaning_up(child.kill):
            while frame := _read_frame(pipe):
                kind, _, text = frame
                if kind == _Frame.END:
                    return
                if kind == _Frame.FAILURE:
                    raise _refusal(folder, text.tobytes().decode(errors="replace"))
                yield frame
            child.wait()
            messages.seek(0)
            last_words = " ".join(messages.read().decode(errors="replace").splitlines()[-1:])
            raise GpuSparseError(
                f"Java stopped with status {child.returncode} on {folder}. "
                f"Check the free memory, and that the Java in {java.home} works. {last_words}".rstrip()
            )


def _read_frame(pipe: BinaryIO) -> tuple[int, np.ndarray, np.ndarray] | None:
    header = pipe.read(_HEADER.size)
    if len(header) < _HEADER.size:
        return None
    kind, integer_count, text_size = _HEADER.unpack(header)
    body = pipe.read(4 * integer_count + text_size)
    if len(body) < 4 * integer_count + text_size:
        return None
    return kind, np.frombuffer(body, "<i4", integer_count), np.frombuffer(body, "u1")[4 * integer_count :]


def _refusal(folder: Path, failure: str) -> InputError:
    cause, _, details = failure.partition(" ")
    if cause in _REFUSALS:
        reason = _REFUSALS[cause]
    elif "KnnVectorsFormat" in details:
        reason = _REFUSALS["Dense"]
    elif "Lucene8" in details:
        reason = _REFUSALS["Lucene8"]
    elif cause == "IndexFormatTooNewException" or "in the future" in details or "Could not load" in details:
        jar = find_anserini_jar()
        reason = f"its Lucene is newer than {jar.name}. Upgrade Pyserini: 2.x, on Python 3.12, reads Lucene 10."
    else:
        reason = f"Lucene reports {cause}: {details}. Check that the index is complete, or fetch it again."
    return (NoStoredText if cause == "NoStored" else InputError)(f"Cannot convert {folder}: {reason}")
