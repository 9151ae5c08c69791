"""The order in which a run lists its topics."""

from collections.abc import Collection
from typing import Any


def run_order(qids: Collection[str]) -> list[str]:
    """Pyserini's order of topics in a run: numeric if every id is a number, else as strings."""
    if all(qid.isascii() and qid.isdigit() for qid in qids):
        return sorted(qids, key=lambda qid: (len(qid.lstrip("0")), qid.lstrip("0"), qid))
    return sorted(qids)


class OrderedTopics(dict[str, Any]):
    """Queries by qid, in an order that their run keeps in place of `run_order`."""
