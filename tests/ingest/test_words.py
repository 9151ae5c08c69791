"""Indexing texts for BM25, against Anserini's index of the same corpus."""

import hashlib
import json

import pytest

from gpusparse_pyserini import GpuSparseError, LuceneSearcher, convert_index
from support.commands import call, spawn
from support.lucene import build_text_index, index_with_anserini, pyserini, run_pyserini_search
from support.reference import triples
from support.sources import content_of, convert_in_steps, write_jsonl
from support.texts import random_corpus, random_documents, random_texts

pytestmark = pytest.mark.pyserini

ODD_TEXTS = ["the of", " \x01\n", "\u00a0", "a" * 600, "x\0y", "İstanbul ΟΔΟΣ ﬁn", "wi-fi 3.5% <b>U.S.A.</b> don't"]
CORPUS = random_corpus(0, 200) + [{"id": f"odd{n}", "contents": text} for n, text in enumerate(ODD_TEXTS)]
SENTENCES = [
    "Die Häuser am Meer und das Haus",
    "潮汐发电是一种可再生能源。関西国際空港で東京大学の学生に会った",
    "Ma dwa koty, a koty mają lata, mam mamy. Мати має три поля",  # whose words have several lemmas each
    "Nishati ya jua, \x01 ఇళ్ళు సముద్రం",
]


def test_the_index_is_the_conversion_of_anserinis(tmp_path, caplog):
    sizes = {"text_characters": 500, "run_postings": 300}
    convert_in_steps(write_jsonl(tmp_path / "docs.jsonl", CORPUS), tmp_path / "ours", sizes, bm25=True)
    convert_index(build_text_index(tmp_path / "lucene", CORPUS), tmp_path / "theirs")
    assert content_of(tmp_path / "ours") == content_of(tmp_path / "theirs")
    blank = [each["id"] for each in CORPUS if not each["contents"].strip(" \x01\n")]
    assert (
        f"no text are left out of the index. Documents left out: {len(blank)}. The first is '{blank[0]}'" in caplog.text
    )


@pytest.mark.parametrize("flags", [[], ["--qld"], ["--rm3"]])
def test_a_beir_corpus_gives_pyserinis_run(tmp_path, flags):
    documents = [each for each in random_documents(1, 150) if each["contents"]]
    records = [{"_id": each["id"], "title": each.get("title", ""), "text": each["contents"]} for each in documents]
    corpus, topics = write_jsonl(tmp_path / "docs/corpus.jsonl", records), tmp_path / "topics.tsv"
    topics.write_text("".join(f"{qid}\t{text}\n" for qid, text in enumerate(random_texts(2, 20))), "utf-8")
    index_with_anserini(corpus.parent, tmp_path / "lucene", "-collection", "BeirFlatCollection", "-storeDocvectors")
    run_pyserini_search("--index", tmp_path / "lucene", "--topics", topics, "--output", tmp_path / "theirs", *flags)
    call("convert", "--corpus", corpus, "--bm25", "--output", tmp_path / "index")
    call("search", "--index", tmp_path / "index", "--topics", topics, "--output", tmp_path / "ours", *flags)
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes() != b""


@pytest.mark.parametrize("language", ["de", "ja", "pl", "sw", "te", "zh"])
def test_a_language_is_analysed_as_in_anserini_and_remembered(tmp_path, language):
    corpus = [{"id": str(n), "contents": " ".join(SENTENCES[: 1 + n % 4][n // 4 :])} for n in range(8)]
    theirs = pyserini("search.lucene").LuceneSearcher(
        str(build_text_index(tmp_path / "lucene", corpus, "-language", language))
    )
    theirs.set_language(language)
    convert_index(corpus, tmp_path / "index", bm25=True, language=language)
    ours = LuceneSearcher(tmp_path / "index")
    assert [triples(ours.search(text)) for text in SENTENCES] == [triples(theirs.search(text)) for text in SENTENCES]


def test_the_search_command_takes_the_indexs_language_unless_it_is_given_one(tmp_path):
    convert_index([("d", "Häuser")], tmp_path / "index", bm25=True, language="de")
    (tmp_path / "topics").write_text("1\tHäusern\n", "utf-8")
    for flags, hit_count in (([], 1), (["--language", "en"], 0)):
        call(
            "search",
            "--index",
            tmp_path / "index",
            "--topics",
            tmp_path / "topics",
            "--output",
            tmp_path / "run",
            *flags,
        )
        assert len((tmp_path / "run").read_text().splitlines()) == hit_count


def test_nfcorpus_gives_pyserinis_run(tmp_path, shared_data):
    data, index, run = shared_data / "nfcorpus", tmp_path / "index", tmp_path / "run"
    done = spawn("convert", "--corpus", data / "docs.jsonl.gz", "--bm25", "--store", "--output", index)
    assert "Wrote 3,633 documents" in done.stderr
    call("search", "--index", index, "--topics", data / "topics.tsv", "--output", run)
    assert (
        hashlib.sha256(run.read_bytes()).hexdigest()
        == "cd10efd8d4991224c0bca9a0bf49fd2158e7eb3229040ff53d93ce713318f126"
    )
    assert json.loads(LuceneSearcher(index).doc("MED-10").raw())["contents"].startswith("Statin Use")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--corpus docs", "add --encoder MODEL or --bm25"),
        ("--corpus docs --bm25 --encoder splade", "either --encoder or --bm25"),
        ("--corpus docs --bm25 --language german", "no analyzer for the language 'german'"),
        ("--corpus docs --bm25 --scale 100", "--scale is for vectors"),
        ("--corpus docs --bm25 --fp16", "are for a model"),
        ("--corpus docs --encoder splade --language de", "--language is for BM25"),
        ("--corpus docs --encoder splade --device tpu", "Unknown device 'tpu'"),
        ("--corpus docs --encoder slim", "Cannot encode documents with 'slim'"),
        ("--corpus lost --bm25", "lost does not exist. Give a file of JSONL"),
        ("--corpus stopwords --bm25", "has no document with a term"),
        ("--vectors docs --bm25", "or give --corpus"),
        ("--vectors docs", "line 1: .* Texts need --encoder or --bm25"),
    ],
)
def test_flags_that_do_not_fit_are_refused(tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    write_jsonl(tmp_path / "docs", CORPUS[:9])
    (tmp_path / "stopwords").write_text("d1\tthe of\n")
    with pytest.raises(GpuSparseError, match=message):
        call("convert", *flags.split(), "--output", "index")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["docs", "stopwords"]
