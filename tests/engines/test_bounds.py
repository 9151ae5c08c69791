"""The GPU engine's upper bounds at their limits. A bound that is too low loses a hit, with no other sign."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusparse_pyserini import GpuImpactSearcher
from gpusparse_pyserini._engines.gpu.search.attempt import Attempt
from gpusparse_pyserini._engines.gpu.search.launcher import Launcher
from gpusparse_pyserini._index.commits import writing_index
from gpusparse_pyserini._index.manifest import Source
from gpusparse_pyserini._index.strings import StringTable
from support.devices import HAS_GPU, read
from support.engines import (
    DOCUMENT_WEIGHTS,
    ENGINES,
    EXAMPLES,
    QUERY_WEIGHTS,
    assert_exact,
    assert_same_arrays,
    open_searcher,
)
from support.indexes import random_collection, random_queries

gpu_engines = pytest.mark.parametrize("engine", ENGINES[1:])

MOST_TERMS = 128 if HAS_GPU else 8  # of a query in a pair; the interpreter is too slow for the true limit


@pytest.fixture
def grouping(monkeypatch):
    """A function that gives the sizes of the last groups that were formed, and the queries that skipped a list."""
    from gpusparse_pyserini._engines.gpu.kernels.records import SKIPPED  # once the interpreter is chosen

    seen, read_back, form_groups, start = [], [], Attempt._form_groups, Launcher.start

    def start_and_read(launcher, shard, queries, floors, sizes):
        """The next attempt overwrites this one's arrays."""
        finish = start(launcher, shard, queries, floors, sizes)
        if sizes.group_size > 1:
            read_back[:] = [read(launcher.staging.gpu, buffer) for buffer in seen[-1]]
        return finish

    def watched(attempt, *arguments):
        groups, members = form_groups(attempt, *arguments)
        seen.append((members, attempt._states))
        return groups, members

    def last():
        (count, *_), *groups = read_back[0].tolist()
        groups = [[query for query in group if query >= 0] for group in groups[:count]]
        skipped = read_back[1][: sum(map(len, groups)), SKIPPED.value].tolist()
        return sorted(map(len, groups)), [query for query, bound in enumerate(skipped) if bound]

    monkeypatch.setattr(Attempt, "_form_groups", watched)
    monkeypatch.setattr(Launcher, "start", start_and_read)
    return last


