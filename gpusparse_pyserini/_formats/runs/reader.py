"""Reading a run."""

import logging
import math
import operator
import sys
from array import array
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from ..._index.strings import StringTable
from ..._util.errors import InputError
from ..cells import Rows
from .columns import is_number, read_columns
from .plain import BLOCK_BYTES, Ranking, read_plain_run
from .qrels import USUAL_GRADES

_log = logging.getLogger(__name__)

_ADVICE = (
    "A run has `qid Q0 docid rank score tag` on every line, or `qid docid rank score`, or `qid docid rank`. "
    "Ranks and scores are numbers, such as 1234.5. A header row can name other columns."
)
NO_TAG = "TEMPRUN"  # as Pyserini calls such a run
_TREC = {"qid": 0, "docid": 2, "rank": 3, "score": 4}
_SHORT = {"qid": 0, "docid": 1, "rank": 2, "score": 3}


@dataclass(frozen=True)
class RunFile:
    name: str  # for messages
    tag: str
    rankings: dict[str, Ranking]  # by qid, in the order of the file
    looks_like_qrels: bool = False  # whether the file has three unnamed columns, and the third reads as grades


def read_run_file(path: Path, block_bytes: int = BLOCK_BYTES) -> RunFile:
    named, sample, rows = read_columns(path, ["rank", "score"], _ADVICE)
    places = named or _places_by_order(path, sample)
    # Where a run has only ranks or only scores, that column stands for both at first.
    both = {"rank": places.get("rank", places.get("score", 0)), "score": places.get("score", places.get("rank", 0))}
    is_worth_a_try = sample and not named and path.is_file()  # a pipe cannot be read twice
    plain = read_plain_run(path, places | both, sample[0], block_bytes) if is_worth_a_try else None
    rankings, last_row = plain or _read_hits(path, rows, places | both, len(sample[0]) if sample else 0)
    run = RunFile(str(path), last_row[places["tag"]] if "tag" in places else NO_TAG, rankings)
    if "rank" in places and "score" in places:
        _check_not_reversed(run)
        return run
    if named:
        return _completed(run, has_ranks="rank" in named)
    columns = [each.ranks for each in rankings.values()]
    has_repeats = any(len(np.unique(each)) < len(each) for each in columns)
    run = replace(run, looks_like_qrels=has_repeats and all(np.isin(each, USUAL_GRADES).all() for each in columns))
    return _completed(run, _third_column_holds_ranks(path, columns))


def _places_by_order(path: Path, sample: list[list[str]]) -> dict[str, int]:
    width = len(sample[0]) if sample else 0
    has_filler = all(cells[1:2] in (["0"], ["Q0"]) for cells in sample)
    if width == 4 and has_filler and (len(sample) > 1 or not is_number(sample[0][2])):
        raise InputError(f"{path} has the columns of qrels, `qid 0 docid grade`. Give the qrels first, then the run.")
    if width == 5:
        return _TREC if is_number(sample[0][4]) and (has_filler or not is_number(sample[0][2])) else _SHORT | {"tag": 4}
    return {3: {"qid": 0, "docid": 1, "rank": 2}, 4: _SHORT}.get(width, _TREC | {"tag": 5})


def _read_hits(path: Path, rows: Rows, places: dict[str, int], width: int) -> tuple[dict[str, Ranking], list[str]]:
    """Each query's hits, from rows of `width` cells, and the last row."""
    scores: dict[str, dict[str, float]] = {}
    ranks: dict[str, array] = {}
    pick = operator.itemgetter(places["qid"], places["docid"], places["rank"], places["score"])
    has_tag_last = "tag" in places and places["tag"] == max(places.values())  # trec_eval ignores what follows it
    least, most = max(places.values()) + 1, sys.maxsize if has_tag_last or not width else width
    last_qid = None
    for number, cells in rows:
        try:
            qid, docid, rank_text, score_text = pick(cells)
            rank, score = float(rank_text), float(score_text)
        except (IndexError, ValueError):
            rank = math.nan
        if rank != rank or score != score or not (least <= len(cells) <= most and qid and docid):
            raise InputError(f"{path}, line {number}: cannot read {' '.join(cells)[:80]!r}. {_ADVICE}")
        if qid != last_qid:
            last_qid, hits, hit_ranks = qid, scores.setdefault(qid, {}), ranks.setdefault(qid, array("d"))
        if docid in hits:
            raise InputError(
                f"{path}, line {number}: query {qid} lists the document {docid} twice. "
                "Search again with --remove-duplicates."
            )
        hits[docid] = score
        hit_ranks.append(rank)
    if not scores:
        raise InputError(f"{path} has no hits. {_ADVICE}")
    return {
        qid: Ranking(StringTable.of(hits), np.asarray(ranks[qid]), np.fromiter(hits.values(), np.float64, len(hits)))
        for qid, hits in scores.items()
    }, cells


def _third_column_holds_ranks(path: Path, columns: list[np.ndarray]) -> bool:
    """Whether each query's values are ranks, and not scores. The answer is logged, as a warning if in doubt."""
    steps = np.concatenate([np.diff(each) for each in columns])
    if any((each < 0).any() or (each != np.floor(each)).any() for each in columns):
        has_ranks, is_certain = False, True
    elif all(map(_counts_up, columns)):
        has_ranks, is_certain = True, bool((steps > 0).all())
    elif len(steps) and ((steps > 0).all() or (steps <= 0).all()):
        has_ranks, is_certain = bool(steps[0] > 0), False
    else:
        has_ranks, is_certain = all(each.min() <= 1 and len(np.unique(each)) == len(each) for each in columns), False
    taken, other = ("ranks", "score") if has_ranks else ("scores", "rank")
    message = f"{path}: the third column is read as {taken}. If that is wrong, add the header `qid docid {other}`."
    _log.log(logging.INFO if is_certain else logging.WARNING, message)
    return has_ranks


def _counts_up(values: np.ndarray) -> bool:
    """Whether the values, in any order, are 0, 1, 2... or 1, 2, 3..."""
    return values.min() in (0, 1) and np.array_equal(np.sort(values), values.min() + np.arange(len(values)))


def _completed(run: RunFile, has_ranks: bool) -> RunFile:
    """Derive the scores from the ranks, or the ranks and the order from the scores."""
    for qid, hits in run.rankings.items():
        if has_ranks:
            run.rankings[qid] = hits._replace(scores=-hits.ranks)
        else:
            ordered = hits.take(np.argsort(-hits.scores, kind="stable"))
            run.rankings[qid] = ordered._replace(ranks=np.arange(1.0, len(hits.ranks) + 1))
    return run


def _check_not_reversed(run: RunFile) -> None:
    """trec_eval ranks by descending score. Warn where that plainly undoes the run's own order."""
    pairs = [(hits.ranks, hits.scores) for hits in islice(run.rankings.values(), 100) if len(hits.ranks) > 1]
    if not pairs:
        return
    if all(_counts_up(scores) and scores[0] < scores[-1] and not _counts_up(ranks) for ranks, scores in pairs):
        problem = "its ranks and scores seem to be in each other's columns. Add a header row that names them"
    elif all(np.ptp(ranks) and _rises(scores[np.argsort(ranks, kind="stable")]) for ranks, scores in pairs):
        problem = "its scores rise from the first rank to the last. If they are distances, negate them"
    else:
        return
    _log.warning("%s is ranked by descending score, but %s.", run.name, problem)


def _rises(values: np.ndarray) -> bool:
    return bool(values[0] < values[-1] and (values[1:] >= values[:-1]).all())
