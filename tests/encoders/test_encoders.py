"""Our encoders against Pyserini's own classes."""

import json
import pickle
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

from gpusparse_pyserini import GpuImpactSearcher, GpuSparseError, SlimSearcher
from support.commands import ROOT, run_python
from support.indexes import write_index
from support.lucene import pyserini, pyserinis_unicoil
from support.models import (
    VOCABULARY,
    save_real_model,
    save_small_masked_model,
    save_small_unicoil,
    small_sparse_encoder,
    texts,
    word_collection,
    write_slim_corpus,
)

pytestmark = pytest.mark.slow

REAL_TEXTS = ["do goldfish grow", "What is Wi-Fi vs. Bluetooth?", "", "órgãos 中 😀 [SEP] the the the"]
SMALL_TEXTS = [*texts(1, 20), "", "kab kab [PAD] kac", " ".join(texts(2, 50)), " ".join(texts(3, 100))]


def encoder(name, device="cpu", exact=True, max_length=None):
    options = {"device": device, "exact_encoding": exact, "max_query_length": max_length}
    return GpuImpactSearcher(ROOT / "tests/data/index-v1", name, **options).query_encoder


def assert_within_one(vectors, expected):
    assert any(expected)
    for vector, wanted in zip(vectors, expected, strict=True):
        assert all(abs(vector.get(term, 0) - wanted.get(term, 0)) <= 1 for term in vector.keys() | wanted.keys())


@pytest.fixture(scope="module", autouse=True)
def one_torch_thread():
    """With small models, torch's threads mostly wait for each other, and for a long time on a busy machine."""
    count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(count)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return {
        "splade": save_small_masked_model(folder / "splade"),
        "slim": save_small_masked_model(folder / "slim"),
        "unicoil": save_small_unicoil(folder / "unicoil"),
    }


@pytest.fixture(scope="module")
def real_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    save_real_model(folder / "splade")
    (folder / "slim").symlink_to("splade")
    yield folder
    shutil.rmtree(folder)


@pytest.mark.pyserini
@pytest.mark.parametrize(("family", "their_class"), [("splade", "SpladeQueryEncoder"), ("slim", "SlimQueryEncoder")])
def test_a_real_model_encodes_as_in_pyserini(real_model, family, their_class):
    name = str(real_model / family)
    expected = list(map(getattr(pyserini("encode"), their_class)(name).encode, REAL_TEXTS))
    assert encoder(name, exact=True).encode_all(REAL_TEXTS) == expected
    assert_within_one(encoder(name, exact=False).encode_all(REAL_TEXTS), expected)


@pytest.mark.pyserini
@pytest.mark.parametrize("limit", [None, 5, 512])
def test_long_queries_are_cut_as_in_pyserini(models, limit):
    theirs = pyserini("encode").SpladeQueryEncoder(models["splade"])
    expected = [theirs.encode(text, **({"max_length": limit} if limit else {})) for text in SMALL_TEXTS]
    assert encoder(models["splade"], exact=True, max_length=limit).encode_all(SMALL_TEXTS) == expected


@pytest.mark.pyserini
def test_slims_token_vectors_are_pyserinis(models):
    ours, theirs = encoder(models["slim"], exact=True), pyserini("encode").SlimQueryEncoder(models["slim"])
    for text in SMALL_TEXTS:
        (vector, tokens), (their_vector, their_tokens) = (e.encode(text, 256, 20, True) for e in (ours, theirs))
        assert vector == their_vector
        assert np.array_equal(tokens.toarray(), their_tokens.toarray())


@pytest.mark.pyserini
def test_unicoil_encodes_as_in_pyserini(models, monkeypatch):
    theirs = pyserinis_unicoil(monkeypatch, "UniCoilQueryEncoder", models["unicoil"])
    assert encoder(models["unicoil"], exact=True).encode_all(SMALL_TEXTS) == list(map(theirs.encode, SMALL_TEXTS))


