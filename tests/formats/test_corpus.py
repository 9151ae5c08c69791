"""Every form of a corpus gives the same documents, and a bad one an error that says where."""

import csv
import gzip
import io
import json
from collections import namedtuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gpusparse_pyserini import GpuSparseError, convert_index
from support.commands import spawn
from support.limits import lower
from support.sources import content_of, snapshot, write_jsonl

pytestmark = pytest.mark.pyserini

TITLED = [("d1", "Solar", 'Panels, "cells"; naïve'), ("7", "", "=wind #1"), ("é", "潮", "tidal power")]
PLAIN = [(docid, text) for docid, _, text in TITLED]
BEIR = [{"_id": docid, "title": title, "text": text} for docid, title, text in TITLED]
JOINED = [(docid, f"{title}\n{text}") for docid, title, text in TITLED]
JSONL = "".join(json.dumps({"id": docid, "contents": text}) + "\n" for docid, text in PLAIN)
TSV = "".join(f"{docid}\t{text}\n" for docid, text in PLAIN)


def as_csv(rows, **options):
    csv.writer(text := io.StringIO(), **options).writerows(rows)
    return text.getvalue()


def as_parquet(records):
    pq.write_table(pa.Table.from_pylist(records), file := io.BytesIO(), row_group_size=2)
    return file.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read_back(source, tmp_path, **options):
    convert_index(source, tmp_path / "index", bm25=True, store=True, **options)
    content = content_of(tmp_path / "index")
    return [(docid, fields["contents"]) for docid, fields in zip(content["docids"], content["stored"], strict=True)]


