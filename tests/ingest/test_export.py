"""Other engines read what we export, and converting it back gives the same index."""

import json
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusparse_pyserini import GpuImpactSearcher, GpuSparseError, LuceneSearcher, convert_index, export_index
from gpusparse_pyserini._index.sizes import StepSizes
from gpusparse_pyserini._ingest.export import export
from support.ciff import write_ciff
from support.commands import ROOT, call, disk_full_after, spawn
from support.indexes import TOY, random_collection, random_queries, write_index
from support.lucene import index_with_anserini, pyserini, pyserini_searcher
from support.reference import triples
from support.sources import as_objects, content_of, converted, read_collection
from support.texts import random_corpus, random_texts
from support.updates import add_segment

ODD = [('a "b"\\', {'"': 1, "\\n": 2, "潮": 2**31 - 1, "😀": 128, "x" * 200: 16_384})]


@settings(max_examples=30)
@given(seed=st.integers(0, 999), size=st.integers(1, 80), kind=st.sampled_from(["vectors", "ciff"]))
def test_any_impact_index_comes_back(tmp_path, seed, size, kind):
    convert_index(random_collection(seed, 200, 1 + seed % 30) + ODD, tmp_path / "first")
    sizes = StepSizes(forward_postings=size, written_postings=size)
    export(tmp_path / "first", **{kind: tmp_path / "exported.gz"}, sizes=sizes)
    convert_index(tmp_path / "exported.gz", tmp_path / "second")
    assert content_of(tmp_path / "second") == content_of(tmp_path / "first")


@pytest.mark.pyserini
@pytest.mark.parametrize("language", ["en", "pl"])  # Polish has several terms at one position
@pytest.mark.parametrize("kind", ["vectors", "ciff"])
def test_a_text_index_comes_back_with_its_lengths_and_language(tmp_path, kind, language):
    corpus = [*random_corpus(0, 80), {"id": "stop", "contents": "the"}, {"id": "pl", "contents": "koty mają lata mamy"}]
    convert_index(corpus, tmp_path / "first", bm25=True, language=language)
    call("export", "--index", tmp_path / "first", f"--{kind}", tmp_path / "exported")
    call("convert", f"--{kind}", tmp_path / "exported", "--output", tmp_path / "second")
    assert content_of(tmp_path / "second") == content_of(tmp_path / "first")
    first, second = (LuceneSearcher(tmp_path / name).search("mama walking") for name in ("first", "second"))
    assert first == second != []


@pytest.mark.pyserini
def test_anserini_indexes_the_vectors_of_either_kind(tmp_path):
    def with_anserini(name, *flags):
        export_index(tmp_path / name, vectors=tmp_path / f"{name}-export/docs.jsonl")
        flags = ["-collection", "JsonVectorCollection", "-pretokenized", *flags]
        return index_with_anserini(tmp_path / f"{name}-export", tmp_path / f"{name}-lucene", *flags)

    convert_index(random_collection(0, 200), tmp_path / "impact")
    ours, theirs = GpuImpactSearcher(tmp_path / "impact"), pyserini_searcher(with_anserini("impact", "-impact"))
    for query in random_queries(0, 10):
        assert triples(ours.search(query, 50)) == triples(theirs.search(query, 50))

    convert_index([each for each in random_corpus(0, 200) if len(each["contents"]) > 9], tmp_path / "text", bm25=True)
    ours = LuceneSearcher(tmp_path / "text")
    theirs = pyserini("search.lucene").LuceneSearcher(str(with_anserini("text")))
    for query in random_texts(0, 10):
        assert triples(ours.search(query, 50)) == triples(theirs.search(query, 50))


def test_protobufs_own_reader_finds_every_field_of_the_ciff(tmp_path, toy_index):
    export_index(write_index(tmp_path / "index", [*ODD, *TOY], deleted=["10"]), ciff=tmp_path / "exported")
    live, lists = [*ODD, TOY[0], *TOY[2:]], defaultdict(list)
    for number, (_, vector) in enumerate(live):
        for term, weight in vector.items():
            lists[term].append((number - sum(gap for gap, _ in lists[term]), weight))
    with pytest.importorskip("ciff_toolkit.read").CiffReader(tmp_path / "exported") as reader:
        header, total = reader.read_header(), sum(sum(vector.values()) for _, vector in live)
        assert (header.version, header.num_docs, header.total_docs) == (1, 4, 4)
        assert header.num_postings_lists == header.total_postings_lists == len(lists)
        assert (header.total_terms_in_collection, header.average_doclength) == (total, total / 4)
        assert [
            (each.term, each.df, each.cf, [(posting.docid, posting.tf) for posting in each.postings])
            for each in reader.read_postings_lists()
        ] == [(term, len(lists[term]), sum(tf for _, tf in lists[term]), lists[term]) for term in sorted(lists)]
        assert [(each.docid, each.collection_docid, each.doclength) for each in reader.read_documents()] == [
            (number, docid, min(sum(vector.values()), 2**31 - 1)) for number, (docid, vector) in enumerate(live)
        ]


