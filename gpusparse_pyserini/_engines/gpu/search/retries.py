"""Searching one shard: an attempt, repeated for each query that may have missed a hit."""

from collections.abc import Callable

import numpy as np

from ...._query.batch import QueryBatch
from ...._query.filters import DocSet
from ...._query.keys import NO_HIT, key_score
from ...._util.arrays import next_power_of_two
from ..load.shard import Shard
from .attempt import sizes_for
from .filters_loops import sort_out
from .launcher import Launcher
from .request import inexact
from .sizes import Sizes, listed_sizes
from .transfers import Answers

_LOWER_THRESHOLD = 0.7  # the factor for a threshold that let too few candidates through
_FEW_ROWS = 2048  # this many rows take less time to read than any filter's bits take to make
_POSTINGS_PER_DOCUMENT = 3  # about what the tiles cost a query for each document, with the scan


def start_search(
    launcher: Launcher, shard: Shard, queries: QueryBatch, k: int, floors: np.ndarray
) -> Callable[[], np.ndarray]:
    """Start a search, and return a function that gives the shard's best keys.

    `floors` is float32 [queries]. Documents that score less than their query's floor may be missing.
    """
    tuning, excluded = launcher.tuning, 0
    if queries.filters:
        long, excluded = sort_out(queries.filters, tuning.most_excluded)
        most = max(_FEW_ROWS, _POSTINGS_PER_DOCUMENT * len(shard.layout.docs) // tuning.row_cost_for(shard.layout))
        if listing := {each for each in long if type(each) is DocSet and each.is_allowed and len(each.docs) <= most}:
            is_listed = np.array([each in listing for each in queries.filters])
            if not is_listed.all():
                return _start_apart(launcher, shard, queries, k, floors, is_listed)
            wait = launcher.start(shard, queries, floors, listed_sizes(k, max(len(each.docs) for each in listing)))
            return lambda: wait().keys
        excluded = excluded and next_power_of_two(excluded)  # few values, so few graphs
    # A group adds each list once, so queries that repeat a term are sized as a lone one, which is never grouped.
    sizes = sizes_for(shard, tuning, 1 if queries.repeats_terms else len(queries), k, excluded)
    wait = launcher.start(shard, queries, floors, sizes)
    return lambda: _until_exact(launcher, shard, queries, floors, sizes, wait())


def _start_apart(
    launcher: Launcher, shard: Shard, queries: QueryBatch, k: int, floors: np.ndarray, is_listed: np.ndarray
) -> Callable[[], np.ndarray]:
    """Start separate attempts for the queries that allow only a few documents, which need no tiles, and the others."""
    parts = [np.flatnonzero(is_listed), np.flatnonzero(~is_listed)]
    finishers = [start_search(launcher, shard, queries.take(chosen), k, floors[chosen]) for chosen in parts]
    return lambda: np.concatenate([finish() for finish in finishers])[np.concatenate(parts).argsort()]


def _until_exact(
    launcher: Launcher, shard: Shard, queries: QueryBatch, floors: np.ndarray, sizes: Sizes, answers: Answers
) -> np.ndarray:
    """Take an attempt's answers, and attempt the queries again wherever a better document may have been missed.

    A query that fails in a group starts again alone. Any k real hits raise its floor, and without them only one lower
    threshold is tried. So its third attempt alone starts from the floor, and the fourth has enough capacity.
    """
    keys, missed, counts = answers
    if not (again := inexact(keys, missed, floors)):
        return keys
    floors = np.maximum(floors, key_score(keys[:, -1]))
    if sizes.group_size > 1:
        chosen, alone = np.array(again), sizes._replace(group_size=1)
        some = queries.take(chosen)
        answers = launcher.start(shard, some, floors[chosen], alone)()
        keys[chosen] = _until_exact(launcher, shard, some, floors[chosen], alone, answers)
        return keys
    lowers_threshold = (keys[:, -1] == NO_HIT) & np.isfinite(missed) & sizes.is_first
    thresholds = np.maximum(floors, np.where(lowers_threshold, missed * _LOWER_THRESHOLD, 0).astype(np.float32))
    capacities = 2 ** np.ceil(np.log2(np.maximum(counts[again], 4 * sizes.k))).astype(np.int64)
    for capacity in np.unique(capacities).tolist():
        chosen = np.array(again)[capacities == capacity]
        roomier, some = Sizes(sizes.k, max(sizes.k, min(capacity, len(shard.layout.docs)))), queries.take(chosen)
        answers = launcher.start(shard, some, thresholds[chosen], roomier)()
        keys[chosen] = _until_exact(launcher, shard, some, floors[chosen], roomier, answers)
    return keys
