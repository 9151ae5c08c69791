"""What both searchers' `retrieve` does: from a dict of topics to a run, with the options of that one call."""

import copy
import inspect
from collections.abc import Callable, Mapping, Set
from typing import Any, TypeVar

from .._formats.runs.dicts import with_text_ids
from .._formats.topics.order import OrderedTopics
from .._query.results import SearchArrays, join_arrays
from .._search.filters import DocFilter, Filters
from .._search.hits import PairHit, hit_class
from .._search.pipeline import KEYS_PER_CALL
from .._search.run import Run, run_of
from .._util.arguments import checked_positive
from .._util.arrays import bounded_ranges
from .._util.errors import InputError
from .._util.progress import progress_bar
from .searcher import Searcher, documents_of

QUERIES_PER_ENCODING = 2048  # enough to fill a GPU's batches
_MOST_QUERIES = 1 << 15  # in one search, which holds all of their analysed terms
_TOPICS_ADVICE = "Give a dict from qid to query, such as `read_topics` makes of a file."

FeedbackOption = bool | Mapping[str, Any] | None
FilterOption = DocFilter | Mapping[str, DocFilter | None] | None
AnySearcher = TypeVar("AnySearcher", bound=Searcher)


def queries_per_search(k: int) -> int:
    """So that a search has a few million hits at most."""
    return min(KEYS_PER_CALL // k, _MOST_QUERIES)


def with_feedback(searcher: AnySearcher, rm3: FeedbackOption, rocchio: FeedbackOption) -> AnySearcher:
    """A copy for one call. None keeps the searcher's setting, False turns a method off, and anything else on."""
    options = {"rm3": rm3, "rocchio": rocchio}
    for name, option in options.items():
        if not isinstance(option, bool | Mapping | None):
            raise InputError(f"`{name}` must be True, False or a dict of the arguments of set_{name}, not {option!r}.")
    wanted = {name: option for name, option in options.items() if option is True or isinstance(option, Mapping)}
    if len(wanted) > 1:
        raise InputError("Give either `rm3` or `rocchio`, not both.")
    twin = copy.copy(searcher)
    for name, option in options.items():
        if wanted or (option is False and getattr(twin, f"is_using_{name}")()):
            getattr(twin, f"unset_{name}")()
    for name, option in wanted.items():
        turn_on, settings = getattr(twin, f"set_{name}"), {} if option is True else option
        known = inspect.signature(turn_on).parameters
        if unknown := [setting for setting in settings if setting not in known]:
            raise InputError(f"`{name}` has no setting {unknown[0]!r}. Choose from {', '.join(known)}.")
        turn_on(**settings)
    return twin


def retrieve(
    searcher: Searcher,
    search: Callable[..., SearchArrays],
    topics: Mapping[str, Any],
    k: int,
    filter: FilterOption,
    runs_a_model: bool = False,
) -> Run:
    """`search` is the searcher's `search_arrays`."""
    k = checked_positive("k", k)
    by_qid = dict(with_text_ids(topics, "topics", _TOPICS_ADVICE))
    qids, queries = list(by_qid), list(map(_query_of, by_qid.values()))
    filters, size = _by_qid(filter, by_qid.keys()), queries_per_search(min(k, max(1, searcher.num_docs)))
    if runs_a_model and any(isinstance(query, str) for query in queries):
        size = min(size, QUERIES_PER_ENCODING)

    def search_part(start: int, stop: int) -> SearchArrays:
        own: Filters = [filters.get(qid) for qid in qids[start:stop]] if isinstance(filters, dict) else filters
        return search(queries[start:stop], k, filter=own)

    if len(queries) <= size:
        parts = [search_part(0, len(queries))]
    else:
        parts = []
        with progress_bar("Searching", len(queries), "queries") as progress:
            for start, stop in bounded_ranges(len(queries), size):
                parts.append(search_part(start, stop))
                progress.update(stop - start)
    pair = hit_class(PairHit, documents_of(searcher))
    return run_of(qids, join_arrays(parts), isinstance(topics, OrderedTopics), pair)


def _query_of(topic: Any) -> Any:
    """Pyserini's `get_topics` gives each query as {"title": text}."""
    return topic["title"] if type(topic) is dict and isinstance(topic.get("title"), str) else topic


def _by_qid(filter: FilterOption, qids: Set[str]) -> DocFilter | dict[str, DocFilter | None] | None:
    if filter is None or isinstance(filter, DocFilter):
        return filter
    advice = "Give a DocFilter, or a dict from qid to DocFilter."
    filters = dict(with_text_ids(filter, "filter", advice))
    for qid, each in filters.items():
        if not isinstance(each, DocFilter | None):
            raise InputError(f"Found a {type(each).__name__} as the filter of query {qid}. {advice}")
    if (unknown := filters.keys() - qids) and (unfiltered := qids - filters.keys()):
        raise InputError(
            f"`filter` names the query {min(unknown)!r}, which is not among the topics, and not {min(unfiltered)!r}, "
            "which is. Correct the id, or give None for each query that has no filter."
        )
    return filters
