"""Indexes that have been updated, with segments that are as small as a few documents."""

from gpusparse_pyserini._formats.corpus.roles import Reading
from gpusparse_pyserini._index.sizes import StepSizes
from gpusparse_pyserini._ingest.additions import Request
from gpusparse_pyserini._ingest.deletions import read_deletions
from gpusparse_pyserini._ingest.options import Options, analysis_of
from gpusparse_pyserini._ingest.update import update

NEVER_MERGING = {"merge_ratio": 0, "small_segment_bytes": 0, "most_deleted": 1}


def update_in_steps(folder, sizes, add=None, delete=(), merge=False, pretokenized=False):
    """`update_index`, with a dict of other StepSizes."""
    request = Request(Options(sizes=StepSizes(**sizes)), analysis_of(None, pretokenized, None, False, None), False)
    update(folder, add, read_deletions(delete, Reading()), request, merge)


def add_segment(folder, **changes):
    update_in_steps(folder, NEVER_MERGING, **changes)


def after_update(records, add=(), delete=()):
    """The collection that an update leaves. Each record is a dict with an id."""
    last = {each["id"]: each for each in add}
    kept = [each for each in records if each["id"] not in delete and each["id"] not in last]
    return kept + [each for each in add if last[each["id"]] is each]
