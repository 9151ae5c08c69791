"""Collections, and converted indexes of them that need no Java."""

import random
from collections import defaultdict
from itertools import chain

import numpy as np
from msgspec.structs import replace

from gpusparse_pyserini._index.folder import array_path
from gpusparse_pyserini._index.manifest import ArrayEntry, Source, checksum, read_manifest, write_manifest
from gpusparse_pyserini._index.strings import StringTable
from gpusparse_pyserini._index.writer import writing_index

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
        writer.add_postings(*np.array(list(chain.from_iterable(live)), np.int64).reshape(-1, 2).T)
        doc_freqs = np.array([len(lists[term]) for term in terms])
        writer.add_terms(StringTable.of(terms), np.array(list(map(len, live))), doc_freqs)
        writer.add_documents(StringTable.of(docid for docid, _ in collection), is_deleted)
    return folder


def rewrite_array(folder, name, change):
    """Change an array and its entry in the manifest too, as a faulty converter would."""
    manifest, path = read_manifest(folder), array_path(folder, name)
    dtype = manifest.arrays[name].dtype
    values = change(np.fromfile(path, dtype)).astype(dtype)
    path.unlink()  # it may be mapped
    values.tofile(path)
    arrays = manifest.arrays | {name: ArrayEntry(dtype, len(values), checksum(values))}
    write_manifest(folder, replace(manifest, arrays=arrays))


def write_topics(path, queries):
    """Write {qid: weights} as pre-encoded topics."""
    lines = [f"{qid}\t{as_text(query)}\n" for qid, query in queries.items()]
    path.write_text("".join(lines), "utf-8")
    return path


def as_text(query):
    return " ".join(term for term, weight in query.items() for _ in range(weight))
