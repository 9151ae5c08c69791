"""The same command line through Pyserini's module and ours, flag by flag, byte for byte."""

import argparse
import gzip
import json
import runpy
import shlex
from itertools import pairwise
from pathlib import Path

import pytest

from gpusparse_pyserini import GpuSparseError
from support.commands import call, parsed_search_flags
from support.lucene import build_lucene_index, pyserini, run_pyserini_search
from support.models import VOCABULARY, save_small_masked_model, texts, word_collection, write_slim_corpus

pytestmark = pytest.mark.pyserini

TEXTS = dict(zip(["10", "9", "200", "31"], ["kab kab kac kad", *texts(3, 2), "nothing"], strict=True))
DOCUMENTS = word_collection(4, 250, VOCABULARY[7:] + ["##s", "##ing"])
# Passages of a few documents, some with the same id, and some with a query's.
PASSAGES = [
    (f"{int(docid) % 40}#{int(docid) % 3}_p_{int(docid) % 2}" if int(docid) % 4 else str(int(docid) % 11), vector)
    for docid, vector in DOCUMENTS
]
FLAGS = [
    "",
    "--hits 7 --batch-size 3 --threads 2 --pretokenized --language en",
    "--min-idf 2",
    "--output-format msmarco",
    "--output-format kilt --hits 5",
    "--topics strings.tsv.gz",
    "--topics topics.jsonl",
    "--topics topics.json",
    "--topics topics.json --output-format kilt --hits 3",
    "--topics topics.trec",
    "--topics topics.cacm.txt",
    "--topics kilt.jsonl --topics-format kilt",
    "--topics kilt.jsonl --topics-format kilt --output-format kilt --index passages --max-passage",
    "--index passages --max-passage",
    "--index passages --max-passage --max-passage-hits 4 --hits 30",
    "--index passages --max-passage --max-passage-delimiter _p_",
    "--index passages --max-passage --max-passage-delimiter ''",
    "--index passages --max-passage-hits 4 --max-passage-delimiter _p_",
    "--index passages --remove-duplicates",
    "--index passages --remove-query --batch-size 2",
    "--index passages --remove-query --remove-duplicates --max-passage --threads 2 --output-format msmarco",
    "--index my-bright-aops.index",
    "--rm3",
    "--rocchio",
    "--rocchio --rocchio-use-negative --hits 25",
    "--rocchio-use-negative",
    "--rm3 --rocchio",
    "--prcl lr --prcl.vectorizer TfidfVectorizer --prcl.r 3 --prcl.n 9 --prcl.alpha 0.3 --hits 20",
    "--tokenizer small-splade",
    "--tokenizer small-splade --qld",
    "--encoder table.jsonl",
    "--encoder small-splade",
    "--encoder small-slim --min-idf 1",
    "--encoder small-slim --encoded-corpus corpus --min-idf 1 --hits 20",
    "--encoder small-slim --encoded-corpus corpus --batch-size 4 --output-format msmarco",
    "--encoded-corpus corpus",
    "--ind passages --hi=9 --remove-d --min 1 --output-f msmarco --thr 2",
]


def write_jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flags")
    build_lucene_index(folder / "documents", DOCUMENTS, "-storeDocvectors")
    build_lucene_index(folder / "passages", PASSAGES)
    (folder / "my-bright-aops.index").symlink_to("documents")
    save_small_masked_model(folder / "small-splade")
    (folder / "small-slim").symlink_to("small-splade")
    write_topics_files(folder)
    write_slim_corpus(folder / "corpus", len(DOCUMENTS))
    vectors = [{"contents": f" {text} ", "vector": {text[:3]: 7, "kaf": 2.5}} for text in TEXTS.values()]
    write_jsonl(folder / "table.jsonl", vectors)

    # `datasets` takes a local folder before the hub's data set of the same name.
    bright = folder / "xlangai/BRIGHT"
    bright.mkdir(parents=True)
    configs = {"configs": [{"config_name": "examples", "data_files": [{"split": "aops", "path": "aops.jsonl"}]}]}
    (bright / "README.md").write_text(f"---\n{json.dumps(configs)}\n---\n")
    excluded = [{"id": "10", "excluded_ids": list(map(str, range(99)))}, {"id": "9", "excluded_ids": ["N/A"]}]
    write_jsonl(bright / "aops.jsonl", excluded)
    return folder


