"""Relevance judgments, from a file, one of Pyserini's names, or an ir_datasets id."""

import importlib.util
import re
from dataclasses import dataclass
from pathlib import Path

from .._errors import GpuSparseError, InputError
from .columns import read_rows
from .datasets import INSTALL_HINT, dataset_qrels, has_ir_datasets, is_dataset_id
from .pyserini import import_pyserini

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
    advice = []
    if "/" not in source:
        try:
            named = _pyserini_file(source)
        except _NoPyserini as error:
            advice.append(str(error))
        else:
            if named:
                return Qrels(source, _read_qrels(named))
    if is_dataset_id(source):
        return Qrels(source, dataset_qrels(source))
    if not has_ir_datasets():
        advice.append(INSTALL_HINT)
    raise InputError(
        f"Found no qrels called {source}. Give a file, one of Pyserini's names (dl19-passage) or an ir_datasets id "
        f"(beir/nfcorpus/test). {' '.join(advice)}".rstrip()
    )


class _NoPyserini(Exception):
    """Pyserini's names cannot be looked up here."""


def _pyserini_file(name: str) -> Path | None:
    """Pyserini's copy of the qrels with this name, which it downloads if need be."""
    if not importlib.util.find_spec("pyserini"):
        raise _NoPyserini("For Pyserini's names, run `pip install pyserini`.")
    try:
        search = import_pyserini("search")
    except (GpuSparseError, OSError) as error:
        raise _NoPyserini(f"Pyserini's names are not available: {error}") from error
    try:
        return Path(search.get_qrels_file(name))
    except FileNotFoundError:
        return None
    except Exception as error:  # Java's, or urllib's
        raise GpuSparseError(
            f"Pyserini cannot fetch the qrels {name}: {str(error).splitlines()[0]}. Check the network, or give a file."
        ) from error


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
