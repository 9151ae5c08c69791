"""`Engine.rows` and `Engine.score` on every engine, and when the CPU engine builds its rows."""

import errno
import multiprocessing
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusparse_pyserini import GpuImpactSearcher, GpuLuceneSearcher, GpuSparseError
from gpusparse_pyserini._engines.cpu import forward
from gpusparse_pyserini._engines.cpu.engine import CpuEngine
from gpusparse_pyserini._engines.multi.groups import SplitDocuments, SplitQueries
from gpusparse_pyserini._index.opening import open_index
from gpusparse_pyserini._util.arrays import split_range, starts_of
from support import reference
from support.engines import ENGINES, engine_of, gpu_engine, impact_batch, segment_of, set_engine, use_engine
from support.indexes import random_collection, random_queries, write_index
from support.texts import by_brute_force, random_corpus, write_text_index

COLLECTION = random_collection(3, 400)
QUERY = {"t1": 2, "t5": 3}
SCORES = [reference.raw_score(QUERY, vector) for _, vector in COLLECTION]
DOCIDS = [docid for docid, _ in COLLECTION]

ARRANGEMENTS = {
    "one": lambda make, docs: make(docs),
    "documents": lambda make, docs: SplitDocuments([make(part) for part in split_range(docs, 3)]),
    "queries": lambda make, docs: SplitQueries([make(docs), make(docs)]),
}


def check_rows_and_scores(folder, seed, weights, open_engine):
    rng, collection = random.Random(seed), random_collection(seed, 200, weights=weights)
    collection[60] = ("empty", {})
    deleted = {collection[61][0], collection[199][0]}
    index = open_index(write_index(folder, collection, deleted))
    own = rng.choice([range(200), range(40, 170)])
    engine = open_engine(index, own)
    vectors = [vector if doc in own and docid not in deleted else {} for doc, (docid, vector) in enumerate(collection)]
    queries = [*random_queries(seed, 4, weights=[0, 0.3, 7, 2**31 - 1]), {}]

    def check_scores(counts):
        batch = impact_batch(index, queries[: len(counts)], -np.inf)
        chosen = [rng.choices([60, 61, *range(200)], k=count) for count in counts]
        scores = engine.score(batch, starts_of(counts), np.array([doc for row in chosen for doc in row], np.int32))
        assert scores.dtype == np.float32
        pairs = zip(queries, chosen, strict=False)
        assert scores.tolist() == [reference.raw_score(query, vectors[doc]) for query, row in pairs for doc in row]

    for docs in ([], sorted({60, 61, *rng.sample(range(200), 50)}), range(200)):
        for counts in ([], [0], [2, 0, 1], [300, 1, 0, 90, 5]):  # at first, the CPU engine has no rows
            check_scores(counts)
        starts, terms, found_weights = engine.rows(np.array(docs, np.int32))
        entries = list(zip(index.terms.take(terms).tolist(), found_weights.tolist(), strict=True))
        expected = [sorted(vectors[doc].items()) for doc in docs if doc in own]
        assert [sorted(entries[start:stop]) for start, stop in pairwise(starts)] == expected


@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
@settings(max_examples=8)
@given(st.integers(0, 999), st.sampled_from([[1], range(1, 300), range(1, 2**25), range(1, 2**31)]))
def test_cpu_engines_alone_and_in_groups(tmp_path, arrangement, seed, weights):
    def open_engine(index, docs):
        return ARRANGEMENTS[arrangement](lambda part: CpuEngine(index.segments[0], part), docs)

    check_rows_and_scores(tmp_path / "index", seed, weights, open_engine)


@pytest.mark.parametrize("name", ENGINES[1:])
@pytest.mark.parametrize(("seed", "shards", "limit"), [(1, 1, 300), (0, 3, 300), (5, 1, 2**31), (2, 2, 2**25)])
def test_gpu_engines(tmp_path, name, seed, shards, limit):
    def open_engine(index, docs):
        return gpu_engine(index.segments[0], name, docs, shards=shards)

    check_rows_and_scores(tmp_path / "index", seed, range(1, limit), open_engine)


