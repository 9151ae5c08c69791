"""Pyserini's ways to make and use an analyzer. Where it gives a Java object, these give a Recipe."""

import logging
import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .._analysis.queries import ENGLISH, HUGGING_FACE, TWEET, WHITESPACE, Recipe, analyze, is_analyzer
from .._formats.stopwords import read_stopwords
from .._util.errors import InputError

_log = logging.getLogger(__name__)

_LANGUAGES = "ar bn da de en es fi fr hi hu id it ja ko nl no pt ru te th tr zh"
_STEMMERS = {"porter": "porter", "p": "porter", "krovetz": "krovetz", "k": "krovetz", "none": None}


class _AnyAnalyzer(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return is_analyzer(instance)


class JAnalyzer(metaclass=_AnyAnalyzer):
    """For `isinstance`, which is true of this module's analyzers and of Lucene's."""


def get_lucene_analyzer(
    language: str = "en",
    stemming: bool = True,
    stemmer: str = "porter",
    stopwords: bool = True,
    huggingFaceTokenizer: str | None = None,
) -> Any:
    """An analyzer for `Analyzer` or `set_analyzer`. `stemming`, `stemmer` and `stopwords` apply only to English."""
    code = str(language).lower()
    if code == "en":
        return _english(stemmer if stemming else "none", None if stopwords else ())
    if code == HUGGING_FACE:
        if not huggingFaceTokenizer:
            raise InputError("Give huggingFaceTokenizer: a Hugging Face model's name, or the path of a tokenizer.json.")
        return Recipe(code, tokenizer=os.fspath(huggingFaceTokenizer))
    if code not in (known := [*_LANGUAGES.split(), TWEET, HUGGING_FACE]):
        raise InputError(f"There is no analyzer for the language {language!r}. Choose from {', '.join(known)}.")
    return Recipe("zh" if code == "ko" else code)  # CJKAnalyzer, also where Anserini 2 has another for Korean


class Analyzer:
    """Turns text into terms with what `get_lucene_analyzer` gives, or with a Lucene analyzer."""

    def __init__(self, analyzer: Any) -> None:
        if not is_analyzer(analyzer):
            raise TypeError(f"Give an analyzer, such as `get_lucene_analyzer()`, not {analyzer!r}.")
        self.analyzer = analyzer

    def analyze(self, text: str) -> list[str]:
        """The text's terms, in order."""
        if not isinstance(text, str):
            raise TypeError(f"Only a string can be analysed, not {type(text).__name__}.")
        return analyze(self.analyzer, [text])[0]

    def compute_document_vector(self, text: str) -> dict[str, int]:
        """The text's count of each term."""
        return dict(Counter(self.analyze(text)))


class JAnalyzerUtils:
    """Anserini's functions for analysis."""

    @staticmethod
    def analyze(analyzer: Any, text: Any = None) -> "_JavaList":
        """The text's terms, as a list that also has Java's `toArray`, `size` and `get`. English is the default."""
        if text is None and isinstance(analyzer, str):
            analyzer, text = ENGLISH, analyzer
        return _JavaList(Analyzer(analyzer).analyze(text))

    @staticmethod
    def computeDocumentVector(analyzer: Any, text: str) -> dict[str, int]:
        """The text's count of each term."""
        return Analyzer(analyzer).compute_document_vector(text)


class JDefaultEnglishAnalyzer:
    """Anserini's ways to make an English analyzer. Stop words are a list of strings, or None for the usual ones."""

    @staticmethod
    def newDefaultInstance() -> Any:
        """With Porter's stemmer and the usual stop words."""
        return ENGLISH

    @staticmethod
    def newStemmingInstance(stemmer: str, stopwords: Iterable[str] | None = None) -> Any:
        """`stemmer` is "porter" or "krovetz"."""
        return _english(stemmer, stopwords)

    @staticmethod
    def newNonStemmingInstance(stopwords: Iterable[str] | None = None) -> Any:
        """With no stemmer."""
        return _english("none", stopwords)

    @staticmethod
    def fromArguments(stemmer: str, keepStopwords: bool, stopwordsFile: str | os.PathLike[str] | None) -> Any:
        """As the flags --stemmer, --keepStopwords and --stopwords choose."""
        if keepStopwords:
            return _english(stemmer, ())
        return _english(stemmer, None if stopwordsFile is None else read_stopwords(Path(stopwordsFile)))


def JWhiteSpaceAnalyzer() -> Any:
    """An analyzer that only splits at whitespace."""
    return WHITESPACE


class _JavaList(list[str]):
    size, get = list.__len__, list.__getitem__

    def toArray(self) -> list[str]:
        return list(self)


def _english(stemmer: str, stopwords: Iterable[str] | None) -> Recipe:
    if (name := str(stemmer).lower()) not in _STEMMERS:
        _log.warning(f"There is no stemmer {stemmer!r}, so nothing is stemmed, as in Anserini. Give porter or krovetz.")
    words = None if stopwords is None else tuple(stopwords)
    if isinstance(stopwords, str) or not all(isinstance(word, str) for word in words or ()):
        raise InputError("Give the stop words as a list of strings.")
    return Recipe("en", words, _STEMMERS.get(name))
