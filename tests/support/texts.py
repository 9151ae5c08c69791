"""Collections of text, converted indexes of them that need no Java, and brute force on those."""

import random
from collections import Counter, defaultdict

import numpy as np

from gpusparse_pyserini._eval.brute_force import text_brute_force
from gpusparse_pyserini._index.commits import writing_index
from gpusparse_pyserini._index.fields import length_codes
from gpusparse_pyserini._index.manifest import Source
from gpusparse_pyserini._index.opening import open_index
from gpusparse_pyserini._index.strings import StringTable
from gpusparse_pyserini._query.similarity import Bm25, Qld
from gpusparse_pyserini._search.options import SearchOptions
from gpusparse_pyserini.search.lucene import JQuerySideBm25QueryGenerator
from support.indexes import add_lists
from support.reference import triples

_STEMS = [first + last for last in ("alk", "ank", "ell", "ill", "ock", "ump", "ust") for first in "bdjlmprstw"]
WORDS = ["the", "solar", "of", "Wind's", "潮汐", "naïve", "3.5", "😀"] + [
    stem + ending for ending in ("", "ing", "s") for stem in _STEMS
]
QUERY_SIDE = JQuerySideBm25QueryGenerator(1.2, 0.75)


def random_text(rng, length):
    """Earlier words are far more common."""
    return " ".join(rng.choices(WORDS, [1 / (2 + rank) ** 1.2 for rank in range(len(WORDS))], k=length))


def random_documents(seed, size):
    """Many are equal, some are empty, and some so long that Lucene rounds their length. Some lack a field."""
    rng, documents = random.Random(seed), []
    for docid in rng.sample(range(10 * size), size):
        fields = {"contents": random_text(rng, rng.choice([0, 1, 1, 2, 5, 12, 30, rng.randrange(40, 300)]))}
        fields |= {name: random_text(rng, rng.randint(1, 6)) for name in ("title", "anchor") if rng.random() < 0.6}
        documents.append({"id": f"{docid % 50}.{docid}", **fields})
    return documents


def random_corpus(seed, size):
    return [{"id": each["id"], "contents": each["contents"]} for each in random_documents(seed, size)]


def random_texts(seed, count):
    rng = random.Random(seed)
    return [f"{random_text(rng, rng.randint(1, 6))} {rng.choice([*WORDS, 'unknown'])}" for _ in range(count)]


def write_text_index(folder, documents, deleted=()):
    """What converting gives for a Lucene index that was built with --pretokenized --keepStopwords."""
    is_deleted = np.array([document["id"] in deleted for document in documents], bool)
    others = {name for document in documents for name, text in document.items() if text} - {"id", "contents"}
    with writing_index(folder, Source("vectors", "test")) as writer:
        for name in ["contents", *sorted(others)]:
            _write_field(writer, name, [document.get(name, "").split() for document in documents], is_deleted)
        writer.add_documents(StringTable.of(document["id"] for document in documents), is_deleted)
    return folder


def _write_field(writer, name, token_lists, is_deleted):
    postings = defaultdict(list)
    for number, tokens in enumerate(token_lists):
        for term, count in Counter(tokens).items():
            postings[term].append((number, count))
    terms = sorted(postings)
    lists = [postings[term] for term in terms]
    live = [[posting for posting in each if not is_deleted[posting[0]]] for each in lists]
    total_freqs = np.array([sum(count for _, count in each) for each in lists])
    lengths = np.array(list(map(len, token_lists)))
    add_lists(writer, terms, live, np.array(list(map(len, lists))), total_freqs)
    writer.end_field(name, length_codes(np.maximum(lengths, 1)), np.count_nonzero(lengths), lengths.sum())


def by_brute_force(folder, queries, k, bm25=(0.9, 0.4), query_side=None, fields=None):
    """The hits for each list of terms or dict of weights, as triples. `bm25` is k1 and b, or None for QLD."""
    index = open_index(folder)
    query_side = query_side and Bm25(query_side.k1, query_side.b)
    options = SearchOptions(similarity=Bm25(*bm25) if bm25 else Qld(), query_side=query_side, fields=fields)
    return [triples(text_brute_force(index, Counter(query), k, options)) for query in queries]
