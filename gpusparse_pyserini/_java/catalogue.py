"""Indexes, corpora, topics and qrels that Pyserini knows by name. It downloads them into its own cache."""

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

_TSV_READERS = ("TsvIntTopicReader", "TsvStringTopicReader")
# The archives of the prebuilt indexes that Lucene 8 wrote. The catalogue gives no version.
_LUCENE_8 = re.compile(
    r"lucene-index[.-](cord19|covid|enwiki|zhwiki|wikipedia-(dpr|kilt)).*[.-]20[12][018]|index-cast2019"
)

IndexKind = Literal["impact", "text"]


def could_be_a_name(text: str) -> bool:
    """Whether to look `text` up in Pyserini's catalogues: it is no file, and does not look like a path."""
    return bool(text) and not os.path.lexists(text) and os.sep not in text and has_pyserini()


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


def fetch_topics(name: str) -> Path | dict[str, dict[str, Any]]:
    """The file of a set in TSV, which we can stream, or else each topic's fields by qid as Anserini reads them."""
    catalogue = import_pyserini("search._base")
    with downloading(name), java_errors(f"Anserini could not download the topics {name}"):
        load_names = getattr(catalogue, "_get_topics_mapping", None)  # from Pyserini 2.4 on
        names = load_names() if load_names else catalogue.topics_mapping
        if name in names:
            return _tsv_file(catalogue, names[name]) or {
                str(qid): fields for qid, fields in catalogue.get_topics(name).items()
            }
    raise unknown_name(name, "a file", "topics", names)


def fixed_order(name: str) -> list[str]:
    """The qids of the few sets that Pyserini does not sort, such as msmarco-passage-dev-subset and its encodings."""
    orders = import_pyserini("query_iterator_order_info").QUERY_IDS
    return list(map(str, orders.get(Path(name).stem.replace("_", "-"), ())))


def fetch_kilt_topics(name: str) -> Path:
    queries = import_pyserini("query_iterator")
    if name not in queries.KILT_QUERY_INFO:
        raise unknown_name(name, "a file", "KILT topics", queries.KILT_QUERY_INFO)
    with downloading(name):
        return Path(queries.KiltQueryIterator.download_kilt_topics(name))


def fetch_qrels(name: str) -> Path | None:
    """Pyserini's copy of the qrels with this name, or None if it knows none."""
    search = import_pyserini("search")
    with downloading(name), java_errors(f"Anserini could not download the qrels {name}"), suppress(FileNotFoundError):
        return Path(search.get_qrels_file(name))
    return None


def print_indexes(kind: IndexKind) -> None:
    for name, entry in _indexes(kind).items():
        print(f"{name}\t{entry['description']}")


def unknown_name(name: str, path_kind: str, catalogue: str, names: Collection[str]) -> InputError:
    close = difflib.get_close_matches(str(name), names, 3)
    advice = f"The closest names are {', '.join(close)}." if close else "Check the spelling."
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


def _tsv_file(catalogue: Any, entry: Any) -> Path | None:
    """Download the file of an entry in the catalogue of topics, if it is TSV."""
    if isinstance(entry, dict):  # from Pyserini 2.4 on
        if not entry["reader_class"].endswith(_TSV_READERS):
            return None
        url = catalogue.TOPICS_BASE_URL + entry["path"]
        return catalogue._download_and_cache(url, entry["path"], catalogue._get_topics_cache_path())  # noqa: SLF001
    if not entry.readerClass.getName().endswith(_TSV_READERS):
        return None
    path = java_class("java.io.File")(entry.path).toPath()
    return Path(java_class("io.anserini.search.topicreader.TopicReader").getTopicPath(path).toString())
