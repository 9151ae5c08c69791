"""trec_eval's lines for a run. Its own C code gives each query's values; this cuts, averages and orders them."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np

from .._formats.qrels import Qrels
from .._formats.run_reader import Run
from .._util.errors import InputError
from .measures import JUDGED, MSMARCO_MRR, TREC_MEASURES, Measures, pytrec_eval

_log = logging.getLogger(__name__)

Rankings = dict[str, dict[str, float]]  # each query's score for each docid
Values = dict[str, dict[str, float]]  # each query's value under each line's name

_GEOMETRIC_FLOOR = 1e-5  # trec_eval's stand-in for 0 in a geometric mean
_DEFAULT_CUTOFFS = ("10",)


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
    _report_coverage(qrels, run, options)
    hits = _judged_hits(qrels, run) if options.remove_unjudged else run.scores
    rankings = {qid: _best(hits[qid], options.depth) for qid in sorted(hits.keys() & qrels.grades.keys())}
    values = _evaluate(qrels, rankings, measures, options.level, options.judged_only)
    for cutoff in _cutoffs(measures, MSMARCO_MRR):
        by_rank = {qid: _first_by_rank(run, qid, cutoff) for qid in values}
        for qid, found in _evaluate(qrels, by_rank, {"recip_rank": ()}, options.level).items():
            values[qid][f"{MSMARCO_MRR}_{cutoff}"] = found["recip_rank"]

    lines = []
    if options.per_query:
        lines += [_line(name, qid, value) for qid, row in values.items() for name, value in row.items()]
        lines = [line for line in lines if not line.measure.startswith(("runid", "num_q", "gm_"))]
    if not options.no_summary:
        lines += _summary(qrels, run, values, options.complete)
    return lines + [_judged_share(qrels, hits, cutoff) for cutoff in _cutoffs(measures, JUDGED)]


def _report_coverage(qrels: Qrels, run: Run, options: Options) -> None:
    missing = sorted(qrels.grades.keys() - run.scores.keys())
    if len(missing) == len(qrels.grades):
        raise InputError(
            f"{run.path} has no query in common with {qrels.name}. The run has ids such as "
            f"{', '.join(islice(run.scores, 3))}, and the qrels {', '.join(islice(qrels.grades, 3))}. "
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


def _judged_hits(qrels: Qrels, run: Run) -> Rankings:
    judged = {
        qid: {docid: score for docid, score in hits.items() if docid in qrels.grades.get(qid, ())}
        for qid, hits in run.scores.items()
    }
    if not any(judged.values()):
        raise InputError(f"No hit in {run.path} is judged in {qrels.name}. Check that they share a collection.")
    return {qid: hits for qid, hits in judged.items() if hits}


def _best(hits: dict[str, float], depth: int | None) -> dict[str, float]:
    """The first hits in trec_eval's order: by descending float32 score, then by descending docid."""
    if depth is None or len(hits) <= depth:
        return hits
    with np.errstate(over="ignore"):
        scores = np.fromiter(hits.values(), np.float64).astype(np.float32).tolist()
    return {docid: score for score, docid in sorted(zip(scores, hits, strict=True), reverse=True)[:depth]}


def _first_by_rank(run: Run, qid: str, cutoff: int) -> dict[str, float]:
    """MS MARCO's scorer reads the rank column, so it keeps the run's own order of ties."""
    docids = list(run.scores[qid])
    first = np.argsort(run.ranks[qid], kind="stable")[:cutoff]
    return {docids[at]: -float(place) for place, at in enumerate(first)}


def _cutoffs(measures: Measures, name: str) -> list[int]:
    return list(map(int, measures[name] or _DEFAULT_CUTOFFS)) if name in measures else []


def _evaluate(qrels: Qrels, rankings: Rankings, measures: Measures, level: int, judged_only: bool = False) -> Values:
    wanted = [f"{name}.{','.join(measures[name])}".rstrip(".") for name in TREC_MEASURES if name in measures]
    if not wanted:
        return {qid: {} for qid in rankings}
    # The C code crashes on a query with only negative grades. No run can hold a docid that is a space.
    grades = {qid: qrels.grades[qid] for qid in rankings}
    grades |= {qid: {**row, " ": 0} for qid, row in grades.items() if max(row.values()) < 0}
    return pytrec_eval().RelevanceEvaluator(grades, wanted, level, judged_only).evaluate(rankings)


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


def _judged_share(qrels: Qrels, hits: Rankings, cutoff: int) -> Line:
    """Pyserini's own addition: the share of each query's first lines, taken all together, that is judged."""
    judged = [docid in qrels.grades.get(qid, ()) for qid, row in hits.items() for docid in islice(row, cutoff)]
    return _line(f"{JUDGED}_{cutoff}", "all", sum(judged) / len(judged))


def _line(name: str, qid: str, value: float) -> Line:
    if math.isnan(value):  # interpolated precision, where -J leaves a query no hits
        return Line(name, qid, "  -nan")
    return Line(name, qid, str(int(value)) if name.startswith("num_") else f"{value:6.4f}")
