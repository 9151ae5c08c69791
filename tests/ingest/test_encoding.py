"""Indexing texts with a model, against Pyserini's document encoders and sentence-transformers."""

import json
import runpy
import shutil
import signal
import sys
from functools import partial
from pathlib import Path

import pytest
import torch

from gpusparse_pyserini import GpuImpactSearcher, GpuSparseError, LuceneSearcher, convert_index, update_index
from support.commands import call, run_python, search_flags
from support.indexes import as_text
from support.lucene import pyserini, pyserinis_unicoil
from support.models import save_small_masked_model, save_small_unicoil, small_sparse_encoder, texts
from support.sources import convert_in_steps, converted, read_collection, snapshot, write_jsonl

pytestmark = pytest.mark.slow

TEXTS = [*texts(1, 60, 30), "kab kab [PAD] kac", " ".join(texts(3, 100))]
CORPUS = [{"id": f"d{number}", "contents": text} for number, text in enumerate(TEXTS)]
GPU = pytest.mark.gpu


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    small_sparse_encoder(folder / "base").save(str(folder / "sentence"))
    return {
        "splade": save_small_masked_model(folder / "splade"),
        "unicoil": save_small_unicoil(folder / "unicoil"),
        "sparse-encoder": str(folder / "sentence"),
    }


@pytest.fixture
def model_calls():
    """The number of documents in each batch that any BERT sees."""
    sizes = []

    def note(module, _, output):
        if type(module).__name__ == "BertEmbeddings":
            sizes.append(len(output))

    with torch.nn.modules.module.register_module_forward_hook(note):
        yield sizes


ONE_AT_A_TIME = {"batch_tokens": 1}
SMALL_BATCHES = {"batch_tokens": 100, "chunk_documents": 10, "text_characters": 700}


def indexed(vectors):
    kept = [{term: weight for term, weight in vector.items() if weight} for vector in vectors]
    return [(f"d{number}", vector) for number, vector in enumerate(kept) if vector]


def assert_within(most, collection, expected):
    ours, theirs = dict(collection), dict(expected)
    assert len(theirs) > len(TEXTS) / 2
    assert list(ours) == sorted(ours, key=lambda docid: int(docid[1:]))
    for docid in ours.keys() | theirs.keys():
        vector, wanted = ours.get(docid, {}), theirs.get(docid, {})
        assert all(abs(vector.get(term, 0) - wanted.get(term, 0)) <= most for term in vector.keys() | wanted.keys())


@pytest.mark.pyserini
def test_the_weights_are_those_of_pyserinis_command(tmp_path, monkeypatch, models):
    records = [{"_id": f"d{number}", "title": "kab lom", "text": text} for number, text in enumerate(TEXTS)]
    corpus, fields = write_jsonl(tmp_path / "corpus.jsonl", records), ["--fields", "title", "text"]
    command = ["input", "--corpus", corpus, *fields, "output", "--embeddings", tmp_path / "theirs"]
    command += ["encoder", "--encoder", models["splade"], "--encoder-class", "splade", *fields]
    pyserini("encode")
    monkeypatch.setattr(sys, "argv", ["encode", *map(str, command), "--device", "cpu", "--batch-size", "1"])
    runpy.run_module("pyserini.encode", run_name="__main__")
    expected = converted(tmp_path / "theirs", tmp_path)

    assert_within(1, converted(corpus, tmp_path, SMALL_BATCHES, encoder=models["splade"]), expected)
    assert converted(corpus, tmp_path, ONE_AT_A_TIME, encoder=models["splade"], device="cpu") == expected


