"""Scoring a run. trec_eval's own C code gives each query's values, and this cuts, averages and orders them."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from .._formats.runs.plain import Ranking
from .._formats.runs.qrels import Qrels
from .._formats.runs.reader import RunFile
from .._util.arrays import bounded_ranges
from .._util.errors import InputError
from .measures import (
    CUT_RECIP_RANK,
    IGNORING_THE_TAIL,
    JUDGED,
    MSMARCO_MRR,
    TREC_MEASURES,
    Measures,
    pytrec_eval,
)
from .run_checks import judged_rows

Scores = dict[str, float]  # one query's, by docid
Judged = dict[str, np.ndarray]  # the places of each query's judged hits
Values = dict[str, dict[str, float]]  # each query's value under each line's name

_GEOMETRIC_FLOOR = 1e-5  # trec_eval's stand-in for 0 in a geometric mean
_QUERIES_PER_CALL = 16  # whose hits stay in the processor's cache
_DEFAULT_CUTOFFS = ("10",)


@dataclass(frozen=True)
class Options:
    """trec_eval's -c, -l, -M and -J, and Pyserini's -remove-unjudged."""

    complete: bool = False
    level: int = 1
    depth: int | None = None
    judged_only: bool = False
    remove_unjudged: bool = False


class Figures(NamedTuple):
    """Values under the names that trec_eval prints, in its order."""

    by_query: Values  # of the judged queries that the run has
    overall: dict[str, float | str]

    @staticmethod
    def is_by_query(name: str) -> bool:
        return not name.startswith(("runid", "num_q", "gm_"))


def score_run(qrels: Qrels, run: RunFile, measures: Measures, options: Options) -> Figures:
    """For a run that has passed `check_run`."""
    judged = {qid: judged_rows(hits, qrels.grades.get(qid, {})) for qid, hits in run.rankings.items()}
    hits = run.rankings
    if options.remove_unjudged:
        hits = _judged_hits(qrels, run, judged)
        judged = {qid: np.arange(len(judged[qid])) for qid in hits}
    is_cut = measures.keys() <= IGNORING_THE_TAIL
    qids = sorted(hits.keys() & qrels.grades.keys())

    def ranking(qid: str) -> Scores:
        return _best(_down_to_last_judged(hits[qid], judged[qid]) if is_cut else _scores(hits[qid]), options.depth)

    def best_of(cutoff: int, qid: str) -> Scores:
        return _best(ranking(qid), cutoff)

    values = _evaluate(qrels, qids, ranking, measures, options)
    if "num_ret" in measures and not options.judged_only:
        for qid, row in values.items():
            row["num_ret"] = hits[qid].depth(options.depth)
    for cutoff in _cutoffs(measures, MSMARCO_MRR):
        by_rank = partial(_first_by_rank, run, cutoff)
        for qid, found in _evaluate(qrels, qids, by_rank, {"recip_rank": ()}, Options(level=options.level)).items():
            values[qid][f"{MSMARCO_MRR}_{cutoff}"] = found["recip_rank"]
    for cutoff in _cutoffs(measures, CUT_RECIP_RANK):
        best = partial(best_of, cutoff)
        for qid, found in _evaluate(qrels, qids, best, {"recip_rank": ()}, options).items():
            values[qid][f"recip_rank_{cutoff}"] = found["recip_rank"]

    overall = dict(_overall(qrels, run, values, options.complete))
    for cutoff in _cutoffs(measures, JUDGED):
        overall[f"{JUDGED}_{cutoff}"] = _judged_share(hits, judged, cutoff, hits)
        for qid, row in values.items():
            row[f"{JUDGED}_{cutoff}"] = _judged_share(hits, judged, cutoff, [qid])
    return Figures(values, overall)


def _judged_hits(qrels: Qrels, run: RunFile, judged: Judged) -> dict[str, Ranking]:
    if not any(map(len, judged.values())):
        raise InputError(f"No hit in {run.name} is judged in {qrels.name}. Check that they share a collection.")
    return {qid: run.rankings[qid].take(rows) for qid, rows in judged.items() if len(rows)}


def _scores(hits: Ranking) -> Scores:
    return dict(zip(hits.docids.tolist(), hits.scores.tolist(), strict=True))


def _down_to_last_judged(hits: Ranking, judged: np.ndarray) -> Scores:
    """The hits that score as much as some judged one, or else as the best. Most of a deep run is below them."""
    with np.errstate(over="ignore"):
        scores = hits.scores.astype(np.float32)
    lowest = scores[judged].min() if len(judged) else scores.max(initial=-np.inf)
    return _scores(hits.take(np.flatnonzero(scores >= lowest)))


def _best(hits: Scores, depth: int | None) -> Scores:
    """The first hits in trec_eval's order: by descending float32 score, then by descending docid."""
    if depth is None or len(hits) <= depth:
        return hits
    with np.errstate(over="ignore"):
        scores = np.fromiter(hits.values(), np.float64).astype(np.float32).tolist()
    return {docid: score for score, docid in sorted(zip(scores, hits, strict=True), reverse=True)[:depth]}


