"""Pyserini's `analysis`. Only English's Krovetz stemmer, other languages and Lucene's own analyzers need Java."""

from ._pyserini.analysis import (
    Analyzer,
    JAnalyzer,
    JAnalyzerUtils,
    JDefaultEnglishAnalyzer,
    JWhiteSpaceAnalyzer,
    get_lucene_analyzer,
)

__all__ = [
    "Analyzer",
    "JAnalyzer",
    "JAnalyzerUtils",
    "JDefaultEnglishAnalyzer",
    "JWhiteSpaceAnalyzer",
    "get_lucene_analyzer",
]