def test_another_engines_ciff_serves_bm25_on_request(tmp_path, shared_data):
    source = shared_data / "formats/toy-complete-20200309.ciff"
    convert_index(source, tmp_path / "index", bm25=True)
    lists, doc_count, token_count, lengths = content_of(tmp_path / "index")["fields"]["contents"]
    assert (doc_count, token_count, lengths, lists["text"]) == (3, 16, [6, 4, 6], ([0, 1, 2], [1, 1, 3], (3, 5)))


def test_a_ciff_with_no_lengths_cannot_serve_bm25(tmp_path):
    with pytest.raises(GpuSparseError, match="has no valid document lengths"):
        convert_index(write_ciff(tmp_path / "ciff", TOY), tmp_path / "index", bm25=True)


def test_stored_texts_go_with_the_vectors(tmp_path):
    records = [each | {"contents": f'Text "{each["id"]}"'} for each in as_objects(TOY)]
    convert_index(records, tmp_path / "index", store=True)
    export_index(tmp_path / "index", vectors=tmp_path / "exported")
    assert list(map(json.loads, (tmp_path / "exported").read_text("utf-8").splitlines())) == records


def test_deleted_documents_and_other_fields_are_left_out_with_a_warning(tmp_path, caplog):
    export_index(ROOT / "tests/data/index-v2", vectors=tmp_path / "vectors", ciff=tmp_path / "ciff")
    assert "it keeps `contents`, and not title" in caplog.text
    assert "count 1 deleted documents" in caplog.text
    both = {"solar": 2, "wind": 1}
    for name in ("vectors", "ciff"):
        expected = [("9", both), ("10", both), ("é", {"solar": 1, "潮": 44}), ("b", {"wind": 1})]
        assert converted(tmp_path / name, tmp_path) == expected


def test_counts_and_weights_are_not_mixed(tmp_path):
    export_index(ROOT / "tests/data/index-v3/text", vectors=tmp_path / "exported")
    with (tmp_path / "exported").open("a") as file:
        file.write('{"id": "x", "vector": {"haus": 90}}\n')
    with pytest.raises(GpuSparseError, match="line 3: vectors for BM25 and for impact search are mixed"):
        convert_index(tmp_path / "exported", tmp_path / "index")


def test_a_bad_output_is_refused_and_an_earlier_one_stays(tmp_path, toy_index):
    for outputs, message in [
        ({}, "Give a file for the vectors"),
        ({"vectors": tmp_path / "out", "ciff": tmp_path / "out"}, "or a different one for each"),
        ({"ciff": toy_index / "docs.bin"}, "is inside the index"),
        ({"vectors": tmp_path}, "is a folder"),
    ]:
        with pytest.raises(GpuSparseError, match=message):
            export_index(toy_index, **outputs)
    (tmp_path / "out").write_text("earlier")
    with disk_full_after(20), pytest.raises(GpuSparseError, match="Cannot write"):
        export_index(toy_index, vectors=tmp_path / "out")
    assert ((tmp_path / "out").read_text(), read_collection(toy_index)) == ("earlier", TOY)


@pytest.mark.slow
def test_the_command_writes_to_a_pipe(toy_index):
    assert list(
        map(json.loads, spawn("export", "--index", toy_index, "--vectors", "-").stdout.splitlines())
    ) == as_objects(TOY)


@pytest.mark.parametrize("step", [1, 1 << 20])
def test_scipy_and_numpy_load_the_matrix_of_an_index_with_segments(tmp_path, step):
    sparse = pytest.importorskip("scipy.sparse")
    collection = [each for each in random_collection(0, 200) if each[1]]
    convert_index([("gone", {"only here": 1}), *collection], index := tmp_path / "index")
    add_segment(index, add=ODD + collection[:3], delete=["gone"])
    export(index, npz=(path := tmp_path / "index.npz"), sizes=StepSizes(written_postings=step))
    matrix, names = sparse.load_npz(path), np.load(path)
    rows = [dict(zip(names["terms"][row > 0].tolist(), row[row > 0].tolist(), strict=True)) for row in matrix.toarray()]
    assert list(zip(names["docids"].tolist(), rows, strict=True)) == collection[3:] + ODD + collection[:3]
    assert "only here" not in names["terms"]
    convert_index(matrix, tmp_path / "again", vocabulary=names["terms"], docids=names["docids"])
    assert read_collection(tmp_path / "again") == read_collection(index)
