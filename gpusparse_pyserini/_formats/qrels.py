"""Relevance judgments, from a file, one of Pyserini's names, or an ir_datasets id."""

import re
from dataclasses import dataclass
from pathlib import Path

from .._util.errors import InputError
from .columns import read_rows

_LAYOUT = "Qrels have `qid 0 docid grade` on every line, or `qid docid grade` on every line."
_GRADE = re.compile(r"([-+]?[0-9]{1,4})(\.0*)?")  # trec_eval keeps a count for every grade up to the largest


@dataclass(frozen=True)
class Qrels:
    name: str
    grades: dict[str, dict[str, int]]


def read_qrels(path: Path) -> dict[str, dict[str, int]]:
    grades: dict[str, dict[str, int]] = {}
    width = 0
    for number, columns in read_rows(path):
        width = width or len(columns)
        written = _GRADE.fullmatch(columns[-1])
        if len(columns) != width or width not in (3, 4) or not written:
            raise InputError(
                f"{path}, line {number}: cannot read {' '.join(columns)[:80]!r}. {_LAYOUT} "
                "Grades are whole numbers below 10,000."
            )
        qid, docid, grade = columns[0], columns[-2], int(written[1])
        if (earlier := grades.setdefault(qid, {}).setdefault(docid, grade)) != grade:
            raise InputError(
                f"{path}, line {number}: query {qid} grades the document {docid} both {earlier} and {grade}. Keep one."
            )
    if not grades:
        raise InputError(f"{path} has no judgments. {_LAYOUT}")
    return grades
