"""The engine of a whole index, which has one engine for each segment."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from ..._index.index import Index
from ..._index.segments.forward import DocumentRows, join_rows
from ..._query.batch import QueryBatch
from ..._query.formula import Scoring, scoring_of
from ..._query.keys import NO_HIT, RANK_MASK, join_segments, numbered
from ..._query.similarity import Similarity
from ..._util.arrays import next_power_of_two, within
from ..base import Engine
from ..cpu.pairs import pair_scores, term_shares
from ..placement import Placement
from .groups import Group

_QUERIES_WORTH_A_THREAD = 32
_SPARE_HITS = 8


class SplitSegments(Group):
    """It serves one commit. The segments' engines hold nothing of a commit, so the next one can share them."""

    def __init__(self, index: Index, engines: Sequence[Engine], placements: Sequence[Placement] = ()) -> None:
        super().__init__(engines)
        self.index, self.placements, self.part_size = index, placements, engines[0].part_size
        self._later = [number for number, part in enumerate(index.parts) if number and len(part.docs)]
        self._scorings: tuple[Similarity | None, list[Scoring]] | None = None  # for the last similarity

    def search(self, queries: QueryBatch, k: int) -> np.ndarray:
        join = self._start_later_segments(queries, k)
        return join(self.engines[0].search(self.own_batch(0, queries), k))

    def start(self, queries: QueryBatch, k: int) -> Callable[[], np.ndarray]:
        first, own = self.engines[0], self.own_batch(0, queries)
        finish = partial(first.search, own, k) if first.is_on_cpu else first.start(own, k)
        join = self._start_later_segments(queries, k)
        return lambda: join(finish())

    def rows(self, docs: np.ndarray) -> DocumentRows:
        parts = []
        for number, (part, engine) in enumerate(zip(self.index.parts, self.engines, strict=True)):
            if len(own := within(docs, part.docs)) or not number:
                rows = engine.rows(own)
                parts.append(rows._replace(terms=part.term_ids[rows.terms]) if number else rows)
        return join_rows(parts)

    def score(self, queries: QueryBatch, starts: np.ndarray, docs: np.ndarray) -> np.ndarray:
        """Unlike a segment's engine, this scores text queries too."""
        if len(self.engines) == 1:
            return self._score_in(0, queries, starts, docs)
        scores = np.zeros(len(docs), np.float32)
        for number, pairs, own_docs in self._by_segment(docs):
            scores[pairs] = self._score_in(number, queries, pairs.searchsorted(starts), own_docs)
        return scores

    def term_shares(self, query: QueryBatch, doc: int) -> dict[str, float]:
        """What each matching term of one query adds to a document's score, largest first."""
        [(number, _, [own_doc])] = self._by_segment(np.array([doc], np.int32))
        return term_shares(self.index.segments[number], self.own_batch(number, query), own_doc)

    def _score_in(self, number: int, queries: QueryBatch, starts: np.ndarray, docs: np.ndarray) -> np.ndarray:
        own = self.own_batch(number, queries)
        if queries.similarity is None:
            return self.engines[number].score(own, starts, docs)
        return pair_scores(self.index.segments[number], own, starts, docs)  # a text query has few lists to search

    def _by_segment(self, docs: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """For each segment that has any of `docs`: its number, their places in `docs`, and its own numbers for them."""
        for number, part in enumerate(self.index.parts):
            if len(places := np.flatnonzero((docs >= part.docs.start) & (docs < part.docs.stop))):
                yield number, places, docs[places] - np.int32(part.docs.start)

    def own_batch(self, number: int, queries: QueryBatch) -> QueryBatch:
        """A batch as one segment's engine takes it."""
        part, filters = self.index.parts[number], queries.filters
        if filters:
            own = {each: each and each.for_part(part) for each in set(filters)}
            filters = list(map(own.__getitem__, filters))
        if (known := self._scorings) is None or known[0] != queries.similarity:
            scorings = [scoring_of(self.index, each, queries.similarity) for each in self.index.parts]
            known = self._scorings = queries.similarity, scorings
        terms = part.own_terms(queries.terms) if self._later else queries.terms
        return queries.for_segment(terms, filters, known[1][number])

    def __str__(self) -> str:
        return str(self.engines[0])

    def _start_later_segments(self, queries: QueryBatch, k: int) -> Callable[[np.ndarray], np.ndarray]:
        """Return a function that merges their hits into the first segment's keys. They are found while a GPU works."""
        first = self.index.segments[0]
        if not self._later:
            return partial(numbered, segment=first)
        is_overlapped = not self.engines[0].is_on_cpu and len(queries) >= _QUERIES_WORTH_A_THREAD
        started = []
        for number in self._later:
            engine, own = self.engines[number], self.own_batch(number, queries)
            depth = self._first_depth(len(self.index.parts[number].docs), k)
            finish = engine.start(own, depth) if is_overlapped else partial(engine.search, own, depth)
            started.append((number, own, finish))

        def join(best: np.ndarray) -> np.ndarray:
            best = np.require(numbered(best, first), requirements=["C", "W"])
            for number, own, finish in started:
                self._join(best, number, own, finish())
            return best

        return join

    def _first_depth(self, doc_count: int, k: int) -> int:
        """A few times as many hits as a segment's share of the documents suggests."""
        return min(next_power_of_two(2 * k * doc_count // self.index.num_docs + _SPARE_HITS), k, doc_count)

    def _join(self, best: np.ndarray, number: int, own: QueryBatch, keys: np.ndarray) -> None:
        """Merge a segment's keys into `best`. A query whose last one may belong there is first searched in full."""
        part = self.index.parts[number]
        depth, last = min(best.shape[1], len(part.docs)), keys[:, -1]
        again = np.flatnonzero((last != NO_HIT) & (last | RANK_MASK >= best[:, -1]))
        if keys.shape[1] < depth and len(again):
            keys = np.pad(keys, [(0, 0), (0, depth - keys.shape[1])])
            keys[again] = self.engines[number].search(own.take(again), depth)
        join_segments(best, keys, self.index, part)