def _first_by_rank(run: RunFile, cutoff: int, qid: str) -> Scores:
    """A query's first hits by the rank column, which MS MARCO's scorer reads, with scores that keep that order."""
    hits = run.rankings[qid]
    first = hits.docids.take(np.argsort(hits.ranks, kind="stable")[:cutoff])
    return {docid: -float(place) for place, docid in enumerate(first.tolist())}


def _cutoffs(measures: Measures, name: str) -> list[int]:
    return list(map(int, measures[name] or _DEFAULT_CUTOFFS)) if name in measures else []


def _evaluate(
    qrels: Qrels, qids: list[str], ranking: Callable[[str], Scores], measures: Measures, options: Options
) -> Values:
    """Each query's values. Only a few queries at a time have a Python object for each hit."""
    wanted = [f"{name}.{','.join(measures[name])}".rstrip(".") for name in TREC_MEASURES if name in measures]
    if not wanted:
        return {qid: {} for qid in qids}
    # The C code crashes on a query with only negative grades. No run can hold a docid that is a space.
    grades = {qid: qrels.grades[qid] for qid in qids}
    grades |= {qid: {**row, " ": 0} for qid, row in grades.items() if max(row.values()) < 0}
    evaluator = pytrec_eval().RelevanceEvaluator(grades, wanted, options.level, options.judged_only)
    values = {}
    for start, stop in bounded_ranges(len(qids), _QUERIES_PER_CALL):
        values.update(evaluator.evaluate({qid: ranking(qid) for qid in qids[start:stop]}))
    return values


def _overall(qrels: Qrels, run: RunFile, values: Values, complete: bool) -> Iterator[tuple[str, float | str]]:
    for name in next(iter(values.values())):
        queries = len(qrels.grades if complete or name.startswith(MSMARCO_MRR) else values)
        *_, total = accumulate(row[name] for row in values.values())  # one by one, to round as trec_eval does
        if name == "runid":
            yield name, run.tag
        elif name == "num_q":
            yield name, queries
        elif name == "num_rel" and complete:  # where trec_eval ignores -l
            yield name, sum(grade > 0 for row in qrels.grades.values() for grade in row.values())
        elif name.startswith("num_"):
            yield name, int(total)
        elif name.startswith("gm_"):  # each query's value is a logarithm
            yield name, math.exp((total + (queries - len(values)) * math.log(_GEOMETRIC_FLOOR)) / queries)
        else:
            yield name, total / queries


def _judged_share(hits: dict[str, Ranking], judged: Judged, cutoff: int, qids: Collection[str]) -> float:
    """Pyserini's `judged`: of the first `cutoff` lines of these queries together, the share that is judged."""
    lines = sum(hits[qid].depth(cutoff) for qid in qids)
    return sum(int(judged[qid].searchsorted(cutoff)) for qid in qids) / max(1, lines)
