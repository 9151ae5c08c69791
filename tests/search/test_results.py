"""From keys to arrays and hits, in batches that are large enough for several cores to share."""

import gc
import multiprocessing
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gpusparse_pyserini import DocFilter, GpuImpactSearcher, Hit
from support import reference
from support.indexes import random_collection, random_queries, write_index

COLLECTION = [(f"é{docid}" * (1 + int(docid) % 9), vector) for docid, vector in random_collection(0, 700, 12, [1, 2])]
QUERIES = [*random_queries(0, 60, weights=[1, 2, 0.00004]), {}]
K = 300


@pytest.fixture(scope="module")
def searcher(tmp_path_factory):
    folder = write_index(tmp_path_factory.mktemp("index"), COLLECTION)
    return GpuImpactSearcher(folder, min_idf=-1, device="cpu", fractional_weights=True)


def all_hits(searcher):
    excluding = DocFilter(exclude=[docid for docid, _ in COLLECTION[:100]])
    arrays = searcher.search_arrays(QUERIES, K, filter=excluding)
    triples = list(zip(arrays.docids.tolist(), arrays.scores.tolist(), arrays.lucene_docids.tolist(), strict=True))
    return [triples[start:stop] for start, stop in zip(arrays.offsets, arrays.offsets[1:], strict=False)]


@pytest.fixture(scope="module")
def expected():
    excluded = {docid for docid, _ in COLLECTION[:100]}
    return [reference.search(COLLECTION, query, K, lambda docid: docid not in excluded) for query in QUERIES]


def test_threads_get_their_own_hits_from_rows_of_any_length_with_long_ties(searcher, expected):
    assert len({len(hits) for hits in expected}) > 8
    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(all_hits, [searcher] * 24)) == [expected] * 24


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_shares_its_loops_anew(searcher, expected):
    assert all_hits(searcher) == expected
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(all_hits(searcher) != expected))
    child.start()
    child.join()
    assert child.exitcode == 0


def test_hit_objects_equal_brute_force(searcher):
    found = searcher.batch_search(QUERIES, range(len(QUERIES)), K)
    assert list(map(reference.triples, found.values())) == [reference.search(COLLECTION, each, K) for each in QUERIES]
    assert all(isinstance(hit, Hit) for hit in found[0])


def test_a_kept_hit_holds_little_of_its_batch_and_a_dropped_one_nothing(searcher):
    def traced_bytes():
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    expected = reference.triples(searcher.search(QUERIES[0], K))[40]
    tracemalloc.start()
    try:
        found = searcher.batch_search(QUERIES, range(len(QUERIES)), K)
        kept, with_batch = found[0][40], traced_bytes()
        kept.note = np.zeros(100_000, np.uint8)
        del found
        with_note = traced_bytes()
        assert reference.triples([kept]) == [expected]
        del kept
        without = traced_bytes()
    finally:
        tracemalloc.stop()
    assert with_batch > 500_000
    assert 100_000 < with_note - without < 110_000
    assert without < 20_000


def test_hits_outlive_their_searcher(toy_index):
    with GpuImpactSearcher(toy_index, device="cpu") as searcher:
        hits = searcher.search("z")
    del searcher
    gc.collect()
    assert hits == [Hit("é", 300, 2)]