def write_topics_files(folder):
    def each(template):
        return "".join(template.format(qid, text) for qid, text in TEXTS.items())

    (folder / "topics.tsv").write_text(each("{}\t{}\n"))
    (folder / "strings.tsv.gz").write_bytes(gzip.compress(each("q{}\t{}\tkaf\n").encode()))
    (folder / "topics.json").write_text(json.dumps({q: {"title": t, "x": [1]} for q, t in TEXTS.items()}, indent=1))
    write_jsonl(folder / "topics.jsonl", [{"id": int(qid), "title": text} for qid, text in TEXTS.items()])
    kilt = [{"id": q, "input": f"[START_ENT] {t}[END_ENT]", "output": [], "meta": "é"} for q, t in TEXTS.items()]
    write_jsonl(folder / "kilt.jsonl", kilt)
    trec = "<top>\n\n<num> Number: 0{}\n<title> Topic: {}\n kag\n\n<desc> Description:\nkah\n<narr>\nkaj\n</top>\n\n"
    (folder / "topics.trec").write_text(each(trec))
    (folder / "topics.cacm.txt").write_text(each("<DOC>\n<DOCNO> {} </DOCNO>\n\n {}\n kag\n\n</DOC>\n"))


def command_line(flags):
    """Indexes get full paths, since Java does not follow a change of the working folder."""
    words = shlex.split(f"--index documents --topics topics.tsv {'' if '--qld' in flags else '--impact'} {flags}")
    return [str(Path.cwd() / word) if flag.startswith("--ind") else word for flag, word in pairwise(["", *words])]


@pytest.mark.parametrize("flags", FLAGS)
def test_the_run_is_pyserinis(workspace, tmp_path, monkeypatch, flags):
    monkeypatch.chdir(workspace)
    if "bright" in flags:
        config = pytest.importorskip("datasets").config
        monkeypatch.setattr(config, "HF_DATASETS_CACHE", tmp_path)
        monkeypatch.setattr(config, "HF_HUB_OFFLINE", True)
    run_pyserini_search(*command_line(flags), "--output", tmp_path / "theirs")
    exact = ["--exact-encoding"] if "--encoder" in flags else []
    call("search", *command_line(flags), "--output", tmp_path / "ours", "--device", "cpu", *exact)
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes() != b""


@pytest.mark.parametrize("flags", ["", "--rm3 --rocchio", "--prcl lr svm --prcl.vectorizer BM25Vectorizer --hits 5"])
def test_the_default_output_and_tag_are_pyserinis(workspace, monkeypatch, flags):
    monkeypatch.chdir(workspace)
    run_pyserini_search(*command_line(flags))
    (run,) = workspace.glob("run.*")
    theirs = run.read_bytes()
    run.unlink()
    call("search", *command_line(flags), "--device", "cpu")
    assert run.read_bytes() == theirs
    run.unlink()


def test_every_flag_and_abbreviation_of_pyserinis_keeps_its_meaning():
    parser = argparse.ArgumentParser()
    pyserini("search.lucene")
    runpy.run_module("pyserini.search.lucene")["define_search_args"](parser)
    their_flags = parser._option_string_actions  # noqa: SLF001
    actions = {flag: action for flag, action in their_flags.items() if action.dest != "help"}
    values = {
        "--topics-format": "kilt",
        "--output-format": "kilt",
        "--prcl": "lr",
        "--prcl.vectorizer": "BM25Vectorizer",
    }

    def outcome(words):
        try:
            return parsed_search_flags(command_line("") + words)
        except GpuSparseError as refusal:
            return str(refusal)

    for flag, action in actions.items():
        value = [] if action.nargs == 0 else [values.get(flag, "3")]
        starts = [flag[:size] for size in range(3, len(flag))]
        expected = outcome([flag, *value])
        assert flag == "--impact" or expected != outcome([])
        for start in starts:
            if sum(other.startswith(start) for other in their_flags) == 1:
                assert outcome([start, *value]) == expected