@pytest.fixture
def searcher(tmp_path):
    return GpuImpactSearcher(write_index(tmp_path / "index", COLLECTION), device="cpu")


@pytest.fixture
def builds(monkeypatch):
    """The documents of each transposition so far."""
    seen, build = [], forward._build
    monkeypatch.setattr(forward, "_build", lambda index, docs: seen.append(docs) or build(index, docs))
    return seen


def all_scores(searcher):
    return searcher.score([QUERY], [DOCIDS])[0].tolist()


def in_a_fork(check):
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(0 if check() else 1), daemon=True)
    child.start()
    child.join(30)
    return child.exitcode == 0


def test_rows_are_built_once_small_calls_add_up_and_close_frees_them(searcher, builds):
    for number, docid in enumerate(DOCIDS):
        assert searcher.score([QUERY], [[docid]])[0].tolist() == [SCORES[number]]
        assert number > 10 or not builds
    assert builds == [range(400)]
    engine = engine_of(searcher)
    searcher.close()
    assert engine._forward._rows is None


def test_threads_share_one_build(searcher, builds, in_threads):
    assert in_threads(all_scores, [searcher] * 8, 8) == [SCORES] * 8
    assert len(builds) == 1


def test_a_fork_during_the_build_makes_its_own_rows(searcher, monkeypatch):
    build, parent, has_begun, may_end = forward._build, os.getpid(), threading.Event(), threading.Event()

    def held_build(index, docs):
        if os.getpid() == parent:
            has_begun.set()
            assert may_end.wait(120)
        return build(index, docs)

    monkeypatch.setattr(forward, "_build", held_build)
    with ThreadPoolExecutor(1) as thread:
        scores = thread.submit(all_scores, searcher)
        try:
            assert has_begun.wait(30)
            assert in_a_fork(lambda: all_scores(searcher) == SCORES)
        finally:
            may_end.set()
        assert scores.result(30) == SCORES


@pytest.mark.parametrize("name", ENGINES[1:])
def test_a_fork_of_a_gpu_searcher_still_scores(searcher, name):
    use_engine(searcher, name)
    assert in_a_fork(lambda: all_scores(searcher) == SCORES)


def test_rows_that_exceed_memory_go_to_a_file(searcher, monkeypatch):
    monkeypatch.setattr("gpusparse_pyserini._util.machine.memory_bytes", lambda: 100)
    assert all_scores(searcher) == SCORES
    assert isinstance(engine_of(searcher)._forward._rows.vectors, np.memmap)


def test_with_a_full_disk_scoring_goes_on_and_feedback_says_what_to_do(searcher, builds, monkeypatch, caplog):
    def refuse(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("gpusparse_pyserini._util.machine.memory_bytes", lambda: 100)
    monkeypatch.setattr(os, "posix_fallocate", refuse)
    assert all_scores(searcher) == all_scores(searcher) == SCORES
    assert len(builds) == caplog.text.count("stays slow") == 1
    searcher.set_rm3()
    with pytest.raises(GpuSparseError, match="No space left.*Set TMPDIR"):
        searcher.search(QUERY)


@pytest.mark.parametrize("name", ENGINES)
@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
def test_a_text_querys_scores_do_not_depend_on_how_engines_share_the_work(tmp_path, name, arrangement):
    folder, query = write_text_index(tmp_path / "index", random_corpus(0, 60)), ["solar", "of"]
    segment = segment_of(searcher := GpuLuceneSearcher(folder, device="cpu"))

    def make(docs):
        return CpuEngine(segment, docs) if name == "cpu" else gpu_engine(segment, name, docs)

    set_engine(searcher, ARRANGEMENTS[arrangement](make, range(60)))
    docids, expected, _ = zip(*by_brute_force(folder, [query], 60)[0], strict=True)
    assert searcher.score([query], [docids])[0] == pytest.approx(expected, abs=2e-4)  # hits' scores are rounded