def test_unicoil_loads_from_safetensors_with_no_prefix(models, tmp_path):
    folder = Path(save_small_unicoil(tmp_path / "model-unicoil", prefix=""))
    weights = torch.load(folder / "pytorch_model.bin")
    pytest.importorskip("safetensors.torch").save_file(weights, folder / "model.safetensors")
    (folder / "pytorch_model.bin").unlink()
    assert encoder(folder).encode("kab kacs") == encoder(models["unicoil"]).encode("kab kacs") != {}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("family", ["splade", "slim", "unicoil"])
def test_plain_batches_move_a_weight_by_at_most_one(models, family, device):
    batched = encoder(models[family], device=device, exact=False)
    assert torch.device(batched.device).type == device
    assert_within_one(batched.encode_all(SMALL_TEXTS), encoder(models[family], exact=True).encode_all(SMALL_TEXTS))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("family", ["splade", "unicoil", "sparse-encoder"])
@pytest.mark.parametrize("noise", [2e-5, 5e-4])
def test_by_default_a_query_gets_the_weights_that_it_would_get_alone(models, tmp_path, family, device, noise):
    """A batch's rounding errors are too rare to meet here, so its last layer is given larger ones."""
    name = models.get(family) or small_sparse_encoder(tmp_path / "base")
    ours, plain, queries = encoder(name, device), encoder(name, device, exact=False), texts(6, 250)
    expected, alone = list(map(ours.encode, queries)), []
    torch.manual_seed(0)

    def disturb(module, _, output):
        if isinstance(module, torch.nn.Linear) and module.out_features in (1, len(VOCABULARY)):
            alone.append(len(output) == 1)
            return output if len(output) == 1 else output + noise * (2 * torch.rand_like(output) - 1)
        return None

    with torch.nn.modules.module.register_module_forward_hook(disturb):
        assert ours.encode_all(queries) == expected
        assert 0 < sum(alone) < len(queries) * (0.3 if noise < 1e-4 else 1)
        assert noise < 1e-4 or plain.encode_all(queries) != expected


@pytest.mark.gpu
@pytest.mark.parametrize("setting", [("allow_tf32", True), ("fp32_precision", "tf32")])
def test_a_programs_tf32_is_off_for_batches_and_stays_on_for_the_program(models, setting):
    script = f"""
import sys, torch
from gpusparse_pyserini import GpuImpactSearcher
from support.models import texts
setattr(torch.backends.cuda.matmul, *{setting})
ours, alone = GpuImpactSearcher(sys.argv[1], sys.argv[2]).query_encoder, []
expected = list(map(ours.encode, texts(6, 400)))
ours.model.register_forward_hook(lambda *_: alone.append(1))
print(ours.encode_all(texts(6, 400)) == expected, len(alone) < 100, getattr(torch.backends.cuda.matmul, "{setting[0]}"))
"""
    done = run_python(
        "-c", script, ROOT / "tests/data/index-v1", models["splade"], env={"PYTHONPATH": ":".join(sys.path)}
    )
    assert done.stdout.split() == ["True", "True", str(setting[1])], done.stderr


def test_a_batch_that_does_not_fit_is_halved(models):
    ours = encoder(models["splade"])
    expected, room = ours.encode_all(texts(1, 20)), 40

    def run_out(module, arguments, keywords):
        if keywords["input_ids"].numel() > room:
            raise torch.OutOfMemoryError

    ours.model.register_forward_pre_hook(run_out, with_kwargs=True)
    assert_within_one(ours.encode_all(texts(1, 20)), expected)
    room = 0
    with pytest.raises(GpuSparseError, match="--gpu-memory"):
        ours.encode_all(texts(1, 20))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("device", "chosen"), [(None, "cuda:0"), ("all", "cuda:0"), ("cuda:0,cuda:0", "cuda:0"), ("cpu", "cpu")]
)
def test_a_model_goes_to_the_first_gpu_named_unless_it_is_to_be_exact(models, device, chosen):
    assert encoder(models["splade"], device, exact=False).device == chosen
    assert encoder(models["splade"], device, exact=True).device == "cpu"


