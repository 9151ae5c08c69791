"""Opening an index: its arrays are mapped into memory, and checked before any engine reads them."""

from functools import cached_property
from pathlib import Path

import numpy as np

from .._util.arrays import even_ranges
from .._util.errors import InputError
from .._util.threads import parallel_map
from .fields import CONTENTS, Field, split_into_fields
from .folder import array_path, current, read_folder
from .manifest import Manifest, Method, Source, checksum, damaged, map_array, read_manifest
from .postings import Postings
from .store import Store
from .strings import StringTable

# Each array of the format, with the types that it may have, narrowest first.
ARRAY_TYPES = {
    "term_text": ("u1",),
    "term_text_starts": ("<i8",),
    "term_starts": ("<i8",),
    "doc_freqs": ("<i4",),
    "docs": ("<i4",),
    "weights": ("<u2", "<i4"),
    "docid_text": ("u1",),
    "docid_text_starts": ("<i8",),
    "tie_order": ("<i4",),
    "tie_ranks": ("<i4",),
    "deleted": ("<i4",),
}
# Each of these groups is optional, and present whole or not at all. Version 2 added the first, and 3 the others.
FIELD_ARRAY_TYPES = {"field_stats": ("<i8",), "total_freqs": ("<i8",), "lengths": ("u1",)}
STORE_ARRAY_TYPES = {"stored": ("u1",), "stored_starts": ("<i8",), "stored_firsts": ("<i8",)}
COLUMN_ARRAY_TYPES = {"column_text": ("u1",), "column_text_starts": ("<i8",)}
ALL_ARRAY_TYPES = ARRAY_TYPES | FIELD_ARRAY_TYPES | STORE_ARRAY_TYPES | COLUMN_ARRAY_TYPES
DOCUMENT_LIMIT = 2**31  # an index has fewer documents than this

_CHECKED_PER_TASK = 1 << 22
_NO_COUNTS, _NO_NORMS = np.empty(0, np.int64), np.empty(0, np.uint8)


