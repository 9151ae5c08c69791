"""Searchers with no folder, documents as Python objects, and queries as matrices."""

import pickle
import tempfile

import numpy as np
import pytest
import torch

from gpusparse_pyserini import DocFilter, GpuImpactSearcher, GpuSparseError, convert_index
from gpusparse_pyserini._index.sizes import StepSizes
from gpusparse_pyserini._ingest.memory import index_in_memory
from gpusparse_pyserini._ingest.options import Options
from support import reference
from support.engines import ENGINES, assert_same_arrays, in_small_steps, search_all, use_engine
from support.indexes import TOY, random_collection, random_queries, write_index
from support.models import small_sparse_encoder, texts
from support.sources import as_objects, convert_in_steps, converted

sparse = pytest.importorskip("scipy.sparse")
pytestmark = pytest.mark.filterwarnings("ignore:Sparse:UserWarning")

VOCABULARY = ["[unused]", *(f"t{term}" for term in reversed(range(12)))]
COLLECTION = [each for each in random_collection(0, 300) if each[1]]
DOCIDS = [docid for docid, _ in COLLECTION]
QUERIES = [*random_queries(1, 9, weights=[0.125, 0.75, 2.5, 7]), {}, {"[unused]": 1, "t3": 0.5}]
EXPECTED = [reference.search(COLLECTION, query, 20) for query in QUERIES]
GPU = pytest.mark.gpu

MATRICES = [
    pytest.param(sparse.csr_matrix, id="CSR matrix"),
    pytest.param(sparse.coo_array, id="COO array"),
    pytest.param(sparse.dok_array, id="DOK"),
    pytest.param(torch.tensor, id="torch dense"),
    pytest.param(lambda dense: torch.tensor(dense).half().to_sparse().requires_grad_(), id="torch COO"),
    pytest.param(lambda dense: torch.tensor(dense).to_sparse_csr(), id="torch CSR"),
    pytest.param(lambda dense: torch.tensor(dense).float().cuda(), id="CUDA dense", marks=GPU),
    pytest.param(lambda dense: torch.tensor(dense).float().cuda().to_sparse(), id="CUDA COO", marks=GPU),
]


def dense_of(vectors):
    return np.array([[vector.get(token, 0) for token in VOCABULARY] for vector in vectors], np.float64)


DOCUMENTS = dense_of(dict(COLLECTION).values())


def in_memory(matrix=None, **options):
    matrix = sparse.csr_array(DOCUMENTS) if matrix is None else matrix
    return GpuImpactSearcher.from_vectors(matrix, vocabulary=VOCABULARY, docids=DOCIDS, **options)


@pytest.mark.parametrize("make", MATRICES)
def test_matrices_of_documents_and_of_fractional_queries(caplog, make):
    sizes = StepSizes(matrix_postings=50, column_postings=50, run_postings=200)
    index = index_in_memory(make(DOCUMENTS / 4), Options(4, VOCABULARY, DOCIDS, sizes=sizes))
    searcher = in_small_steps(GpuImpactSearcher(index), hits=60)
    queries = make(dense_of(QUERIES))
    hits = searcher.batch_search(queries, range(len(QUERIES)), 20)
    assert list(map(reference.triples, hits.values())) == EXPECTED
    assert "truncated" not in caplog.text


@pytest.mark.parametrize("engine", ENGINES)
def test_every_engine_searches_an_index_in_memory(engine):
    searcher = use_engine(
        GpuImpactSearcher.from_vectors(iter(COLLECTION), device="cpu", fractional_weights=True), engine
    )
    assert search_all(searcher, QUERIES, 20) == EXPECTED


def test_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    searcher = GpuImpactSearcher.from_vectors(as_objects([*TOY, ("wide", {"x": 70_000})]), store=True, device="cpu")
    assert searcher.search("x")[0].lucene_document["raw"] == '{"id":"wide","contents":"","vector":{"x":70000}}'
    assert repr(searcher) == "<GpuImpactSearcher: in memory, 5 documents, on cpu>"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("make", [sparse.csr_array, pytest.param(lambda dense: torch.tensor(dense).cuda(), marks=GPU)])
