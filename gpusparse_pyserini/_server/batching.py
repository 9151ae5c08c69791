"""Searching for many requests in one batch.

There is no timer. A request that finds the searching thread idle runs at once, and those that come meanwhile share
the next batch. It differs from `_search/scheduler.py` in that a request waits without a thread of its own.
"""

import asyncio
import logging
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, NamedTuple

from .._search.hits import Hit
from .._util.errors import GpuSparseError
from .limits import Refusal, status_and_reason

_log = logging.getLogger(__name__)

# Others wait for one batch at a time, so its room is bounded. A query takes a place for each of its characters or
# terms, or more, so that a batch has at most 2,048 queries and 262,144 hits.
_ROOM, _ROOM_PER_QUERY, _ROOM_PER_HIT = 1 << 20, 512, 4

HitLists = list[list[Hit]]
Outcome = HitLists | tuple[int, str]  # an error's traceback would keep its whole request in memory, in a cycle
Search = Callable[[list[Any], int, Any], HitLists]  # of queries, k and options


class _Job(NamedTuple):
    queries: list[Any]
    room: int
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
        return sum(not job.answer.cancelled() for job in self._jobs)

    async def search(self, queries: list[Any], k: int, options: Hashable = None) -> HitLists:
        """A large request queues again for each batch that it fills, so that others get their turn between."""
        lists = []
        for part, room in _parts(queries, k):
            job = _Job(part, room, k, options, asyncio.get_running_loop().create_future())
            self._jobs.append(job)
            if self._task is None or self._task.done():
                self._task = asyncio.create_task(self._work())
            if isinstance(outcome := await job.answer, tuple):
                raise Refusal(*outcome)
            lists += outcome
        self.request_count += 1
        return lists

    async def _work(self) -> None:
        while jobs := self._take_batch():
            outcomes = await asyncio.get_running_loop().run_in_executor(self._thread, self._outcomes, jobs)
            self.batch_count += 1
            for job, outcome in zip(jobs, outcomes, strict=True):
                if not job.answer.cancelled():
                    job.answer.set_result(outcome)

    def _take_batch(self) -> list[_Job]:
        """The job that has waited longest, and the others that fit with it. One whose client has left is dropped."""
        waiting, self._jobs = [job for job in self._jobs if not job.answer.cancelled()], []
        if not waiting:
            return []
        first, *others = waiting
        batch = [first]
        room = _ROOM - first.room
        for job in others:
            if (job.k, job.options) == (first.k, first.options) and job.room <= room:
                batch.append(job)
                room -= job.room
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


def _parts(queries: list[Any], k: int) -> Iterator[tuple[list[Any], int]]:
    """The queries that fill one batch after another, and the room that they take."""
    least = max(_ROOM_PER_QUERY, k * _ROOM_PER_HIT)
    start = taken = 0
    for place, query in enumerate(queries):
        room = max(least, len(query))
        if taken and taken + room > _ROOM:
            yield queries[start:place], taken
            start, taken = place, 0
        taken += room
    yield queries[start:], taken
