"""What Pyserini and Anserini download: indexes from a loopback server, and topics and encoders that are in place."""

import gzip
import hashlib
import shutil
import socket
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from gpusparse_pyserini import GpuImpactSearcher, GpuSparseError, LuceneSearcher, SlimSearcher, show_progress
from support.commands import call
from support.lucene import build_lucene_index, java_class, pyserini, pyserini_searcher, run_pyserini_search
from support.models import VOCABULARY, save_small_masked_model, texts, word_collection, write_slim_corpus
from support.reference import triples
from support.topics import topics_of

pytestmark = pytest.mark.pyserini

NAME = "msmarco-v1-passage.splade-pp-ed"
TEXT_NAME = "msmarco-v1-passage"
CORPUS = "scipy-sparse-vectors.msmarco-v1-passage-slimr"
COLLECTION = [(docid, {**vector, "kab": 2}) for docid, vector in word_collection(1, 200)]  # kab has an idf of 0


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    build_lucene_index(folder / "lucene", COLLECTION, "-storeDocvectors")
    write_slim_corpus(folder / "corpus", len(COLLECTION))
    for name in ("lucene", "corpus"):
        shutil.make_archive(folder / name, "gztar", folder, name)
    return folder


@pytest.fixture(scope="module", autouse=True)
def java_cache(tmp_path_factory):
    """Give Anserini a cache of its own, and a proxy that refuses, so that it cannot reach the network."""
    system, home = java_class("java.lang.System"), tmp_path_factory.mktemp("home")
    cache = home / ".cache/pyserini"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        proxy = {"https.proxyHost": "127.0.0.1", "https.proxyPort": closed.getsockname()[1]}
        properties = {"user.home": home, "pyserini.cache": cache, **proxy}
        earlier = {name: system.setProperty(name, str(value)) for name, value in properties.items()}
        yield cache
    for name, value in earlier.items():
        system.clearProperty(name) if value is None else system.setProperty(name, value)


@pytest.fixture
def requests(site, tmp_path, monkeypatch):
    """Point some entries of Pyserini's catalogues at a loopback server, and list what it is asked for."""
    paths = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *status):
            paths.append(self.path)

    monkeypatch.setenv("PYSERINI_CACHE", str(tmp_path / "pyserini"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=site)) as server:
        for catalogue, name, file in [
            (pyserini("prebuilt_index_info").IMPACT_INDEX_INFO, NAME, "lucene.tar.gz"),
            (pyserini("prebuilt_index_info").TF_INDEX_INFO, TEXT_NAME, "lucene.tar.gz"),
            (pyserini("encoded_corpus_info").CORPUS_INFO, CORPUS, "corpus.tar.gz"),
        ]:
            md5 = hashlib.md5((site / file).read_bytes()).hexdigest()
            url = f"http://127.0.0.1:{server.server_port}/{file}"
            monkeypatch.setitem(catalogue, name, {"urls": [url], "filename": file, "md5": md5})
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield paths
        server.shutdown()


def assert_same_run(tmp_path, *arguments):
    call("search", *arguments, "--impact", "--output", tmp_path / "ours", "--device", "cpu")
    run_pyserini_search(*arguments, "--impact", "--output", tmp_path / "theirs")
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes() != b""


def test_a_prebuilt_index_is_downloaded_and_converted_once(requests, site, tmp_path, caplog):
    caplog.set_level("INFO", "gpusparse_pyserini")
    searcher = GpuImpactSearcher.from_prebuilt_index(NAME, None, device="cpu")
    assert searcher.prebuilt_index_name == NAME
    assert triples(searcher.search("kac")) == triples(pyserini_searcher(site / "lucene").search({"kac": 1}))

    model, topics = save_small_masked_model(tmp_path / "slim"), tmp_path / "topics.tsv"
    topics.write_text("1\tkac kad\n")
    assert_same_run(tmp_path, "--index", NAME, "--topics", topics, "--encoder", model, "--encoded-corpus", CORPUS)
    best = SlimSearcher.from_prebuilt_index(CORPUS, NAME, model, device="cpu").search("kac kad", 1000)[0]
    assert (tmp_path / "theirs").read_text().startswith(f"1 Q0 {best.docid} 1 {best.score:.6f}")
    assert requests == ["/lucene.tar.gz", "/corpus.tar.gz"]
    assert caplog.text.count("Converting") == 1


