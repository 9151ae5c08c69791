"""The CPU engine's skipping, against reading every posting. Lists are many blocks long, and scores often tie."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusparse_pyserini import DocFilter, GpuImpactSearcher, GpuLuceneSearcher
from gpusparse_pyserini._engines.cpu.engine import CpuEngine
from support.engines import QUERY_WEIGHTS, assert_same_arrays, segment_of, set_engine
from support.indexes import random_collection, random_queries, write_index
from support.texts import random_documents, random_texts, write_text_index

SIZE = 6000
SEARCHES = {
    "seed": st.integers(0, 10**6),
    "k": st.sampled_from([1, 3, 10, 200]),
    "tile": st.sampled_from([16, 100, 128, 1000]),
    "filtered": st.sampled_from([None, "allow", "exclude"]),
}


@pytest.fixture(scope="module", params=[[1, 2], [1] * 200 + [9, 70, 300], [1, 5, 70_000]])
def impacts(request, tmp_path_factory):
    collection = random_collection(0, SIZE, 40, request.param)
    docids = [docid for docid, _ in collection]
    folder = write_index(tmp_path_factory.mktemp("impacts"), collection, set(docids[::7]))
    return GpuImpactSearcher(folder, min_idf=-1, device="cpu", fractional_weights=True), docids


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    documents = random_documents(0, SIZE)
    docids = [document["id"] for document in documents]
    folder = write_text_index(tmp_path_factory.mktemp("texts"), documents, set(docids[::7]))
    return GpuLuceneSearcher(folder, device="cpu"), docids


def assert_skipping_changes_nothing(searcher, docids, queries, seed, k, tile, filtered, **options):
    some = filtered and DocFilter(**{filtered: random.Random(seed).sample(docids, SIZE // 3)})
    engines = (CpuEngine(segment_of(searcher), range(SIZE), tile, skips) for skips in (True, False))
    found, expected = (set_engine(searcher, each).search_arrays(queries, k, filter=some, **options) for each in engines)
    assert len(expected.scores)
    assert_same_arrays(found, expected)


@settings(max_examples=40)
@given(weights=st.sampled_from(QUERY_WEIGHTS), search=st.fixed_dictionaries(SEARCHES))
def test_impact_search(impacts, weights, search):
    assert_skipping_changes_nothing(*impacts, random_queries(search["seed"], 20, 40, weights), **search)


@settings(max_examples=100)
@given(
    k1=st.sampled_from([0, 0.9, 4.46, 1e6]),
    b=st.sampled_from([0, 0.4, 1]),
    fields=st.sampled_from([None, {"title": 1}, {"contents": 0.3, "anchor": 2}]),
    search=st.fixed_dictionaries(SEARCHES),
)
def test_bm25(texts, k1, b, fields, search):
    texts[0].set_bm25(k1, b)
    queries = [text.split() for text in random_texts(search["seed"], 20)]
    assert_skipping_changes_nothing(*texts, queries, **search, fields=fields)
