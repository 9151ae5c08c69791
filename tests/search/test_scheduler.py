"""Calls from several threads share a batch, and each gets what it would have got alone."""

import copy
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpusparse_pyserini import DocFilter, GpuImpactSearcher, GpuLuceneSearcher, GpuSparseError
from gpusparse_pyserini._engines.cpu.engine import CpuEngine
from gpusparse_pyserini._search.scheduler import Room, parts, steps
from support import reference
from support.commands import wait_until
from support.engines import index_of, set_engine
from support.indexes import random_collection, random_queries, write_index
from support.texts import by_brute_force, random_documents, random_texts, write_text_index

COLLECTION = random_collection(12, 300, weights=[1, 2, 3])
QUERIES = random_queries(12, 6, weights=[1, 2])
EVEN = {docid for docid, _ in COLLECTION[::2]}


class GatedEngine(CpuEngine):
    """The CPU engine, with calls gathered as for a GPU. It notes each batch's size, and waits for its gate to open."""

    is_on_cpu = False

    def __init__(self, index):
        super().__init__(index.segments[0], range(index.num_docs))
        self.batches, self.gate = [], threading.Event()

    def search(self, queries, k):
        self.batches.append(len(queries))
        assert self.gate.wait(120)
        return super().search(queries, k)


def gated(searcher, **sizes):
    searcher.gated = GatedEngine(index_of(searcher))
    return set_engine(searcher, searcher.gated, **sizes)


@pytest.fixture
def searcher(tmp_path):
    return gated(GpuImpactSearcher(write_index(tmp_path, COLLECTION), device="cpu"))


def wait_for_calls(searcher, count):
    wait_until(lambda: searcher._pipeline.scheduler.waiting >= count - 1 and searcher.gated.batches)


@contextmanager
def while_busy(searcher, first, calls):
    """Give the futures of calls that all come, in order, while the engine is busy with the first."""
    with ThreadPoolExecutor(len(calls) + 1) as threads:
        futures = []
        for count, call in enumerate([first, *calls], 1):
            futures.append(threads.submit(call))
            wait_for_calls(searcher, count)
        try:
            yield futures[1:]
        finally:
            searcher.gated.gate.set()


def search(searcher, query, k, filter=None):
    return reference.triples(searcher.search(query, k, filter=filter))


def batch_search(searcher, query, k, filter=None):
    return reference.triples(searcher.batch_search([query], ["q"], k, filter=filter)["q"])


def search_arrays(searcher, query, k, filter=None):
    hits = searcher.search_arrays([query], k, filter=[filter])
    return list(zip(hits.docids, hits.scores, hits.lucene_docids, strict=True))


@pytest.mark.parametrize("method", [search, batch_search, search_arrays])
def test_calls_share_a_batch_whatever_their_k_and_filters(searcher, method):
    filters = [(None, lambda docid: True), (DocFilter(allow=EVEN), EVEN.__contains__)] * 3
    cases = list(zip(QUERIES, [1, 7, 10**9, 3, 3, 40], filters, strict=True))
    calls = [lambda case=case: method(searcher, case[0], case[1], case[2][0]) for case in cases]
    with while_busy(searcher, calls[0], calls) as futures:
        pass
    assert searcher.gated.batches == [1, 6]
    expected = [reference.search(COLLECTION, query, k, is_allowed) for query, k, (_, is_allowed) in cases]
    assert [future.result() for future in futures] == expected


@pytest.mark.parametrize("bad", [({"t0": -1}, 5), ({"t0": "heavy"}, 5), ({"t0": 1}, 5, "no filter")])
@pytest.mark.parametrize("place", [0, 1])
def test_a_bad_query_fails_only_its_own_call(searcher, bad, place):
    arguments = [(query, 5) for query in QUERIES[:2]]
    arguments.insert(place, bad)
    calls = [lambda each=each: search(searcher, *each) for each in arguments]
    with while_busy(searcher, calls[-1], calls) as futures:
        pass
    assert isinstance(futures.pop(place).exception(), GpuSparseError)
    assert [future.result() for future in futures] == [reference.search(COLLECTION, query, 5) for query in QUERIES[:2]]


