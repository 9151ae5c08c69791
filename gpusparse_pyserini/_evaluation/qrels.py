"""Relevance judgments, from a file, one of Pyserini's names, or an ir_datasets id."""

import importlib.util
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .._datasets import dataset_qrels, is_dataset_id
from .._errors import InputError
from .._lucene.bridge import import_pyserini, java_errors
from .._prebuilt import could_be_a_name, downloading
from .columns import read_rows

QRELS_FORMS = "a file, one of Pyserini's names (dl19-passage) or an ir_datasets id (beir/nfcorpus/test)"

_FILE_ENDINGS = (".txt", ".tsv", ".gz", ".qrels")
_LAYOUT = "Qrels have `qid 0 docid grade` on every line, or `qid docid grade` on every line."
_GRADE = re.compile(r"([-+]?[0-9]{1,4})(\.0*)?")  # trec_eval keeps a count for every grade up to the largest


@dataclass(frozen=True)
class Qrels:
    name: str
    grades: dict[str, dict[str, int]]


def load_qrels(source: str) -> Qrels:
    path = Path(source)
    if path.exists() and not path.is_dir():
        return Qrels(source, _read_qrels(path))
    if is_dataset_id(source):  # first, since it needs no Java
        return Qrels(source, dataset_qrels(source))
    if could_be_a_name(source) and not source.endswith(_FILE_ENDINGS) and (named := _pyserini_file(source)):
        return Qrels(source, _read_qrels(named))
    missing = [package for package in ("pyserini", "ir_datasets") if not importlib.util.find_spec(package)]
    raise InputError(
        f"Found no qrels called {source}. Give {QRELS_FORMS}."
        + (f" Names and ids need `pip install {' '.join(missing)}`." if missing else "")
    )


def _pyserini_file(name: str) -> Path | None:
    """Pyserini's copy of the qrels with this name, which it downloads if need be."""
    search = import_pyserini("search")
    with downloading(name), java_errors(f"Anserini could not download the qrels {name}"), suppress(FileNotFoundError):
        return Path(search.get_qrels_file(name))
    return None


def _read_qrels(path: Path) -> dict[str, dict[str, int]]:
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
