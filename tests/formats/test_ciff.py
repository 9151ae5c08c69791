"""Indexing a CIFF file."""

import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusparse_pyserini import GpuSparseError, convert_index
from support.ciff import write_ciff, write_messages
from support.commands import call
from support.indexes import TOY, random_collection
from support.sources import NFCORPUS_RUN_SHA256, PACKINGS, converted, mutations, nfcorpus_run_sha256

TWO_DOCS = [(0, "a"), (1, "b")]
ONE_LIST = [("x", [(0, 1)])]


@pytest.mark.slow
def test_nfcorpus_gives_pyserinis_run(shared_data, tmp_path):
    with gzip.open(shared_data / "nfcorpus/vectors.splade-v3.jsonl.gz") as lines:
        collection = [(document["id"], document["vector"]) for document in map(json.loads, lines)]
    call("convert", "--ciff", write_ciff(tmp_path / "nfcorpus.ciff", collection), "--output", tmp_path / "index")
    assert nfcorpus_run_sha256(shared_data, tmp_path / "index") == NFCORPUS_RUN_SHA256


def test_anserinis_sample_export(shared_data, tmp_path):
    assert converted(shared_data / "formats/toy-complete-20200309.ciff", tmp_path) == [
        ("WSJ_1", {"01": 1, "03": 1, "30": 1, "content": 1, "head": 1, "text": 1}),
        ("TREC_DOC_1", {"head": 1, "simpl": 1, "text": 1, "veri": 1}),
        ("DOC222", {"enough": 1, "head": 1, "simpl": 1, "text": 3}),
    ]


@settings(max_examples=30)
@given(seed=st.integers(0, 999), block=st.integers(1, 2000), packing=st.sampled_from(list(PACKINGS)))
def test_any_block_size_gives_the_same_index(tmp_path, seed, block, packing):
    collection = random_collection(seed, 200, weights=[1, 127, 128, 65_536, 2**31 - 1][: 1 + seed % 5])
    collection += [("文書 1", {"new york": 2, "é" * 300: 1, "\n": 3, "": 4}), ("", {})]
    source = tmp_path / "any name"
    source.write_bytes(PACKINGS[packing](write_ciff(tmp_path / "toy", collection).read_bytes()))
    assert converted(source, tmp_path, {"ciff_bytes": block}) == collection


def test_a_header_of_any_length_is_told_from_json(tmp_path):
    first_bytes = set()
    for length in range(70, 115):
        source = write_messages(tmp_path / "toy", ONE_LIST, TWO_DOCS, description="d" * length)
        first_bytes.add(source.read_bytes()[:1])
        assert converted(source, tmp_path) == [("a", {"x": 1}), ("b", {})]
    assert {b"[", b"{", b"\x80"} <= first_bytes


def test_zero_weights_empty_lists_and_shuffled_documents(tmp_path):
    lists = [("x", [(0, 0), (1, 5)]), ("zeros", [(1, 0)]), ("empty", [])]
    source = write_messages(tmp_path / "toy", lists, TWO_DOCS[::-1])
    assert converted(source, tmp_path) == [("a", {}), ("b", {"x": 5})]


def test_an_export_of_only_some_terms_draws_a_warning(tmp_path, caplog):
    convert_index(write_messages(tmp_path / "toy", ONE_LIST, TWO_DOCS, total_postings_lists=9), tmp_path / "index")
    assert "holds only 1 of its collection's 9 terms" in caplog.text


@pytest.mark.parametrize(
    ("lists", "documents", "header", "message"),
    [
        ([("x", [(0, -1)])], TWO_DOCS, {}, "the list of 'x'"),
        ([*ONE_LIST, ("y", [(2, 1)])], TWO_DOCS, {}, "the list of 'y'"),
        ([("x", [(1, 1), (1, 1)])], TWO_DOCS, {}, "the list of 'x'"),
        ([("x", [(1, 1), (0, 1)])], TWO_DOCS, {}, "the list of 'x'"),
        (ONE_LIST * 2, TWO_DOCS, {}, "'x' has two lists"),
        (ONE_LIST, [(1, "a"), (2, "b")], {}, "not numbered from 0 to 1"),
        (ONE_LIST, TWO_DOCS, {"num_docs": 2**31 - 1}, "ends too soon"),
        (ONE_LIST, TWO_DOCS, {"num_docs": 1}, "more messages than its header counts"),
        (ONE_LIST, TWO_DOCS, {"num_docs": -1}, "counts 1 terms and -1 documents"),
        (ONE_LIST, TWO_DOCS, {"version": 2}, "version 2"),
    ],
)
def test_nonsense_is_refused(tmp_path, lists, documents, header, message):
    source = write_messages(tmp_path / "toy.ciff", lists, documents, **header)
    with pytest.raises(GpuSparseError, match=f"toy.ciff.*{message}"):
        convert_index(source, tmp_path / "index")
    assert list(tmp_path.iterdir()) == [source]


def test_text_that_is_not_utf8_is_refused(tmp_path):
    source = write_ciff(tmp_path / "toy", [("d", {"A": 1, "B": 1})])
    source.write_bytes(source.read_bytes().replace(b"A", b"\xc3").replace(b"B", b"\xa9"))
    with pytest.raises(GpuSparseError, match="not UTF-8"):
        convert_index(source, tmp_path / "index")


def test_a_scale_is_refused(tmp_path):
    with pytest.raises(GpuSparseError, match="integer weights already"):
        convert_index(write_ciff(tmp_path / "toy", TOY), tmp_path / "index", scale=100)


@pytest.mark.parametrize("name", ["toy.ciff", "toy.ciff.gz"])
def test_a_file_cut_anywhere_is_refused(tmp_path, name):
    source = write_ciff(tmp_path / name, TOY)
    whole = source.read_bytes()
    for size in range(len(whole)):
        source.write_bytes(whole[:size])
        with pytest.raises(GpuSparseError, match=name):
            convert_index(source, tmp_path / "index")


@pytest.mark.slow
def test_mutated_files_are_refused_or_give_a_sound_index(tmp_path):
    source, outcomes = write_ciff(tmp_path / "toy", TOY), []
    for content in mutations(source.read_bytes(), 500):
        source.write_bytes(content)
        try:
            outcomes.append(len(converted(source, tmp_path)))
        except GpuSparseError:
            outcomes.append("refused")
    assert set(outcomes) == {len(TOY), "refused"}
