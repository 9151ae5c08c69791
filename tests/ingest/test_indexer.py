"""LuceneIndexer, against Pyserini's."""

import json
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from gpusparse_pyserini import GpuSparseError, LuceneSearcher, convert_index
from gpusparse_pyserini.index.lucene import JacksonObjectMapper, LuceneIndexer
from support.anserini import assert_same_index
from support.indexes import TOY
from support.lucene import pyserini
from support.sources import snapshot
from support.texts import random_documents

DOCUMENTS = random_documents(3, 40)
SOLAR = {"id": "a", "contents": "Solar panels"}


def node_of(mapper, document):
    node = mapper.createObjectNode()
    for name, text in document.items():
        node.put(name, text)
    return node


def add_in_every_way(indexer, mapper, documents):
    """Each batch has one document, since Pyserini adds those of a batch in any order."""
    ways = [
        lambda each: indexer.add_doc_raw(json.dumps(each) + "\n"),
        lambda each: indexer.add_doc_dict(each),
        lambda each: indexer.add_doc_json(node_of(mapper, each)),
        lambda each: indexer.add_batch_raw([json.dumps(each)]),
        lambda each: indexer.add_batch_dict([each]),
        lambda each: indexer.add_batch_json([node_of(mapper, each)]),
    ]
    for number, document in enumerate(documents):
        ways[number % len(ways)](document)
    indexer.close()


def docids(folder, query):
    return [hit.docid for hit in LuceneSearcher(folder).search(query, k=1000)]


@pytest.mark.pyserini
@pytest.mark.parametrize(
    "steps",
    [
        [""],
        ["-storeRaw -storeContents -fields title anchor -stemmer none"] * 2,
        ["-pretokenized -impact -uniqueDocid"] * 2,
        ["-fields title", "-storeRaw -fields anchor", ""],
    ],
)
def test_the_index_is_pyserinis_after_appends(tmp_path, steps):
    theirs = pyserini("index.lucene")
    sides = {"ours": (LuceneIndexer, JacksonObjectMapper), "lucene": (theirs.LuceneIndexer, theirs.JacksonObjectMapper)}
    for number, flags in enumerate(steps):
        documents = DOCUMENTS[10 * number : 10 * number + 20]  # half of which are in the index already
        for name, (indexer, mapper) in sides.items():
            args = ["-index", str(tmp_path / name), *flags.split()]
            add_in_every_way(indexer(args=args, append=True, threads=1), mapper(), documents)
    assert_same_index(tmp_path / "ours", tmp_path / "lucene")


@pytest.mark.pyserini
def test_pyserinis_own_json_nodes_are_taken(tmp_path):
    indexer = LuceneIndexer(tmp_path)
    indexer.add_doc_json(node_of(pyserini("index.lucene").JacksonObjectMapper(), SOLAR))
    indexer.close()
    assert docids(tmp_path, "panel") == ["a"]


def test_an_append_is_analysed_as_the_index_was_and_a_new_indexer_replaces_it(tmp_path):
    for options, expected in [
        ({"args": ["-pretokenized"]}, 1),
        ({"append": True}, 2),
        ({"args": ["--pretokenized"]}, 1),
    ]:
        indexer = LuceneIndexer(tmp_path, **options)
        indexer.add_doc_dict(SOLAR)
        indexer.close()
        indexer.close()
        assert docids(tmp_path, "Solar") == ["a"] * expected
    with pytest.raises(GpuSparseError, match="is in the language pretokenized. Leave out --stemmer"):
        LuceneIndexer(tmp_path, ["-stemmer", "none"], append=True)
    with pytest.raises(GpuSparseError, match="is closed"):
        indexer.add_doc_dict(SOLAR)


def test_a_converted_index_that_stores_nothing_takes_stored_documents(tmp_path):
    convert_index([("old", "Solar wind")], tmp_path, bm25=True, pretokenized=True)
    indexer = LuceneIndexer(tmp_path, ["-storeContents"], append=True)
    indexer.add_doc_dict(SOLAR)
    indexer.close()
    searcher = LuceneSearcher(tmp_path)
    assert [searcher.doc(docid).contents() for docid in ("old", "a")] == [None, "Solar panels"]


@pytest.mark.parametrize(
    ("method", "bad", "message"),
    [
        ("dict", {"id": "b"}, "has no `contents`"),
        ("dict", {"id": "b", "contents": float("nan")}, "its `contents` is nan"),
        ("dict", {"id": " b", "contents": "wind"}, "cannot stand in a run"),
        ("dict", "id", "it is a str, and not a dict"),
        ("raw", '{"id": "b", ', "truncated"),
        ("raw", SOLAR, "it is a dict, and not JSON text"),
        ("json", SOLAR, "not an object from a JacksonObjectMapper"),
    ],
)
def test_a_batch_with_a_bad_document_adds_nothing(tmp_path, method, bad, message):
    indexer = LuceneIndexer(tmp_path, ["-pretokenized"])
    good = {"dict": SOLAR, "raw": json.dumps(SOLAR), "json": indexer.mapper.readTree(json.dumps(SOLAR))}[method]
    with pytest.raises(GpuSparseError, match=f"Document 1: .*{message}"):
        getattr(indexer, f"add_batch_{method}")([good, bad])
    getattr(indexer, f"add_doc_{method}")(good)
    indexer.close()
    assert docids(tmp_path, "Solar") == ["a"]


@pytest.mark.parametrize(
    ("folder", "options", "message"),
    [
        ("lucene", {}, "is a Lucene index, which is never written to. Search it"),
        ("lucene", {"append": True}, "is a Lucene index, which is never written to. Convert it"),
        ("impact", {"append": True}, "is an index for impact search"),
        (".", {}, "holds impact"),
        (None, {}, "required: --index"),
        ("new", {"args": ["-storeRawDocs"]}, "unrecognized arguments: --storeRawDocs"),
        ("new", {"args": ["-whitelist", "ids"]}, "-whitelist is not supported"),
        ("new", {"args": ["-stemmer", "snowball"]}, "The stemmer must be one of"),
        ("new", {"args": ["-language", "yo"]}, "ignores -language yo"),
    ],
)
def test_a_mistake_shows_before_any_document_is_added(tmp_path, folder, options, message):
    convert_index(TOY, tmp_path / "impact")
    (tmp_path / "lucene").mkdir()
    (tmp_path / "lucene/segments_1").touch()
    before = snapshot(tmp_path)
    with pytest.raises(GpuSparseError, match=message):
        LuceneIndexer(folder and tmp_path / folder, **options)
    assert snapshot(tmp_path) == before


def test_an_indexer_with_no_document_leaves_an_index_as_it_is(tmp_path):
    LuceneIndexer(tmp_path).close()
    assert docids(tmp_path, "Solar") == []
    convert_index([SOLAR], tmp_path, bm25=True, pretokenized=True)
    LuceneIndexer(tmp_path, append=True).close()
    with pytest.raises(GpuSparseError, match="no document with a term, so no index was written"):
        LuceneIndexer(tmp_path, ["-pretokenized"]).close()
    assert docids(tmp_path, "Solar") == ["a"]


def test_threads_may_add_and_no_document_stays_in_memory(tmp_path):
    indexer, text = LuceneIndexer(tmp_path, ["-pretokenized"]), "solar " * 2000
    tracemalloc.start()
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda n: indexer.add_doc_dict({"id": str(n), "contents": f"{text} {n}"}), range(300)))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    indexer.close()
    assert held < 30 * len(text)
    assert sorted(docids(tmp_path, "solar"), key=int) == list(map(str, range(300)))
