"""Topics by file or by name. Pyserini, Anserini and ir_datasets download the named ones into their own caches."""

import importlib.util
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._anserini.bridge import import_pyserini, java_class, java_errors
from .._anserini.catalogue import could_be_a_name, downloading, unknown_name
from .._formats.datasets import dataset_qrels, dataset_topics, is_dataset_id
from .._formats.qrels import Qrels, read_qrels
from .._formats.topics import Topic, TopicSet, open_topics_file
from .._util.errors import InputError

_FILE_ENDINGS = (".tsv", ".txt", ".gz", ".json", ".jsonl", ".trec", ".qrels")
_TSV_READERS = (".TsvIntTopicReader", ".TsvStringTopicReader")


def open_topics(source: str, topics_format: str = "default") -> TopicSet:
    """The topics that `--topics` stands for."""
    is_file_name = source.endswith(_FILE_ENDINGS)
    if not is_file_name and topics_format == "default" and is_dataset_id(source):
        return TopicSet(Topic(*item) for item in dataset_topics(source).items())
    if is_file_name or not could_be_a_name(source):
        return open_topics_file(Path(source), topics_format)
    if topics_format == "kilt":
        return open_topics_file(_fetch_kilt(source), topics_format)
    topics = _fetch_topics(source)
    fixed_order = import_pyserini("query_iterator_order_info").QUERY_IDS.get(source)
    if not fixed_order:
        return topics
    places = {str(qid): place for place, qid in enumerate(fixed_order)}

    def order(qids: Collection[str]) -> list[str]:
        return sorted(qids, key=lambda qid: places.get(qid, len(places)))

    return replace(topics, order=order)


def _fetch_topics(name: str) -> TopicSet:
    catalogue = import_pyserini("search._base")
    names = getattr(catalogue, "topics_mapping", {})
    if names and name not in names:
        raise unknown_name(name, "a file", "topics", names)
    with downloading(name), java_errors(f"Anserini could not download the topics {name}"):
        if file := _tsv_file(names.get(name)):
            return open_topics_file(file)  # streamed, where Pyserini would hold gigabytes
        records = {str(qid): record for qid, record in catalogue.get_topics(name).items()}
    return TopicSet((Topic(qid, record.get("title") or "") for qid, record in records.items()), records=records)


def _tsv_file(entry: Any) -> Path | None:
    reader = getattr(entry, "readerClass", None)
    if reader is None or not reader.getName().endswith(_TSV_READERS):
        return None
    path = java_class("java.io.File")(entry.path).toPath()
    return Path(java_class("io.anserini.search.topicreader.TopicReader").getTopicPath(path).toString())


def _fetch_kilt(name: str) -> Path:
    queries = import_pyserini("query_iterator")
    if name not in queries.KILT_QUERY_INFO:
        raise unknown_name(name, "a file", "KILT topics", queries.KILT_QUERY_INFO)
    with downloading(name):
        return Path(queries.KiltQueryIterator.download_kilt_topics(name))


QRELS_FORMS = "a file, one of Pyserini's names (dl19-passage) or an ir_datasets id (beir/nfcorpus/test)"


def load_qrels(source: str) -> Qrels:
    path = Path(source)
    if path.exists() and not path.is_dir():
        return Qrels(source, read_qrels(path))
    if is_dataset_id(source):  # first, since it needs no Java
        return Qrels(source, dataset_qrels(source))
    if could_be_a_name(source) and not source.endswith(_FILE_ENDINGS) and (named := _pyserini_file(source)):
        return Qrels(source, read_qrels(named))
    missing = [package for package in ("pyserini", "ir_datasets") if not importlib.util.find_spec(package)]
    raise InputError(
        f"Found no qrels called {source}. Give {QRELS_FORMS}."
        + (f" Names and ids need `pip install {' '.join(missing)}`." if missing else "")
    )


def _pyserini_file(name: str) -> Path | None:
    """Pyserini's copy of the qrels with this name, which it downloads if need be."""
    search = import_pyserini("search")
    with downloading(name), java_errors(f"Anserini could not download the qrels {name}"), suppress(FileNotFoundError):
        return Path(search.get_qrels_file(name))
    return None
