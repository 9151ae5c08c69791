"""Topics and qrels by name: from Pyserini's cache or a loopback server, and beside Pyserini on the same files."""

import csv
import gzip
import io
import json
import random
import runpy
import shutil
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from gpusparse_pyserini import GpuSparseError, read_qrels
from gpusparse_pyserini._formats.named_sets import named_sets
from gpusparse_pyserini.search import get_qrels, get_qrels_file, get_topics, get_topics_with_reader
from support.commands import ROOT, run_python
from support.lucene import pyserini
from support.topics import topics_of

READER = "io.anserini.search.topicreader.{}TopicReader"
WORDS = ["solar", "é", "风", "😀", "a:b", "x>y", '"q"', "it's", "{}", "\\", "</title>", "</desc>"]
WORDS += ["", " ", "\u00a0", "a\u2003b", "\x0b"]
TOPICS, QRELS = "topics.dl19-passage.txt", "qrels.dl19-passage.txt"


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    """An empty home, and a loopback server that gets every download. Set a file's (content, stated length) on it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("PYSERINI_CACHE", raising=False)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            content, length = server.files.get(Path(self.path).name, (b"", 0))
            self.send_response_only(200 if content else 404)
            self.send_header("Content-Length", length)
            self.end_headers()
            self.wfile.write(content)

    class ToLoopback(urllib.request.BaseHandler):
        handler_order = 0

        def https_request(self, request):
            server.urls.append(request.full_url)
            request.full_url = f"http://127.0.0.1:{server.server_port}{request.selector}"
            return request

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.urls = {}, []
        urllib.request.install_opener(urllib.request.build_opener(ToLoopback, urllib.request.ProxyHandler({})))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
    urllib.request.install_opener(None)


def save(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


def in_order(nested):
    """Dicts are equal whatever their order, which programs can see."""
    return [(key, list(inner.items())) for key, inner in nested.items()]


def test_a_file_is_downloaded_once_into_pyserinis_cache(site, tmp_path):
    site.files = {TOPICS: (b"7\tsolar\n", 8), QRELS: (b"7 0 d 2\n", 8)}
    assert get_topics("dl19-passage") == {7: {"title": "solar"}}
    assert topics_of("dl19-passage") == {"7": "solar"}
    assert get_qrels("dl19-passage") == {7: {"d": "2"}}
    assert read_qrels("dl19-passage") == {"7": {"d": 2}}
    assert [url.split("/")[-2:] for url in site.urls] == [["topics", TOPICS], ["qrels", QRELS]]
    cache = tmp_path / ".cache/pyserini/topics-and-qrels"
    assert sorted(cache.iterdir()) == [Path(get_qrels_file("dl19-passage")), cache / TOPICS]


@pytest.mark.parametrize(("answer", "reason"), [((b"", 0), "404"), ((b"7\tso", 8), "IncompleteRead")])
def test_a_failed_download_leaves_nothing(site, tmp_path, answer, reason):
    site.files = {TOPICS: answer}
    with pytest.raises(GpuSparseError, match=f"Cannot download https.*{reason}.* save the file as {tmp_path}"):
        get_topics("dl19-passage")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "folder", [".", "chosen/topics", "chosen/topics-and-qrels", ".cache/pyserini/topics-and-qrels"]
)
def test_each_versions_copy_is_used(site, monkeypatch, folder):
    monkeypatch.setenv("PYSERINI_CACHE", "chosen")
    save(f"{folder}/topics.msmarco-v2-doc.dev.txt", "7\tsolar\n")
    assert get_topics("msmarco-v2-doc-dev") == get_topics("msmarco-v2-doc.dev") == {7: {"title": "solar"}}
    assert site.urls == []


def test_a_sets_file_gives_it_a_further_name():
    assert named_sets().topics["dl20.splade-v3"] == named_sets().topics["dl20-splade-v3"]
    assert named_sets().qrels["msmarco-doc.dev"] == named_sets().qrels["msmarco-doc-dev"]


def test_the_usual_sets_need_no_pyserini_and_the_others_say_so():
    for file, text in {TOPICS: "7\tsolar\n", QRELS: "7 0 d 2\n", "topics.covid-round1.xml": "<topics/>"}.items():
        save(f".cache/pyserini/topics-and-qrels/{file}", text)
    program = """
