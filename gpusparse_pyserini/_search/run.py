"""The hits of a set of topics, as `retrieve` and `read_run` return them."""

import html
import os
from collections.abc import Iterator, Mapping, Set
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np

from .._formats.output import open_output
from .._formats.runs.dicts import rankings_of, with_text_ids
from .._formats.runs.plain import Ranking
from .._formats.runs.shaping import Shaping, run_lines
from .._formats.runs.writer import RunWriter, printed_scores
from .._formats.topics.order import OrderedTopics, run_order
from .._index.strings import StringTable
from .._ingest.recognition import refuse_part_of_an_index
from .._java.documents import StoredDocuments
from .._query.results import SearchArrays, docids_of, join_arrays, take_queries, with_own_docids
from .._util import public
from .._util.arguments import checked_positive
from .._util.arrays import starts_of
from .._util.errors import InputError, import_optional
from .._util.progress import progress_bar
from .filters import DocFilter, Filters
from .hits import Hit, PairHit, hit_lists
from .options import SearchOptions
from .pipeline import Pipeline

FilterOption = DocFilter | Mapping[str, DocFilter | None] | None

_FORMATS = ("trec", "msmarco")
_COLUMNS = ("qid", "docid", "rank", "score")
_SHOWN_QUERIES, _SHOWN_HITS = 3, 3


