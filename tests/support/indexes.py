"""Collections, and converted indexes of them that need no Java."""

import random
from collections import defaultdict
from itertools import chain

import numpy as np
from msgspec.structs import replace

from gpusparse_pyserini._index.commits import writing_index
from gpusparse_pyserini._index.folder import segment_path
from gpusparse_pyserini._index.manifest import Source, write_manifest
from gpusparse_pyserini._index.opening import read_index
from gpusparse_pyserini._index.segments.file import ARRAYS, write_segment_file
from gpusparse_pyserini._index.strings import StringTable

ENERGY = [
    ("d1", {"solar": 120, "panel": 85, "7": 3}),
    ("d2", {"solar": 40, "wind": 150}),
    ("d3", {"tidal": 90, "wind": 20, "2011": 5}),
]
TOY = [
    ("9", {"x": 2, "y": 1}),
    ("10", {"x": 2, "y": 1}),
    ("é", {"x": 5, "z": 300}),
    ("b", {"y": 7}),
]


def random_collection(seed, size, terms=12, weights=range(1, 300)):
    """Term t0 is in most documents, and later terms in ever fewer. Docids are not in document order."""
    rng = random.Random(seed)
    docids = [str(number) for number in rng.sample(range(10 * size), size)]
    return [
        (docid, {f"t{term}": rng.choice(weights) for term in range(terms) if rng.random() < 0.9 / (1 + term)})
        for docid in docids
    ]


def random_queries(seed, count, terms=12, weights=range(1, 200)):
    rng = random.Random(seed)
    return [
        {f"t{term}": rng.choice(weights) for term in rng.sample(range(terms), rng.randint(1, min(terms, 8)))}
        for _ in range(count)
    ]


def write_index(folder, collection, deleted=(), sort_terms=False):
    """Unlike `convert_index`, this keeps empty documents, and can mark docids as deleted."""
    lists = defaultdict(list)
    for number, (_, vector) in enumerate(collection):
        for term, weight in vector.items():
            lists[term].append((number, weight))
    is_deleted = np.array([docid in deleted for docid, _ in collection], bool)
    terms = sorted(lists) if sort_terms else list(lists)
    live = [[posting for posting in lists[term] if not is_deleted[posting[0]]] for term in terms]
    with writing_index(folder, Source("vectors", "test")) as writer:
        add_lists(writer, terms, live, np.array([len(lists[term]) for term in terms], int))
        writer.add_documents(StringTable.of(docid for docid, _ in collection), is_deleted)
    return folder


def add_lists(writer, terms, lists, *statistics):
    """Each list has (document, weight) pairs."""
    docs, weights = np.array(list(chain.from_iterable(lists)), np.int64).reshape(-1, 2).T
    writer.add_lists(StringTable.of(terms), np.array(list(map(len, lists)), int), docs, weights, *statistics)


def rewrite_array(folder, name, change):
    """Change an array of the last segment, with checksums to match, as a faulty converter would."""
    index = read_index(folder)
    arrays = {each: np.array(index.segments[-1].arrays[each]) for each in ARRAYS}
    arrays[name] = np.asarray(change(arrays[name])).astype(arrays[name].dtype)
    segment_path(folder, index.segments[-1].entry.checksum).unlink()
    arrays["postings"].tofile(folder / "postings")
    entry = write_segment_file(folder / "postings", index.segments[-1].entry, arrays)
    write_manifest(folder, replace(index.manifest, segments=(*index.manifest.segments[:-1], entry)))


def write_topics(path, queries):
    """Write {qid: weights} as pre-encoded topics."""
    lines = [f"{qid}\t{as_text(query)}\n" for qid, query in queries.items()]
    path.write_text("".join(lines), "utf-8")
    return path


def as_text(query):
    return " ".join(term for term, weight in query.items() for _ in range(weight))
