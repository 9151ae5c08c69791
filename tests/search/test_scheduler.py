"""Calls from several threads share a batch, and each gets what it would have got alone."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from gpusparse_pyserini import DocFilter, GpuImpactSearcher, GpuSparseError
from gpusparse_pyserini._engines.cpu.engine import CpuEngine
from gpusparse_pyserini._search.pipeline import Retriever
from gpusparse_pyserini._search.scheduler import GatheringEngine
from support import reference
from support.indexes import random_collection, random_queries, write_index

COLLECTION = random_collection(12, 300, weights=[1, 2, 3])
QUERIES = random_queries(12, 6, weights=[1, 2])
EVEN = {docid for docid, _ in COLLECTION[::2]}


class GatedEngine(CpuEngine):
    """The CPU engine, which notes each batch's size and searches only while its gate is open."""

    def __init__(self, index):
        super().__init__(index, range(index.num_docs))
        self.batches, self.gate = [], threading.Event()

    def search(self, queries, k):
        self.batches.append(len(queries))
        self.gate.wait()
        return super().search(queries, k)


@pytest.fixture
def searcher(tmp_path):
    searcher = GpuImpactSearcher(write_index(tmp_path, COLLECTION), device="cpu")
    searcher.gated = GatedEngine(searcher._retriever.index)
    searcher._retriever = Retriever(searcher._retriever.index, GatheringEngine(searcher.gated))
    return searcher


def wait_for_calls(searcher, count):
    queues = (searcher._gatherer._queue, searcher._retriever.engine._gatherer._queue)
    while max(map(len, queues)) < count or not searcher.gated.batches:
        time.sleep(0.001)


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


@pytest.mark.parametrize("method", [search, batch_search])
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
    calls = [lambda k=k: search(searcher, QUERIES[0], k) for k in (3, 30, 300)]
    with while_busy(searcher, calls[0], calls) as futures:
        pass
    assert max(searcher.gated.batches) > 1
    assert [future.result() for future in futures] == [call() for call in calls]


def test_an_interrupted_call_holds_up_no_other(searcher):
    def interrupt():
        wait_for_calls(searcher, 3)
        time.sleep(0.05)  # for the call to start waiting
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