def with_full_documents(terms, weight):
    """Two documents have every term at its largest weight. Enough to set a threshold have them all at under half."""
    rng = random.Random(terms)
    vectors = [{f"t{term}": rng.randint(weight // 3, weight // 2) for term in range(terms)} for _ in range(128)]
    vectors += [{f"t{rng.randrange(terms)}": 1} for _ in range(122)]
    vectors[1] = vectors[249] = {f"t{term}": weight for term in range(terms)}
    return [(str(number), vector) for number, vector in enumerate(vectors)]


@gpu_engines
@pytest.mark.parametrize(("size", "terms"), [(2, 1), (2, MOST_TERMS), (4, 1), (4, MOST_TERMS // 2)])
def test_every_accumulator_of_a_group_at_its_limit(tmp_path, grouping, attempts, engine, size, terms):
    collection = with_full_documents(terms, 2**31 - 1)
    searcher = open_searcher(tmp_path, collection, engine, row_cost=0)
    weights = [lambda term: 1, lambda term: 1 + term, lambda term: 0.1 ** (term % 4), lambda term: 2**30]
    queries = [{f"t{term}": weight(term) for term in range(terms)} for weight in weights[:size]]
    assert_exact(searcher, collection, queries, 4)
    assert grouping()[0] == [size]
    assert len(attempts) == 1


@gpu_engines
@pytest.mark.parametrize(("count", "sizes"), [(3, [1, 2]), (5, [1, 4]), (7, [1, 2, 4])])
def test_an_odd_batch(tmp_path, grouping, engine, count, sizes):
    collection = random_collection(count, 250, terms=4)
    queries = [{"t0": 5, f"t{1 + number % 3}": 1 + number} for number in range(count)]
    assert_exact(open_searcher(tmp_path, collection, engine, row_cost=0), collection, queries, 3)
    assert grouping()[0] == sizes


@gpu_engines
def test_one_long_query_among_short_ones(tmp_path, grouping, engine):
    collection = with_full_documents(129, 255)
    queries = [{"t1": 3, "t2": 1}, {f"t{term}": 1 + term for term in range(129)}, {"t1": 1}, {}, {"t2": 0}]
    assert_exact(open_searcher(tmp_path, collection, engine, row_cost=0), collection, queries, 5)
    assert grouping()[0] == [1, 4]


@gpu_engines
def test_a_skipped_list_can_decide_the_order(tmp_path, grouping, attempts, engine):
    vectors = [{"light": 1 + number % 5, "heavy": 20 + number // 4 * 3 % 190} for number in range(500)]
    vectors[7] = {"light": 50, "heavy": 162}  # the best, though far below the threshold without its light term
    collection = [(str(number), vector) for number, vector in enumerate(vectors)]
    queries = [{"heavy": 1, "light": 1}, {"heavy": 9, "light": 10}]
    assert_exact(open_searcher(tmp_path, collection, engine, row_cost=0), collection, queries, 3)
    assert grouping() == ([2], [0, 1])
    assert len(attempts) == 1


@gpu_engines
@settings(max_examples=EXAMPLES if HAS_GPU else 2)
@given(
    seed=st.integers(0, 1000),
    document_weights=st.sampled_from(DOCUMENT_WEIGHTS),
    k=st.sampled_from([1, 4, 20]),
    row_cost=st.sampled_from([0, 10]),
    shared_pairs=st.sampled_from([0, 1000]),
)
def test_random_groups(tmp_path_factory, engine, seed, document_weights, k, row_cost, shared_pairs):
    collection, rng = random_collection(seed, 250, terms=8, weights=document_weights), random.Random(seed)
    queries = [random_queries(seed + number, 1, terms=8, weights=rng.choice(QUERY_WEIGHTS))[0] for number in range(5)]
    options = {"row_cost": row_cost, "shared_pairs": shared_pairs}
    assert_exact(
        open_searcher(tmp_path_factory.mktemp("groups"), collection, engine, **options), collection, queries, k
    )


@pytest.mark.parametrize("engine", ENGINES)
def test_products_too_far_apart_for_float64_are_added_in_the_order_of_the_query(tmp_path, engine):
    """2**36 is half of float32's step at 2**60, and 2**7 is half of float64's."""
    searcher = open_searcher(tmp_path, [("d", {"a": 2**30, "b": 2**6, "c": 1, "d": 1})], engine)
    large, small = {"a": 2**30, "b": 2**30}, {"c": 2**7, "d": 2**7}
    scores = searcher.score([large | small, small | large], [["d"], ["d"]])
    assert [each.item() for each in scores] == [2**60, 2**60 + 2**37]


@gpu_engines
def test_any_k(tmp_path, engine):
    """The edges are the largest k for a sample, and for our own selection."""
    collection, queries = random_collection(2, 140, terms=3), [{"t0": 3, "t1": 1}, {"t0": 0.5, "t2": 7}]
    searcher = open_searcher(tmp_path, collection, engine)
    for k in (1, 2, 20, 21, 76, 77, 139, 140):
        assert_exact(searcher, collection, queries, k)


def large_index(folder, size, lengths, docs, weights):
    """Term t is called `t{t}`, and has the next `lengths[t]` postings."""
    with writing_index(folder, Source("test")) as writer:
        writer.add_lists(StringTable.of(f"t{term}" for term in range(len(lengths))), lengths, docs, weights)
        writer.add_documents(StringTable.of(map(str, range(size))), np.zeros(size, bool))
    return folder


@pytest.mark.gpu
@pytest.mark.parametrize("k", [10, 1000, 3_000_000])
def test_millions_of_ties(tmp_path, k):
    size = 3_000_000
    folder = large_index(tmp_path, size, np.array([size]), np.arange(size), np.full(size, 7))
    hits = GpuImpactSearcher(folder, min_idf=-1).search_arrays([{"t0": 1}] * (1 if k == size else 400), k)
    assert np.all(hits.lucene_docids.reshape(-1, k) == sorted(range(size), key=str)[:k])


@pytest.mark.gpu
def test_a_vocabulary_of_millions(tmp_path):
    """Term t is in about `size / (2 + t)` documents, and in two at least."""
    size, rng = 1_000_000, np.random.default_rng(0)
    lengths = np.maximum(size // (2 + np.arange(3_000_000)), 2)
    steps, starts = size // lengths, np.cumsum(lengths) - lengths
    numbers = np.arange(lengths.sum()) - starts.repeat(lengths)
    docs = numbers * steps.repeat(lengths) + rng.integers(steps.repeat(lengths))
    folder = large_index(tmp_path, size, lengths, docs, rng.integers(1, 2000, len(docs)))
    terms = (len(lengths) ** rng.random((1200, 20))).astype(int) - 1
    queries = [{f"t{term}": 1 + int(term).bit_length() for term in row} for row in terms]
    cpu, gpu = (GpuImpactSearcher(folder, min_idf=-1, device=device) for device in ("cpu", "cuda"))
    for batch, k in [(queries, 10), (queries, 1000), (queries[:1], 1000), (queries[:2], size)]:
        assert_same_arrays(gpu.search_arrays(batch, k), cpu.search_arrays(batch, k))
