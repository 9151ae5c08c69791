"""Checking a collection's docids: whether a run file can hold each one, and which of them repeat."""

import logging
import pickle
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import BinaryIO, TypeVar

import numpy as np

from .._index.documents import Documents, Texts
from .._index.index import Index
from .._index.strings import StringTable
from .._util.arrays import is_among
from .._util.errors import FirstWarnings, InputError

_log = logging.getLogger(__name__)

Batch = TypeVar("Batch", Texts, Documents)

_UNFIT = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]|\A\s|\s\Z|\A\Z")


def with_fit_ids(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Yield the batches, and raise an error for an id that a run file would change or could not hold."""
    warn = FirstWarnings(_log)
    for batch in batches:
        check_ids(batch.docids, batch.place, warn)
        yield batch


def check_ids(docids: Sequence[str], place: Callable[[int], str], warn: Callable[[str, str], None]) -> None:
    for row, docid in () if are_plain(docids) else enumerate(docids):
        if _UNFIT.search(docid):
            raise InputError(
                f"{place(row)}: the id {docid[:80]!r} cannot stand in a run. Give one that is not blank, has no "
                "whitespace around it, and has no control character."
            )
        if len(docid.split()) > 1:
            warn("spaces", f"{place(row)}: the id {docid[:80]!r} has spaces, which a TREC run cannot hold.")


def are_plain(docids: Iterable[str]) -> bool:
    """A quick test that most batches pass: every id is printable, is not empty and has no space."""
    joined = "".join(docids)
    return joined.isprintable() and " " not in joined and all(docids)


def with_distinct_ids(batches: Iterable[Batch], spool: BinaryIO) -> Iterator[Batch]:
    """Yield the batches, and then raise an error if two documents share an id, unless their texts are equal.

    Only a hash of each id stays in memory. The rest waits in `spool`, which is read only if hashes repeat. The ids
    must have passed `with_fit_ids`.
    """
    hashes = [np.empty(0, np.int64)]
    for batch in batches:
        digests = _hashes(zip(batch.titles, batch.bodies, strict=True)) if isinstance(batch, Texts) else None
        pickle.dump(("\n".join(batch.docids), digests, batch.place), spool)
        hashes.append(_hashes(batch.docids))
        yield batch
    ordered = np.concatenate(hashes)
    ordered.sort()
    if not len(suspects := ordered[1:][ordered[1:] == ordered[:-1]]):
        return
    spool.seek(0)
    firsts: dict[str, tuple[int | None, str]] = {}
    for own in hashes[1:]:
        joined, digests, place = pickle.load(spool)
        docids = joined.split("\n")
        for row in np.flatnonzero(is_among(own, suspects)).tolist():
            digest = None if digests is None else int(digests[row])
            if (first := firsts.get(docids[row])) and (digest is None or digest != first[0]):
                raise InputError(
                    f"Two documents have the id {docids[row][:80]!r}: {first[1]} and {place(row)}. Give each its own, "
                    "or add --repeated-ids last to keep the last, or --repeated-ids all to keep both, as Anserini "
                    "does (repeated_ids in Python)."
                )
            firsts.setdefault(docids[row], (digest, place(row)))


def last_of_each(index: Index, left_out: dict[str, int]) -> np.ndarray:
    """Whether each document is the last with its id. The empty documents in `Inverter.left_out` count too."""
    is_kept = np.ones(index.num_docs, bool)
    [segment] = index.segments
    is_kept[segment.tie_order[segment.tie_ranks[segment.docids.repeats(segment.tie_order)] - 1]] = False
    docs, owners = index.find_docs(StringTable.of(left_out))
    is_kept[docs[docs < np.array(list(left_out.values()), np.int64)[owners]]] = False
    if not is_kept.all():
        example = index.docids[int(is_kept.argmin())]
        _log.warning(
            f"Documents that a later one with the same id replaces: {(~is_kept).sum():,}. The first is {example!r}."
        )
    return is_kept


def _hashes(values: Iterable[object]) -> np.ndarray:
    return np.fromiter(map(hash, values), np.int64)