@pytest.mark.parametrize(
    ("tokens", "last_row"), [("x y z", [0.004, 1, 0]), ("x y z", [0.004, 0, 0]), ("x y x\ty", [0.004, 0, 1])]
)
def test_the_rules_are_those_of_converting(tmp_path, make, tokens, last_row):
    matrix, options = make([[0.5, 0.001, 0.125], last_row]), {"vocabulary": tokens.split(" "), "docids": ["a", "b"]}
    convert_index(matrix, tmp_path / "index", scale=100, **options)
    ours = GpuImpactSearcher.from_vectors(matrix, scale=100, min_idf=-1, **options)
    expected = GpuImpactSearcher(tmp_path / "index", min_idf=-1)
    assert (ours.idf, search_all(ours, list("xyz"), 9)) == (expected.idf, search_all(expected, list("xyz"), 9))


def test_rows_and_columns_need_no_names():
    searcher = GpuImpactSearcher.from_vectors(torch.tensor([[0, 0], [0.5, 0], [0.2, 1]]), scale=100)
    assert [(hit.docid, hit.score) for hit in searcher.search(torch.tensor([1, 0.25]), 5)] == [("1", 50), ("2", 45)]
    assert searcher.explain(torch.tensor([1, 0.25]), "2") == {"1": 25, "0": 20}


def test_every_call_treats_a_matrix_as_it_does_dicts():
    searcher, twin, matrix = (
        in_memory(),
        in_memory(fractional_weights=True),
        torch.tensor(dense_of(QUERIES)).to_sparse(),
    )
    for one in (
        matrix[0],
        matrix[0].to_dense(),
        sparse.csr_array(dense_of(QUERIES[:1])),
        sparse.coo_array(dense_of(QUERIES)[0]),
    ):
        assert reference.triples(searcher.search(one, 20)) == EXPECTED[0]
    assert_same_arrays(searcher.search_arrays(list(matrix), 20), twin.search_arrays(QUERIES, 20))
    pairs, some = [DOCIDS[:5]] * len(QUERIES), DocFilter(allow=DOCIDS[::2])
    assert np.array_equal(searcher.score(matrix, pairs), twin.score(QUERIES, pairs))
    searcher.set_rm3(), twin.set_rm3()
    assert_same_arrays(searcher.search_arrays(matrix, filter=some), twin.search_arrays(QUERIES, filter=some))
    assert_same_arrays(pickle.loads(pickle.dumps(searcher)).search_arrays(matrix), twin.search_arrays(QUERIES))


def test_an_index_on_disk_takes_its_columns_from_its_matrix_or_from_the_caller(tmp_path):
    convert_index(sparse.csr_array(DOCUMENTS), tmp_path / "from-matrix", vocabulary=VOCABULARY, docids=DOCIDS)
    mapping, query = {token: column for column, token in enumerate(VOCABULARY)}, torch.tensor(dense_of(QUERIES)[0])
    for searcher in (
        GpuImpactSearcher(tmp_path / "from-matrix"),
        GpuImpactSearcher(write_index(tmp_path / "plain", COLLECTION), vocabulary=mapping),
        GpuImpactSearcher.from_vectors(COLLECTION, vocabulary=VOCABULARY),
    ):
        assert reference.triples(searcher.search(query, 20)) == EXPECTED[0]
    with pytest.raises(GpuSparseError, match="Give the searcher `vocabulary="):
        GpuImpactSearcher(tmp_path / "plain").search(query)


@pytest.mark.slow
def test_what_a_sparse_encoder_returns(tmp_path):
    model = small_sparse_encoder(tmp_path / "model")
    documents, queries = model.encode_document(texts(0, 40)), model.encode_query(texts(1, 5))
    rounded = [{token: round(weight * 100) for token, weight in row} for row in model.decode(documents)]
    collection = [(str(row), {t: w for t, w in vector.items() if w}) for row, vector in enumerate(rounded)]
    collection = [each for each in collection if each[1]]
    expected = [reference.search(collection, dict(row), 10) for row in model.decode(queries)]
    for searcher in (
        GpuImpactSearcher.from_vectors(documents, scale=100, min_idf=-1),
        GpuImpactSearcher(write_index(tmp_path / "index", collection), model, min_idf=-1),
    ):
        assert list(map(reference.triples, searcher.batch_search(queries, range(5)).values())) == expected
    assert any(expected)


