"""Runs and qrels that a caller gives as dicts, checked as their files are."""

import numbers
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..._index.strings import StringTable
from ..._util.errors import InputError
from ..tables import names_among
from .columns import COLUMN_NAMES
from .plain import Ranking
from .qrels import GRADE_LIMIT, Qrels
from .writer import printed_scores

_RUN_ADVICE = "Give a run as {qid: {docid: score}}."
_QRELS_ADVICE = "Give qrels as {qid: {docid: grade}}, where grades are whole numbers below 10,000."


def rankings_of(run: Any) -> dict[str, Ranking]:
    """Each query's hits, from a DataFrame, {qid: {docid: score}}, or {qid: hits} as `batch_search` gives."""
    rankings = {}
    for qid, hits in with_text_ids(_as_dicts(run, "score", "run"), "run", _RUN_ADVICE):
        is_of_hits = isinstance(hits, list) and all(hasattr(hit, "docid") for hit in hits)
        if is_of_hits:
            pairs = [(str(hit.docid), hit.score) for hit in hits]
        else:
            pairs = list(with_text_ids(hits, f"query {qid} of the run", _RUN_ADVICE))
        scores = np.array([_number(score) for _, score in pairs], np.float64)
        if np.isnan(scores).any():
            docid, score = pairs[np.isnan(scores).argmax()]
            raise InputError(f"Query {qid} of the run gives the document {docid} the score {score!r}. {_RUN_ADVICE}")
        with np.errstate(over="ignore"):
            if is_of_hits and np.array_equal(narrow := scores.astype(np.float32), scores):  # as a search gives them
                scores = printed_scores(narrow)
        rankings[qid] = Ranking(StringTable.of(docid for docid, _ in pairs), np.zeros(len(pairs)), scores)
    return rankings


def qrels_of(qrels: Any) -> Qrels:
    grades: dict[str, dict[str, int]] = {}
    for qid, row in with_text_ids(_as_dicts(qrels, "grade", "qrels"), "qrels", _QRELS_ADVICE):
        for docid, grade in with_text_ids(row, f"query {qid} of the qrels", _QRELS_ADVICE):
            if not (_number(grade).is_integer() and abs(grade) < GRADE_LIMIT):
                raise InputError(f"Query {qid} of the qrels grades the document {docid} {grade!r}. {_QRELS_ADVICE}")
            grades.setdefault(qid, {})[docid] = int(grade)
    if not grades:
        raise InputError(f"The qrels have no judgments. {_QRELS_ADVICE}")
    return Qrels("the qrels", grades)


def with_text_ids(mapping: Any, name: str, advice: str) -> Iterator[tuple[str, Any]]:
    """A dict's items. An id that is a whole number becomes text, as it would in a file."""
    if not isinstance(mapping, Mapping):
        raise InputError(f"Found a {type(mapping).__name__} as the {name}. {advice}")
    for key, value in mapping.items():
        if not isinstance(key, str) and (not isinstance(key, numbers.Integral) or str(key) in mapping):
            raise InputError(f"Found the id {key!r} in the {name}. Give each id once, as a string. {advice}")
        yield str(key), value


def _as_dicts(table: Any, value: str, name: str) -> Any:
    """{qid: {docid: value}} for a DataFrame, with columns named as in a file. Anything else is returned as it is."""
    if not hasattr(table, "columns") or not hasattr(table, "itertuples"):
        return table
    columns = [names_among(table.columns, COLUMN_NAMES[role])[:1] for role in ("qid", "docid", value)]
    if not all(columns):
        raise InputError(f"Give the {name}'s DataFrame the columns qid, docid and {value}.")
    rows: dict[Any, dict[Any, Any]] = {}
    for qid, docid, number in zip(*(table[column].tolist() for [column] in columns), strict=True):
        if docid in (row := rows.setdefault(qid, {})):
            raise InputError(f"Query {qid} of the {name} lists the document {docid} twice. Drop the repeats.")
        row[docid] = number
    return rows


def _number(value: Any) -> float:
    """The value as a float, or NaN if it is not a number."""
    return float(value) if isinstance(value, float | int | numbers.Real) else np.nan