def test_a_prebuilt_text_index_gets_tuned_parameters_only_from_the_command(requests, site, tmp_path):
    ours, theirs = (
        LuceneSearcher.from_prebuilt_index(TEXT_NAME),
        pyserini("search.lucene").LuceneSearcher(str(site / "lucene")),
    )
    assert (ours.prebuilt_index_name, triples(ours.search("kac"))) == (TEXT_NAME, triples(theirs.search("kac")))
    (tmp_path / "topics.tsv").write_text("1\tkac\n")
    call("search", "--index", TEXT_NAME, "--topics", tmp_path / "topics.tsv", "--output", tmp_path / "run")
    theirs.set_bm25(0.82, 0.68)
    assert (tmp_path / "run").read_text().split()[4] == f"{theirs.search('kac')[0].score:.6f}"
    with pytest.raises(GpuSparseError, match=f"prebuilt text indexes. The closest names are {TEXT_NAME},"):
        LuceneSearcher.from_prebuilt_index("msmarco-v1-pasage")


def test_a_failed_download_is_an_error(requests):
    pyserini("prebuilt_index_info").IMPACT_INDEX_INFO[NAME]["md5"] = "0"
    with pytest.raises(GpuSparseError, match=f"could not download {NAME}: .* checksum"):
        GpuImpactSearcher.from_prebuilt_index(NAME, None)


def test_the_22_indexes_of_lucene_8_are_refused_before_any_download(monkeypatch):
    def refuse(*arguments, **options):
        raise OSError("a download")

    def failure(name):
        with pytest.raises(GpuSparseError) as caught:
            LuceneSearcher.from_prebuilt_index(name)
        return str(caught.value)

    monkeypatch.setattr(pyserini("util"), "download_prebuilt_index", refuse)
    refused = [name for name in pyserini("prebuilt_index_info").TF_INDEX_INFO if "convert --corpus" in failure(name)]
    assert len(refused) == 22
    assert {"wikipedia-dpr-100w", "wikipedia-kilt-doc", "trec-covid-r1-abstract", "cast2019"} < {*refused}


def test_a_download_has_a_bar_even_where_pyserini_would_hide_it(requests, monkeypatch, capsys):
    util = pyserini("util")
    download = util.download_url

    def as_in_pyserini_2_5(*arguments, **options):
        util.TqdmUpTo(desc="hidden by Pyserini", disable=True).close()
        return download(*arguments, **options)

    monkeypatch.setattr(util, "download_url", as_in_pyserini_2_5)
    show_progress(True)
    GpuImpactSearcher.from_prebuilt_index(NAME, None, device="cpu")
    assert "hidden by Pyserini" in capsys.readouterr().err


def test_names_are_listed_and_a_mistyped_one_gets_the_closest(capsys):
    GpuImpactSearcher.list_prebuilt_indexes()
    assert f"\n{NAME}\t" in "\n" + capsys.readouterr().out
    with pytest.raises(GpuSparseError, match=f"closest names are {NAME}"):
        GpuImpactSearcher.from_prebuilt_index(NAME + "x", None)
    with pytest.raises(GpuSparseError, match="not among Pyserini's topics. The closest names are dl19-passage"):
        call("search", "--index", "/unused", "--topics", "dl19-pasage", "--impact")


@pytest.mark.parametrize("name", ["dl19-passage", "msmarco-passage-dev-subset", "robust04"])
def test_named_topics_give_pyserinis_run(site, tmp_path, monkeypatch, name):
    """Anserini looks for the file in the working folder, then in its cache."""
    qids = pyserini("query_iterator_order_info").QUERY_IDS.get(name, [30, 4, 100])
    trec = "<top>\n<num> Number: {}\n<title> {}\n<desc>\n<narr>\n</top>\n"
    queries = texts(1, 3, longest=40) + ["-"] * len(qids)
    lines = map((trec if name == "robust04" else "{}\t{}\n").format, qids, queries)
    monkeypatch.chdir(tmp_path)
    write_named_topics(name, "".join(sorted(lines)))
    assert_same_run(tmp_path, "--index", site / "lucene", "--topics", name, "--hits", 3, "--batch-size", 9999)


def test_nothing_in_a_named_set_is_taken_for_a_spreadsheets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name, queries = "beir-v1.0.0-fiqa-test", ['"Is ""cash"" king?"', '"a, b"', '{"x": 2}', "['a']", " x \ty"]
    write_named_topics(name, "id\tquery\n" + "".join(f"0{qid}\t{query}\n" for qid, query in enumerate(queries)))
    assert topics_of(name) == {str(qid): each["title"] for qid, each in pyserini("search").get_topics(name).items()}


def write_named_topics(name, text):
    path = Path(pyserini("search._base").topics_mapping[name].path)
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())


