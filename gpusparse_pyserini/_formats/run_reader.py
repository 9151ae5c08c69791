"""Reading a run, in TREC's format or MS MARCO's."""

from array import array
from dataclasses import dataclass
from pathlib import Path

from .._util.errors import InputError
from .columns import read_rows

_LAYOUT = "A run has `qid Q0 docid rank score tag` on every line, or `qid docid rank` on every line."
_MSMARCO_TAG = "TEMPRUN"  # as Pyserini calls such a run


@dataclass(frozen=True)
class Run:
    """Each query's hits, in the order of the file."""

    path: Path
    tag: str
    scores: dict[str, dict[str, float]]
    ranks: dict[str, array]


def read_run(path: Path) -> Run:
    scores: dict[str, dict[str, float]] = {}
    ranks: dict[str, array] = {}
    is_trec, tag, last_qid = None, _MSMARCO_TAG, None
    for number, columns in read_rows(path):
        if is_trec is None:
            is_trec = len(columns) != 3
        try:
            if is_trec:
                qid, _, docid, rank_text, score_text, tag = columns[:6]  # trec_eval ignores any more
                rank, score = float(rank_text), float(score_text)
            else:
                qid, docid, rank_text = columns
                rank = float(rank_text)
                score = -rank
        except ValueError as error:
            raise _unreadable(path, number, columns) from error
        if rank != rank or score != score:
            raise _unreadable(path, number, columns)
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
        raise InputError(f"{path} has no hits. {_LAYOUT}")
    return Run(path, tag, scores, ranks)


def _unreadable(path: Path, number: int, columns: list[str]) -> InputError:
    return InputError(
        f"{path}, line {number}: cannot read {' '.join(columns)[:80]!r}. {_LAYOUT} Ranks and scores are numbers."
    )
