"""Writing a commit: a new index, or an index's first segments with one new segment after them."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from .._util.atomic import locking, real_path, scratch_folder, write_errors
from .._util.errors import GpuSparseError
from .folder import check_replaceable, commit, create
from .index import Index
from .manifest import SegmentEntry, Source, read_commit, write_manifest
from .sizes import STEP_SIZES, StepSizes
from .writer import IndexWriter, save

_log = logging.getLogger(__name__)


@contextmanager
def writing_index(
    output: Path,
    source: Source,
    inputs: Sequence[Path] = (),
    overwrite: bool = False,
    is_ours: bool = False,
    sizes: StepSizes = STEP_SIZES,
) -> Iterator[IndexWriter]:
    """Write an index that appears at `output`, whole, if the block ends without an error.

    The index is as private as its `inputs`. `output` must be new, empty or an index, and replacing an updated index
    needs `overwrite`. `is_ours`, which is for cache entries, skips those checks.
    """
    if not is_ours:
        check_replaceable(output, overwrite)
    with scratch_folder(output) as new:
        yield (writer := IndexWriter(new, sizes))
        report_repeats(index := writer.finish(source))
        _save(index, (), new)
        with write_errors(output):
            if not create(new, real_path(output), inputs):
                with locking(output):
                    if not is_ours:
                        check_replaceable(output, overwrite)
                    commit(new, output, inputs)


@contextmanager
def rewriting_index(
    old: Index, source: Source, inputs: Sequence[Path] = (), sizes: StepSizes = STEP_SIZES, kept: int = 0
) -> Iterator[IndexWriter]:
    """Write the segment that replaces all but the first `kept` of `old`, whose folder the caller has locked."""
    assert old.path
    with scratch_folder(old.path) as new:
        writer = IndexWriter(new, sizes)
        writer.method, writer.traits = old.method, old.traits
        yield writer
        _save(writer.finish(source), old.manifest.segments[:kept], new)
        if read_commit(old.path).name != old.commit:  # which can happen on a file system without locks
            raise GpuSparseError(f"Another process changed {old} meanwhile. Nothing was changed, so try again.")
        with write_errors(old.path):
            commit(new, old.path, inputs)


def _save(index: Index, earlier: Sequence[SegmentEntry], folder: Path) -> None:
    segments = (*earlier, save(index.segments[0], folder))
    write_manifest(folder, msgspec.structs.replace(index.manifest, segments=segments))


def report_repeats(index: Index) -> None:
    """Warn if live documents of a new index share a docid."""
    [segment] = index.segments
    order = segment.tie_order[index.is_live[segment.tie_order]] if len(index.deleted) else segment.tie_order
    if len(repeats := segment.docids.repeats(order)):
        _log.warning(
            "%d documents repeat another's docid, such as %r. Each is returned as a hit of its own, as in "
            "Pyserini, and trec_eval rejects a run with repeats.",
            len(repeats),
            segment.docids[repeats[-1]],
        )
