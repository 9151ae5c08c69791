"""What a user can choose about making an index."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from .._analysis.queries import PRETOKENIZED
from .._engines.placement import Placement
from .._formats.corpus.roles import Reading
from .._formats.stopwords import checked_stopwords, read_stopwords
from .._formats.text import input_path
from .._index.manifest import Analysis
from .._index.sizes import STEP_SIZES, StepSizes
from .._util.arguments import Positive, Scale, checked
from .._util.errors import InputError
from .._util.lenient_json import whole_characters
from .._util.matrices import Tokens

REPEATED_IDS = ("last", "all")
STEMMERS: dict[str, Literal["porter", "krovetz"] | None] = {"porter": "porter", "krovetz": "krovetz", "none": None}

Stopwords = str | os.PathLike[str] | Iterable[str]  # a file, or the words


@dataclass(frozen=True)
class Options:
    """The keywords of `convert_index`, checked."""

    scale: float | None = None
    vocabulary: Tokens | None = None
    docids: Iterable[str] | None = None
    encoder: Any = None
    bm25: bool = False
    analysis: Analysis | None = None
    store: bool = False
    device: str | None = None
    max_length: int | None = None
    fp16: bool = False
    repeated_ids: str | None = None
    reading: Reading = Reading()
    sizes: StepSizes = STEP_SIZES
    fields: tuple[str, ...] = ()  # to index beside `contents`, for the texts that an update adds

    def __post_init__(self) -> None:
        Placement(self.device)
        for name, label, kind in (("scale", "The scale", Scale), ("max_length", "max_length", Positive)):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, checked(label, value, kind))
        has_model = self.encoder is not None
        problems = {
            "Give either --encoder or --bm25, not both.": has_model and self.bm25,
            f"{flag_of(self.analysis)} is for BM25. Add --bm25, or leave it out.": self.analysis and not self.bm25,
            "--scale is for vectors and models. BM25 counts words, so leave it out.": (
                self.scale is not None and self.bm25
            ),
            f"`repeated_ids` must be {' or '.join(map(repr, REPEATED_IDS))}, not {self.repeated_ids!r}.": (
                self.repeated_ids not in (None, *REPEATED_IDS)
            ),
            "--max-length and --fp16 are for a model. Name one with --encoder, or leave them out.": (
                not has_model and (self.max_length is not None or self.fp16)
            ),
        }
        for problem, is_present in problems.items():
            if is_present:
                raise InputError(problem)

    def refuse_unused_reading(self) -> None:
        if self.reading != Reading() and not self.wants_texts:
            raise InputError("--id-field, --text-fields and --quoting are for texts. Vectors have `id` and `vector`.")

    @property
    def wants_texts(self) -> bool:
        return self.encoder is not None or self.bm25


def analysis_of(
    language: str | None, pretokenized: bool, stemmer: str | None, keep_stopwords: bool, stopwords: Stopwords | None
) -> Analysis | None:
    """The keywords of analysis as one value, or None if none of them is given."""
    if pretokenized and language is not None:
        raise InputError("Give either --language or --pretokenized, not both.")
    if keep_stopwords and stopwords is not None:
        raise InputError("Give either --keep-stopwords or --stopwords, not both.")
    if stemmer not in (None, *STEMMERS):
        raise InputError(f"The stemmer must be one of {', '.join(map(repr, STEMMERS))}, not {stemmer!r}.")
    language = PRETOKENIZED if pretokenized else language
    if stemmer is None and not keep_stopwords and stopwords is None:
        return None if language is None else Analysis(language=language)
    if language not in (None, "en"):
        raise InputError(
            "--stemmer, --keep-stopwords and --stopwords are for English. "
            f"Leave them out, or leave out {flag_of(Analysis(language=language))}."
        )
    words = () if keep_stopwords else None if stopwords is None else _stopwords(stopwords)
    return Analysis(language="en", stemmer=STEMMERS[stemmer or "porter"], stopwords=words)


def flag_of(analysis: Analysis | None) -> str:
    """One of the flags that ask for this analysis, for a message."""
    analysis = analysis or Analysis()
    if analysis.stopwords is not None:
        return "--stopwords" if analysis.stopwords else "--keep-stopwords"
    if analysis.stemmer != "porter":
        return "--stemmer"
    return "--pretokenized" if analysis.language == PRETOKENIZED else "--language"


def _stopwords(given: Stopwords) -> tuple[str, ...]:
    if isinstance(given, str | os.PathLike):
        return read_stopwords(input_path(os.fspath(given)))
    words = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(word, str) for word in words):
        raise InputError("Give `stopwords` as a file's path, or as a list of strings.")
    return checked_stopwords((f"Stop word {n}", whole_characters(word)) for n, word in enumerate(words))