import sys
sys.modules["pyserini"] = sys.modules["jnius"] = None
from gpusparse_pyserini import read_topics
from gpusparse_pyserini.search import get_qrels, get_topics
for call, name in [(each, name) for name in sys.argv[1:] for each in (get_topics, get_qrels, read_topics)][:7]:
    try:
        print(call(name))
    except Exception as error:
        print(type(error).__name__, error)
"""
    lines = run_python("-c", program, "dl19-passage", "dl19-pasage", "covid-round1").stdout.splitlines()
    assert lines[:3] == ["{7: {'title': 'solar'}}", "{7: {'d': '2'}}", "{'7': 'solar'}"]
    assert [line.split()[0] for line in lines[3:6]] == ["InputError", "FileNotFoundError", "InputError"]
    assert all("closest names are dl19-passage" in line for line in lines[3:6])
    assert all("`pip install pyserini`" in line for line in lines[3:])
    assert "CovidTopicReader needs Pyserini" in lines[6]


@pytest.mark.pyserini
def test_the_table_has_all_of_pyserinis_names():
    theirs = runpy.run_path(ROOT / "docs/make_named_sets.py")["pyserinis_sets"]()
    for ours, expected in zip(named_sets(), theirs, strict=True):
        assert {name: ours.get(name) for name in expected} == expected != {}


@pytest.mark.pyserini
@pytest.mark.parametrize("name", ["get_topics", "get_qrels", "get_qrels_file"])
def test_an_unknown_name_raises_pyserinis_type_of_error(name):
    with pytest.raises(Exception, match="dl19-pasage") as theirs:
        getattr(pyserini("search"), name)("dl19-pasage")
    with pytest.raises(theirs.type, match="closest names are dl19-passage"):
        globals()[name]("dl19-pasage")


def random_text(rng):
    return " ".join(rng.choices(WORDS, k=rng.randint(0, 5)))


def tsv(rng, qid):
    return f"{qid}\t{random_text(rng)}x{random_text(rng)}{rng.choice(['', chr(9) + 'more'])}\n"


def trec(rng, qid):
    def lines():
        return "".join(f"{random_text(rng)}\n" for _ in range(rng.randint(1, 3)))

    number = rng.choice([" Number: {}", " Number:  0{} </num>", "{}</num>", " Number: AR{}"]).format(qid)
    narrative = rng.choice([f" Narrative:\n{lines()}", f"{random_text(rng)}</narr>\n", f"\n{lines()}</narr>\n"])
    title = rng.choice([" ", " Topic: ", "\n"]) + lines()
    return f"<top>\n<num>{number}\n<dom> x\n<title>{title}<desc> Description:\n{lines()}<narr>{narrative}</top>\n\n"


def dpr_table(rng, qid):
    row = io.StringIO()
    csv.writer(row, "excel-tab", lineterminator="\n").writerow([random_text(rng), [random_text(rng), "'"]])
    return row.getvalue()


def dpr_jsonl(rng, qid):
    return json.dumps({"question": random_text(rng), "answer": rng.sample(WORDS[:-1], 2)}) + "\n"


def jsonl(rng, qid):
    values = [random_text(rng), 7, 0.5, 1.5e10, 2e-5, None, True, ["a"], {"a": 1}]
    fields = {name: rng.choice(values) for name in rng.sample(["query", "qid", "a", "b", "image", "é"], 4)}
    return json.dumps({"title": random_text(rng), **fields, rng.choice(["id", "qid"]): qid}) + "\n"


@pytest.mark.pyserini
@pytest.mark.parametrize(
    ("name", "write", "prefixes"),
    [
        ("dl19-passage", tsv, ["", "", "00", "-"]),
        ("beir-v1.0.0-fiqa-test", tsv, ["", "0", "q", "é#"]),
        ("robust04", trec, [""]),
        ("dpr-nq-test", dpr_table, [""]),
        ("dpr-wq-test", dpr_jsonl, [""]),
        ("bright-pony-original", jsonl, ["", "q"]),
        ("trec2007-million-query", lambda rng, qid: f"{qid}:solar {rng.random()}\n", [""]),  # read by Anserini
    ],
)
def test_random_topics_are_pyserinis(name, write, prefixes):
    """Anserini looks for the file in the working folder first."""
    file, reader = named_sets().topics[name]
    reader = READER.format(reader.removesuffix("TopicReader"))
    for seed, count in enumerate([1, 12, 13, 60, 200]):
        rng = random.Random(seed)
        text = "".join(write(rng, rng.choice(prefixes) + str(rng.randrange(1, 10**seed + 9))) for _ in range(count))
        path = save(Path(file).resolve(), text.replace("\n", ["\n", "\r\n", "\r"][seed % 3]))
        expected = pyserini("search").get_topics_with_reader(reader, str(path))
        assert in_order(get_topics(name)) == in_order(get_topics_with_reader(reader, path)) == in_order(expected) != []
        assert topics_of(name).keys() == set(map(str, expected))


@pytest.mark.pyserini
def test_ms_marcos_real_topics_are_pyserinis(shared_data):
    path = shutil.copy(shared_data / "topics/topics.msmarco-passage.dev-subset.deepimpact.tsv.gz", Path.cwd())
    expected = pyserini("search").get_topics_with_reader(READER.format("TsvInt"), path)
    assert in_order(get_topics("msmarco-passage-dev-subset-deepimpact")) == in_order(expected)


@pytest.mark.pyserini
def test_qrels_are_pyserinis(monkeypatch):
    path = save(f".cache/pyserini/topics-and-qrels/{QRELS}", "9 Q0 007 1\nq\t0\td-1\t-1\r\n9 0 x 0 \n09 0 7 2\n")
    monkeypatch.setattr(pyserini("search._base"), "get_qrels_file", lambda name: path)  # Java's home is fixed
    assert in_order(get_qrels("dl19-passage")) == in_order(pyserini("search").get_qrels("dl19-passage")) != []


@pytest.mark.parametrize(
    ("reader", "text", "message"),
    [
        ("TsvInt", "1\tx\nq2\ty\n", "line 2: the id 'q2' is no integer"),
        ("TsvString", "1\tx\n2 y\n", "line 2: no tab"),
        ("Trec", "\n<top>\n<num> 1\n<title> x\n</top>\n", "line 2: this topic has no line that starts with <desc>"),
        ("Trec", "<top>\n<num> Number:\n", "line 1: this topic's <num> has no usable number"),
        ("DprNq", "x\t['y']\nz\n", "line 2: cannot read this row"),
        ("DprNq", "x\t\"['y']\n", "line 1: cannot read this row"),
        ("DprJsonl", '{"question": "x"}\n', "line 1: a topic needs `question` and `answer`"),
        ("JsonString", '{"title": "x"}\n', "line 1: a topic needs `id` or `qid`"),
        ("JsonString", "1\tx\n", "line 1 is not a JSON object"),
        pytest.param("Web", "x\n", "WebTopicReader cannot read", marks=pytest.mark.pyserini),
        pytest.param("Mistyped", "1\tx\n", "Check the reader's name", marks=pytest.mark.pyserini),
    ],
)
def test_a_wrong_file_is_a_value_error_as_in_pyserini(reader, text, message):
    with pytest.raises(ValueError, match=message):
        get_topics_with_reader(READER.format(reader), save(Path("topics").resolve(), text))


def test_a_damaged_copy_is_explained():
    save(TOPICS, "")
    save(f".cache/pyserini/topics-and-qrels/{QRELS}", "7 0 d 2\n7 0")
    with pytest.raises(GpuSparseError, match="dl19-passage is empty. Remove it"):
        topics_of("dl19-passage")
    with pytest.raises(GpuSparseError, match=f"{QRELS}, line 2 .* Remove the file"):
        get_qrels("dl19-passage")
