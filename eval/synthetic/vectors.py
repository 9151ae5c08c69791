"""Synthetic collections shaped like MS MARCO passage, for its real queries.

    python -m eval.synthetic.vectors --topics-dir DIR --docs 1000000 --output INDEX [--kind topical]

independent  30,522 terms and 120 to a document, each drawn on its own. A term's density follows its frequency in
             the SPLADE++ dev queries, fitted so that a query and a document share 1.8 terms. The four most
             frequent then get the real index's four longest lists: 66%, 21%, 19% and 18% of documents.
stored       The same, with a passage of corpus.py and three fields stored for each document. 100,000 repeat.
topical      As independent, but 26 terms to a document come from its topic, with higher weights. A topic is the
             terms of one dev query, and its documents are neighbours.
large        3,514,102 terms, as DeepImpact has, and 71 to a document, for DeepImpact's dev queries.

Weights are exponential with a mean of 50, up to 320. The same arguments give the same index.
"""

import argparse
from collections import Counter
from functools import cache
from itertools import cycle, islice
from pathlib import Path

import msgspec
import numpy as np

from gpusparse_pyserini._encoders.tokens import count_tokens
from gpusparse_pyserini._formats.topics.reader import stream_topics
from gpusparse_pyserini._index.commits import writing_index
from gpusparse_pyserini._index.manifest import Source
from gpusparse_pyserini._index.strings import StringTable
from gpusparse_pyserini._util.arrays import balanced_ranges, starts_of
from gpusparse_pyserini._util.threads import streamed_map

MS_MARCO_DOCS = 8_841_823
KINDS = ("independent", "stored", "topical", "large")
TENANTS = [f"t{number}" for number in range(100)]
TOPICS_FILES = {
    "splade-pp": "topics.msmarco-passage.dev-subset.splade-pp-ed.tsv.gz",
    "splade-v3": "topics.msmarco-passage.dev-subset.splade-v3.tsv.gz",
    "unicoil": "topics.msmarco-passage.dev-subset.unicoil.tsv.gz",
    "bright": "topics.bright-biology.splade-v3.tsv.gz",
    "deepimpact": "topics.msmarco-passage.dev-subset.deepimpact.tsv.gz",
}

_LONGEST_LISTS = [0.66, 0.21, 0.19, 0.18]
_TOPIC_DENSITY = 0.6
_POSTINGS_PER_TASK = 1 << 22
_DISTINCT_PASSAGES = 100_000


@cache
def read_queries(topics_dir: Path, model: str, count: int | None = None) -> list[dict[str, int]]:
    """The first `count` queries of a model, or all of them."""
    return [count_tokens(topic.query) for topic in islice(stream_topics(topics_dir / TOPICS_FILES[model]), count)]