FORMS = {
    "Pyserini's JSONL": (JSONL, PLAIN),
    "packed": (gzip.compress(JSONL.encode()), PLAIN),
    "a number as id": (JSONL.replace('"7"', "7"), PLAIN),
    "BEIR's JSONL": ("\n".join(map(json.dumps, BEIR)), JOINED),
    "an indented array": (json.dumps(BEIR, indent=2), JOINED),
    "TSV": (TSV, PLAIN),
    "TSV from Windows": (TSV.replace("\n", "\r\n").encode("utf-16"), PLAIN),
    "TSV under a title": ("My corpus, version 2\n\n" + TSV, PLAIN),
    "TSV under a spreadsheet's title": ("My corpus\t\n" + TSV, PLAIN),
    "the text first": ("text\tid\n" + "".join(f"{text}\t{docid}\n" for docid, text in PLAIN), PLAIN),
    "DPR's TSV": (as_csv([("id", "text", "title"), *((a, c, b) for a, b, c in TITLED)], delimiter="\t"), JOINED),
    "CSV": (as_csv([("Doc ID", "Title", "Text"), *TITLED]), JOINED),
    "CSV with semicolons": (as_csv(PLAIN, delimiter=";"), PLAIN),
    "pandas' CSV": (as_csv([("", "docno", "text"), *((n, *row) for n, row in enumerate(PLAIN))]), PLAIN),
    "Parquet": (as_parquet(BEIR), JOINED),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_file(tmp_path, monkeypatch, form):
    lower(monkeypatch, texts_batch=100)
    content, expected = FORMS[form]
    assert read_back(write(tmp_path / "corpus", content), tmp_path) == expected


def test_raw_is_the_records_own_json(tmp_path):
    line = '{"id":"d1", "contents": "caf\\u00e9", "more": [1.50]}'
    for content, raw in ((line, line), ("d1\tcafé", '{"id":"d1","contents":"café"}')):
        convert_index(write(tmp_path / "corpus", content), tmp_path / "index", bm25=True, store=True)
        assert content_of(tmp_path / "index")["stored"] == [{"contents": "café", "raw": raw}]


def test_a_folder_may_mix_forms_and_its_queries_are_no_documents(tmp_path, caplog):
    files = {"a.tsv": TSV, "b/part.parquet": as_parquet(BEIR), "corpus.jsonl": JSONL, "README.md": "# Ours"}
    files |= {"qrels/test.tsv": "query-id\tcorpus-id\tscore\n", "queries.jsonl": '{"_id": "q", "text": "solar"}'}
    for name, content in files.items():
        write(tmp_path / "beir" / name, content)
    assert read_back(tmp_path / "beir", tmp_path) == PLAIN + JOINED + PLAIN
    assert "are skipped (3): README.md, qrels/test.tsv, queries.jsonl." in caplog.text


def test_a_field_that_could_have_served_is_named(tmp_path, caplog):
    record = {"docid": "doc", "pid": "passage", "title": "Wind", "contents": "solar"}
    assert read_back(write_jsonl(tmp_path / "corpus", [record]), tmp_path) == [("passage", "solar")]
    assert "line 1: `pid` is taken as the id, and not `docid`" in caplog.text
    assert "line 1: `contents` is taken as the text, and not `title`" in caplog.text


Passage = namedtuple("Passage", "doc_id text")
OBJECTS = {
    "dicts": (lambda: iter(BEIR), JOINED),
    "pairs": (lambda: iter(PLAIN), PLAIN),
    "named tuples": (lambda: map(Passage._make, PLAIN), PLAIN),
    "NumPy's strings": (lambda: map(tuple, np.array(PLAIN)), PLAIN),
    "texts by id": (lambda: dict(PLAIN), PLAIN),
    "BEIR's loader": (lambda: {docid: {"title": title, "text": text} for docid, title, text in TITLED}, JOINED),
    "a missing title": (lambda: [{"docno": a, "title": float("nan"), "text": b} for a, b in PLAIN], PLAIN),
}


@pytest.mark.parametrize("form", OBJECTS)
def test_each_form_of_object(tmp_path, form):
    make, expected = OBJECTS[form]
    assert read_back(make(), tmp_path) == expected


def test_bare_texts_with_their_docids(tmp_path):
    assert read_back(dict(PLAIN).values(), tmp_path, docids=dict(PLAIN).keys()) == PLAIN


def test_an_ir_datasets_id(tmp_path, monkeypatch):
    monkeypatch.setenv("IR_DATASETS_HOME", str(tmp_path))
    ir_datasets = pytest.importorskip("ir_datasets")
    ir_datasets.registry.register("toy-corpus", ir_datasets.create_dataset(docs_tsv=write(tmp_path / "docs", TSV)))
    ir_datasets.registry.register("no-corpus", ir_datasets.Dataset())
    assert read_back("toy-corpus", tmp_path) == PLAIN
    with pytest.raises(GpuSparseError, match="no-corpus has no docs"):
        read_back("no-corpus", tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (JSONL + '{"id": "x", "contents": "cut', "line 4: not valid JSON"),
        (JSONL + '{"id": "x"}', "line 4: the document has no text, only `id`. Give each"),
        (JSONL + '{"contents": "x"}', "line 4: the document has no id"),
        (JSONL + '{"id": "x", "vector": {}}', "line 4: .* BM25 and models take texts, not vectors"),
        (JSONL + '{"id": "x", "contents": null}', "line 4: `contents` is None, which is not text"),
        (JSONL + '{"id": "x", "title": ["a"], "text": ""}', r"line 4: `title` is \['a'\]"),
        (JSONL + '{"id": " ", "contents": "x"}', "line 4: the id is ' '"),
        (JSONL + '{"id": 1.5, "contents": "x"}', "line 4: the id is 1.5"),
        (JSONL + '{"id": "x", "contents": "\\ud83d"}', "line 4: "),
        (TSV + "the rest of a text", "line 4: it has no tab"),
        (TSV + "x\ttitle\ttext", "line 4: it has 3 columns, and no header"),
        ("A solar roof\td1\nAn offshore farm\td2", "line 1: the text seems to come before the id"),
        (TSV + "id\ttext", "line 4 looks like a header"),
        ("id\ttitle\ttext\nx\tsolar", "line 2: it has 2 of the header's 3 columns"),
        ("id\tsummary\nx\tsolar", "line 1 looks like a header row. .* name a column `text`"),
        (TSV.encode() + "x\tcafé".encode("latin-1"), "line 4: this is not UTF-8"),
        (as_parquet([*BEIR, {"_id": None, "text": "x"}]), "row 4: the id is None"),
        (as_parquet(BEIR)[:-9], "Parquet data after row 0 is damaged or cut short"),
        (gzip.compress(as_parquet(BEIR), mtime=0), "is a Parquet file"),
        ("", "has no document with a term"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "bytes",
)
def test_a_bad_record_is_refused_and_the_earlier_index_stays(tmp_path, toy_index, content, message):
    corpus, before = write(tmp_path / "corpus", content), snapshot(tmp_path)
    with pytest.raises(GpuSparseError, match=f"corpus.*{message}"):
        convert_index(corpus, toy_index, bm25=True)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("documents", "options", "message"),
    [
        ([*PLAIN, "solar"], {}, "Document 3 is a str"),
        ([*PLAIN, ("x", "half \ud83d")], {}, "Document 3: its text is not valid Unicode"),
        (["solar", "wind"], {"docids": ["a"]}, "more documents than docids"),
        (PLAIN, {"vocabulary": ["solar"]}, "only with a matrix"),
    ],
)
def test_a_bad_object_is_refused(tmp_path, documents, options, message):
    with pytest.raises(GpuSparseError, match=message):
        read_back(documents, tmp_path, **options)


def test_the_command_reads_a_pipe_and_fails_without_a_traceback(tmp_path):
    done = spawn("convert", "--corpus", "-", "--bm25", "--output", tmp_path / "index", input=TSV + "no tab")
    assert done.returncode == 1
    assert done.stderr.startswith("Error: /dev/stdin, line 4: it has no tab")
    assert not list(tmp_path.iterdir())
