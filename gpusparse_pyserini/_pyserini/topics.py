"""Topics and qrels by Pyserini's names. Only a rare format, or a name that is newer than our table, needs Java."""

import os
from collections.abc import Iterable
from pathlib import Path

from .._formats.named_sets import fetch_file, named_sets
from .._formats.text import Progress, read_lines
from .._formats.topics.anserini import READERS, Fields, as_id, in_hash_order
from .._java.catalogue import READER_PACKAGE, fetch_qrels, fetch_topics, read_with_anserini
from .._util.errors import InputError

Id = int | str


def get_topics(collection_name: str) -> dict[Id, Fields]:
    """The topics with one of Pyserini's names, such as dl19-passage. The file is downloaded once.

    Returns:
        Each topic's fields, such as `title`, by its id. An id of digits is an integer.

    Raises:
        ValueError: There are no topics with this name.
    """
    if collection_name not in named_sets().topics:
        return fetch_topics(collection_name, named_sets().topics)
    return _in_pyserinis_order(named_topics(collection_name))


def get_topics_with_reader(reader_class: str, file: str | os.PathLike[str]) -> dict[Id, Fields]:
    """The topics in a file, as `get_topics` gives them.

    Args:
        reader_class: One of Anserini's readers, such as io.anserini.search.topicreader.TsvIntTopicReader.
        file: The file's path.

    Raises:
        ValueError: The reader cannot read the file.
    """
    return _in_pyserinis_order(_read(reader_class, Path(file)))


def get_qrels_file(collection_name: str) -> str:
    """The path of the qrels with one of Pyserini's names. The file is downloaded once.

    Raises:
        FileNotFoundError: There are no qrels with this name.
    """
    files = named_sets().qrels
    if collection_name not in files:
        return fetch_qrels(collection_name, files)
    return str(fetch_file("qrels", files[collection_name]))


def get_qrels(collection_name: str) -> dict[Id, dict[Id, str]]:
    """The qrels with one of Pyserini's names, by qid and docid. An id of digits is an integer, and a grade is a string.

    Raises:
        FileNotFoundError: There are no qrels with this name.
    """
    path = Path(get_qrels_file(collection_name))
    qrels: dict[Id, dict[Id, str]] = {}
    for number, line in read_lines(path):
        if len(cells := line.split()) != 4:
            raise InputError(f"{path}, line {number} is not `qid 0 docid grade`. Remove the file to download it again.")
        qid, _, docid, grade = cells
        qrels.setdefault(as_id(qid), {})[as_id(docid)] = grade
    return qrels


def named_topics(name: str, progress: Progress | None = None) -> Iterable[tuple[Id, Fields]]:
    """Each topic's id and fields. Our readers give them one by one, since the encoded ones can run to gigabytes."""
    if name not in named_sets().topics:
        return get_topics(name).items()
    file, reader = named_sets().topics[name]
    return _read(READER_PACKAGE + reader, fetch_file("topics", file), progress)


def _read(reader_class: str, path: Path, progress: Progress | None = None) -> Iterable[tuple[Id, Fields]]:
    ours = READERS.get(reader_class.removeprefix(READER_PACKAGE))
    return ours(path, progress) if ours else read_with_anserini(reader_class, path)


def _in_pyserinis_order(topics: Iterable[tuple[Id, Fields]]) -> dict[Id, Fields]:
    """Anserini sorts the topics, and then hands them over in a HashMap."""
    by_id = {str(qid): fields for qid, fields in sorted(topics, key=lambda topic: topic[0])}
    return {as_id(qid): by_id[qid] for qid in in_hash_order(by_id)}
