"""Synthetic passages of MS MARCO's length, 56 words on average, as a folder of JSONL files.

Three words in ten are stop words, and the others are drawn as in text.py, so the vocabulary grows with the
corpus. For a model, words come from its own vocabulary instead, and a passage has about 75 tokens.
"""

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

import msgspec
import numpy as np

from eval.synthetic.text import draw_ranks
from gpusparse_pyserini._util.arrays import bounded_ranges, starts_of
from gpusparse_pyserini._util.machine import core_count

_MEAN_WORDS, _SHAPE = 56, 5.5  # of the gamma distribution of lengths
_STOP_WORDS, _STOP_SHARE = np.array(["the", "of", "and", "to", "a", "in", "is", "for", "that", "it"], object), 0.3
_SYLLABLES = [consonant + vowel for consonant in "bcdfghklmnprstvw" for vowel in "aeiou"]
_ENDINGS = np.array([""] * 15 + ["s", "ed", "ing", ",", ",", ".", ".", "'s"], object)
_DOCS_PER_FILE = 10_000  # Anserini gives a file to a thread


def write_corpus(folder: Path, size: int, words: Sequence[str] = ()) -> Path:
    """Write the corpus unless the folder exists, and return the folder."""
    if not folder.exists():
        folder.mkdir(parents=True)
        write, files = partial(_write_file, folder, words), list(bounded_ranges(size, _DOCS_PER_FILE))
        if len(files) == 1:  # a new process takes seconds to import the benchmark
            write(files[0])
        else:
            with ProcessPoolExecutor(core_count(), get_context("spawn")) as processes:
                list(processes.map(write, files))
    return folder


def passages(first: int, count: int, words: Sequence[str] = ()) -> list[str]:
    rng = np.random.default_rng([2, first])
    starts = starts_of(np.ceil(rng.gamma(_SHAPE, _MEAN_WORDS / _SHAPE, count)).astype(np.int64))
    ranks, places = np.unique(draw_ranks(rng, starts[-1]), return_inverse=True)
    stems = np.array([words[rank % len(words)] if words else _word(rank) for rank in ranks.tolist()], object)
    drawn = stems[places] + rng.choice(_ENDINGS, len(places))
    drawn = np.where(rng.random(len(drawn)) < _STOP_SHARE, rng.choice(_STOP_WORDS, len(drawn)), drawn).tolist()
    return [" ".join(drawn[row]) for row in map(slice, starts, starts[1:])]


def _write_file(folder: Path, words: Sequence[str], bounds: tuple[int, int]) -> None:
    texts = passages(bounds[0], bounds[1] - bounds[0], words)
    records = [{"id": str(number), "contents": text} for number, text in enumerate(texts, bounds[0])]
    (folder / f"docs{bounds[0]:09}.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(records))


@cache
def _word(rank: int) -> str:
    rest, last = divmod(rank, len(_SYLLABLES))
    return (_word(rest - 1) if rest else "r") + _SYLLABLES[last]