@pytest.mark.pyserini
@pytest.mark.parametrize("max_length", [None, 7])
def test_unicoil_has_pyserinis_weights_on_its_scale(tmp_path, monkeypatch, models, max_length):
    theirs = pyserinis_unicoil(monkeypatch, "UniCoilDocumentEncoder", models["unicoil"])
    floats = [theirs.encode([text], max_length=max_length or 256)[0] for text in TEXTS]
    expected = indexed({term: round(weight / 5 * 256) for term, weight in vector.items()} for vector in floats)
    options = {"encoder": models["unicoil"], "max_length": max_length, "device": "cpu"}
    assert_within(1, converted(CORPUS, tmp_path, **options), expected)
    assert converted(CORPUS, tmp_path, ONE_AT_A_TIME, **options) == expected


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=GPU)])
def test_a_sparse_encoder_by_folder_or_as_an_object(tmp_path, device):
    model = small_sparse_encoder(tmp_path / "base").to("cpu")
    model.prompts["document"] = "kab "
    model.save(str(tmp_path / "model"))
    rows = model.decode(model.encode_document(TEXTS))
    expected = indexed({term: round(weight / 5 * 256) for term, weight in row} for row in rows)
    for encoder in (tmp_path / "model", model):
        assert_within(1, converted(CORPUS, tmp_path, SMALL_BATCHES, encoder=encoder, device=device), expected)
    assert model.device.type == "cpu"
    with pytest.raises(GpuSparseError, match="encoded by a SparseEncoder object"):
        GpuImpactSearcher(tmp_path / "index", device="cpu").search(TEXTS[0])
    update_index(tmp_path / "index", add=CORPUS[-9:], encoder=model, device=device)
    assert_within(1, read_collection(tmp_path / "index"), expected)


def test_a_model_with_one_route_for_queries_and_another_for_documents(tmp_path):
    plain = small_sparse_encoder(tmp_path / "base")
    layers = pytest.importorskip("sentence_transformers.sparse_encoder.models")
    router = pytest.importorskip("sentence_transformers.models").Router.for_query_document(
        [layers.SparseStaticEmbedding(plain.tokenizer)], list(plain)
    )
    type(plain)(modules=[router]).save(str(tmp_path / "splade"))  # its files decide, since Pyserini could not load it
    assert converted(CORPUS, tmp_path, encoder=tmp_path / "splade") == converted(CORPUS, tmp_path, encoder=plain)


@pytest.mark.parametrize("kind", ["splade", "unicoil"])
@pytest.mark.parametrize(
    ("device", "fp16"),
    [("cpu", True), *(pytest.param(*each, marks=GPU) for each in [("cuda:0,cuda:0", False), ("all", True)])],
)
def test_other_devices_and_half_precision_move_weights_little(tmp_path, models, kind, device, fp16):
    expected = converted(CORPUS, tmp_path, encoder=models[kind], device="cpu")
    ours = converted(CORPUS, tmp_path, SMALL_BATCHES, encoder=models[kind], device=device, fp16=fp16)
    assert_within(3 if fp16 else 1, ours, expected)
    assert ours != expected or not fp16


def test_a_batch_that_does_not_fit_is_halved(tmp_path, models):
    expected = converted(CORPUS, tmp_path, encoder=models["splade"])

    def fail_above(most):
        def check(module, _, output):
            if type(module).__name__ == "BertEmbeddings" and len(output) > most:
                raise torch.OutOfMemoryError

        return torch.nn.modules.module.register_module_forward_hook(check)

    with fail_above(3):
        assert_within(1, converted(CORPUS, tmp_path, encoder=models["splade"]), expected)
    with fail_above(0), pytest.raises(GpuSparseError, match="no room to encode a document"):
        converted(CORPUS, tmp_path, encoder=models["splade"])


def test_a_bad_record_shows_before_anything_is_encoded(tmp_path, toy_index, models, model_calls):
    for last, message in [
        ({"id": "last"}, ": the document has no text"),
        ({"id": "d0", "text": "x"}, ". Give each its"),
    ]:
        corpus, before = write_jsonl(tmp_path / "corpus", [*CORPUS, last]), snapshot(tmp_path)
        with pytest.raises(GpuSparseError, match=f"corpus, line 63{message}"):
            convert_in_steps(corpus, toy_index, SMALL_BATCHES, encoder=models["splade"])
        assert (model_calls, snapshot(tmp_path)) == ([], before)


