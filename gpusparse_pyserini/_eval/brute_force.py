"""Search in plain NumPy, to check the engines against. It shares only the index with them."""

import math

import numpy as np
from numpy import float32 as f32

from .._index.fields import CODED_LENGTHS, CONTENTS, Field
from .._index.index import Index, idf
from .._query.batch import EncoderWeights, Vector
from .._query.similarity import Bm25
from .._search.hits import Hit
from .._search.options import SearchOptions

_MU = 1000


def counted_terms(index: Index, query: Vector, min_idf: float) -> dict[int, float]:
    """Pyserini's rule: indexed terms whose idf is above `min_idf`, with an encoder's weights truncated."""
    ids = index.contents.term_ids
    known = {ids[term]: float(weight) for term, weight in query.items() if term in ids}
    kept = {term: weight for term, weight in known.items() if idf(index.num_live_docs, index.doc_freqs[term]) > min_idf}
    truncates = isinstance(query, EncoderWeights) and index.stands_for_lucene
    return {term: int(weight) if truncates else weight for term, weight in kept.items()}


def brute_force(index: Index, query: Vector, k: int, min_idf: float) -> list[Hit]:
    sums, matches = np.zeros(index.num_docs), np.zeros(index.num_docs, bool)
    for term, weight in counted_terms(index, query, min_idf).items():
        docs, weights = index.postings.of_term(term)
        sums[docs] += f32(weight) * weights.astype(f32)
        matches[docs] = True
    return _best(index, sums, matches, k)


def text_brute_force(index: Index, counts: Vector, k: int, options: SearchOptions) -> list[Hit]:
    """The hits for a query's count of each term, without feedback."""
    boosts = {term: f32(count) for term, count in counts.items()}
    bm25 = options.similarity if isinstance(options.similarity, Bm25) else None
    if side := options.query_side:
        contents, k1, b = index.contents, f32(side.k1), f32(side.b)
        damping = k1 * (1 - b + b * (f32(sum(counts.values())) / (f32(contents.token_count) / f32(contents.doc_count))))
        boosts = {term: _idf(index, contents, term) * (count / (count + damping)) for term, count in boosts.items()}
    sums, matches = np.zeros(index.num_docs), np.zeros(index.num_docs, bool)
    for name, field in index.fields.items():
        if (field_boost := (options.fields or {CONTENTS: 1}).get(name)) is not None:
            in_field = np.zeros(index.num_docs)
            for term in filter(field.term_ids.__contains__, boosts):
                docs, shares = _text_shares(index, field, term, f32(field_boost) * boosts[term], bm25)
                in_field[docs] += shares
                matches[docs] = True
            sums += in_field if f32(field_boost) == 1 else in_field.astype(f32)
    return _best(index, sums, matches, k)


def _text_shares(index: Index, field: Field, term: str, boost: f32, bm25: Bm25 | None) -> tuple[np.ndarray, np.ndarray]:
    """The documents that have a term, and what it adds to each one's score."""
    number = field.term_ids[term]
    docs, weights = index.postings.of_term(number)
    counts, lengths = weights.astype(f32), CODED_LENGTHS[index.norms(field.name)[docs]]
    if bm25 is None:
        expected = _MU * ((int(index.total_freqs[number]) + 1) / (field.token_count + 1))
        logs = np.log(1 + counts.astype(float) / expected) + np.log(_MU / (lengths.astype(float) + _MU))
        return docs, np.maximum(float(boost) * logs, 0).astype(f32)
    k1, b, weight = f32(bm25.k1), f32(bm25.b), boost * _idf(index, field, term)
    with np.errstate(divide="ignore"):
        inverse = 1 / (k1 * (1 - b + b * lengths / f32(field.token_count / field.doc_count)))
    return docs, weight - weight / (1 + counts * inverse)


def _idf(index: Index, field: Field, term: str) -> f32:
    doc_freq = int(index.doc_freqs[field.term_ids[term]]) if term in field.term_ids else 0
    return f32(math.log(1 + (field.doc_count - doc_freq + 0.5) / (doc_freq + 0.5)))


def _best(index: Index, sums: np.ndarray, matches: np.ndarray, k: int) -> list[Hit]:
    scores, docs = sums.astype(f32), np.flatnonzero(matches)
    if len(docs) > k:
        docs = docs[scores[docs] >= np.partition(scores[docs], -k)[-k]]
    best = sorted(docs.tolist(), key=lambda doc: (-scores[doc], index.docids[doc].encode(), doc))[:k]
    return [Hit(index.docids[doc], score, doc) for doc, score in zip(best, _as_reported(scores[best]), strict=True)]


def _as_reported(scores: np.ndarray) -> list[float]:
    """Anserini rounds to four decimals, and lowers the nth repeat of a score by n millionths."""
    reported: list[f32] = []
    repeats = 0
    for score in scores.tolist():
        rounded = f32(min(math.floor(score * 1e4 + 0.5), 2**63) / 1e4)
        is_tied = bool(reported) and reported[-1] - rounded <= f32(1e-4)
        repeats = repeats + 1 if is_tied else 0
        reported.append(rounded - f32(1e-6) * f32(repeats))
    return list(map(float, reported))
