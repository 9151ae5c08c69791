"""Committing changes to an index as one new segment, and choosing which of the old ones are merged into it."""

from collections.abc import Sequence

import msgspec
import numpy as np

from .._index.commits import rewriting_index
from .._index.index import Index
from .._index.manifest import VERSION, Method, Source
from .._index.part import Part
from .._index.sizes import StepSizes
from .._util.arrays import distinct
from .indexer.inverter import check_doc_count
from .indexer.merging import copy_kept, copy_with_deletions


class Changes(msgspec.Struct, frozen=True):
    source: Source  # of the index from now on
    method: Method
    deleted: np.ndarray  # documents of the old index
    added: Index  # whose deleted documents are left out
    merges_all: bool = False


def commit_changes(old: Index, changes: Changes, sizes: StepSizes) -> None:
    """Change an index whose folder the caller has locked."""
    added, deleted = changes.added, distinct(np.concatenate([old.deleted, changes.deleted]))
    traits = old.traits | added.traits if added.num_docs else old.traits
    after = old.with_segments(old.segments, deleted)
    # Segments can follow only one of today's format, whose statistics are those of its postings.
    is_extensible = old.manifest.version == VERSION and not old.has_own_statistics
    if changes.merges_all or not is_extensible or traits.has_store != old.traits.has_store:
        kept = 0
    else:
        kept = _segments_to_keep(after.parts, added.segments[0].entry.size + changes.deleted.nbytes, sizes)
    for segment in old.segments[kept:]:
        segment.verify(old.traits)

    first_doc = old.parts[kept - 1].docs.stop if kept else 0
    dropped = np.concatenate([deleted[deleted >= first_doc], old.num_docs + added.deleted]) - first_doc
    merged = old.with_segments([*old.segments[kept:], *added.segments], dropped, traits)
    check_doc_count(first_doc + merged.num_live_docs)
    recorded = np.concatenate([np.empty(0, np.int32), *(segment.deleted for segment in old.segments[kept:])])
    with rewriting_index(old, changes.source, sizes=sizes, kept=kept) as writer:
        copy_kept(merged, merged.is_live, writer)
        writer.method = changes.method
        writer.add_deleted(distinct((tombstones := np.append(recorded, changes.deleted))[tombstones < first_doc]))
        if any(segment.columns for segment in old.segments[:kept]):
            writer.set_columns(None)


def upgrade(old: Index) -> None:
    """Write an index of an old format in today's, in the folder that the caller has locked."""
    with rewriting_index(old, old.source) as writer:
        copy_with_deletions(old, old.is_live, writer)


def _segments_to_keep(parts: Sequence[Part], new_bytes: int, sizes: StepSizes) -> int:
    """How many of the first segments stay as they are. Their sizes then fall geometrically, so they are few."""
    worn = (number for number, part in enumerate(parts) if len(part.deleted) > sizes.most_deleted * len(part.docs))
    kept = next(worn, len(parts))
    merged_bytes = new_bytes + sum(part.segment.entry.size for part in parts[kept:])
    while kept:
        size = parts[kept - 1].segment.entry.size
        if size > sizes.merge_ratio * merged_bytes and (kept == 1 or size >= sizes.small_segment_bytes):
            break
        kept, merged_bytes = kept - 1, merged_bytes + size
    return kept