def interrupt(tmp_path, corpus, after_batches, **options):
    """Fail in the middle of encoding, and return how many documents were done."""
    sizes = []

    def count(module, _, output):
        if type(module).__name__ == "BertEmbeddings":
            if len(sizes) == after_batches:
                raise KeyboardInterrupt
            sizes.append(len(output))

    with torch.nn.modules.module.register_module_forward_hook(count), pytest.raises(KeyboardInterrupt):
        convert_in_steps(corpus, tmp_path / "index", SMALL_BATCHES, device="cpu", **options)
    return sum(sizes)


@pytest.mark.parametrize("kind", ["splade", "sparse-encoder"])
def test_a_second_run_encodes_only_what_the_first_did_not(tmp_path, models, model_calls, kind):
    options = {"encoder": models[kind], "store": True}
    expected = converted(CORPUS, tmp_path, SMALL_BATCHES, device="cpu", **options)
    done = interrupt(tmp_path, CORPUS, 7, **options)
    assert read_collection(tmp_path / "index") == expected
    assert (tmp_path / "index/.index.encoding").stat().st_mode & 0o077 == 0
    model_calls.clear()
    assert converted(iter(CORPUS), tmp_path, SMALL_BATCHES, device="cpu", **options) == expected
    assert 0 < sum(model_calls) == len(CORPUS) - done < len(CORPUS)
    assert [path.name for path in tmp_path.iterdir()] == ["index"]


@pytest.mark.parametrize("change", ["texts", "length", "parameters", "damage"])
def test_saved_work_is_used_only_where_it_still_holds(tmp_path, models, model_calls, change):
    model = Path(shutil.copytree(models["splade"], tmp_path / "splade"))
    interrupt(tmp_path, CORPUS, 7, encoder=model)
    corpus = [each | {"contents": each["contents"] + " kab" * (change == "texts")} for each in CORPUS]
    if change == "parameters":
        train(model)
    for file in tmp_path.glob(".index.encoding/*/*") if change == "damage" else ():
        file.write_bytes(file.read_bytes().replace(b"False", b"True ") if file.name < "8" else file.read_bytes()[:-50])
    model_calls.clear()
    convert_in_steps(
        corpus, tmp_path / "index", SMALL_BATCHES, encoder=model, max_length=200 if change == "length" else None
    )
    assert sum(model_calls) == len(CORPUS)


def train(model):
    weights = torch.load(model / "pytorch_model.bin")
    weights["bert.embeddings.LayerNorm.bias"] += 0.5
    torch.save(weights, model / "pytorch_model.bin")


def test_the_command_resumes_after_a_kill(tmp_path, models, model_calls, caplog):
    """The command is killed when it has saved one batch, and written the second under its temporary name."""
    script = """
import itertools, os, runpy, signal, sys
saves = itertools.count(1)
def kill(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith(".npz") and next(saves) == 2:
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(kill)
runpy.run_module("gpusparse_pyserini.convert", run_name="__main__")
"""
    records = [{"id": f"d{number}", "contents": text} for number, text in enumerate(texts(0, 2000))]
    corpus = write_jsonl(tmp_path / "corpus", records)
    flags = ["--corpus", corpus, "--encoder", models["splade"], "--device", "cpu", "--output", tmp_path / "killed"]
    killed = run_python("-c", script, *flags, timeout=300)
    assert (killed.returncode, (tmp_path / "killed").exists()) == (-signal.SIGKILL, False), killed.stderr
    with caplog.at_level("INFO", "gpusparse_pyserini"):
        call("convert", *flags)
    assert 0 < sum(model_calls) < len(records)
    assert f"An earlier run had encoded {len(records) - sum(model_calls):,} of the 2,000" in caplog.text
    assert_within(1, read_collection(tmp_path / "killed"), converted(corpus, tmp_path, encoder=models["splade"]))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["corpus", "index", "killed"]


