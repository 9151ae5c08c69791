"""Packed rows, against the collection that they were made from."""

import random
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusparse_pyserini._index.opening import open_index
from gpusparse_pyserini._index.segments.forward import (
    Pace,
    RowFormat,
    Rows,
    fill_rows,
    row_format,
    row_lengths,
    row_starts,
)
from gpusparse_pyserini._util.arrays import starts_of
from support import reference
from support.indexes import write_index

PACE = Pace(32, 700, 50)  # so that a few hundred documents make several blocks and tasks, and lists both long and short


def build(index, docs, format):
    starts = row_starts(row_lengths(index.segments[0].postings, PACE), docs, format)
    rows = Rows(format, starts, np.full((starts[-1], 2), -1, np.int64), task_vectors=50)
    fill_rows(index.segments[0].postings, docs, rows, PACE)
    return rows


def read_bits(rows):
    """Each row's sorted (term, weight) entries, read as the format is described."""
    format, found = rows.format, []
    for start, stop in pairwise(rows.starts):
        vectors = [int.from_bytes(vector.tobytes(), "little") for vector in rows.vectors[start:stop]]
        assert all(0 < vector < 1 << format.per_vector * format.entry_bits for vector in vectors)
        shifts = range(0, format.per_vector * format.entry_bits, format.entry_bits)
        entries = [(vector >> shift) % 2**format.entry_bits for vector in vectors for shift in shifts]
        assert entries.count(0) < format.per_vector
        found.append(sorted(divmod(entry, 2**format.term_bits)[::-1] for entry in entries if entry))
    return found


def batch_of(queries):
    terms, weights = [term for query in queries for term in query], [w for query in queries for w in query.values()]
    return starts_of(list(map(len, queries))), np.array(terms, np.int32), np.array(weights, np.float32)


@pytest.mark.parametrize(
    ("term_count", "max_weight", "expected"),
    [
        (0, 0, (5, 1)),
        (1, 1, (5, 1)),
        (2**15, 1023, (5, 15)),
        (2**15 + 1, 1023, (4, 16)),
        (2**16, 2**16 - 1, (4, 16)),
        (2**16, 2**16, (3, 16)),
        (2**22, 2**20 - 1, (3, 22)),
        (2**22, 2**20, (2, 22)),
        (2**31, 2**31 - 1, (2, 31)),
    ],
)
def test_the_tightest_format_is_chosen(term_count, max_weight, expected):
    assert row_format(term_count, max_weight) == expected


@settings(max_examples=25)
@given(st.integers(0, 999), st.sampled_from([(5, 10), (5, 15), (4, 16), (3, 11), (3, 22), (2, 31)]))
def test_rows_hold_and_score_the_documents(tmp_path, seed, fields):
    rng, format = random.Random(seed), RowFormat(*fields)
    largest = min(2**31, 2 ** (format.entry_bits - format.term_bits)) - 1
    lengths = rng.choices([0, 1, 4, 5, 6, 30, 700], [9, 9, 9, 9, 9, 9, 1], k=150)
    collection = [
        (str(n), {f"t{int(1000 ** rng.random())}": rng.choice([largest, rng.randint(1, largest)]) for _ in range(size)})
        for n, size in enumerate(lengths)
    ]
    collection[75] = ("75", {f"t{term}": term + 1 for term in range(400)})
    index = open_index(write_index(tmp_path / "index", collection, deleted={"70"}))
    docs = range(rng.choice([0, 33]), rng.choice([101, 150]))
    vectors = [
        {index.contents.term_ids[term]: w for term, w in collection[doc][1].items() if doc != 70} for doc in docs
    ]
    rows = build(index, docs, format)
    assert read_bits(rows) == [sorted(vector.items()) for vector in vectors]

    chosen = np.array(rng.choices(range(len(docs)), k=200), np.int32)
    starts, terms, weights = rows.take(chosen).unpacked()
    entries = list(zip(terms.tolist(), weights.tolist(), strict=True))
    assert [sorted(entries[a:b]) for a, b in pairwise(starts)] == [sorted(vectors[row].items()) for row in chosen]

    queries = [
        {term: rng.choice([0, 3, rng.random(), 2.0**30]) for term in rng.sample(range(len(index.terms)), size)}
        for size in (5, 0, 64, 9, 300, 65, 1)
    ]
    counts = [60, 3, 70, 0, 40, 27, 0]
    owners = np.repeat(np.arange(len(queries)), counts)
    assert rows.score(batch_of(queries), starts_of(counts), chosen).tolist() == [
        reference.raw_score(queries[owner], vectors[row]) for owner, row in zip(owners, chosen, strict=True)
    ]


def test_products_are_added_in_the_order_of_the_query(tmp_path):
    """Each small product is lost beside the large sum, but together they lift it over a tie in rounding to float32."""
    index = open_index(write_index(tmp_path / "index", [("d", {f"t{term}": 1 for term in range(10)})]))
    rows = build(index, range(1), row_format(10, 1))
    large, small = {0: 2.0**24, 1: 1.0}, dict.fromkeys(range(2, 10), 2.0**-30)
    scores = rows.score(batch_of([large | small, small | large]), np.arange(3), np.zeros(2, np.int32))
    assert scores.tolist() == [2**24, 2**24 + 2]


def test_terms_that_share_their_low_bits_are_told_apart():
    terms = [0, 1 << 15, 1 << 16, 1 << 21]
    entries = [(weight << 22 | term, 0) for weight, term in enumerate(terms, 1)]
    rows = Rows(RowFormat(2, 22), np.arange(5), np.array(entries, np.int64))
    queries = batch_of([{terms[2]: 10, terms[0]: 100, terms[1]: 1000}, {terms[3]: 1}])
    assert rows.score(queries, np.array([0, 4, 8]), np.arange(8) % 4).tolist() == [100, 2000, 30, 0, 0, 0, 0, 4]


def test_no_documents_and_no_queries(toy_index):
    rows = build(open_index(toy_index), range(2, 2), row_format(3, 300))
    none = np.empty(0, np.int32)
    assert [part.tolist() for part in rows.take(none).unpacked()] == [[0], [], []]
    assert rows.score(batch_of([]), np.zeros(1, np.int64), none).tolist() == []
