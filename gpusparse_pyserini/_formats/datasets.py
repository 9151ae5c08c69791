"""Topics, judgments and documents by their ir_datasets id, such as beir/nfcorpus/test."""

import importlib
import importlib.util
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._util.errors import GpuSparseError, InputError


def is_dataset_id(name: str) -> bool:
    """Whether ir_datasets is installed and knows this id, and no file has the same name."""
    if (Path(name).exists() and not Path(name).is_dir()) or not importlib.util.find_spec("ir_datasets"):
        return False
    try:
        importlib.import_module("ir_datasets").load(name)  # fetches nothing
    except KeyError:
        return False
    return True


def dataset_topics(dataset_id: str) -> dict[str, str]:
    """Each query's main text, by id: the title, for TREC's topics."""
    texts = {}
    for query in _records(dataset_id, "queries"):
        if not hasattr(query, "default_text"):
            raise InputError(f"{dataset_id} names no main text among {', '.join(query._fields)}. Write a topics file.")
        if query.query_id.split() != [query.query_id]:
            raise InputError(f"{dataset_id}: the id {query.query_id!r} cannot stand in a run. Write a topics file.")
        texts[query.query_id] = query.default_text().strip()
    return texts


def dataset_qrels(dataset_id: str) -> dict[str, dict[str, int]]:
    grades: dict[str, dict[str, int]] = {}
    for judgment in _records(dataset_id, "qrels"):
        grades.setdefault(judgment.query_id, {})[judgment.doc_id] = int(judgment.relevance)
    return grades


def dataset_documents(dataset_id: str) -> Iterator[Any]:
    """The documents, as ir_datasets' named tuples."""
    return _records(dataset_id, "docs")


def _records(dataset_id: str, kind: str) -> Iterator[Any]:
    ir_datasets = importlib.import_module("ir_datasets")
    dataset = ir_datasets.load(dataset_id)
    if not dataset.has(kind):
        parts = [name for name in ir_datasets.registry if name.startswith(f"{dataset_id}/")]
        parts = [name for name in parts if ir_datasets.load(name).has(kind)]
        advice = f"Give one of {', '.join(parts[:12])}." if parts else "Give a file."
        raise InputError(f"The data set {dataset_id} has no {kind}. {advice}")
    record = None
    try:
        for record in getattr(dataset, f"{kind}_iter")():
            yield record
    except Exception as error:  # its downloaders and parsers share no type of error
        raise GpuSparseError(
            f"ir_datasets cannot read the {kind} of {dataset_id}: {error}. Check the network, or give a file."
        ) from error
    if record is None:
        raise InputError(f"The data set {dataset_id} has no {kind}. Give a file.")
