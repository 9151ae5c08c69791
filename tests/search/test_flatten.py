"""Dicts of weights become the arrays that plain Python would make of them."""

from types import MappingProxyType

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpusparse_pyserini._index.opening import open_index
from gpusparse_pyserini._query.vectors import flatten_vectors
from gpusparse_pyserini._query.vectors_loops import flatten_dicts
from support.indexes import write_index

TERMS = ["a", "ab", "é", "\0", "x" * 255, *(f"t{number}" for number in range(300))]
plain_terms = st.sampled_from(TERMS[:20]) | st.text(max_size=40)
plain_weights = st.integers(-(2**70), 2**70) | st.floats()
odd_terms = st.sampled_from(["\ud800", np.str_("a")])
odd_weights = st.sampled_from([True, np.float32(0.1), np.float64(2), np.int64(3)])


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return open_index(write_index(tmp_path_factory.mktemp("terms"), [("d", dict.fromkeys(TERMS, 1))]))


def assert_flattened(flat, vectors, index):
    lengths, terms, weights = flat
    assert lengths.tolist() == [len(vector) for vector in vectors]
    assert terms.tolist() == [index.contents.term_ids.get(term, -1) for vector in vectors for term in vector]
    np.testing.assert_array_equal(weights, [float(weight) for vector in vectors for weight in vector.values()])


@given(st.lists(st.dictionaries(plain_terms, plain_weights, max_size=20), max_size=20))
def test_plain_dicts_are_read_by_compiled_code(index, vectors):
    assert_flattened(flatten_dicts(vectors, index.contents.ranges), vectors, index)


@given(
    st.lists(st.dictionaries(plain_terms | odd_terms, plain_weights | odd_weights, max_size=3), max_size=3),
    st.sampled_from([dict, MappingProxyType]),
)
def test_any_mapping_of_numbers(index, dicts, kind):
    vectors = list(map(kind, dicts))
    assert_flattened(flatten_vectors(vectors, index.contents), vectors, index)
