"""Indexing a SciPy or torch matrix."""

import numpy as np
import pytest
import torch

from gpusparse_pyserini import GpuSparseError, convert_index
from gpusparse_pyserini._util.matrices import as_csr
from support.indexes import random_collection
from support.models import small_sparse_encoder, texts
from support.sources import converted

sparse = pytest.importorskip("scipy.sparse")
pytestmark = pytest.mark.filterwarnings("ignore:Sparse:UserWarning")

COLLECTION = random_collection(0, 50, weights=range(1, 128))
DOCIDS = [docid for docid, _ in COLLECTION]
VOCABULARY = ["[unused]", *(f"t{term}" for term in range(12))]
DENSE = np.array([[vector.get(token, 0) for token in VOCABULARY] for _, vector in COLLECTION])
INDEXED = [each for each in COLLECTION if each[1]]


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(sparse.csr_matrix, id="CSR matrix"),
        pytest.param(lambda dense: sparse.csc_array(dense.astype(np.uint8)), id="CSC of bytes"),
        pytest.param(lambda dense: sparse.coo_array(dense.astype(np.float32)), id="COO of floats"),
        pytest.param(sparse.dok_array, id="DOK"),
        pytest.param(lambda dense: torch.tensor(dense).to_sparse(), id="torch COO"),
        pytest.param(lambda dense: torch.tensor(dense).float().to_sparse_csr(), id="torch CSR"),
        pytest.param(lambda dense: torch.tensor(dense).bfloat16().to_sparse().requires_grad_(), id="bfloat16"),
        pytest.param(torch.tensor, id="torch dense"),
        pytest.param(lambda dense: torch.tensor(dense).half().cuda().to_sparse(), id="CUDA", marks=pytest.mark.gpu),
    ],
)
def test_each_kind_of_matrix(tmp_path, make):
    assert converted(make(DENSE), tmp_path, {"matrix_postings": 7}, vocabulary=VOCABULARY, docids=DOCIDS) == INDEXED
    assert all(map(np.array_equal, as_csr(make(DENSE), dense_block=100), as_csr(make(DENSE))))


def test_a_tokenizers_mapping_and_numpy_strings(tmp_path):
    mapping = {token: column for column, token in reversed(list(enumerate(VOCABULARY)))}
    assert converted(sparse.csr_array(DENSE), tmp_path, vocabulary=mapping, docids=np.array(DOCIDS)) == INDEXED


@pytest.mark.slow
def test_what_a_sparse_encoder_returns(tmp_path):
    model = small_sparse_encoder(tmp_path / "model")
    matrix, docids = model.encode_document(texts(0, 3)), ["a", "b", "c"]
    rounded = [{token: round(weight * 100) for token, weight in row} for row in model.decode(matrix)]
    assert converted(matrix, tmp_path, vocabulary=model.tokenizer.get_vocab(), docids=docids, scale=100) == [
        (docid, {token: weight for token, weight in vector.items() if weight})
        for docid, vector in zip(docids, rounded, strict=True)
    ]


def test_repeated_entries_add_up_and_the_matrix_stays_as_it_was(tmp_path):
    ours = sparse.csr_array(([1.5, 2, 1.5, 0], [1, 0, 1, 2], [0, 4]))
    theirs = torch.sparse_coo_tensor([[0, 0, 0, 0], ours.indices.tolist()], ours.data)
    for matrix in (ours, theirs):
        assert converted(matrix, tmp_path, vocabulary=["x", "y", "z"], docids=["a"]) == [("a", {"x": 2, "y": 3})]
    assert ours.indices.tolist() == [1, 0, 1, 2]


def test_fractional_weights_need_a_scale(tmp_path):
    matrix, labels = torch.tensor([[1, 0], [0, 0.25]]).to_sparse(), {"vocabulary": ["x", "y"], "docids": ["a", "b"]}
    with pytest.raises(GpuSparseError, match=r"Row 1 of the matrix: the token 'y' has the weight 0\.25.*scale=100"):
        convert_index(matrix, tmp_path / "index", **labels)
    assert converted(matrix, tmp_path, scale=100, **labels) == [("a", {"x": 100}), ("b", {"y": 25})]


def test_only_tokens_in_use_are_reported_as_split(tmp_path, caplog):
    labels = {"vocabulary": ["not used", "new york"], "docids": ["a"]}
    assert converted(sparse.csr_array([[0, 2]]), tmp_path, **labels) == [("a", {"new": 2, "york": 2})]
    assert "Tokens changed: 1. The first is 'new york' (Row 0 of the matrix)" in caplog.text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"source": np.ones((1, 2))}, "Give a path, or a SciPy or torch sparse matrix"),
        ({"source": torch.ones(2).to_sparse()}, "a row for each document"),
        ({"source": torch.ones(1, 2).to_sparse(1)}, "a row for each document"),
        ({"source": sparse.csr_array([[1j, 1]])}, "real numbers"),
        ({"source": torch.tensor([[1, torch.nan]])}, "'y' has the weight nan"),
        ({"source": torch.tensor([[1, torch.inf]]), "scale": 100}, "'y' has the weight inf"),
        ({"source": torch.tensor([[1, -0.001]]), "scale": 100}, "'y' has the weight -0.001"),
        ({"source": torch.zeros(1, 2)}, "The matrix has no document"),
        ({"scale": 0.1}, "Try a larger scale"),
        ({"docids": None}, "Give `docids` a list"),
        ({"docids": "a"}, "Give `docids` a list"),
        ({"docids": ["a", "b"]}, "1 rows, and `docids` has 2"),
        ({"docids": [7]}, "Entry 0 of `docids` is 7"),
        ({"vocabulary": {"x", "y"}}, "Give `vocabulary` a list"),
        ({"vocabulary": ["x"]}, "2 columns, and `vocabulary` has 1"),
        ({"vocabulary": ["x", "x"]}, "repeats 'x'"),
        ({"vocabulary": {"x": 1, "y": 2}}, "its own column"),
    ],
)
def test_bad_arguments_are_refused(tmp_path, changes, message):
    arguments = {"source": torch.ones(1, 2).to_sparse(), "vocabulary": ["x", "y"], "docids": ["a"], **changes}
    with pytest.raises(GpuSparseError, match=message):
        convert_index(output=tmp_path / "index", **arguments)
    assert not list(tmp_path.iterdir())