def test_a_name_is_normalised_before_its_fixed_order_is_looked_up(tmp_path, monkeypatch):
    """Pyserini 2.4 does so, and has such names for the encoded sets. Earlier ones fail on them."""
    monkeypatch.chdir(tmp_path)
    name = "msmarco-passage-dev-subset"
    qids = list(map(str, pyserini("query_iterator_order_info").QUERY_IDS[name][:9]))
    names = pyserini("search._base").topics_mapping
    monkeypatch.setitem(names, "msmarco_passage_dev_subset", names[name])  # a name that only Pyserini has
    for spelling in ("msmarco_passage_dev_subset", f"{name}.splade-v3"):
        write_named_topics(spelling, "".join(f"{qid}\tx\n" for qid in sorted(qids)))
        assert list(topics_of(spelling)) == qids != sorted(qids, key=int)


def test_a_named_set_with_no_titles_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fields = "<query>x</query>\n<question>y</question>\n<narrative>z</narrative>"
    write_named_topics("covid-round1", f'<topics>\n<topic number="1">\n{fields}\n</topic>\n</topics>\n')
    with pytest.raises(GpuSparseError, match="Topic 1 of covid-round1 has no `title`, only .*question"):
        topics_of("covid-round1")


def test_named_kilt_topics_give_pyserinis_run(site, tmp_path, monkeypatch):
    monkeypatch.setenv("PYSERINI_CACHE", str(tmp_path))
    (site / "kilt.jsonl").write_text('{"id": "b", "input": "kac"}\n{"id": "a", "input": "kad"}\n')
    entry = {"urls": [(site / "kilt.jsonl").as_uri()], "md5": None}
    monkeypatch.setitem(pyserini("query_iterator").KILT_QUERY_INFO, "nq-dev-kilt", entry)
    formats = ["--topics-format", "kilt", "--output-format", "kilt"]
    assert_same_run(tmp_path, "--index", site / "lucene", "--topics", "nq-dev-kilt", *formats)


@pytest.fixture(scope="module")
def onnx_encoder(java_cache):
    """A model with the inputs and outputs of Anserini's SPLADE, which gives each token's word a weight of its own."""
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        splade (int64[1, n] input_ids, int64[1, n] token_type_ids, int64[1, n] attention_mask)
            => (int64[m] output_idx, float[m] output_weights) {
            output_idx = Unique(input_ids)
            output_weights = Gather(weights, output_idx)
        }""")
    weights = np.random.default_rng(1).random(len(VOCABULARY), np.float32) * 3
    weights[VOCABULARY.index("kad")] = 0.001  # rounds to 0
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    (java_cache / "encoders").mkdir(parents=True, exist_ok=True)
    (java_cache / "encoders/splade-v3-vocab.txt").write_text("\n".join(VOCABULARY))
    onnx.save(model, java_cache / "encoders/splade-v3-optimized.onnx")
    return "SpladeV3"


@pytest.mark.parametrize("flags", ["--min-idf 3", "--rm3 --pretokenized", "--rocchio --threads 2"])
def test_an_onnx_run_is_pyserinis(site, onnx_encoder, tmp_path, flags):
    topics = tmp_path / "topics.tsv"
    topics.write_text("".join(f"{qid}\t{text}\n" for qid, text in enumerate(["kab", "Kad, kaf", *texts(2, 5)])))
    assert_same_run(tmp_path, "--index", site / "lucene", "--topics", topics, "--onnx", onnx_encoder, *flags.split())


def test_an_analyzer_acts_on_onnx_queries(site, onnx_encoder):
    ours = GpuImpactSearcher(site / "lucene", onnx_encoder, encoder_type="onnx", device="cpu")
    theirs = pyserini_searcher(site / "lucene", onnx_encoder, encoder_type="onnx")
    plain = triples(ours.search("kas kab"))
    for searcher in (ours, theirs):
        searcher.set_analyzer(pyserini("analysis").get_lucene_analyzer())  # stems kas to ka
    assert triples(ours.search("kas kab")) == triples(theirs.search("kas kab")) != plain


def test_an_onnx_encoder_that_cannot_load_is_an_error(toy_index, java_cache):
    (java_cache / "encoders").mkdir(parents=True, exist_ok=True)
    (java_cache / "encoders/splade-pp-ed-vocab.txt").write_text("\n".join(VOCABULARY))
    (java_cache / "encoders/splade-pp-ed-optimized.onnx").write_text("cut short")
    for name, message in [("Nope", "Unknown ONNX encoder 'Nope'"), ("SpladePlusPlusEnsembleDistil", "pp-ed-optimized")]:
        with pytest.raises(GpuSparseError, match=message):
            GpuImpactSearcher(toy_index, name, encoder_type="onnx")
