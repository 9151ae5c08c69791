"""Every form of a corpus gives the same documents, and a bad one an error that says where."""

import csv
import gzip
import io
import json
import tarfile
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusparse_pyserini import GpuSparseError, convert_index
from support.commands import call, spawn
from support.lucene import index_with_anserini
from support.sources import content_of, convert_in_steps, snapshot, write_jsonl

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


def as_tar(files, mode="w"):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode=mode) as archive:
        for name, text in files.items():
            content = text if isinstance(text, bytes) else text.encode()
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read_back(source, tmp_path, **options):
    convert_in_steps(source, tmp_path / "index", bm25=True, store=True, **options)
    return stored_in(tmp_path / "index")


def stored_in(index):
    content = content_of(index)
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
    "packed Parquet": (gzip.compress(as_parquet(BEIR)), JOINED),
    "Excel's CSV": (
        "\ufeffsep=;\r\nMy corpus;;\r\n" + as_csv([("id", "text", ""), *PLAIN, ("", "")], delimiter=";"),
        PLAIN,
    ),
    "Excel's Unicode text": (as_csv([("id", "text"), *PLAIN], delimiter="\t").encode("utf-16"), PLAIN),
    "CSV from an old Mac": ('id,text\rd1,"a\nb"\rd2,c\r', [("d1", "a\nb"), ("d2", "c")]),
    "CSV as it is typed": ('id, text\nd1 , "a, b"\n', [("d1", "a, b")]),
    "R's table": ('"id"\t"text"\n"1"\t"d1"\t"a b"\n', [("d1", "a b")]),
    "joined files": ("id,text\nd1,a\n\ufeffid,text\nd2,b\n", [("d1", "a"), ("d2", "b")]),
    "joined files with quotes": ('d1,"a\n\ufeffb"\n\ufeff\n\ufeff"d2",c\n', [("d1", "a\n\ufeffb"), ("d2", "c")]),
    "a title and no id": ("title,text\nSolar,Panels turn\n", [("0", "Solar\nPanels turn")]),
    "a file name and no id": ("filename,text\na.pdf,Panels\n,\nb.pdf,Wind\n", [("0", "Panels"), ("2", "Wind")]),
    "a group's name above the header": ("Values\t\ntitle\ttext\nSolar\tPanels\n", [("0", "Solar\nPanels")]),
    "a label and no id": ("text,label\nPanels turn,1\n", [("0", "Panels turn")]),
    "one column": ('text\n"a, b"\nc\td\n', [("0", "a, b"), ("1", "c\td")]),
    "a text that is a column's name": ("d1\ttext\nd2\tbody\n", [("d1", "text"), ("d2", "body")]),
    "a text like a comment": ("text,id\n# Solar,d1\n", [("d1", "# Solar")]),
    "an id like a comment": ("# 1\tPanels\n# 2\tWind\n", [("# 1", "Panels"), ("# 2", "Wind")]),
    "a cell like two rows": ('a\t"Animals\nname\tkind"\n', [("a", "Animals\nname\tkind")]),
    "a cell with blank lines": ('id,text\nd1,"first\n\n    indented "\n', [("d1", "first\n\n    indented ")]),
    "a cell with JSON": ('d1,"see\n{\n}"\n', [("d1", "see\n{\n}")]),
    "MS MARCO's quotes": (
        '1\t"Open\n2\tclosed"\n3\t"Whole, too."\n4\ta 5" disk\n',
        [("1", '"Open'), ("2", 'closed"'), ("3", '"Whole, too."'), ("4", 'a 5" disk')],
    ),
    "one quotation among plain texts": ('1\t"Hello"\n2\tworld\n', [("1", '"Hello"'), ("2", "world")]),
    "Python's JSON": (
        '{"id": "a", "title": NaN, "text": "cut \\ud83d"}\n{"id": "b", "title": 1984, "text": null}',
        [("a", "cut \ufffd"), ("b", "1984\n")],
    ),
    "paragraphs": ('{"id": "a", "text": ["One.", "Two."]}', [("a", "One.\nTwo.")]),
    "JSON with no ids": ('{"text": "a"}\n{"text": "b"}', [("0", "a"), ("1", "b")]),
    "LangChain's JSON": ('{"id": null, "page_content": "x", "metadata": {"source": "x"}}', [("0", "x")]),
    "LangChain's JSON with ids": ('{"page_content": "x", "metadata": {"id": "d1"}}', [("d1", "x")]),
    "a tar archive": (as_tar({"README.md": "# Ours", "./._junk": "\0", "data/wiki.jsonl": JSONL}, "w:gz"), PLAIN),
    "a tar of packed files": (as_tar({"a.tsv.gz": gzip.compress(TSV.encode()), "dev.queries.tsv": "q1\tx"}), PLAIN),
    "a tar of notes": (as_tar({"./notes/a.md": "# Sun\n"}), [("notes/a.md", "# Sun\n")]),
    "TREC's bare text": (
        "<DOC>\n<DOCNO>1</DOCNO>\nsolar\n</DOC><DOC><DOCNO>2</DOCNO>a &lt; b</DOC>",
        [("1", "solar"), ("2", "a < b")],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_file(tmp_path, form):
    content, expected = FORMS[form]
    assert read_back(write(tmp_path / "corpus", content), tmp_path, sizes={"text_characters": 100}) == expected


@pytest.mark.parametrize(
    ("content", "flags", "expected"),
    [
        ("D1\thttp://x\tSolar\tPanels\n", "--id-field 1 --text-fields 3 4", [("D1", "Solar\nPanels")]),
        ("0\tPanels\tSolar\n", "--text-fields 3 2", [("0", "Solar\nPanels")]),
        ("A solar roof\td1\n", "--id-field 2", [("d1", "A solar roof")]),
        ("Panels turn\nYes, it blows\n", "--text-fields 1", [("0", "Panels turn"), ("1", "Yes, it blows")]),
        ("id,url,text\nd1,x,a\n", "--text-fields 2", [("d1", "x")]),
        ("Key,Long Summary\nk,x\n", "--id-field key --text-fields long_summary", [("k", "x")]),
        ('{"id": 1, "wikipedia_title": "Sun", "text": "a"}', "--text-fields wikipedia_title text", [("1", "Sun\na")]),
        ('{"text": "x", "meta": {"url": "u"}}', "--id-field meta.url", [("u", "x")]),
        ('1\t"a\n2\tb"\n', "--quoting none", [("1", '"a'), ("2", 'b"')]),
        ('1\t"a\n2\tb"\n', "--quoting csv", [("1", "a\n2\tb")]),
        ("a\tx\nb\ty\na\tz\n", "--repeated-ids last", [("b", "y"), ("a", "z")]),
        ("a\tx\na\tz\n", "--repeated-ids all", [("a", "x"), ("a", "z")]),
        ("a\tx\na\tx\n", "", [("a", "x"), ("a", "x")]),
    ],
)
def test_flags_settle_the_rest(tmp_path, content, flags, expected):
    corpus = write(tmp_path / "corpus", content)
    call("convert", "--corpus", corpus, "--bm25", "--store", "--output", tmp_path / "index", *flags.split())
    assert stored_in(tmp_path / "index") == expected


CELLS = st.lists(st.sampled_from([*'ab1 #",;\t\n\r\\{|é潮😀\x85\u2028', "\r\n", '"\n']), max_size=8).map("".join)


@settings(max_examples=250)
@given(
    texts=st.lists(
        CELLS.map(lambda text: text + "x") | CELLS.map(lambda text: "x" + text.rstrip("\r")), min_size=1, max_size=5
    ),
    columns=st.sampled_from([("id", "text"), ("text", "id"), ("label", "text", "id"), ("text",), None]),
    separator=st.sampled_from("\t,;"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    by_pandas=st.booleans(),
)
def test_any_table_that_csv_or_pandas_writes_reads_back_whole(
    tmp_path, texts, columns, separator, quoting, ending, encoding, by_pandas
):
    frame = pd.DataFrame({"id": range(len(texts)), "label": texts[::-1], "text": texts})[
        list(columns or ["id", "text"])
    ]
    options = {"quoting": quoting, "lineterminator": ending}
    if by_pandas:
        text = frame.to_csv(sep=separator, header=bool(columns), index=columns == ("text",), **options)
    else:
        text = as_csv([*[columns] * bool(columns), *frame.itertuples(index=False)], delimiter=separator, **options)
    corpus = write(tmp_path / "corpus", text.encode(encoding))
    assert read_back(corpus, tmp_path) == [(str(number), text) for number, text in enumerate(texts)]


def test_a_folder_of_notes_has_a_document_in_each_file(tmp_path, caplog):
    notes = {"README.md": "# Ours\r\n\r\n  kept ", "a b.txt": "name\tvalue\n", "topics/questions.md": '{"a": 1}'}
    for name, text in (notes | {"package.json": '{"name": "site"}', "logo.png": "\x89PNG\0"}).items():
        write(tmp_path / "notes" / name, text.encode("utf-16" if name == "README.md" else "utf-8"))
    write(tmp_path / "notes/z.md", "More")
    assert read_back(tmp_path / "notes", tmp_path) == [*notes.items(), ("z.md", "More")]
    assert "are skipped (2): logo.png, package.json." in caplog.text
    write(tmp_path / "notes/corpus.tsv", "1\tx")
    write(tmp_path / "notes/y.md", "Yet more")
    with pytest.raises(
        GpuSparseError, match="could be a corpus of 5 .txt and .md files, or of the records in corpus.tsv"
    ):
        read_back(tmp_path / "notes", tmp_path)


def test_a_data_set_that_hugging_face_saved(tmp_path):
    datasets = pytest.importorskip("datasets")
    splits = {"corpus": datasets.Dataset.from_list(BEIR), "queries": datasets.Dataset.from_list(BEIR[:1])}
    datasets.DatasetDict(splits).save_to_disk(tmp_path / "saved", num_shards={"corpus": 2, "queries": 1})
    datasets.load_from_disk(tmp_path / "saved")["corpus"].map(lambda row: {"text": "cached"})
    assert read_back(tmp_path / "saved", tmp_path) == JOINED


def test_trecs_documents_give_anserinis_index(tmp_path):
    block = """<DOC>
<DOCNO> LA-{} </DOCNO>
<BYLINE>
Left out
</BYLINE>
<HEADLINE>
<P>Solar &amp; wind</P>
</HEADLINE>
<TEXT>
<!-- page 2 -->
<P>
Panels turn {}
</P>
</TEXT>
</DOC>
"""
    write(tmp_path / "trec/la010189", block.format(1, "slowly") + block.format(2, "to the sun"))
    convert_index(
        index_with_anserini(tmp_path / "trec", tmp_path / "lucene", "-collection", "TrecCollection"),
        tmp_path / "theirs",
    )
    convert_index(tmp_path / "trec", tmp_path / "ours", bm25=True)
    assert content_of(tmp_path / "ours") == content_of(tmp_path / "theirs")


def test_raw_is_the_records_own_json(tmp_path):
    line = '{"id":"d1", "contents": "caf\\u00e9", "more": [1.50]}'
    for content, raw in ((line, line), ("d1\tcafé", '{"id":"d1","contents":"café"}')):
        convert_index(write(tmp_path / "corpus", content), tmp_path / "index", bm25=True, store=True)
        assert content_of(tmp_path / "index")["stored"] == [{"contents": "café", "raw": raw}]


def test_a_folder_may_mix_forms_and_its_queries_are_no_documents(tmp_path, caplog):
    files = {"a.tsv": TSV, "b/part.parquet": as_parquet(BEIR), "corpus.jsonl": JSONL, "README.md": "# Ours"}
    files |= {"qrels/test.tsv": "query-id\tcorpus-id\tscore\n", "queries.jsonl": '{"_id": "q", "text": "solar"}'}
    files |= {"dev.queries.tsv": "q1\tsolar", "questions.train.tsv": "q2\twind"}
    for name, content in files.items():
        write(tmp_path / "beir" / name, content)
    assert read_back(tmp_path / "beir", tmp_path, repeated_ids="all") == PLAIN + JOINED + PLAIN
    assert "(5): README.md, dev.queries.tsv, qrels/test.tsv, queries.jsonl, questions.train.tsv." in caplog.text


def test_the_log_names_the_fields_that_are_indexed_and_those_left_out(tmp_path, caplog):
    record = {"docid": "doc", "pid": "passage", "title": "Wind", "contents": "solar"}
    assert read_back(write_jsonl(tmp_path / "corpus", [record]), tmp_path) == [("passage", "solar")]
    assert "line 1: the text is `contents`. The id is `pid`. Not indexed: `docid`, `title`." in caplog.text
    read_back([{"text": "solar"}], tmp_path)
    assert "There is no id, so documents are numbered from 0" in caplog.text
    with pytest.raises(GpuSparseError, match="No document of .* has the field `titel`"):
        read_back([record], tmp_path, text_fields=["titel", "contents"])


Passage = namedtuple("Passage", "doc_id text")
OBJECTS = {
    "dicts": (lambda: iter(BEIR), JOINED),
    "pairs": (lambda: iter(PLAIN), PLAIN),
    "named tuples": (lambda: map(Passage._make, PLAIN), PLAIN),
    "NumPy's strings": (lambda: map(tuple, np.array(PLAIN)), PLAIN),
    "texts by id": (lambda: dict(PLAIN), PLAIN),
    "BEIR's loader": (lambda: {docid: {"title": title, "text": text} for docid, title, text in TITLED}, JOINED),
    "a missing title": (lambda: [{"docno": a, "title": float("nan"), "text": b} for a, b in PLAIN], PLAIN),
    "half a character": (lambda: [("a", "cut \ud83d")], [("a", "cut \ufffd")]),
    "one record": (lambda: {"id": "x", "contents": "hello"}, [("x", "hello")]),
    "LangChain's documents": (lambda: [SimpleNamespace(id=None, page_content="x", metadata={})], [("0", "x")]),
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
        (JSONL + '{"id": "x"}', "line 4: the document has no text, only `id`. Name it with --text-fields"),
        (JSONL + '{"contents": "x"}', "line 4: the document has no id"),
        (JSONL + '{"id": "x", "vector": {}}', "line 4: .* BM25 and models take texts, not vectors"),
        (JSONL + '{"id": "x", "contents": {}}', "line 4: `contents` is {}, which is not text"),
        ('{"text": "x"}\n' + JSONL, "line 2: the document has an id, and earlier ones have none"),
        (JSONL + '{"id": "7", "contents": "x"}', "line 2 and .*corpus, line 4. .* --repeated-ids last .* all"),
        (JSONL + '{"id": "7 ", "contents": "x"}', "line 4: the id '7 ' cannot stand in a run"),
        (JSONL + '{"id": "a\\u0000", "contents": "x"}', "line 4: the id .* cannot stand in a run"),
        (JSONL + '{"id": " ", "contents": "x"}', "line 4: the id is ' '"),
        (JSONL + '{"id": 1.5, "contents": "x"}', "line 4: the id is 1.5"),
        ("d0 solar\n" + TSV, "line 1: cannot read 'd0 solar'. Write each document as its id, a tab and its text"),
        (TSV + "the rest of a text", "line 4: it has no tab"),
        (TSV + "x\ttitle\ttext", "line 4: it has 3 columns and not 2, and no header .* --id-field 1 --text-fields"),
        ("A solar roof\td1\nAn offshore farm\td2", "line 1: the text seems to come before the id"),
        ("A solar roof\td1\nWind\td2", "line 1: the text seems to come before the id"),
        (TSV + "id\ttext", "line 4 looks like a header"),
        ("id\ttitle\ttext\nx\tsolar", "line 2: it has 2 columns, and the header 3"),
        ("id\tsummary\nx\tsolar", "line 2: the document has no text, only `id`, `summary`"),
        ("name,summary\nsolar,Panels turn to the sun", "line 1 could be a header row or a document"),
        ('1\t"a\n2\tb"\n', "line 1: a quote could open a cell .* --quoting csv"),
        ('id,text\nd1,"open\nd2,b\n', "line 2: its quotes do not pair up"),
        ("<DOC>\n<DOCNO>1</DOCNO>\n<DOC>\n</DOC>", "line 1: <DOC> and </DOC> do not pair up"),
        (as_tar({"a.tsv": TSV, "b.tsv": "z\tx"})[:1024], "the tar archive is damaged or cut short"),
        (as_tar({"a.tsv": TSV})[:530], "damaged or cut short"),
        (as_tar({"a.tsv": TSV + "no tab"}), "/a.tsv, line 4: it has no tab"),
        (TSV.encode() + "x\tcafé".encode("latin-1"), "line 4: this is not UTF-8"),
        (as_parquet([*BEIR, {"_id": None, "text": "x"}]), "row 4: the id is None"),
        (as_parquet(BEIR)[:-9], "Parquet data after row 0 is damaged or cut short"),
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
        (PLAIN, {"text_fields": [None]}, "Give each field as its name or as its column's number"),
        (["solar", "wind"], {"docids": ["a"]}, "more documents than docids"),
        (PLAIN, {"vocabulary": ["solar"]}, "only with a matrix"),
    ],
)
def test_a_bad_object_is_refused(tmp_path, documents, options, message):
    with pytest.raises(GpuSparseError, match=message):
        read_back(documents, tmp_path, **options)


def test_the_command_reads_a_pipe_and_fails_without_a_traceback(tmp_path):
    done = spawn("convert", "--corpus", "-", "--quiet", "--bm25", "--output", tmp_path / "index", input=TSV + "no tab")
    assert done.returncode == 1
    assert done.stderr.startswith("Error: /dev/stdin, line 4: it has no tab")
    assert not list(tmp_path.iterdir())
