"""Impact search by brute force, written to be checked by eye. A collection is a list of (docid, vector)."""

import math

from numpy import float32


def raw_score(query, vector):
    products = [float(float32(weight) * float32(vector[term])) for term, weight in query.items() if term in vector]
    return float32(sum(products))


def search(collection, query, k, allowed=lambda docid: True):
    """The (docid, score, document number) of each hit, with no idf filter."""
    matches = [
        (docid, raw_score(query, vector), number)
        for number, (docid, vector) in enumerate(collection)
        if query.keys() & vector.keys() and allowed(docid)
    ]
    best = sorted(matches, key=lambda hit: (-hit[1], hit[0].encode(), hit[2]))[:k]
    scores = separate_ties([score for _, score, _ in best])
    return [(docid, score, number) for (docid, _, number), score in zip(best, scores, strict=True)]


def separate_ties(raw_scores):
    scores, repeats = [], 0
    for raw in raw_scores:
        score = float32(min(math.floor(float(raw) * 1e4 + 0.5), 2**63) / 1e4)
        repeats = 0 if not scores or scores[-1] - score > float32(1e-4) else repeats + 1
        scores.append(score - float32(1e-6) * float32(repeats))
    return [float(score) for score in scores]


def triples(hits):
    """Our hits or Pyserini's, in the form that `search` returns."""
    return [(hit.docid, hit.score, hit.lucene_docid) for hit in hits]
