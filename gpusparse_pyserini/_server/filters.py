"""The filters of a request."""

from collections.abc import Sequence

import msgspec

from .._query.where import from_json
from .._search.filters import DocFilter, Filters, where_of
from .limits import Limits, Refusal

NO_FILTER = msgspec.Raw(b"null")


def filters_of_body(where: msgspec.Raw, query_count: int, limits: Limits) -> Filters:
    """From JSON that is null, one filter for all queries, or a list with a filter or null for each."""
    if where == NO_FILTER:
        return None
    if memoryview(where)[:1] != b"[":
        return one_filter(bytes(where), limits)
    limits.check_filter_bytes(len(where))
    texts: Sequence[bytes] = list(map(bytes, msgspec.json.decode(where, type=list[msgspec.Raw])))
    if len(texts) != query_count:
        raise Refusal(
            400, f"`where` lists {len(texts):,} filters for {query_count:,} queries. Give one or null for each."
        )
    filters = {text: one_filter(text, limits) for text in set(texts) - {bytes(NO_FILTER)}}
    return list(map(filters.get, texts))


def one_filter(text: str | bytes, limits: Limits) -> DocFilter:
    limits.check_filter_bytes(len(text))
    doc_filter = DocFilter(where=from_json(text))
    limits.check_comparisons(len(where_of(doc_filter).comparisons))
    return doc_filter
