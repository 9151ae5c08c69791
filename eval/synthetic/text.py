"""A synthetic collection of text shaped like MS MARCO passage, and queries for it.

    python -m eval.synthetic.text --docs 1000000 --output INDEX

A document has 40 terms on average, of which 30 are distinct, as in Anserini's index of the real one. Terms follow
Zipf's law with a steeper tail: the commonest is in a fifth of the documents, and at full size there are about
2.5 million. A query has two to eight terms, each drawn as a document's are, so most queries have a frequent one.

The terms are w0, w1 and so on, which Lucene's analyzer leaves as they are. The same arguments give the same index.
"""

import argparse
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array, vstack

from eval.synthetic.vectors import MS_MARCO_DOCS
from gpusparse_pyserini._index.commits import writing_index
from gpusparse_pyserini._index.fields import CONTENTS, length_codes
from gpusparse_pyserini._index.manifest import Source
from gpusparse_pyserini._index.strings import StringTable
from gpusparse_pyserini._util.arrays import bounded_ranges, starts_of
from gpusparse_pyserini._util.threads import parallel_map

_RANKS = 4_000_000
_MEAN_DISTINCT, _SHAPE = 31, 6  # of the gamma distribution of how many terms are drawn for a document
REPEAT = 0.22  # the chance that a term occurs once more
_DOCS_PER_TASK = 1 << 17


def text_collection(work_dir: Path, size: int) -> Path:
    """The folder of the index, which is written if it is missing."""
    folder = work_dir / f"text-{size}" / "collection"
    if not folder.exists():
        write_collection(folder, size)
    return folder


def write_collection(output: Path, size: int) -> None:
    _cumulative()  # once, before the threads
    rows = vstack(parallel_map(_draw_documents, bounded_ranges(size, _DOCS_PER_TASK)), format="csr")
    lengths, lists = rows.sum(axis=1), rows.tocsc()
    ranks = np.flatnonzero(np.diff(lists.indptr))
    with writing_index(output, Source("synthetic text")) as writer:
        terms = StringTable.of(f"w{rank}" for rank in ranks.tolist())
        writer.add_lists(terms, np.diff(lists.indptr)[ranks], lists.indices, lists.data)
        writer.end_field(CONTENTS, length_codes(lengths))
        writer.add_documents(StringTable.of(map(str, range(size))))


def draw_queries(count: int) -> list[dict[str, int]]:
    rng = np.random.default_rng([1, 0])
    sizes = rng.integers(2, 9, count)
    terms = [f"w{rank}" for rank in draw_ranks(rng, sizes.sum()).tolist()]
    starts = starts_of(sizes).tolist()
    return [dict(Counter(terms[row])) for row in map(slice, starts, starts[1:])]


def _draw_documents(bounds: tuple[int, int]) -> csr_array:
    rng, count = np.random.default_rng([0, bounds[0]]), bounds[1] - bounds[0]
    starts = starts_of(draw_lengths(rng, count)).astype(np.int32)
    repeats = rng.geometric(1 - REPEAT, starts[-1]).astype(np.uint16)
    rows = csr_array((repeats, draw_ranks(rng, starts[-1]), starts), (count, _RANKS))
    rows.sum_duplicates()
    return rows


def draw_lengths(rng: np.random.Generator, count: int) -> np.ndarray:
    """How many terms are drawn for each document, before any is repeated."""
    return np.ceil(rng.gamma(_SHAPE, _MEAN_DISTINCT / _SHAPE, count)).astype(np.int64)


def term_densities() -> np.ndarray:
    """For each rank, about the share of the documents that have its term."""
    return -np.expm1(-_MEAN_DISTINCT * np.diff(_cumulative(), prepend=0) / _cumulative()[-1])


def draw_ranks(rng: np.random.Generator, count: int) -> np.ndarray:
    return _cumulative().searchsorted(rng.random(count) * _cumulative()[-1]).astype(np.int32)


@cache
def _cumulative() -> np.ndarray:
    ranks = np.arange(_RANKS)
    return np.cumsum(1 / (ranks + 20) / np.sqrt(1 + ranks / 3000))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--docs", type=int, default=MS_MARCO_DOCS)
    parser.add_argument("--output", type=Path, required=True)
    args = parser.parse_args()
    write_collection(args.output, args.docs)
