"""The reader of posting lists, against the collection that they were made from."""

import numpy as np
import pytest

from gpusparse_pyserini import GpuImpactSearcher, convert_index, export_index, update_index
from gpusparse_pyserini._index.index import open_index
from support.indexes import random_collection, write_index
from support.sources import read_collection


@pytest.fixture(params=[65_535, 65_536], ids=["narrow", "wide"])
def collection(request):
    """The list of "common" has several of a cursor's blocks."""
    documents = random_collection(0, 2500, terms=9, weights=[1, 300, request.param])
    return [(str(doc), vector | {"common": 1 + doc % 1500}) for doc, (_, vector) in enumerate(documents)]


@pytest.mark.parametrize("docs", [range(2500), range(700, 2100), range(9, 11)])
def test_the_parts_of_the_lists_in_a_range_of_documents(tmp_path, collection, docs):
    index = open_index(write_index(tmp_path, collection))
    lists = [
        [(doc, vector[term]) for doc, (_, vector) in enumerate(collection) if term in vector]
        for term in index.terms.tolist()
    ]
    assert index.postings.sizes().tolist() == list(map(len, lists))
    inside = [[(doc, weight) for doc, weight in each if doc in docs] for each in lists]
    parts = index.postings.parts_in(docs)
    assert parts.sizes.tolist() == list(map(len, inside))
    assert parts.largest_weights.tolist() == [max((weight for _, weight in each), default=0) for each in inside]

    terms = np.flatnonzero(parts.sizes).astype(np.int32)[::-1]
    expected = [posting for term in terms for posting in inside[term]][1:-1]
    copied = np.empty(len(expected), np.int32), np.empty(len(expected), index.postings.weight_dtype)
    index.postings.copy_parts(terms, parts.skipped[terms], parts.sizes[terms], 1, *copied)
    assert list(zip(*copied, strict=True)) == expected


def test_a_list_of_several_blocks_is_searched_merged_and_exported(tmp_path, collection):
    index = write_index(tmp_path / "index", collection)
    hits = GpuImpactSearcher(index, min_idf=-1, device="cpu").search({"common": 1}, len(collection))
    assert {hit.docid: round(hit.score) for hit in hits} == {docid: vector["common"] for docid, vector in collection}
    update_index(index, delete=["0"])
    export_index(index, vectors=tmp_path / "vectors", ciff=tmp_path / "ciff")
    for name in ("vectors", "ciff"):
        convert_index(tmp_path / name, tmp_path / "again")
        assert read_collection(tmp_path / "again") == collection[1:]
