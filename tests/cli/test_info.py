"""The info command."""

import json
import re

import pytest

from gpusparse_pyserini import convert_index
from support.commands import ROOT, call, spawn
from support.indexes import TOY
from support.lucene import build_lucene_index
from support.sources import as_jsonl


def facts(output):
    return dict(re.split(r"  +", line, maxsplit=1) for line in output.splitlines())


def byte_count(size):
    return int(re.search(r"([\d,]+) bytes", size)[1].replace(",", ""))


def test_it_prints_counts_source_and_sizes(tmp_path, capsys):
    source, index = tmp_path / "docs.jsonl", tmp_path / "index"
    source.write_text(as_jsonl(TOY), "utf-8")
    convert_index(source, index)
    call("info", index)
    printed = facts(capsys.readouterr().out)
    assert byte_count(printed.pop("Size on disk")) == sum(len(file.read_bytes()) for file in index.iterdir())
    assert byte_count(printed.pop("GPU memory needed")) == 9 * 256  # nine arrays, each padded to 256 bytes
    assert byte_count(printed.pop("With rows on the host")) == 8 * 256
    assert printed.pop("Commit") == json.loads((index / "gpusparse.json").read_bytes())["checksum"]
    assert printed == {
        "Index": str(index),
        "Source": f"vectors, {source}",
        "Format": "4",
        "Segments": "1",
        "Documents": "4",
        "Deleted documents": "0",
        "Terms": "3",
        "Postings": "7",
        "Largest weight": "300",
        "Kind": "weights with no document lengths, for impact search only",
    }


@pytest.mark.pyserini
def test_a_lucene_index_with_a_deletion(tmp_path, capsys):
    call("info", build_lucene_index(tmp_path / "lucene", TOY, deleted=["b"]))
    printed = facts(capsys.readouterr().out)
    assert printed["Source"] == f"lucene, {tmp_path / 'lucene'}"
    assert (printed["Documents"], printed["Deleted documents"], printed["Postings"]) == ("3", "1", "6")
    assert printed["Kind"] == "weights, for impact search"


def test_it_prints_the_fields_of_a_text_index(capsys):
    call("info", ROOT / "tests/data/index-v2")
    printed = facts(capsys.readouterr().out)
    assert (printed["Kind"], printed["Field title"]) == ("text, for BM25", "2 terms, 3 tokens, in 2 documents")


@pytest.mark.slow
def test_a_source_outside_ascii_prints_in_an_ascii_locale(tmp_path):
    (tmp_path / "é.jsonl").write_text(as_jsonl(TOY), "utf-8")
    convert_index(tmp_path / "é.jsonl", tmp_path / "index")
    done = spawn("info", tmp_path / "index", env={"PYTHONIOENCODING": "ascii"})
    assert facts(done.stdout)["Source"] == f"vectors, {tmp_path}/é.jsonl"


def test_a_damaged_index_is_an_error_without_a_traceback(toy_index):
    next(toy_index.glob("segment-*")).write_bytes(bytes(14))
    done = spawn("info", toy_index)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith(f"Error: The index in {toy_index} is damaged")
