"""Pyserini's `querybuilder`: term and boost queries, alone or as the clauses of one Boolean query."""

from enum import Enum
from typing import Any

from ..._analysis.queries import ENGLISH, first_term
from ..._query.boolean import BooleanQueryBuilder, Occur, Term, TermQuery, boosted

__all__ = [
    "JBooleanClauseOccur",
    "JBoostQuery",
    "JTerm",
    "JTermQuery",
    "get_boolean_query_builder",
    "get_boost_query",
    "get_term_query",
]


class JBooleanClauseOccur(Enum):
    """How a clause counts. Give a builder the `value` of one of these. A `filter` is required, and adds no score."""

    should = Occur.SHOULD
    must = Occur.MUST
    must_not = Occur.MUST_NOT
    filter = Occur.FILTER


def get_boolean_query_builder() -> BooleanQueryBuilder:
    """An object with `add(query, occur)` and `build()`."""
    return BooleanQueryBuilder()


def get_term_query(term: str, field: str = "contents", analyzer: Any = ENGLISH) -> TermQuery:
    """A query for the first term that the analyzer makes of `term`."""
    return TermQuery(Term(field, first_term(analyzer, term)))


def get_boost_query(query: TermQuery, boost: float) -> TermQuery:
    """A term query whose weight is multiplied by `boost`."""
    return boosted(query, boost)


JTerm, JTermQuery, JBoostQuery = Term, TermQuery, get_boost_query
