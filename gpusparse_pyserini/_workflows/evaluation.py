"""Scoring a run. trec_eval's own C code gives each query's values, and this cuts, averages and orders them."""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np

from .._core.strings import StringTable
from .._formats.plain_runs import Ranking
from .._formats.qrels import Qrels
from .._formats.run_reader import Run
from .._util.errors import InputError
from .._util.ranges import bounded_ranges
from .measures import (
    CUT_MEASURES,
    CUT_RECIP_RANK,
    IGNORING_THE_TAIL,
    JUDGED,
    MSMARCO_MRR,
    TREC_MEASURES,
    Measures,
    pytrec_eval,
)

_log = logging.getLogger(__name__)

Scores = dict[str, float]  # one query's, by docid
Judged = dict[str, np.ndarray]  # the places of each query's judged hits
Values = dict[str, dict[str, float]]  # each query's value under each line's name

_GEOMETRIC_FLOOR = 1e-5  # trec_eval's stand-in for 0 in a geometric mean
_QUERIES_PER_CALL = 16  # whose hits stay in the processor's cache
_DEFAULT_CUTOFFS = ("10",)
_USUAL_DEPTH = 5  # below it, queries may well end alike for want of matches


@dataclass(frozen=True)
class Options:
    """trec_eval's -c, -l, -M, -J, -q and -n, and Pyserini's -remove-unjudged."""

    complete: bool = False
    level: int = 1
    depth: int | None = None
    judged_only: bool = False
    per_query: bool = False
    no_summary: bool = False
    remove_unjudged: bool = False


class Line(NamedTuple):
    measure: str
    qid: str
    value: str

    def __str__(self) -> str:
        return f"{self.measure:22}\t{self.qid}\t{self.value}"


def score_run(qrels: Qrels, run: Run, measures: Measures, options: Options) -> list[Line]:
    """The lines that trec_eval would print."""
    _report_coverage(qrels, run, options)
    judged = {qid: _judged_rows(hits, qrels.grades.get(qid, {})) for qid, hits in run.rankings.items()}
    _report_mismatch(qrels, run, judged)
    _report_depth(run, measures, options)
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
            row["num_ret"] = _depth(hits[qid], options)
    for cutoff in _cutoffs(measures, MSMARCO_MRR):
        by_rank = partial(_first_by_rank, run, cutoff)
        for qid, found in _evaluate(qrels, qids, by_rank, {"recip_rank": ()}, Options(level=options.level)).items():
            values[qid][f"{MSMARCO_MRR}_{cutoff}"] = found["recip_rank"]
    for cutoff in _cutoffs(measures, CUT_RECIP_RANK):
        best = partial(best_of, cutoff)
        for qid, found in _evaluate(qrels, qids, best, {"recip_rank": ()}, options).items():
            values[qid][f"recip_rank_{cutoff}"] = found["recip_rank"]

    lines = []
    if options.per_query:
        lines += [_line(name, qid, value) for qid, row in values.items() for name, value in row.items()]
        lines = [line for line in lines if not line.measure.startswith(("runid", "num_q", "gm_"))]
    if not options.no_summary:
        lines += _summary(qrels, run, values, options.complete)
    return lines + [_judged_share(hits, judged, cutoff) for cutoff in _cutoffs(measures, JUDGED)]


def _report_coverage(qrels: Qrels, run: Run, options: Options) -> None:
    missing = sorted(qrels.grades.keys() - run.rankings.keys())
    if len(missing) == len(qrels.grades):
        raise InputError(
            f"{run.path} has no query in common with {qrels.name}. The run has ids such as "
            f"{', '.join(islice(run.rankings, 3))}, and the qrels {', '.join(islice(qrels.grades, 3))}. "
            "Give the qrels of the topics that you searched."
        )
    if missing:
        _log.warning(
            "The run lacks %d of the %d judged queries, such as %s. %s",
            len(missing),
            len(qrels.grades),
            missing[0],
            "They count as 0." if options.complete else "Means leave them out; add -c to count them as 0.",
        )


def _report_mismatch(qrels: Qrels, run: Run, judged: Judged) -> None:
    if qrels.looks_like_a_run or run.looks_like_qrels:
        _log.warning("%s and %s look swapped. Give the qrels first, then the run.", qrels.name, run.path)
    shared = [qid for qid in run.rankings if qid in qrels.grades]
    if not any(map(len, judged.values())):
        examples = run.rankings[shared[0]].docids.tolist(), qrels.grades[shared[0]]
        _log.warning(
            "No hit in %s is judged in %s. For query %s, the run has docids such as %s, and the qrels %s. "
            "Check that they name the documents alike.",
            run.path,
            qrels.name,
            shared[0],
            *(", ".join(map(repr, islice(each, 3))) for each in examples),
        )


