"""Topics files: a query id and a query on each line."""

import logging
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from .._errors import InputError
from .._textfile import read_lines

_log = logging.getLogger(__name__)
_HEADER_IDS = {"id", "_id", "qid", "query_id", "query-id", "query id", "queryid", "topic", "topic_id"}
_ASCII_BLANKS = "".join(map(chr, range(33)))  # what Java's trim removes


class Topic(NamedTuple):
    qid: str
    query: str


def read_topics(path: Path) -> Iterator[Topic]:
    """Yield topics one by one, since the encoded ones can run to gigabytes. A qid may come again."""
    first_lines: dict[str, int] = {}
    for number, line in read_lines(path):
        place = f"{path}, line {number}"
        qid, tab, columns = line.lstrip(" ").partition("\t")
        qid = qid.strip()
        if not tab:
            raise InputError(f"{place}: no tab. Write each topic as its id, a tab, and the query.")
        if not first_lines and qid.lower() in _HEADER_IDS:
            _log.warning("%s looks like a header row, and is skipped.", place)
            continue
        if len(qid.split()) != 1:
            raise InputError(f"{place}: {qid[:40]!r} cannot stand in a run. Give an id without spaces.")
        if first_lines.setdefault(qid, number) != number:
            _log.warning("%s repeats the id %s of line %d. The last one is used.", place, qid, first_lines[qid])
        yield Topic(qid, columns.partition("\t")[0].strip(_ASCII_BLANKS))
    if not first_lines:
        raise InputError(f"{path} has no topics. Write each topic as its id, a tab, and the query.")


def run_order(qids: Collection[str]) -> list[str]:
    """Pyserini's order of topics in a run: numeric if every id is a number, else as strings."""
    if all(qid.isascii() and qid.isdigit() for qid in qids):
        return sorted(qids, key=lambda qid: (len(qid.lstrip("0")), qid.lstrip("0"), qid))
    return sorted(qids)