def test_plain_text_with_no_encoder_is_told_which_to_pass(tmp_path, monkeypatch, models):
    monkeypatch.chdir(Path(models["splade"]).parent)
    convert_index(CORPUS, index := tmp_path / "index", encoder="splade", store=True)
    monkeypatch.chdir(tmp_path)
    name, query = f"splade:{models['splade']}", "kab lom mix"
    Path("topics").write_text(f"1\t{query}\n")
    for search in (
        lambda: GpuImpactSearcher(index, device="cpu").search(query),
        lambda: LuceneSearcher(index),
        lambda: call("search", *search_flags(index, "topics", "run")),
    ):
        with pytest.raises(GpuSparseError, match=f"add --encoder {name}, or in Python query_encoder='{name}'"):
            search()

    with_model = GpuImpactSearcher(index, name, device="cpu")
    [hit] = with_model.search(query, 1)
    assert json.loads(hit.lucene_document.get("raw")) in CORPUS
    assert GpuImpactSearcher(index, device="cpu").search(as_text(with_model.encode(query)), 1) == [hit]
    for flags in (["--pretokenized"], ["--encoder", name]):
        call("search", *search_flags(index, "topics", "run"), *flags)
    assert Path("run").read_text().startswith(f"1 Q0 {hit.docid} 1 ")


def test_an_update_encodes_only_the_new_texts_as_the_old_ones_were(tmp_path, models, model_calls):
    model = Path(shutil.copytree(models["splade"], tmp_path / "splade"))
    expected = converted(CORPUS, tmp_path, ONE_AT_A_TIME, encoder=model, max_length=9)
    convert_in_steps(CORPUS[:50], tmp_path / "index", ONE_AT_A_TIME, encoder=model, max_length=9)
    model_calls.clear()
    call("update", "--index", tmp_path / "index", "--add", write_jsonl(tmp_path / "more", CORPUS[45:]))
    assert sum(model_calls) == len(CORPUS) - 45
    assert_within(1, updated := read_collection(tmp_path / "index"), expected)  # the command encodes in batches
    update_index(tmp_path / "index", add=[{"id": "ready", "contents": "", "vector": {"kab": 3}}])
    assert read_collection(tmp_path / "index") == [*updated, ("ready", {"kab": 3})]

    train(model)
    for use in (
        partial(update_index, tmp_path / "index", add=CORPUS[:1]),
        partial(update_index, tmp_path / "index", add=CORPUS[:1], encoder=model),
        partial(GpuImpactSearcher, tmp_path / "index", model),
    ):
        with pytest.raises(GpuSparseError, match="does not have the parameters .* --allow-other-model"):
            use()
        use(allow_other_model=True)
    assert not list(tmp_path.rglob(".*.encoding"))


def test_texts_are_added_to_an_index_of_vectors_only_on_a_known_scale(tmp_path, models):
    options = {"encoder": models["splade"], "device": "cpu"}
    expected = converted(CORPUS[:9], tmp_path, scale=100, **options)
    assert expected != converted(CORPUS[:9], tmp_path, **options)
    convert_index(expected[:1], index := tmp_path / "index")
    with pytest.raises(GpuSparseError, match="does not record the scale of its weights. Give it once with --scale"):
        update_index(index, add=CORPUS[1:9], **options)
    update_index(index, add=CORPUS[1:5], scale=100, **options)
    update_index(index, add=CORPUS[5:9], device="cpu")
    assert [docid for docid, _ in read_collection(index)] == [docid for docid, _ in expected]
    assert abs(sum(read_collection(index)[-1][1].values()) - sum(expected[-1][1].values())) <= 1


@pytest.mark.parametrize("kind", ["splade", "sparse-encoder"])
def test_the_documents_that_a_model_cuts_are_counted(tmp_path, models, caplog, kind):
    corpus = {f"d{length}": "kab " * length for length in (2, 6, 7, 30)}  # [CLS] and [SEP] come on top
    convert_index(corpus, tmp_path / "index", encoder=models[kind], max_length=8)
    assert "reads only the first 8 tokens of a document. Documents cut: 2 of the 4" in caplog.text