def test_a_searcher_takes_texts_and_dicts_from_many_threads(models, tmp_path):
    index = write_index(tmp_path / "index", word_collection(1, 50))
    searcher = GpuImpactSearcher(index, models["splade"], device="cpu", exact_encoding=True)
    queries = [*texts(4, 8), {"kab": 2}]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(searcher.search, queries)) == list(searcher.batch_search(queries, range(9)).values())
    assert searcher.search({"kab": 2}) == GpuImpactSearcher(index, device="cpu").search("kab kab") != []


def test_a_sparse_encoder_gives_splades_weights(models, tmp_path, caplog):
    model = pytest.importorskip("sentence_transformers").SparseEncoder
    modules = pytest.importorskip("sentence_transformers.sparse_encoder.models")
    model = model(modules=[modules.MLMTransformer(models["splade"]), modules.SpladePooling("max")], device="cpu")
    model.save(str(tmp_path / "saved"), create_model_card=False)
    (tmp_path / "saved").rename(folder := tmp_path.with_name("saved-model"))  # no family's name in the path
    queries = texts(5, 6)
    for given in (model, folder, f"sparse-encoder:{folder}"):
        assert_within_one(encoder(given).encode_all(queries), encoder(models["splade"]).encode_all(queries))
    (tmp_path / "splade").symlink_to(folder)
    assert not isinstance(encoder(tmp_path / "splade").model, type(model))
    assert f"To choose, give splade:{tmp_path}/splade or sparse-encoder:" in caplog.text
    short = encoder(models["splade"], max_length=4).encode_all(queries)
    assert_within_one(encoder(folder, max_length=4).encode_all(queries), short)