class Index:
    """An open index. Only this folder reads the arrays of docs/index-format.md, and others use these attributes."""

    def __init__(self, path: Path | None, manifest: Manifest, arrays: dict[str, np.ndarray]) -> None:
        self.path = path  # None for an index that was made in memory
        self.manifest = manifest
        self._arrays = arrays

        self.docids = StringTable(arrays["docid_text"], arrays["docid_text_starts"])
        self.tie_order = arrays["tie_order"]  # int32 [documents]: their numbers, sorted by docid
        self.tie_ranks = arrays["tie_ranks"]  # int32 [documents]: each one's place in tie_order
        self.deleted = arrays["deleted"]  # int32: the documents that keep their number and have no postings
        self.store = Store(*(arrays[name] for name in STORE_ARRAY_TYPES)) if "stored" in arrays else None

        self.terms = StringTable(arrays["term_text"], arrays["term_text_starts"])  # of one field after another
        self.doc_freqs = arrays["doc_freqs"]  # int32 [terms]. As in Lucene, deleted documents count
        self.total_freqs = arrays.get("total_freqs", _NO_COUNTS)  # int64 [terms], or empty without `has_lengths`
        self.postings = Postings(arrays["term_starts"], arrays["docs"], arrays["weights"])
        # The token of each column of the matrix or the model that the index was made from.
        self.columns = StringTable(*(arrays[name] for name in COLUMN_ARRAY_TYPES)) if "column_text" in arrays else None

    def __str__(self) -> str:
        return str(self.path or "The index in memory")

    @cached_property
    def method(self) -> Method:
        return self.manifest.method or Method()

    @property
    def source(self) -> Source:
        return self.manifest.source

    @property
    def num_docs(self) -> int:
        return len(self.docids)

    @property
    def num_live_docs(self) -> int:
        return self.num_docs - len(self.deleted)

    @property
    def has_lengths(self) -> bool:
        """Whether the index has the norms and the statistics that BM25 and query likelihood need."""
        return bool(self.manifest.fields)

    @property
    def norms(self) -> np.ndarray:
        """Each document's length in each field, as a uint8 [fields, documents] place in CODED_LENGTHS.

        There are no rows unless the index `has_lengths`.
        """
        return self._arrays.get("lengths", _NO_NORMS).reshape(-1, max(1, self.num_docs))

    @property
    def stands_for_lucene(self) -> bool:
        """Whether Anserini could index the same source. Pyserini's rules for queries are then the default."""
        source = self.source
        if (source.origin or source.kind) == "update":  # an update that did not record the first source
            return source.path is not None and self.method.model is None
        kind = source.origin or source.kind
        return kind == "anserini" or (source.path is not None and kind != "corpus")

    @property
    def default_min_idf(self) -> int:
        """Pyserini drops a term that is in every document. In a small collection of one's own, that loses hits."""
        return 0 if self.stands_for_lucene else -1

    @cached_property
    def holds_text(self) -> bool:
        """Whether the weights are known to count words. In an impact index, Anserini makes every norm 1."""
        return bool(self.method.language or self.norms[:1].max(initial=0) > 1)

    @cached_property
    def fields(self) -> dict[str, Field]:
        return split_into_fields(self.terms, self.manifest.fields, self._arrays.get("field_stats", _NO_COUNTS))

    @cached_property
    def contents(self) -> Field:
        return self.fields[CONTENTS]

    def field_numbers(self, terms: np.ndarray) -> np.ndarray:
        """The int32 number of the field of each of these term ids."""
        ends = np.array([field.first_term + len(field.terms) for field in self.fields.values()])
        return ends.searchsorted(terms, "right").astype(np.int32)

    @property
    def term_ids(self) -> dict[str, int]:
        """The id of each term of the field `contents`."""
        return self.contents.term_ids

    @cached_property
    def idf(self) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(self.num_live_docs / self.doc_freqs)

    def find_docs(self, docids: StringTable) -> tuple[np.ndarray, np.ndarray]:
        """The int32 live documents with these ids, and for each the position of its id in `docids`, ascending."""
        docs, owners = self.docids.find(docids, self.tie_order)
        if not len(self.deleted):
            return docs, owners
        is_live = self.is_live[docs]
        return docs[is_live], owners[is_live]

    def docs_named(self, docids: StringTable) -> np.ndarray:
        """The int32 number of the first live document with each id. Raises an error for an unknown id."""
        docs, owners = self.find_docs(docids)
        if (is_repeat := owners[1:] == owners[:-1]).any():
            docs = np.delete(docs, np.flatnonzero(is_repeat) + 1)
        if len(docs) < len(docids):
            missing = docids[np.setdiff1d(np.arange(len(docids)), owners)[0]]
            raise InputError(f"{self} has no document {missing!r}. Check that it is the right index.")
        return docs

    @cached_property
    def is_live(self) -> np.ndarray:
        is_live = np.ones(self.num_docs, bool)
        is_live[self.deleted] = False
        return is_live


def open_index(folder: Path, verify: bool = True) -> Index:
    """Map an index into memory. With `verify=False` only its terms and fields are checked, and safe to read."""
    index = Index(folder, *read_folder(folder, lambda: _map_arrays(folder)))
    if verify or not _has_sound_terms(index):
        verify_index(index)
    return index


def verify_index(index: Index, per_task: int = _CHECKED_PER_TASK) -> None:
    """Check every byte of a mapped index, and raise an error if it is damaged."""
    assert index.path
    for name, array in index._arrays.items():  # noqa: SLF001
        if checksum(array) != index.manifest.arrays[name].checksum:
            raise damaged(index.path, f"{array_path(index.path, name).name} does not match its checksum")
    if not (_has_sound_terms(index) and _is_consistent(index, per_task)):
        raise damaged(index.path, "its arrays do not fit together")


def _map_arrays(folder: Path) -> tuple[Manifest, dict[str, np.ndarray]]:
    manifest = read_manifest(folder)
    groups = [FIELD_ARRAY_TYPES, STORE_ARRAY_TYPES, COLUMN_ARRAY_TYPES]
    names = [*ARRAY_TYPES, *(name for group in groups if group.keys() & manifest.arrays for name in group)]
    return manifest, {name: _open_array(folder, manifest, name) for name in names}


def _open_array(folder: Path, manifest: Manifest, name: str) -> np.ndarray:
    path, entry = current(array_path(folder, name)), manifest.arrays.get(name)
    if entry is None or entry.dtype not in ALL_ARRAY_TYPES[name]:
        raise damaged(folder, f"the manifest has no valid entry for {path.name}")
    if not path.is_file():
        raise damaged(folder, f"{path.name} is missing")
    if (size := path.stat().st_size) != entry.nbytes:
        raise damaged(folder, f"{path.name} has {size:,} bytes instead of {entry.nbytes:,}")
    return map_array(path, entry.dtype)