def _report_depth(run: Run, measures: Measures, options: Options) -> None:
    """Name the measures whose cutoff is beyond the run's last rank. If queries end there alike, the run was cut."""
    depths = [_depth(hits, options) for hits in run.rankings.values()]
    deepest = max(depths)
    cutoffs = [(name, int(cutoff)) for name in CUT_MEASURES for cutoff in measures.get(name, ())]
    if beyond := [f"{name.removesuffix('_at')}_{cutoff}" for name, cutoff in cutoffs if cutoff > deepest]:
        _log.log(
            logging.WARNING if depths.count(deepest) > len(depths) // 2 and deepest >= _USUAL_DEPTH else logging.INFO,
            "Note that the run is only %d hits deep, so %s can see no further than that. Search with more --hits.",
            deepest,
            ", ".join(beyond),
        )


def _depth(hits: Ranking, options: Options) -> int:
    return min(len(hits.scores), options.depth or len(hits.scores))


def _judged_rows(hits: Ranking, grades: dict[str, int]) -> np.ndarray:
    return np.flatnonzero(StringTable.of(grades).rows_of(hits.docids) >= 0) if grades else np.empty(0, np.int64)


def _judged_hits(qrels: Qrels, run: Run, judged: Judged) -> dict[str, Ranking]:
    if not any(map(len, judged.values())):
        raise InputError(f"No hit in {run.path} is judged in {qrels.name}. Check that they share a collection.")
    return {qid: run.rankings[qid].take(rows) for qid, rows in judged.items() if len(rows)}


def _scores(hits: Ranking) -> Scores:
    return dict(zip(hits.docids.tolist(), hits.scores.tolist(), strict=True))


def _down_to_last_judged(hits: Ranking, judged: np.ndarray) -> Scores:
    """The hits that score as much as some judged one, or else as the best. Most of a deep run is below them."""
    with np.errstate(over="ignore"):
        scores = hits.scores.astype(np.float32)
    return _scores(hits.take(np.flatnonzero(scores >= (scores[judged].min() if len(judged) else scores.max()))))


def _best(hits: Scores, depth: int | None) -> Scores:
    """The first hits in trec_eval's order: by descending float32 score, then by descending docid."""
    if depth is None or len(hits) <= depth:
        return hits
    with np.errstate(over="ignore"):
        scores = np.fromiter(hits.values(), np.float64).astype(np.float32).tolist()
    return {docid: score for score, docid in sorted(zip(scores, hits, strict=True), reverse=True)[:depth]}


def _first_by_rank(run: Run, cutoff: int, qid: str) -> Scores:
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


def _summary(qrels: Qrels, run: Run, values: Values, complete: bool) -> Iterator[Line]:
    for name in next(iter(values.values())):
        queries = len(qrels.grades if complete or name.startswith(MSMARCO_MRR) else values)
        *_, total = accumulate(row[name] for row in values.values())  # one by one, to round as trec_eval does
        if name == "runid":
            yield Line(name, "all", run.tag)
        elif name == "num_q":
            yield _line(name, "all", queries)
        elif name == "num_rel" and complete:  # where trec_eval ignores -l
            yield _line(name, "all", sum(grade > 0 for row in qrels.grades.values() for grade in row.values()))
        elif name.startswith("num_"):
            yield _line(name, "all", total)
        elif name.startswith("gm_"):  # each query's value is a logarithm
            yield _line(name, "all", math.exp((total + (queries - len(values)) * math.log(_GEOMETRIC_FLOOR)) / queries))
        else:
            yield _line(name, "all", total / queries)


def _judged_share(hits: dict[str, Ranking], judged: Judged, cutoff: int) -> Line:
    """Pyserini's `judged`: of the first `cutoff` lines of all queries together, the share that is judged."""
    lines = sum(min(len(each.scores), cutoff) for each in hits.values())
    return _line(f"{JUDGED}_{cutoff}", "all", sum(int(rows.searchsorted(cutoff)) for rows in judged.values()) / lines)


def _line(name: str, qid: str, value: float) -> Line:
    if math.isnan(value):  # interpolated precision, where -J leaves a query no hits
        return Line(name, qid, "  -nan")
    return Line(name, qid, str(int(value)) if name.startswith("num_") else f"{value:6.4f}")
