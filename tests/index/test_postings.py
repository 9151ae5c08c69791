"""The reader of posting lists, against the collection that they were made from."""

from types import SimpleNamespace

import numpy as np
import pytest

from gpusparse_pyserini import GpuImpactSearcher, convert_index, export_index, update_index
from gpusparse_pyserini._index.opening import open_index
from gpusparse_pyserini._index.part_loops import read_lists
from gpusparse_pyserini._index.segments.postings import PADDING_BYTES, Postings, pack
from support.indexes import random_collection, write_index
from support.sources import as_jsonl, converted, read_collection
from support.texts import random_documents, write_text_index


@pytest.fixture(params=[65_535, 65_536], ids=["narrow", "wide"])
def collection(request):
    """The list of "common" has several blocks."""
    documents = random_collection(0, 2500, terms=9, weights=[1, 300, request.param])
    return [(str(doc), vector | {"common": 1 + doc % 1500}) for doc, (_, vector) in enumerate(documents)]


@pytest.mark.parametrize("width", range(32))
def test_blocks_of_every_width_and_size_have_the_documented_bits(width):
    """Widths up to 25 are unpacked with AVX2 where there is any, and the others without."""
    rng = np.random.default_rng(width)
    for size in (1, 7, 8, 9, 127, 128):
        gaps, weights = np.zeros(size, int), rng.integers(0, min(2**width, 2**31 - 1), size)
        gaps[rng.integers(size)] = weights[-1] = 2**width // 2
        docs = np.cumsum(gaps + 1) - 1
        blocks, sums = pack(np.array([size]), docs, weights + 1)
        assert (blocks.widths.tolist(), blocks.last_docs[0], blocks.largest_weights[0], sums[0]) == (
            [width, width],
            docs[-1],
            weights.max() + 1,
            weights.sum() + size,
        )
        numbers = (sum(int(each) << at * width for at, each in enumerate(column)) for column in (gaps, weights))
        assert blocks.data.tobytes() == b"".join(each.to_bytes(-(-size * width // 8), "little") for each in numbers)
        padded = blocks._replace(data=np.append(blocks.data, np.full(PADDING_BYTES, 255, np.uint8)))
        part = SimpleNamespace(segment=SimpleNamespace(postings=Postings(np.array([size]), padded, 2**31 - 1)))
        vars(part).update(deleted=[], deleted_bits=np.zeros(1, np.uint8), docs=range(1))
        read = read_lists([part], np.zeros((1, 1), np.int32), size)
        assert [each.tolist() for each in read] == [[0, size], docs.tolist(), (weights + 1).tolist()]


def test_each_block_has_what_skipping_needs(tmp_path):
    index = open_index(write_text_index(tmp_path, random_documents(0, 900)))
    expected = []
    for term, field in enumerate(index.field_numbers(np.arange(len(index.terms)))):
        docs, weights = index.postings.of_term(term)
        norms = index.norms(index.traits.fields[field])[docs]
        blocks = (slice(start, start + 128) for start in range(0, len(docs), 128))
        expected += [(docs[block][-1], weights[block].max(), norms[block].min()) for block in blocks]
    arrays = [index.segments[0].arrays[f"block_{name}"] for name in ("last_docs", "largest_weights", "smallest_norms")]
    assert len(expected) > len(index.terms)
    assert list(zip(*arrays, strict=True)) == expected


@pytest.mark.parametrize("docs", [range(2500), range(700, 2100), range(128, 256), range(9, 11)])
def test_the_parts_of_the_lists_in_a_range_of_documents(tmp_path, collection, docs):
    [segment] = open_index(write_index(tmp_path, collection)).segments
    lists = [[doc for doc, (_, vector) in enumerate(collection) if term in vector] for term in segment.terms.tolist()]
    assert segment.postings.sizes().tolist() == list(map(len, lists))
    parts = segment.postings.parts_in(docs)
    assert parts.sizes.tolist() == [sum(doc in docs for doc in each) for each in lists]
    assert parts.skipped.tolist() == [sum(doc < docs.start for doc in each) for each in lists]


def test_a_list_of_several_blocks_is_searched_merged_and_exported(tmp_path, collection):
    index = write_index(tmp_path / "index", collection)
    hits = GpuImpactSearcher(index, min_idf=-1, device="cpu").search({"common": 1}, len(collection))
    assert {hit.docid: round(hit.score) for hit in hits} == {docid: vector["common"] for docid, vector in collection}
    update_index(index, delete=["0"])
    export_index(index, vectors=tmp_path / "vectors", ciff=tmp_path / "ciff")
    for name in ("vectors", "ciff"):
        convert_index(tmp_path / name, tmp_path / "again")
        assert read_collection(tmp_path / "again") == collection[1:]


def test_a_late_large_weight_widens_the_earlier_ones(tmp_path):
    collection = [("a", {"x": 65_535, "y": 65_536}), ("b", {"x": 1, "z": 2**31 - 1})]
    (tmp_path / "vectors").write_text(as_jsonl(collection))
    sizes = {"run_postings": 1}  # so that each term's postings are written on their own
    assert converted(tmp_path / "vectors", tmp_path, sizes) == collection