def _has_sound_terms(index: Index) -> bool:
    """Whether the terms, the sizes of their lists and the fields are safe to read."""
    arrays, names = index._arrays, index.manifest.fields  # noqa: SLF001
    return (
        _are_offsets(index.terms.starts, len(index.terms.text))
        and _are_offsets(arrays["term_starts"], len(arrays["docs"]))
        and len(index.terms) == len(index.doc_freqs) == len(arrays["term_starts"]) - 1
        and len(arrays.get("lengths", ())) == len(names) * (len(index.docids.starts) - 1)
        and len(arrays.get("field_stats", ())) == 3 * len(names) == 3 * len(set(names))
        and (not names or _has_sound_fields(index, arrays["field_stats"]))
    )


def _has_sound_fields(index: Index, statistics: np.ndarray) -> bool:
    return (
        index.manifest.fields[0] == CONTENTS
        and bool((statistics > 0).all())
        and sum(statistics[::3].tolist()) == len(index.terms) == len(index.total_freqs)
    )


def _is_consistent(index: Index, per_task: int) -> bool:
    """Whether the offsets that `_has_sound_terms` leaves out are in range. Compiled code checks no bounds."""
    starts, docs, weights = index.postings.all_lists()
    return (
        _are_offsets(index.docids.starts, len(index.docids.text))
        and len(docs) == len(weights)
        and index.num_docs == len(index.tie_order) == len(index.tie_ranks)
        and _are_posting_lists(docs, starts, index.num_docs, per_task)
        and bool((index.doc_freqs >= np.diff(starts)).all())
        and _all_below(index.deleted, index.num_docs, per_task)
        and _all_below(index.tie_order, index.num_docs, per_task)
        and _are_inverses(index.tie_order, index.tie_ranks, per_task)
        and (weights.dtype == np.uint16 or _all_below(weights, 1 << 31, per_task))
        and (index.columns is None or _are_offsets(index.columns.starts, len(index.columns.text)))
        and (index.store is None or _is_sound_store(index.store, index.num_docs))
    )


def _is_sound_store(store: Store, num_docs: int) -> bool:
    has_offsets = _are_offsets(store.starts, len(store.blocks)) and _are_offsets(store.firsts, num_docs)
    return has_offsets and len(store.starts) == len(store.firsts)


def _are_offsets(starts: np.ndarray, total: int) -> bool:
    return len(starts) > 0 and starts[0] == 0 and starts[-1] == total and bool((starts[1:] >= starts[:-1]).all())


def _are_posting_lists(docs: np.ndarray, starts: np.ndarray, num_docs: int, per_task: int) -> bool:
    """Whether every list's documents ascend, and are below `num_docs`."""

    def count_descents(block: tuple[int, int]) -> int:
        start, stop = block
        return int(np.count_nonzero(docs[start + 1 : stop + 1] <= docs[start:stop]))

    is_used = np.diff(starts) > 0
    firsts, lasts = docs[starts[:-1][is_used]], docs[starts[1:][is_used] - 1]
    descents = sum(parallel_map(count_descents, even_ranges(max(0, len(docs) - 1), len(docs) // per_task)))
    return (
        descents == np.count_nonzero(firsts[1:] <= lasts[:-1])
        and _all_below(firsts, num_docs, per_task)
        and _all_below(lasts, num_docs, per_task)
    )


def _are_inverses(order: np.ndarray, ranks: np.ndarray, per_task: int) -> bool:
    def check(block: tuple[int, int]) -> bool:
        return np.array_equal(ranks.take(order[slice(*block)]), np.arange(*block, dtype=np.int32))

    return all(parallel_map(check, even_ranges(len(order), len(order) * 8 // per_task)))


def _all_below(values: np.ndarray, limit: int, per_task: int) -> bool:
    unsigned = values.view(np.uint32)
    blocks = [unsigned[start:stop] for start, stop in even_ranges(len(values), len(values) // per_task)]
    return all(largest < limit for largest in parallel_map(np.max, blocks))
