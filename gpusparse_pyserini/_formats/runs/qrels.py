"""Reading relevance judgments."""

from dataclasses import dataclass
from pathlib import Path

from ..._util.errors import InputError
from .columns import is_number, read_columns

_ADVICE = (
    "Qrels have `qid 0 docid grade` on every line, or `qid docid grade` on every line. Grades are whole numbers "
    "below 10,000. If this is the run, give the qrels before it."
)
GRADE_LIMIT = 10_000  # trec_eval keeps a count for every grade up to the largest
USUAL_GRADES = range(-2, 5)


@dataclass(frozen=True)
class Qrels:
    name: str
    grades: dict[str, dict[str, int]]  # by qid and docid
    looks_like_a_run: bool = False  # whether the file has three unnamed columns, and the third reads as ranks or scores


def read_qrels_file(path: Path, name: str) -> Qrels:
    places, sample, rows = read_columns(path, ["grade"], _ADVICE)
    width = len(sample[0]) if sample else 0
    qid_at, docid_at, grade_at = (places["qid"], places["docid"], places["grade"]) if places else (0, -2, -1)
    grades: dict[str, dict[str, int]] = {}
    for number, cells in rows:
        is_whole = len(cells) == width if width else len(cells) > max(qid_at, docid_at, grade_at)
        fits = is_whole and (places or width in (3, 4))
        if not (fits and cells[qid_at] and cells[docid_at] and _is_grade(cells[grade_at])):
            raise InputError(f"{path}, line {number}: cannot read {' '.join(cells)[:80]!r}. {_ADVICE}")
        qid, docid, grade = cells[qid_at], cells[docid_at], int(float(cells[grade_at]))
        if (earlier := grades.setdefault(qid, {}).setdefault(docid, grade)) != grade:
            raise InputError(
                f"{path}, line {number}: query {qid} grades the document {docid} both {earlier} and {grade}. Keep one."
            )
    if not grades:
        raise InputError(f"{path} has no judgments. {_ADVICE}")
    is_unnamed_triple = not places and width == 3
    return Qrels(name, grades, is_unnamed_triple and _reads_as_a_run([list(row.values()) for row in grades.values()]))


def _is_grade(text: str) -> bool:
    return is_number(text) and float(text).is_integer() and abs(float(text)) < GRADE_LIMIT


def _reads_as_a_run(rows: list[list[int]]) -> bool:
    are_ranks = all(row == list(range(1, len(row) + 1)) for row in rows)
    are_scores = all(row == sorted(row, reverse=True) for row in rows) and max(map(max, rows)) not in USUAL_GRADES
    return max(map(len, rows)) > 1 and (are_ranks or are_scores)
