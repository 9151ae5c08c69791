"""Real Pyserini and real Lucene indexes, in the test process, on whichever Java is at hand."""

import importlib
import json
import os
import runpy
import sys
from functools import cache
from unittest.mock import patch

from gpusparse_pyserini._java.jvm import find_java_home, start_jvm


@cache
def pyserini(module):
    """Import `pyserini.<module>`."""
    os.environ.setdefault("OPENAI_API_KEY", "unused")  # 1.6 builds a client on import
    start_jvm()
    return importlib.import_module(f"pyserini.{module}")


def java_class(name):
    return pyserini("pyclass").autoclass(name)


class AsGiven:
    """An encoder for queries that are dicts of weights."""

    def encode(self, query):
        return query


def pyserini_searcher(index, encoder=None, **options):
    return pyserini("search.lucene").LuceneImpactSearcher(str(index), encoder or AsGiven(), **options)


def pyserinis_unicoil(monkeypatch, class_name, folder):
    # Pyserini 1.6 lacks this attribute, without which transformers 5 cannot load its model.
    monkeypatch.setattr(pyserini("encode._unicoil").UniCoilEncoder, "all_tied_weights_keys", {}, raising=False)
    return getattr(pyserini("encode"), class_name)(folder, device="cpu")


def run_pyserini_search(*arguments):
    pyserini("search.lucene")
    with patch.object(sys, "argv", ["pyserini", *map(str, arguments)]):
        runpy.run_module("pyserini.search.lucene", run_name="__main__")


def build_lucene_index(folder, collection, *flags, segments=1, deleted=()):
    """Index (docid, vector) pairs with Anserini, in that order."""
    documents = [{"id": docid, "contents": "", "vector": vector} for docid, vector in collection]
    flags = ["-collection", "JsonVectorCollection", "-impact", "-pretokenized", *flags]
    return _index_in_segments(folder, documents, flags, segments, deleted)


def build_text_index(folder, documents, *flags, segments=1, deleted=()):
    """Index dicts of `id`, `contents` and any other fields with Anserini, in that order."""
    others = sorted({name for document in documents for name in document} - {"id", "contents"})
    flags = ["-collection", "JsonCollection", *flags, *(["-fields", *others] if others else [])]
    return _index_in_segments(folder, documents, flags, segments, deleted)


def _index_in_segments(folder, documents, flags, segments, deleted):
    size = -(-len(documents) // segments)
    parts = [folder] if segments == 1 else [folder.with_name(f"{folder.name}-{i}") for i in range(segments)]
    for i, part in enumerate(parts):
        _index_documents(part, documents[i * size : (i + 1) * size], flags)
    if segments > 1 or deleted:
        edit_lucene_index(folder, add=[part for part in parts if part != folder], delete=deleted)
    return folder


def edit_lucene_index(folder, add=(), delete=()):
    config = java_class("org.apache.lucene.index.IndexWriterConfig")()
    config.setMergePolicy(java_class("org.apache.lucene.index.NoMergePolicy").INSTANCE)
    writer = java_class("org.apache.lucene.index.IndexWriter")(_directory(folder), config)
    for part in add:
        writer.addIndexes(_directory(part))
    for docid in delete:
        term = java_class("org.apache.lucene.index.Term")("id", docid)
        writer.deleteDocuments(java_class("org.apache.lucene.search.TermQuery")(term))
    writer.close()


def index_fields(folder, fields):
    """Index one document of text fields with Lucene alone."""
    document = java_class("org.apache.lucene.document.Document")()
    stored = java_class("org.apache.lucene.document.Field$Store").YES
    for name, text in fields.items():
        document.add(java_class("org.apache.lucene.document.TextField")(name, text, stored))
    config = java_class("org.apache.lucene.index.IndexWriterConfig")()
    writer = java_class("org.apache.lucene.index.IndexWriter")(_directory(folder), config)
    writer.addDocument(document)
    writer.close()
    return folder


def _directory(folder):
    path = java_class("java.io.File")(str(folder)).toPath()
    return java_class("org.apache.lucene.store.FSDirectory").open(path)


def _index_documents(folder, documents, flags):
    source = folder.with_name(f"{folder.name}-vectors")
    source.mkdir()
    (source / "docs.jsonl").write_text("\n".join(map(json.dumps, documents)))
    index_with_anserini(source, folder, *flags)


def index_with_anserini(source, folder, *flags):
    java_class("io.anserini.index.IndexCollection").main(
        ["-input", str(source), "-index", str(folder), "-threads", "1", "-quiet", *flags]
    )
    return folder


def java_home():
    return find_java_home()
