"""Anserini's query generators that make a sum over a query's terms. Ours need no Java, and Java's are read too."""

from dataclasses import dataclass
from typing import Any

from .._index.fields import CONTENTS, Field
from .._query.similarity import Bm25
from .._util.errors import InputError

_JAVA_PACKAGE = "io.anserini.search.query."


class JQueryGenerator:
    """The base of the generators."""


class JBagOfWordsQueryGenerator(JQueryGenerator):
    """Weighs each term by its count in the query, as is the default."""


@dataclass
class JQuerySideBm25QueryGenerator(JQueryGenerator):
    """Weighs each term by its BM25 score in the query. The statistics are always those of the index searched."""

    k1: float
    b: float
    reader: Any = None


def query_side_bm25(generator: Any, contents: Field) -> Bm25 | None:
    """The BM25 with which a generator weighs a query's terms, or None if it counts them."""
    name = type(generator).__name__.removeprefix(_JAVA_PACKAGE)
    if generator is None or isinstance(generator, JBagOfWordsQueryGenerator) or name == "BagOfWordsQueryGenerator":
        return None
    if name == "QuerySideBm25QueryGenerator":
        reader = generator.indexReader
        counts = reader.getDocCount(CONTENTS), reader.getSumTotalTermFreq(CONTENTS)
        if counts != (contents.doc_count, contents.token_count):
            raise InputError("The query generator reads another index. Make it with `searcher.index_reader.reader`.")
    elif not isinstance(generator, JQuerySideBm25QueryGenerator):
        raise InputError(
            f"The query generator {name} is not supported: its scores are no sum over a query's terms. "
            "Give a BagOfWordsQueryGenerator or a QuerySideBm25QueryGenerator, or use Pyserini."
        )
    return Bm25(generator.k1, generator.b)