def write_collection(output: Path, topics_dir: Path, size: int, kind: str = "independent") -> None:
    terms, density = _large_vocabulary(topics_dir) if kind == "large" else _wordpiece_vocabulary(topics_dir)
    topics = read_queries(topics_dir, "splade-pp") if kind == "topical" else []
    topic_starts, topic_ranges = _topic_ranges(terms, topics, size)
    topical_density = np.diff(topic_starts) * _TOPIC_DENSITY / max(1, len(topics))
    density = np.maximum(density - topical_density, density / 100)

    def draw(rows: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        starts = topic_starts[rows[0] : rows[1] + 1]
        return _draw_lists(np.random.default_rng(rows[0]), density[slice(*rows)], starts, topic_ranges, size)

    tasks = balanced_ranges(starts_of(((density + topical_density) * size).astype(np.int64) + 1), _POSTINGS_PER_TASK)
    with writing_index(output, Source(f"synthetic {kind}")) as writer:
        for (first, last), (docs, weights, sizes) in zip(tasks, streamed_map(draw, tasks), strict=True):
            writer.add_lists(StringTable.of(terms[first:last]), sizes, docs, weights)
        writer.add_documents(StringTable.of(map(str, range(size))))
        if kind == "stored":
            stored = [  # as `convert --store` keeps a JSONL corpus
                {"contents": record["contents"], "raw": msgspec.json.encode(record).decode()}
                for record in stored_records(size)
            ]
            writer.store.add(islice(cycle(stored), size))


def stored_records(size: int) -> list[dict]:
    """The records that the documents of a stored collection have in turn."""
    from eval.synthetic.corpus import passages  # which imports this module

    rng, count = np.random.default_rng(3), min(size, _DISTINCT_PASSAGES)
    times = np.datetime64("2000-01-01T00:00:00") + rng.integers(25 * 365 * 86_400, size=count)
    rows = zip(passages(0, count), rng.choice(TENANTS, count).tolist(), times.astype(str).tolist(), strict=True)
    return [
        {"id": str(number), "contents": text, "tenant": tenant, "year": int(time[:4]), "time": time}
        for number, (text, tenant, time) in enumerate(rows)
    ]


def _wordpiece_vocabulary(topics_dir: Path) -> tuple[list[str], np.ndarray]:
    queries = read_queries(topics_dir, "splade-pp")
    frequency = Counter(term for query in queries for term in query)
    for model in ("splade-v3", "unicoil", "bright"):
        frequency.update({term: 0 for query in read_queries(topics_dir, model) for term in query})
    terms = [term for term, _ in frequency.most_common()]
    terms += [f"[unused{number}]" for number in range(30_522 - len(terms))]
    query_density = np.array([frequency[term] for term in terms]) / len(queries)

    low, high = 0.2, 1.5
    for _ in range(40):
        power = (low + high) / 2
        density = (query_density + 2e-5) ** power
        density *= 120 / density.sum()
        low, high = (low, power) if density @ query_density > 1.8 else (power, high)
    head = len(_LONGEST_LISTS)
    density[head:] *= (120 - sum(_LONGEST_LISTS)) / density[head:].sum()
    density[:head] = _LONGEST_LISTS
    return terms, density


def _large_vocabulary(topics_dir: Path) -> tuple[list[str], np.ndarray]:
    """Zipf's law with a steeper tail. The queries' rarer terms are spread over all of the ranks."""
    ranks = np.arange(3_514_102)
    density = 1 / (ranks + 8) / (1 + ranks / 20_000) ** 0.8
    frequency = Counter(term for query in read_queries(topics_dir, "deepimpact") for term in query)
    terms = [f"[unused{rank}]" for rank in ranks]
    spread = np.linspace(0, 1, len(frequency)) ** 12 * (len(ranks) - len(frequency))
    for rank, (term, _) in enumerate(frequency.most_common()):
        terms[rank + int(spread[rank])] = term
    return terms, np.minimum(density * 71 / density.sum(), 0.9)


def _topic_ranges(terms: list[str], topics: list[dict[str, int]], size: int) -> tuple[np.ndarray, np.ndarray]:
    """For each term, as CSR, the (start, stop) of the documents of each topic that has it."""
    ranges: dict[str, list[tuple[int, int]]] = {}
    for number, topic in enumerate(topics):
        for term in topic:
            ranges.setdefault(term, []).append((size * number // len(topics), size * (number + 1) // len(topics)))
    rows = [ranges.get(term, ()) for term in terms]
    flat = np.array([bounds for row in rows for bounds in row], np.int64).reshape(-1, 2)
    return starts_of(list(map(len, rows))), flat


def _draw_lists(
    rng: np.random.Generator, density: np.ndarray, topic_starts: np.ndarray, ranges: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The documents and weights of some terms' lists, end to end, and the length of each."""
    # A list is drawn as stretches of documents that are by turns outside and inside its term's topics.
    topics, owners = ranges[topic_starts[0] : topic_starts[-1]], np.arange(len(density))
    stretch_starts = 2 * (topic_starts - topic_starts[0]) + np.arange(len(topic_starts))
    starts = np.insert(topics.ravel(), stretch_starts[:-1] - owners, 0)
    stops = np.insert(topics.ravel(), stretch_starts[1:] - owners - 1, size)
    terms = np.repeat(owners, np.diff(stretch_starts))
    is_topic = (np.arange(len(terms)) - stretch_starts[terms]) % 2 == 1
    docs, counts = draw_stretches(rng, np.where(is_topic, _TOPIC_DENSITY, density[terms]), starts, stops)
    means = np.repeat(np.where(is_topic, 80, 50).astype(np.float32), counts)
    weights = (rng.standard_exponential(len(docs), np.float32) * means).astype(np.uint16) % 320 + 1
    list_starts = starts_of(counts)[stretch_starts]
    empty = list_starts[:-1][np.diff(list_starts) == 0]  # every term is in some document
    docs, weights = np.insert(docs, empty, rng.integers(0, size, len(empty))), np.insert(weights, empty, 1)
    return docs, weights, np.maximum(np.diff(list_starts), 1)


def draw_stretches(
    rng: np.random.Generator, density: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Choose each document of each stretch with that stretch's probability. Return them, and each stretch's count."""
    expected = density * (stops - starts)
    draws = (expected + 6 * np.sqrt(expected) + 3).astype(np.int64)  # enough to pass the stretch's end
    firsts = starts_of(draws)
    gaps = rng.standard_exponential(firsts[-1]) * np.repeat(-1 / np.log1p(-density), draws)
    reached = starts_of(gaps.astype(np.int64) + 1)
    docs = reached[1:] + np.repeat(starts - 1 - reached[firsts[:-1]], draws)
    is_inside = docs < np.repeat(stops, draws)
    return docs[is_inside].astype(np.int32), np.add.reduceat(is_inside, firsts[:-1], dtype=np.int64)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--topics-dir", type=Path, required=True, help="holds Anserini's encoded topics files")
    parser.add_argument("--docs", type=int, default=MS_MARCO_DOCS)
    parser.add_argument("--kind", choices=KINDS, default=KINDS[0])
    parser.add_argument("--output", type=Path, required=True)
    args = parser.parse_args()
    write_collection(args.output, args.topics_dir, args.docs, args.kind)