def test_feedback_gives_each_call_the_hits_for_its_own_k(searcher):
    searcher.set_rocchio(gamma=0.5, use_negative=True)
    calls = [lambda k=k: search(searcher, QUERIES[0], k) for k in (3, 30, 300, 30)]
    with while_busy(searcher, calls[0], calls) as futures:
        pass
    assert searcher.gated.batches == [1, 1, 1, 1, 2, 2, 1, 1]  # two passes each
    assert [future.result() for future in futures] == [call() for call in calls]


def test_an_interrupted_call_holds_up_no_other(searcher):
    def interrupt():
        wait_for_calls(searcher, 3)
        wait_until(lambda: sys._current_frames()[threading.main_thread().ident].f_code.co_name == "run")
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    earlier = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    call = lambda: search(searcher, QUERIES[0], 5)  # noqa: E731
    with while_busy(searcher, call, [call]) as [future]:
        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            call()
    signal.signal(signal.SIGUSR1, earlier)
    assert future.result() == call() == reference.search(COLLECTION, QUERIES[0], 5)


def test_many_threads_at_full_speed(searcher):
    searcher.gated.gate.set()
    cases = [(QUERIES[number % 6], 1 + number % 5, (search, batch_search)[number % 7 == 0]) for number in range(600)]
    with ThreadPoolExecutor(16) as threads:
        found = list(threads.map(lambda case: case[2](searcher, *case[:2]), cases))
    best = [reference.search(COLLECTION, query, 5) for query in QUERIES]
    assert found == [best[number % 6][: 1 + number % 5] for number in range(600)]


def test_text_calls_share_a_batch_only_with_the_same_similarity(tmp_path):
    index, queries = write_text_index(tmp_path, random_documents(0, 60)), [text.split() for text in random_texts(0, 4)]
    searcher = gated(GpuLuceneSearcher(index, device="cpu"))
    by_likelihood = copy.copy(searcher)
    by_likelihood.set_qld()
    calls = [
        partial(search, *pair, 5) for pair in zip([searcher, by_likelihood, searcher, searcher], queries, strict=True)
    ]
    with while_busy(searcher, calls[0], calls) as futures:
        pass
    assert searcher.gated.batches == [1, 3, 1]
    expected = by_brute_force(index, queries, 5)
    expected[1:2] = by_brute_force(index, queries[1:2], 5, bm25=None)
    assert [future.result() for future in futures] == expected


def test_rows_of_a_matrix_share_a_batch():
    searcher = gated(GpuImpactSearcher.from_vectors(torch.eye(3) * 2, device="cpu"))
    calls = [partial(search, searcher, row, 5) for row in torch.eye(3) * 3]
    with while_busy(searcher, calls[0], calls) as futures:
        pass
    assert searcher.gated.batches == [1, 3]
    assert [future.result() for future in futures] == [[(str(doc), 6, doc)] for doc in range(3)]


def test_a_shared_batch_has_bounded_room_and_a_large_call_does_not_queue(searcher):
    gated(searcher, shared=Room(queries=3, hits=20), most_shared_queries=2)
    calls = [partial(search, searcher, QUERIES[0], k) for k in (2, 2, 11, 2, 2)]
    with ThreadPoolExecutor(1) as thread, while_busy(searcher, calls[0], calls):
        thread.submit(searcher.search_arrays, QUERIES[:5])
        wait_until(lambda: searcher.gated.batches == [1, 5])
    assert searcher.gated.batches == [1, 5, 3, 1, 1]


@given(st.lists(st.text("x", max_size=9), max_size=30), st.integers(1, 9), st.sampled_from([None, 1, 12]))
def test_steps_keep_the_order_and_are_as_full_as_their_room_allows(queries, k, characters):
    def fits(step):
        return len(step) <= min(4, 8 // k) and (characters is None or len("".join(step)) <= characters)

    cut = list(steps(queries, k, Room(4, 8, characters)))
    assert sum(cut, []) == queries
    assert all(len(step) == 1 or fits(step) for step in cut)
    assert not any(fits(step + following[:1]) for step, following in pairwise(cut))


@given(st.integers(0, 3000), st.integers(1, 3000), st.sampled_from([None, 2, 3, 170]))
def test_parts_cover_a_batch_in_order_and_none_is_too_large(count, most, part_size):
    cut = parts(count, most, part_size)
    assert [query for start, stop in cut for query in range(start, stop)] == list(range(count))
    assert all(bool(count) <= stop - start <= most for start, stop in cut)
