"""BM25 and query likelihood on the GPU engine, whose impacts are quantised for one similarity at a time."""

import copy
import logging

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusparse_pyserini import DocFilter, GpuImpactSearcher, LuceneSearcher
from gpusparse_pyserini._engines.gpu.load.building import Builder
from gpusparse_pyserini._index.commits import writing_index
from gpusparse_pyserini._index.fields import CONTENTS
from gpusparse_pyserini._index.manifest import Source
from gpusparse_pyserini._index.strings import StringTable
from support.devices import HAS_GPU
from support.engines import ENGINES, assert_same_arrays, keys_of, search_all, searchers_batch, use_engine
from support.texts import QUERY_SIDE, WORDS, by_brute_force, random_documents, write_text_index

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the interpreter's, for a parameter of 0
gpu_engines = pytest.mark.parametrize("engine", ENGINES[1:])

DOCUMENTS = random_documents(1, 250)
QUERIES = [["the", "solar", "of", "solar"], ["of", "balk"]]
FIELDS = {"contents": 0.3, "title": 1, "anchor": 2.7}
WEIGHTS = [1, 2, 0.37, 1e6, 0, 1e-44]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return write_text_index(tmp_path_factory.mktemp("text") / "index", DOCUMENTS, [DOCUMENTS[3]["id"]])


def on_the_cpu(index):
    return LuceneSearcher(index, device="cpu")


@gpu_engines
@settings(max_examples=150 if HAS_GPU else 3)
@given(
    queries=st.lists(
        st.dictionaries(st.sampled_from(WORDS[:40]), st.sampled_from(WEIGHTS), min_size=1, max_size=6),
        min_size=1,
        max_size=9 if HAS_GPU else 2,
    ),
    k=st.sampled_from([7, 1, 1000]),
    bm25=st.tuples(st.sampled_from([4.46, 0, 0.9, 1e7]), st.sampled_from([1, 0, 0.4])) | st.none(),
    query_side=st.sampled_from([None, QUERY_SIDE]),
    fields=st.dictionaries(st.sampled_from(list(FIELDS)), st.sampled_from([0.1, 0, 1, 3.3])),
    options=st.sampled_from([{"row_cost": 0}, {"dense_lists": 3}, {"shards": 2}]),
)
def test_any_search_equals_brute_force(index, engine, queries, k, bm25, query_side, fields, options):
    searcher = use_engine(on_the_cpu(index), engine, **options)
    searcher.set_bm25(*bm25) if bm25 else searcher.set_qld()
    found = search_all(searcher, queries, k, query_generator=query_side, fields=fields)
    assert found == by_brute_force(index, queries, k, bm25, query_side, fields)


@gpu_engines
def test_one_engine_serves_one_similarity_after_another(index, engine):
    """Scores are compared before their rounding to four places, so each bit counts."""
    gpu, cpu = use_engine(on_the_cpu(index), engine, dense_lists=3), on_the_cpu(index)
    for method, *parameters in [("set_bm25", 0.9, 0.4), ("set_qld", 10), ("set_bm25", 0.1, 1), ("set_qld", 0)]:
        for searcher in (gpu, cpu):
            getattr(searcher, method)(*parameters)
        batch = searchers_batch(cpu, QUERIES, FIELDS)
        assert np.array_equal(keys_of(gpu, batch, 9), keys_of(cpu, batch, 9))


@gpu_engines
@pytest.mark.parametrize(("k1", "weight"), [(0.4, 2.0**-149), (2e7, 1.1)], ids=["a tiny weight", "a huge k1"])
def test_a_score_that_is_mostly_rounding_is_still_bounded(tmp_path, engine, k1, weight):
    """The first shard's best score is the floor for the second, where a document that ties with it has a lower id."""
    documents = [{"id": docid, "contents": "y" if docid in "cd" else "x x x"} for docid in "bcad"]
    index = write_text_index(tmp_path / "index", documents)
    searcher = use_engine(on_the_cpu(index), engine, shards=2)
    searcher.set_bm25(k1, 0)
    assert searcher.score([{"x": weight}], [["a"]])[0] > 0
    assert [hit.docid for hit in searcher.search({"x": weight}, 1)] == ["a"]


@gpu_engines
def test_filters_and_feedback(index, engine):
    gpu, cpu = use_engine(on_the_cpu(index), engine), on_the_cpu(index)
    docids = [document["id"] for document in DOCUMENTS]
    filters = [DocFilter(allow=docids[::5]), DocFilter(exclude=docids[::2])]
    for searcher in (gpu, cpu):
        searcher.set_rm3(fb_terms=2)
    assert_same_arrays(*(each.search_arrays(QUERIES, 5, fields=FIELDS, filter=filters) for each in (gpu, cpu)))


@gpu_engines
def test_streamed_shards_are_quantised_again(tmp_path, engine, caplog):
    documents = [{"id": str(n), "contents": "x " * (1 + n % 7) + "y " * (n % 41)} for n in range(500)]
    index = write_text_index(tmp_path / "index", documents)
    with caplog.at_level(logging.INFO):
        searcher = use_engine(on_the_cpu(index), engine, budget=15_000, shards=4)
    assert "will be streamed" in caplog.text
    searcher.set_qld()
    assert search_all(searcher, [["x"]], 5) == by_brute_force(index, [["x"]], 5, None)


@gpu_engines
def test_an_interrupted_change_of_similarity_leaves_no_wrong_impacts(index, engine, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    searcher = use_engine(on_the_cpu(index), engine)
    twin = copy.copy(searcher)
    twin.set_qld()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Builder, "_pack", interrupt)
        twin.search(QUERIES[1])
    assert search_all(searcher, QUERIES[1:], 5) == by_brute_force(index, QUERIES[1:], 5)


@gpu_engines
def test_impact_search_of_a_text_index(index, engine):
    gpu, cpu = (use_engine(GpuImpactSearcher(index, device="cpu"), name) for name in (engine, "cpu"))
    assert gpu.search({"solar": 3, "balk": 1}) == cpu.search({"solar": 3, "balk": 1}) != []


@pytest.mark.gpu
def test_threads_with_similarities_of_their_own_on_millions_of_documents(tmp_path, in_threads):
    """Term t is in one of every 2 + t documents. Batches are large enough to be searched in parts."""
    size, rng = 3_000_000, np.random.default_rng(0)
    lists = [np.arange(term % 3, size, 2 + term) for term in range(3000)]
    docs, doc_freqs = np.concatenate(lists), np.array(list(map(len, lists)))
    with writing_index(tmp_path, Source("test")) as writer:
        terms = StringTable.of(f"t{term}" for term in range(3000))
        writer.add_lists(terms, doc_freqs, docs, rng.geometric(0.7, len(docs)), None, 2 * doc_freqs)
        writer.end_field(CONTENTS, rng.integers(2, 70, size, np.uint8), size, 50 * size)
        writer.add_documents(StringTable.of(map(str, range(size))))
    queries = [[f"t{int(3000**share) - 1}" for share in rng.random(1 + number % 7)] for number in range(1000)]

    def answers(searcher):
        twins = [copy.copy(searcher) for _ in range(3)]
        twins[1].set_bm25(4.46, 0.82)
        twins[2].set_qld()
        return in_threads(lambda twin: twin.search_arrays(queries, 1000), twins, 3)

    for found, expected in zip(answers(LuceneSearcher(tmp_path)), answers(on_the_cpu(tmp_path)), strict=True):
        assert_same_arrays(found, expected)
