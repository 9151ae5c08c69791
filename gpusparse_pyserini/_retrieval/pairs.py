"""The documents of the (query, document) pairs that a user names."""

from collections.abc import Sequence

import numpy as np

from .._core.index import Index
from .._core.strings import StringTable
from .._util.errors import InputError


def named_documents(index: Index, docids: Sequence[Sequence[str]], query_count: int) -> tuple[np.ndarray, np.ndarray]:
    """From a list of docids for each query: the int64 [queries + 1] offsets of the lists, and the int32 documents."""
    if len(docids) != query_count or any(isinstance(row, str) for row in docids):
        raise InputError(f"Give one list of docids for each of the {query_count} queries.")
    try:
        starts, wanted = StringTable.of_lists(docids)
    except TypeError:
        raise InputError("Docids must be strings, as `hit.docid` is.") from None
    return starts, index.docs_named(wanted)
