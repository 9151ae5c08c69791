"""Reading Anserini's query generators. We give the results of those that make a weighted bag of words."""

from typing import Any

from .._core.fields import CONTENTS, Field
from .._core.similarity import Bm25
from .._util.errors import InputError

_PACKAGE = "io.anserini.search.query."


def query_side_bm25(generator: Any, contents: Field) -> Bm25 | None:
    """The BM25 with which a generator weighs a query's terms, or None if it counts them. A Bm25 stands for itself."""
    if generator is None or isinstance(generator, Bm25):
        return generator
    name = type(generator).__name__.removeprefix(_PACKAGE)
    if name == "BagOfWordsQueryGenerator":
        return None
    if name != "QuerySideBm25QueryGenerator":
        raise InputError(
            f"The query generator {name} is not supported: its scores are no sum over a query's terms. "
            "Give a BagOfWordsQueryGenerator or a QuerySideBm25QueryGenerator, or use Pyserini."
        )
    reader = generator.indexReader
    if (reader.getDocCount(CONTENTS), reader.getSumTotalTermFreq(CONTENTS)) != (
        contents.doc_count,
        contents.token_count,
    ):
        raise InputError("The query generator reads another index. Make it with `searcher.index_reader.reader`.")
    return Bm25(generator.k1, generator.b)
