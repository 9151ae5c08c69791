"""Telling whether the CPU would finish a job before a GPU could start."""

from collections.abc import Collection, Sequence

from .._analysis.queries import Recipe, term_counts
from .._engines.cpu.engine import estimated_seconds
from .._index.fields import CONTENTS
from .._index.index import Index
from .._query.batch import Vector
from .._query.vectors import flatten_vectors
from .topics_to_run import Ordered

GPU_START_SECONDS = 4  # a little less than importing torch and starting CUDA take

_SAMPLED_QUERIES = 256


def share_of_a_start(index: Index, vectors: Sequence[Vector], k: int, field_names: Collection[str] = ()) -> float:
    """The CPU's time for these queries, as a share of a GPU's start."""
    seconds = 0.0
    for name in index.fields.keys() & (field_names or {CONTENTS}):
        _, places, _ = flatten_vectors(vectors, index.fields[name])
        seconds += estimated_seconds(index, places[places >= 0] + index.fields[name].first_term, len(vectors), k)
    return seconds / GPU_START_SECONDS


def is_small_text_job(
    topics: Ordered, analyzer: Recipe, field_names: Collection[str], index: Index, k: int, passes: int
) -> bool:
    """It analyses only a sample of the topics."""
    sample = list(topics.queries[:: 1 + len(topics.queries) // _SAMPLED_QUERIES])
    share = passes * share_of_a_start(index, term_counts(analyzer, sample), k, field_names)
    return share * len(topics.queries) <= len(sample)