@public
class Run(Mapping[str, list[Hit]]):
    """Each query's hits, best first, under its qid. Hit objects are made only when a query is looked up.

    Args:
        scores: A dict from qid to a dict from docid to score, what `batch_search` returns, or a DataFrame.
    """

    def __init__(self, scores: Mapping[str, Any]) -> None:
        rankings = rankings_of(scores)
        self._hold(list(rankings), _as_arrays(rankings), is_ordered=False)

    def __getitem__(self, qid: str) -> list[Hit]:
        row = self._rows[str(qid)]
        return hit_lists(self._hits, PairHit, self._documents, range(row, row + 1))[0]

    def __contains__(self, qid: object) -> bool:
        return str(qid) in self._rows

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def __eq__(self, other: object) -> bool:
        """Two runs are equal if their files would be, whatever index they came from."""
        return self.to_dict() == other.to_dict() if isinstance(other, Run) else super().__eq__(other)

    def to_dict(self) -> dict[str, dict[str, float]]:
        """{qid: {docid: score}}, as ir_measures, ranx and BEIR take it. The scores are those of the saved file."""
        scores = {}
        for qid, hits in rankings(self).items():
            docids, values = hits.docids.tolist(), hits.scores.tolist()
            scores[qid] = dict(zip(docids, values, strict=True))
            if len(scores[qid]) < len(docids):  # a repeated docid keeps its best score
                scores[qid].update(zip(reversed(docids), reversed(values), strict=True))
        return scores

    def to_pandas(self) -> Any:
        """A DataFrame of `qid`, `docid`, `rank` and `score`, with a row for each line of the saved file."""
        pd = import_optional("pandas", "Run.to_pandas")
        lines = run_lines(self._hits, (0, len(self)))
        rows = np.repeat(np.arange(len(self)), np.diff(lines.offsets))
        qids, docids = (pd.Series(texts, dtype=str) for texts in (list(self), lines.docids.tolist()))
        ranks = np.arange(1, len(rows) + 1) - lines.offsets[rows]
        columns = qids.take(rows).reset_index(drop=True), docids, ranks, printed_scores(lines.scores)
        return pd.DataFrame(dict(zip(_COLUMNS, columns, strict=True)))

    def save(self, path: str | os.PathLike[str], *, format: str = "trec", tag: str | None = None) -> None:
        """Write the file that the search command would. It appears whole or not at all.

        Args:
            path: A name that ends in .gz, .bz2, .xz or .zst is compressed.
            format: "trec" or "msmarco".
            tag: The last column of a TREC run. By default "Anserini", or that of the file that the run was read from.
        """
        tag = self._tag if tag is None else tag
        if format not in _FORMATS:
            raise InputError(f"A run cannot be saved as {format!r}. Give the format {' or '.join(_FORMATS)}.")
        for kind, text in [("tag", tag), *(("qid", qid) for qid in self)]:
            if not isinstance(text, str) or text.split() != [text]:
                raise InputError(f"The {kind} {text!r} cannot stand in a run. Give a string without spaces.")
        refuse_part_of_an_index(Path(path))
        qids, hits = list(self), self._hits
        if not self._is_ordered and (ordered := run_order(qids)) != qids:
            qids, hits = ordered, take_queries(hits, np.array([self._rows[qid] for qid in ordered]))
        with open_output(Path(path)) as write:
            RunWriter(write, format, tag).write(qids, hits)

    def shaped(
        self,
        *,
        remove_query: bool = False,
        remove_duplicates: bool = False,
        max_passage: bool = False,
        max_passage_hits: int = 100,
        max_passage_delimiter: str = "#",
    ) -> "Run":
        """The run that the search command's flags of these names make of this one."""
        delimiter = max_passage_delimiter if max_passage else None
        kept = checked_positive("max_passage_hits", max_passage_hits)
        shaping = Shaping(remove_duplicates, remove_query, {}, delimiter, kept)
        lines = shaping.apply(list(self), run_lines(self._hits, (0, len(self))))
        hits = with_own_docids(lines.offsets, lines.docs, lines.scores, lines.docids)
        return run_of(list(self), hits, self._is_ordered, self._documents, self._tag)

    def __repr__(self) -> str:
        rows = [_COLUMNS, *self._first_rows()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join([f"<{self._summary()}>", *("  ".join(map(str.rjust, row, widths)) for row in rows)])

    def _repr_html_(self) -> str:
        def line(cell: str, texts: tuple[str, ...]) -> str:
            return f"<tr>{''.join(f'<{cell}>{html.escape(text)}</{cell}>' for text in texts)}</tr>"

        lines = [line("th", _COLUMNS), *(line("td", row) for row in self._first_rows())]
        return f"<table><caption>{self._summary()}</caption>{''.join(lines)}</table>"

    def __getstate__(self) -> dict[str, Any]:
        """Plain arrays, with each distinct docid once and nothing of the index."""
        hits, docids = self._hits, docids_of(self._hits, slice(None))
        has_numbers = hits.lucene_docids.min(initial=0) >= 0  # which the run of a file or a dict lacks
        documents = hits.lucene_docids if has_numbers else docids.codes()
        _, firsts, codes = np.unique(documents, return_index=True, return_inverse=True)
        distinct = docids.take(firsts)
        return {
            "qids": list(self),
            "offsets": hits.offsets,
            "codes": codes.astype(np.min_scalar_type(len(firsts))),
            "scores": hits.scores,
            "text": distinct.text,
            "lengths": np.diff(distinct.starts).astype(np.int32),
            "numbers": hits.lucene_docids[firsts],
            "is_ordered": self._is_ordered,
            "tag": self._tag,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        codes, distinct = state["codes"], StringTable(state["text"], starts_of(state["lengths"]))
        hits = with_own_docids(state["offsets"], state["numbers"][codes], state["scores"], distinct.take(codes))
        self._hold(state["qids"], hits, state["is_ordered"], tag=state["tag"])

    def _hold(
        self,
        qids: list[str],
        hits: SearchArrays,
        is_ordered: bool,
        documents: StoredDocuments | None = None,
        tag: str = "Anserini",
    ) -> Self:
        self._rows = dict(zip(qids, range(len(qids)), strict=True))
        self._hits, self._documents, self._tag = hits, documents, tag
        self._is_ordered = is_ordered  # or else its file lists the queries in `run_order`
        return self

    def _summary(self) -> str:
        return f"Run: {len(self._hits.scores):,} hits for {len(self):,} queries"

    def _first_rows(self) -> list[tuple[str, ...]]:
        answered = (qid for qid, (start, stop) in zip(self, pairwise(self._hits.offsets), strict=True) if stop > start)
        return [
            (qid, hit.docid, str(rank), f"{hit.score:.6f}")
            for qid in islice(answered, _SHOWN_QUERIES)
            for rank, hit in enumerate(self[qid][:_SHOWN_HITS], 1)
        ]


def retrieve(pipeline: Pipeline, topics: Mapping[str, Any], filter: FilterOption, options: SearchOptions) -> Run:
    """The run of a dict from qid to query."""
    by_qid = dict(
        with_text_ids(topics, "topics", "Give a dict from qid to query, such as `read_topics` makes of a file.")
    )
    queries = list(map(_query_of, by_qid.values()))
    steps = pipeline.search_in_steps(queries, options.replace(filter=_by_qid(filter, by_qid.keys())))
    parts = [next(steps)]
    if len(parts[0]) < len(queries):
        with progress_bar("Searching", len(queries), "queries") as progress:
            progress.update(len(parts[0]))
            for part in steps:
                parts.append(part)
                progress.update(len(part))
    return run_of(list(by_qid), join_arrays(parts), isinstance(topics, OrderedTopics), pipeline.documents)


def run_of(
    qids: list[str], hits: SearchArrays, is_ordered: bool, documents: StoredDocuments | None, tag: str = "Anserini"
) -> Run:
    return Run.__new__(Run)._hold(qids, hits, is_ordered, documents, tag)


def run_of_file(rankings: dict[str, Ranking], tag: str) -> Run:
    return run_of(list(rankings), _as_arrays(rankings), True, None, tag)


def tag_of(run: Run) -> str:
    return run._tag


def rankings(run: Run) -> dict[str, Ranking]:
    """What would be read from the saved file, and an empty ranking for each query that has no hits."""
    lines = run_lines(run._hits, (0, len(run)))
    scores, ranks = printed_scores(lines.scores), np.arange(1.0, np.diff(lines.offsets).max(initial=0) + 1)
    return {
        qid: Ranking(lines.docids.slice(start, stop), ranks[: stop - start], scores[start:stop])
        for qid, (start, stop) in zip(run, pairwise(lines.offsets.tolist()), strict=True)
    }


def _as_arrays(rankings: dict[str, Ranking]) -> SearchArrays:
    """Each query's hits by descending score, then by rank."""
    parts = [hits.take(np.lexsort([hits.ranks, -hits.scores])) for hits in rankings.values()]
    docids = StringTable.joined([StringTable.of([]), *(part.docids for part in parts)])
    scores = np.concatenate([np.empty(0), *(part.scores for part in parts)])
    numbers = np.full(len(scores), -1, np.int32)
    return with_own_docids(starts_of([len(part.scores) for part in parts]), numbers, scores, docids)


def _query_of(topic: Any) -> Any:
    """Pyserini's `get_topics` gives each query as {"title": text}."""
    return topic["title"] if type(topic) is dict and isinstance(topic.get("title"), str) else topic


def _by_qid(filter: FilterOption, qids: Set[str]) -> Filters:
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
    return [filters.get(qid) for qid in qids]
