"""RM3 and Rocchio for one query, written to be checked by eye. Terms are of a-z and 0-9, and 2 to 20 long."""

import math
from collections import Counter, defaultdict

from numpy import float32

from support.reference import raw_score, search


def rm3(collection, query, size, depth):
    """The expanded query, with an original weight of 0.5."""
    query, hits = _first_pass(collection, query, depth)
    totals = defaultdict(float32)
    for vector, score in hits:
        vector = _top(vector, size)
        norm = float32(_norm(vector, 1))
        for term, weight in vector.items():
            totals[term] += weight / norm * score
    query, model = _normalized(query, 1), _normalized(_top(totals, size), 1)
    terms = sorted(query | model)
    return {term: float(float32(float(query[term] * float32(0.5)) + 0.5 * float(model[term]))) for term in terms}


def rocchio(collection, query, size, depth):
    """The expanded query, with an alpha of 1, a beta of 0.75 and no negative feedback."""
    query, hits = _first_pass(collection, query, depth)
    totals = defaultdict(float32)
    for vector, _ in hits:
        norm = float32(_norm(vector, 2))
        for term, weight in vector.items():
            totals[term] += weight / norm
    means = {term: total / float32(len(hits)) for term, total in totals.items()}
    query, centroid = _normalized(query, 2), _normalized(_top(means, size), 2)
    return {term: float(query[term] + float32(0.75) * centroid[term]) for term in sorted(query | centroid)}


def _first_pass(collection, query, depth):
    """The query's known terms, and each hit's eligible terms and raw score."""
    counts = Counter(term for _, vector in collection for term in vector)
    eligible = {term for term, count in counts.items() if float32(count) / float32(len(collection)) <= float32(0.1)}
    vectors = [collection[number][1] for _, _, number in search(collection, query, depth)]
    return {term: float32(weight) for term, weight in query.items() if term in counts}, [
        ({term: float32(vector[term]) for term in sorted(eligible & vector.keys())}, raw_score(query, vector))
        for vector in vectors
    ]


def _top(vector, size):
    return dict(sorted(vector.items(), key=lambda entry: (-entry[1], entry[0]))[:size])


def _norm(vector, power):
    total = 0.0
    for weight in vector.values():  # `sum` rounds otherwise from Python 3.12 on
        total += float(weight) ** power
    return total if power == 1 else math.sqrt(total)


def _normalized(vector, power):
    norm = _norm(vector, power)
    return defaultdict(float32, {term: float32(float(weight) / norm) for term, weight in vector.items()})
