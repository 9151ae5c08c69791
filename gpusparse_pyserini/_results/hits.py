"""Hits as Python objects, as Pyserini returns them."""

from itertools import islice

import msgspec
import numpy as np

from .arrays import SearchArrays


class Hit(msgspec.Struct, gc=False):  # built in C and hidden from the collector: batches make millions
    """One retrieved document."""

    docid: str
    score: float
    lucene_docid: int


def hit_lists(arrays: SearchArrays) -> list[list[Hit]]:
    docids = arrays._all_docids.take(arrays.lucene_docids).tolist()
    hits = map(Hit, docids, arrays.scores.tolist(), arrays.lucene_docids.tolist())
    return [list(islice(hits, count)) for count in np.diff(arrays.offsets).tolist()]
