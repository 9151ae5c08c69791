"""Finding the topics and qrels that a user names: a file, an ir_datasets id, or one of Pyserini's names."""

import importlib.util
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from .._formats.datasets import dataset_qrels, dataset_topics, is_dataset_id
from .._formats.named_sets import fixed_order
from .._formats.runs.qrels import Qrels, read_qrels_file
from .._formats.text import Progress, input_path
from .._formats.topics.reader import Topic, TopicSet, open_named_set, open_topics_file
from .._java.catalogue import fetch_kilt_topics, is_bare_name
from .._pyserini.topics import get_qrels_file, named_topics
from .._util.errors import InputError

_FILE_ENDINGS = (".tsv", ".txt", ".gz", ".json", ".jsonl", ".trec", ".qrels", ".csv", ".xml", ".bz2", ".xz", ".zst")


def open_topics(source: str, topics_format: str = "default") -> TopicSet:
    """The topics in a file, in an ir_datasets data set, or under one of Pyserini's names."""
    is_file_name = source.endswith(_FILE_ENDINGS) or source == "-"
    if not is_file_name and topics_format == "default" and is_dataset_id(source):
        return TopicSet(Topic(*item) for item in dataset_topics(source).items())
    if is_file_name or not is_bare_name(source):
        return open_topics_file(input_path(source), topics_format)
    if topics_format == "kilt":
        return open_topics_file(fetch_kilt_topics(source), topics_format)
    progress = Progress()
    topic_set = open_named_set(source, named_topics(source, progress), progress)
    places = {qid: place for place, qid in enumerate(fixed_order(source))}

    def order(qids: Collection[str]) -> list[str]:
        return sorted(qids, key=lambda qid: places.get(qid, len(places)))

    return replace(topic_set, order=order) if places else topic_set


QRELS_FORMS = "a file, one of Pyserini's names (dl19-passage) or an ir_datasets id (beir/nfcorpus/test)"


def load_qrels(source: str) -> Qrels:
    """The qrels in any of QRELS_FORMS."""
    path = input_path(source)
    if path.exists() and not path.is_dir():
        return read_qrels_file(path, source)
    if is_dataset_id(source):
        return Qrels(source, dataset_qrels(source))
    if is_bare_name(source) and not source.endswith(_FILE_ENDINGS):
        with suppress(FileNotFoundError):
            return read_qrels_file(Path(get_qrels_file(source)), source)
    remedy = "" if importlib.util.find_spec("ir_datasets") else " Ids need `pip install ir_datasets`."
    raise InputError(f"Found no qrels called {source}. Give {QRELS_FORMS}.{remedy}")