def test_a_prefix_chooses_the_kind_of_model(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    for family, model in models.items():
        (folder / f"step-{len(family)}").symlink_to(model)
        assert encoder(f"{family}:{folder}/step-{len(family)}").encode("kab kac") == encoder(model).encode("kab kac")
    assert encoder(f"slim:{models['splade']}").encode("kab") == encoder(models["slim"]).encode("kab")


@pytest.mark.pyserini
def test_the_encoder_has_pyserinis_attributes_and_arguments(models):
    ours, theirs = encoder(models["splade"], exact=True), pyserini("encode").SpladeQueryEncoder(models["splade"])
    assert (ours.device, type(ours.model), type(ours.tokenizer)) == ("cpu", type(theirs.model), type(theirs.tokenizer))
    for options in ({"max_length": 4}, {"unused": 1}):
        assert ours.encode(text="kab kac kad kaf", **options) == theirs.encode(text="kab kac kad kaf", **options)
    assert ours.encode("kab kac kad kaf", 4) != ours.encode("kab kac kad kaf")


@pytest.mark.pyserini
def test_slideon_goes_to_pyserinis_own_class(monkeypatch):
    """Only Pyserini 2.5 has the class, and it cannot be imported without a network."""

    class SlideOnQueryEncoder:
        def __init__(self, name, device):
            self.model, self.tokenizer = name, device

        def encode(self, text, max_length=None):
            return {text: max_length}

    with pytest.raises(GpuSparseError, match="needs Pyserini 2.5"):
        encoder("my/SlideOn-slim")
    monkeypatch.setattr(pyserini("encode"), "SlideOnQueryEncoder", SlideOnQueryEncoder, raising=False)
    ours = encoder("my/SlideOn-slim", max_length=9)
    assert (ours.model, ours.tokenizer, ours.encode("x")) == ("my/SlideOn-slim", "cpu", {"x": 9})


@pytest.mark.parametrize("owner", ["searcher", "encoder", "class"])
def test_an_assigned_encode_is_used(models, toy_index, monkeypatch, owner):
    searcher = GpuImpactSearcher(toy_index, models["splade"], device="cpu")
    target = {"searcher": searcher, "encoder": searcher.query_encoder, "class": GpuImpactSearcher}[owner]
    monkeypatch.setattr(target, "encode", lambda *query: {"z": 2})
    assert searcher.search("kab")[0].score == searcher.batch_search(["kab"], ["1"])["1"][0].score == 600


def test_slims_score_is_that_of_its_search_and_it_can_be_pickled(models, tmp_path):
    write_slim_corpus(tmp_path / "corpus", 50)
    index = write_index(tmp_path / "index", word_collection(1, 50))
    searcher = SlimSearcher(tmp_path / "corpus", index, models["slim"], device="cpu")
    docids, scores = zip(*searcher.search("kab kac", 5), strict=True)
    assert [row.tolist() for row in searcher.score(["kab kac"] * 2, [docids, []])] == [list(scores), []]
    assert len(pickled := pickle.dumps(searcher)) < 2000
    assert pickle.loads(pickled).search("kab kac", 5) == searcher.search("kab kac", 5)


def test_a_table_is_looked_up_by_stripped_text(tmp_path):
    path = tmp_path / "table.jsonl"
    path.write_text(json.dumps({"id": 1, "contents": " é b ", "vector": {"x": 2}}) + "\r\n\r\n", "utf-16")
    assert encoder(path).encode_all(["é b\n", {"y": 1}]) == [{"x": 2}, {"y": 1}]
    with pytest.raises(GpuSparseError, match="table.jsonl has no vector for the query 'b'"):
        encoder(path).encode("b")


@pytest.mark.parametrize("line", ["x", "[1]", '{"contents": "a"}', '{"contents": "a", "vector": {"x": null}}'])
def test_a_bad_table_names_its_line(tmp_path, line):
    (tmp_path / "table.jsonl").write_text('{"contents": "a", "vector": {}}\n' + line)
    with pytest.raises(GpuSparseError, match="table.jsonl, line 2: .* Write each line as"):
        encoder(tmp_path / "table.jsonl")


def test_models_that_cannot_serve_are_refused_at_once(models, tmp_path):
    (tmp_path / "empty-splade").mkdir()
    (tmp_path / "not-unicoil").symlink_to(models["splade"])
    for name, options, message in [
        (tmp_path / "empty-splade", {}, "Cannot load .*empty-splade"),
        (tmp_path / "not-unicoil", {}, "not a uniCOIL model"),
        (models["splade"], {"max_length": 513}, "from 3 to 512 tokens"),
    ]:
        with pytest.raises(GpuSparseError, match=message):
            encoder(name, **options)


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.mkdir, (self.path,)


def test_slims_hits_unpack_as_pyserinis_tuples_do(models, tmp_path):
    write_slim_corpus(tmp_path / "corpus", 50)
    index = write_index(tmp_path / "index", word_collection(1, 50))
    (hit,) = SlimSearcher(tmp_path / "corpus", index, models["slim"], device="cpu").search("kab kac", 1)
    for each in (hit, pickle.loads(pickle.dumps(hit))):
        assert tuple(each) == each[:] == (hit.docid, hit.score)


def test_a_slim_corpus_is_checked_and_runs_no_code(models, tmp_path):
    sparse = pytest.importorskip("scipy.sparse")
    index = write_index(tmp_path / "index", word_collection(1, 50))
    sparse.save_npz(tmp_path / "sparse_vec.npz", sparse.csr_matrix(np.ones((2, len(VOCABULARY)), np.float32)))

    def search(ranges, query_encoder=models["slim"]):
        (tmp_path / "sparse_range.pkl").write_bytes(pickle.dumps(ranges))
        return SlimSearcher(tmp_path, index, query_encoder, device="cpu").search("kab kac", 3)

    assert len(search([(0, 2)] * 49 + [(2, 2)])) == 3
    for arguments, message in [
        ([MakesAFolder(tmp_path / "made")], "only pairs of numbers"),
        ([[(0, 3)]], "do not fit"),
        ([[(0, 1)]], "does not go with this index"),
        ([[(0, 1)] * 50, models["splade"]], "a SLIM encoder"),
        ([[(0, 1)] * 50, None], "a SLIM encoder"),
    ]:
        with pytest.raises(GpuSparseError, match=message):
            search(*arguments)
    assert not (tmp_path / "made").exists()
