"""Searching for many requests in one batch.

There is no timer. A request that finds the searching thread idle runs at once, and those that come meanwhile share
the next batch. It differs from `_engines/gathering.py` in that a request waits without a thread of its own.
"""

import asyncio
import logging
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, NamedTuple

from .._searchers.hits import Hit
from .._util.errors import GpuSparseError
from .._util.ranges import bounded_ranges
from .limits import Refusal, status_and_reason

_log = logging.getLogger(__name__)

_MOST_QUERIES, _MOST_HITS = 1 << 11, 1 << 18  # in a batch, which is the longest that others must wait for

HitLists = list[list[Hit]]
Outcome = HitLists | tuple[int, str]  # an error's traceback would keep its whole request in memory, in a cycle
Search = Callable[[list[Any], int, Any], HitLists]  # of queries, k and options


class _Job(NamedTuple):
    queries: list[Any]
    k: int  # only jobs with equal k and options share a batch, since feedback depends on k
    options: Hashable
    answer: asyncio.Future[Outcome]


class Batcher:
    """Its methods are for the event loop's thread."""

    def __init__(self, search: Search) -> None:
        self._search, self._thread = search, ThreadPoolExecutor(1, "gpusparse-search")
        self._jobs: list[_Job] = []
        self._task: asyncio.Task | None = None
        self.request_count = self.batch_count = 0

    @property
    def queued(self) -> int:
        return len(self._jobs)

    async def search(self, queries: list[Any], k: int, options: Hashable = None) -> HitLists:
        """A large request queues again for each batch that it fills, so that others get their turn between."""
        lists = []
        for start, stop in bounded_ranges(len(queries), _batch_size(k)):
            job = _Job(queries[start:stop], k, options, asyncio.get_running_loop().create_future())
            self._jobs.append(job)
            if self._task is None or self._task.done():
                self._task = asyncio.create_task(self._work())
            if isinstance(outcome := await job.answer, tuple):
                raise Refusal(*outcome)
            lists += outcome
        self.request_count += 1
        return lists

    async def _work(self) -> None:
        while self._jobs:
            jobs = self._take_batch()
            outcomes = await asyncio.get_running_loop().run_in_executor(self._thread, self._outcomes, jobs)
            self.batch_count += 1
            for job, outcome in zip(jobs, outcomes, strict=True):
                if not job.answer.cancelled():
                    job.answer.set_result(outcome)

    def _take_batch(self) -> list[_Job]:
        """The job that has waited longest, and the others that fit with it."""
        first, *others = self._jobs
        batch, self._jobs = [first], []
        room = _batch_size(first.k) - len(first.queries)
        for job in others:
            if (job.k, job.options) == (first.k, first.options) and len(job.queries) <= room:
                batch.append(job)
                room -= len(job.queries)
            else:
                self._jobs.append(job)
        return batch

    def _outcomes(self, jobs: list[_Job]) -> list[Outcome]:
        """A batch that fails is halved until the error reaches only the jobs that cause it."""
        try:
            lists = iter(self._search([query for job in jobs for query in job.queries], jobs[0].k, jobs[0].options))
        except Exception as error:
            if len(jobs) == 1:
                if not isinstance(error, GpuSparseError):
                    _log.exception("A search failed.")
                return [status_and_reason(error)]
        else:
            return [list(islice(lists, len(job.queries))) for job in jobs]
        return self._outcomes(jobs[: len(jobs) // 2]) + self._outcomes(jobs[len(jobs) // 2 :])


def _batch_size(k: int) -> int:
    return min(_MOST_QUERIES, _MOST_HITS // k)
