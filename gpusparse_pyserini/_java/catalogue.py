"""What only Pyserini knows by name: indexes, corpora, and the newest topics and qrels. It downloads them itself."""

import difflib
import os
import re
import sys
import tarfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any, Literal

from .._util.errors import GpuSparseError, InputError
from .._util.progress import is_progress_shown
from .bridge import has_pyserini, import_pyserini, java_class, java_errors

READER_PACKAGE = "io.anserini.search.topicreader."
# The archives of the prebuilt indexes that Lucene 8 wrote. The catalogue gives no version.
_LUCENE_8 = re.compile(
    r"lucene-index[.-](cord19|covid|enwiki|zhwiki|wikipedia-(dpr|kilt)).*[.-]20[12][018]|index-cast2019"
)

IndexKind = Literal["impact", "text"]


def could_be_a_name(text: str) -> bool:
    """Whether to look `text` up in Pyserini's catalogues."""
    return is_bare_name(text) and has_pyserini()


def is_bare_name(text: str) -> bool:
    """Whether `text` is no file, and does not look like a path."""
    return bool(text) and not os.path.lexists(text) and os.sep not in text


def index_folder(given: str, kind: IndexKind) -> str:
    """The folder for a command's --index, which is a path or a prebuilt index's name."""
    return fetch_index(given, kind) if could_be_a_name(given) else given


def fetch_index(name: str, kind: IndexKind = "impact", verbose: bool = False) -> str:
    """The folder of a prebuilt index of either kind. The error for an unknown name offers names of this `kind`."""
    if not (entry := _indexes("text").get(name) or _indexes("impact").get(name)):
        raise unknown_name(name, "a folder", f"prebuilt {kind} indexes", _indexes(kind))
    if _LUCENE_8.match(entry.get("filename", "")):
        raise InputError(
            f"Lucene 8 wrote the prebuilt index {name}, and only Lucene 9 and 10 indexes are supported, so it is not "
            "downloaded. Index its texts with `python -m gpusparse_pyserini.convert --corpus CORPUS --bm25 --store "
            "--output DIR`. CORPUS may be an ir_datasets id, such as dpr-w100, kilt or cord19/trec-covid. Or "
            "upgrade Pyserini, which has indexed some again."
        )
    with downloading(name), _download_bars() as util:
        return util.download_prebuilt_index(name, verbose=verbose)


def fetch_corpus(name: str) -> str:
    names = import_pyserini("encoded_corpus_info").CORPUS_INFO
    if name not in names:
        raise unknown_name(name, "a folder", "encoded corpora", names)
    with downloading(name), _download_bars() as util:
        return util.download_encoded_corpus(name)


def fetch_topics(name: str, known: Collection[str]) -> dict[int | str, dict[str, str]]:
    """Ask Pyserini for topics whose name is not among the `known`, of which the error offers the closest."""
    if has_pyserini():
        search = import_pyserini("search")
        with downloading(name), java_errors(f"Anserini could not download the topics {name}"):
            try:
                return search.get_topics(name)
            except ValueError as error:
                if not str(error).endswith("Not Found"):
                    raise
    raise unknown_name(name, "a file", "topics", known)


def read_with_anserini(reader_class: str, path: Path) -> list[tuple[int | str, dict[str, str]]]:
    """Each topic's id and fields, from one of Anserini's readers."""
    if not has_pyserini():
        raise GpuSparseError(f"Reading {path} with {reader_class} needs Pyserini. Run `pip install pyserini`.")
    if not path.exists():  # Anserini would try to download it
        raise InputError(f"{path} does not exist. Check the path.")
    file = java_class("java.io.File")(str(path)).toPath()
    try:
        with java_errors(f"{reader_class} cannot read {path}"):
            topics = java_class(reader_class)(file).read()
    except GpuSparseError as error:
        raise InputError(f"{error}. Check the reader's name, and the file's format.") from error
    pairs = zip(topics.keySet().toArray(), topics.values().toArray(), strict=True)
    return [(qid, {name: topic.get(name) for name in topic.keySet().toArray()}) for qid, topic in pairs]


def fetch_kilt_topics(name: str) -> Path:
    queries = import_pyserini("query_iterator")
    if name not in queries.KILT_QUERY_INFO:
        raise unknown_name(name, "a file", "KILT topics", queries.KILT_QUERY_INFO)
    with downloading(name):
        return Path(queries.KiltQueryIterator.download_kilt_topics(name))


def fetch_qrels(name: str, known: Collection[str]) -> str:
    """As `fetch_topics`, for the path of qrels."""
    if has_pyserini():
        search = import_pyserini("search")
        problem = f"Anserini could not download the qrels {name}"
        with downloading(name), java_errors(problem), suppress(FileNotFoundError):
            return search.get_qrels_file(name)
    raise FileNotFoundError(str(unknown_name(name, "a file", "qrels", known)))


def print_indexes(kind: IndexKind) -> None:
    for name, entry in _indexes(kind).items():
        print(f"{name}\t{entry['description']}")


def unknown_name(name: str, path_kind: str, catalogue: str, names: Collection[str]) -> InputError:
    close = difflib.get_close_matches(str(name), names, 3)
    advice = f"The closest names are {', '.join(close)}." if close else "Check the spelling."
    advice += "" if has_pyserini() else " The newest names need `pip install pyserini`."
    return InputError(f"{name} does not exist as {path_kind}, and is not among Pyserini's {catalogue}. {advice}")


@contextmanager
def downloading(name: str) -> Iterator[None]:
    try:
        with redirect_stdout(sys.stderr):  # standard output may be the run
            yield
    except (AssertionError, EOFError, OSError, ValueError, tarfile.TarError) as error:  # Pyserini asserts checksums
        raise GpuSparseError(
            f"Pyserini could not download {name}: {str(error).rstrip('.')}. Check the network and the free space."
        ) from error


@contextmanager
def _download_bars() -> Iterator[Any]:
    """Give `pyserini.util`, with its bar shown if ours are. Pyserini 2.5 hides it, even for hours of downloading."""
    util: Any = import_pyserini("util")
    own_bar = util.TqdmUpTo
    util.TqdmUpTo = lambda **options: own_bar(**options | {"disable": not is_progress_shown()})
    try:
        yield util
    finally:
        util.TqdmUpTo = own_bar


def _indexes(kind: IndexKind) -> dict[str, dict[str, Any]]:
    catalogue = import_pyserini("prebuilt_index_info")
    return catalogue.IMPACT_INDEX_INFO if kind == "impact" else catalogue.TF_INDEX_INFO