def test_the_users_own_encoder_still_gets_tensors(toy_index):
    class Encoder:
        def encode(self, tensor):
            return {"z": int(tensor.sum())}

    assert GpuImpactSearcher(toy_index, Encoder()).search(torch.ones(2))[0].score == 600


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: in_memory(torch.tensor(DOCUMENTS / 7)), r"Row 0 of the matrix: .*scale=100"),
        (lambda: in_memory(sparse.csr_array(-DOCUMENTS)), r"Row \d+ of the matrix: the token 't11' has the weight -"),
        (lambda: in_memory(ray_address="local"), "A cluster reads its index from a folder"),
        (lambda: in_memory().search(torch.ones(12)), "have 12 columns, and the vocabulary has 13"),
        (lambda: in_memory().search(torch.ones(2, 13)), "has 2 rows. Give one, or call `batch_search`"),
        (lambda: in_memory().search(-torch.ones(13) / 2), "has the weight -0.5"),
        (lambda: in_memory().search(torch.ones(13) * torch.nan), "has the weight nan"),
        (lambda: in_memory().search_arrays(torch.ones(1, 1, 13)), "a row for each query"),
        (lambda: in_memory().score([{}], [["lost"]]), "The index in memory has no document 'lost'"),
    ],
)
def test_bad_matrices_are_refused(call, message):
    with pytest.raises(GpuSparseError, match=message):
        call()


def refilling_one_dict():
    vector = {}
    for docid, weights in COLLECTION:
        vector.clear()
        vector.update({term: np.float32(weight) for term, weight in weights.items()})
        yield {"docno": docid, "vector": vector}


@pytest.mark.parametrize(
    "make",
    [lambda: iter(COLLECTION), lambda: dict(COLLECTION), lambda: as_objects(COLLECTION), refilling_one_dict],
    ids=["pairs", "vectors by id", "dicts", "a generator"],
)
def test_any_iterable_of_vectors_converts(tmp_path, make):
    assert converted(make(), tmp_path, {"object_postings": 40}) == COLLECTION


def test_bare_vectors_with_their_docids(tmp_path):
    assert converted(dict(COLLECTION).values(), tmp_path, docids=DOCIDS) == COLLECTION


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (("a", {"x": 0.5}), ": the token 'x' has the weight 0.5"),
        (("a", {"x": "much"}), ": could not convert"),
        (("a", {7: 1}), ": a token is not a string"),
        ((None, {"x": 1}), ": the id is None"),
        ({"id": "a", "vector": [1]}, " has no dict as its `vector`"),
        ({"x": 1}, " has no id"),
        (("a", "solar"), " has a text and no `vector`. To index texts, pass `encoder` or bm25=True"),
    ],
)
def test_a_bad_vector_is_refused_by_its_position(tmp_path, document, message):
    with pytest.raises(GpuSparseError, match=f"Document 4{message}"):
        convert_in_steps([*TOY, document], tmp_path / "index", {"object_postings": 5})


@pytest.mark.slow
def test_the_query_encoders_vocabulary_names_the_columns(tmp_path):
    model, documents = small_sparse_encoder(tmp_path / "base"), texts(0, 20)
    matrix = model.encode_document(documents)
    named = GpuImpactSearcher.from_vectors(
        matrix, scale=100, vocabulary=model.tokenizer.get_vocab(), query_encoder=model
    )
    expected = named.search(documents[3])
    for encoder in (model, f"splade:{tmp_path / 'base'}"):
        found = GpuImpactSearcher.from_vectors(matrix, scale=100, query_encoder=encoder).search(documents[3])
        assert found == expected != []
