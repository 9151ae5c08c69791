"""Lucene's term, boost and Boolean queries as values, and what Lucene's rewriting makes of one."""

from collections import defaultdict
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple, Self

import numpy as np

from .._util.arguments import Coefficient, checked_float
from .._util.errors import InputError, Unsupported


class Occur(Enum):
    """Whether a clause's term may, must or must not be in a hit. The value is the clause's prefix in Lucene."""

    SHOULD, MUST, MUST_NOT, FILTER = "", "+", "-", "#"


@dataclass(frozen=True)
class Term:
    """An analysed term in a field."""

    field: str
    text: str

    def __post_init__(self) -> None:
        if not isinstance(self.field, str) or not isinstance(self.text, str):
            raise InputError(f"A term takes a field and a text, both strings, not {self.field!r} and {self.text!r}.")


class Clauses(NamedTuple):
    """A query with each term once in each part. A hit's score is the sum over `must` plus the sum over `should`."""

    must: dict[Term, float]  # with their boosts
    should: dict[Term, float]
    required: list[Term]
    excluded: list[Term]


class Query:
    """A query that `querybuilder` made."""

    def toString(self) -> str:
        """The query in Lucene's notation."""
        return str(self)


@dataclass(frozen=True)
class TermQuery(Query):
    """A query for one `JTerm`."""

    term: Term
    boost: float = 1

    def __post_init__(self) -> None:
        if not isinstance(self.term, Term):
            raise InputError(f"A term query takes a JTerm of gpusparse_pyserini's querybuilder, not {self.term!r}.")

    def __str__(self) -> str:
        plain = f"{self.term.field}:{self.term.text}"
        return plain if self.boost == 1 else f"({plain})^{np.float32(self.boost)!s}"


@dataclass(frozen=True)
class BooleanQuery(Query):
    parts: tuple[tuple[TermQuery, Occur], ...]

    def __str__(self) -> str:
        return " ".join(f"{occur.value}{query}" for query, occur in self.parts)


class BooleanQueryBuilder:
    def __init__(self) -> None:
        self._parts: list[tuple[TermQuery, Occur]] = []

    def add(self, query: Any, occur: Occur) -> Self:
        if not isinstance(occur, Occur):
            raise InputError(f"Say how the clause occurs, as with JBooleanClauseOccur['should'].value, not {occur!r}.")
        self._parts.append((_term_query(query, "A Boolean query"), occur))
        return self

    def setMinimumNumberShouldMatch(self, count: int) -> Self:
        if count:
            raise Unsupported("setMinimumNumberShouldMatch is not supported. Use `must` clauses, or Pyserini.")
        return self

    def build(self) -> BooleanQuery:
        return BooleanQuery(tuple(self._parts))


def clauses_of(query: Query) -> Clauses:
    """Lucene's rewriting decides which boosts and scores are added first, and so how a score is rounded."""
    parts: Any = query.parts if isinstance(query, BooleanQuery) else [(query, Occur.SHOULD)]
    should, must, must_not, filters = ([each for each, own in parts if own is occur] for occur in Occur)
    required = list(dict.fromkeys(each.term for each in must + filters))
    promoted = {TermQuery(each.term) for each in filters}.difference(must).intersection(should)
    must_boosts = _summed_boosts(must + [each for each in should if each in promoted])
    should_boosts = _summed_boosts([each for each in should if each not in promoted])
    if required and not must_boosts:  # a document that only passes the filters is a hit, with the score 0
        should_boosts.setdefault(required[0], 0)
    return Clauses(must_boosts, should_boosts, required, [each.term for each in must_not])


def boosted(query: Any, boost: float) -> TermQuery:
    inner = _term_query(query, "A boost query")
    product = np.float32(inner.boost) * np.float32(checked_float("A boost", boost, Coefficient))
    return TermQuery(inner.term, checked_float("A product of boosts", product, Coefficient))


def _term_query(query: Any, outer: str) -> TermQuery:
    if not isinstance(query, TermQuery):
        raise Unsupported(
            f"{outer} can hold only term and boost queries from gpusparse_pyserini's querybuilder, and not a "
            f"{type(query).__name__}. For phrases and nested Boolean queries, use Pyserini."
        )
    return query


def _summed_boosts(queries: list[TermQuery]) -> dict[Term, float]:
    boosts = defaultdict[Term, float](float)
    for query in queries:
        boosts[query.term] += query.boost
    return boosts
