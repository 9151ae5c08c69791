"""Copies of the synthetic indexes in format 3, for comparing with a release that reads no later one."""

import json
from pathlib import Path

import msgspec
import numpy as np

from gpusparse_pyserini._index.manifest import checksum, map_bytes
from gpusparse_pyserini._index.opening import open_index
from gpusparse_pyserini._util.arrays import starts_of


def copy_for(release: Path, folder: Path) -> Path:
    """The folder in which a checkout of a release can open an index."""
    if (release / "gpusparse_pyserini/_index/segments/segment.py").exists():
        return folder
    if not (copy := folder.with_name(f"{folder.name}-format-3")).exists():
        write_format_3(folder, copy)
    return copy


def write_format_3(original: Path, folder: Path) -> None:
    """The original has one segment and one field, weights below 65,536, and no stored or deleted documents."""
    index, entries = open_index(original), {}
    [segment], terms = index.segments, np.arange(len(index.terms))
    folder.mkdir()
    with (folder / "docs.bin").open("wb") as docs, (folder / "weights.bin").open("wb") as weights:
        for some in index.postings.in_steps(terms, lambda _, lists: (lists.docs, lists.weights.astype("u2")), 1 << 22):
            docs.write(some[0].data)
            weights.write(some[1].data)
    arrays = {
        "term_text": segment.terms.text,
        "term_text_starts": segment.terms.starts,
        "term_starts": starts_of(segment.postings.sizes()),
        "doc_freqs": segment.doc_freqs,
        "docid_text": segment.docids.text,
        "docid_text_starts": segment.docids.starts.astype(np.int64),
        "tie_order": segment.tie_order,
        "tie_ranks": segment.tie_ranks,
        "deleted": segment.deleted,
    }
    if index.has_lengths:
        statistics = np.array([len(terms), index.contents.doc_count, index.contents.token_count])
        arrays |= {"field_stats": statistics, "total_freqs": segment.total_freqs, "lengths": segment.norms[0]}
    for name, array in arrays.items():
        array.tofile(folder / f"{name}.bin")
    for name, dtype in (
        {name: array.dtype for name, array in arrays.items()} | {"docs": "i4", "weights": "u2"}
    ).items():
        array = map_bytes(folder / f"{name}.bin").view(dtype)
        entries[name] = {"dtype": array.dtype.str.lstrip("|"), "length": len(array), "checksum": checksum(array)}
    source = msgspec.to_builtins(index.source)
    manifest = {"format": "gpusparse-pyserini", "version": 3, "source": source, "arrays": entries}
    (folder / "gpusparse.json").write_text(json.dumps(manifest | {"fields": ["contents"] * index.has_lengths}))
