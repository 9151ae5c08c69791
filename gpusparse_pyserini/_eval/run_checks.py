"""Signs that a run and its qrels do not belong together, or that a measure will mislead."""

import logging
from itertools import islice

import numpy as np

from .._formats.runs.plain import Ranking
from .._formats.runs.qrels import Qrels
from .._formats.runs.reader import RunFile
from .._index.strings import StringTable
from .._util.errors import InputError
from .measures import CUT_MEASURES, Measures

_log = logging.getLogger(__name__)

_USUAL_DEPTH = 5  # below it, queries may well end alike for want of matches


def check_run(
    qrels: Qrels, run: RunFile, measures: Measures, is_complete: bool, depth: int | None = None, is_new: bool = True
) -> None:
    """Raises an error if they share no query, and otherwise logs what it finds.

    Unless the run `is_new`, its missing queries have been reported already.
    """
    if run.rankings.keys().isdisjoint(qrels.grades):
        raise InputError(
            f"There is no query in common between {run.name} and {qrels.name}. The run has ids such as "
            f"{', '.join(islice(run.rankings, 3)) or 'none'}, and the qrels {', '.join(islice(qrels.grades, 3))}. "
            "Give the qrels of the topics that you searched."
        )
    if qrels.looks_like_a_run or run.looks_like_qrels:
        _log.warning("%s and %s look swapped. Give the qrels first, then the run.", qrels.name, run.name)
    answered = {qid: hits for qid, hits in run.rankings.items() if len(hits.scores)}
    if is_new:
        _report_coverage(qrels, answered, is_complete)
    if shared := [qid for qid in answered if qid in qrels.grades]:
        _report_mismatch(qrels, run, shared)
        _report_depth([hits.depth(depth) for hits in answered.values()], measures)


def judged_rows(hits: Ranking, grades: dict[str, int]) -> np.ndarray:
    return np.flatnonzero(StringTable.of(grades).rows_of(hits.docids) >= 0) if grades else np.empty(0, np.int64)


def _report_coverage(qrels: Qrels, answered: dict[str, Ranking], is_complete: bool) -> None:
    if missing := sorted(qrels.grades.keys() - answered.keys()):
        _log.warning(
            "The run lacks %d of the %d judged queries, such as %s. %s",
            len(missing),
            len(qrels.grades),
            missing[0],
            "They count as 0." if is_complete else "Means leave them out; add -c to count them as 0.",
        )


def _report_mismatch(qrels: Qrels, run: RunFile, shared: list[str]) -> None:
    if not any(len(judged_rows(run.rankings[qid], qrels.grades[qid])) for qid in shared):
        examples = run.rankings[shared[0]].docids.tolist(), qrels.grades[shared[0]]
        _log.warning(
            "No hit in %s is judged in %s. For query %s, the run has docids such as %s, and the qrels %s. "
            "Check that they name the documents alike.",
            run.name,
            qrels.name,
            shared[0],
            *(", ".join(map(repr, islice(each, 3))) for each in examples),
        )


def _report_depth(depths: list[int], measures: Measures) -> None:
    """Name the measures whose cutoff is beyond the run's last rank. If queries end there alike, the run was cut."""
    deepest = max(depths)
    cutoffs = [(name, int(cutoff)) for name in CUT_MEASURES for cutoff in measures.get(name, ())]
    if beyond := [f"{name.removesuffix('_at')}_{cutoff}" for name, cutoff in cutoffs if cutoff > deepest]:
        _log.log(
            logging.WARNING if depths.count(deepest) > len(depths) // 2 and deepest >= _USUAL_DEPTH else logging.INFO,
            "Note that the run is only %d hits deep, so %s can see no further than that. Search for more hits.",
            deepest,
            ", ".join(beyond),
        )
