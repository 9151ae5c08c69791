"""Topics files as people save them, and the counting of repeated tokens."""

import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusparse_pyserini import GpuSparseError
from support.topics import topics_of

TOPICS = [("7", "x x órgãos"), ("12", '" # null')]
FILES = {
    "tsv": "".join(f"{qid}\t{query}\n" for qid, query in TOPICS),
    "jsonl": "".join(json.dumps({"id": int(qid), "title": query}) + "\n" for qid, query in TOPICS),
    "beir": "".join(json.dumps({"_id": qid, "text": query, "metadata": {}}) + "\n" for qid, query in TOPICS),
    "json": json.dumps({qid: {"title": query} for qid, query in TOPICS}, indent=2),
    "json on one line": json.dumps({qid: {"title": query} for qid, query in TOPICS}),
    "trec": "".join(f"<top>\n<num> Number: {qid}\n<title> {query}\n<desc> y\n</top>\n" for qid, query in TOPICS),
    "trec with titles only": "".join(f"<top>\n<num>{q}</num>\n<title>{text}</title>\n</top>\n" for q, text in TOPICS),
    "cacm": "".join(f"<DOC>\n<DOCNO> {qid} </DOCNO>\n{query}\n</DOC>\n" for qid, query in TOPICS),
}
SAVED_AS = {
    "clean": str.encode,
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \t\n")).encode(),
    "spaces around lines": lambda text: (" " + text.replace("\n", "  \n ")).encode(),
    "no last newline": lambda text: text.rstrip("\n").encode(),
    "gzip under another name": lambda text: gzip.compress(text.encode()),
}


@pytest.fixture
def read(tmp_path):
    def read_content(content):
        (tmp_path / "topics").write_bytes(content.encode() if isinstance(content, str) else content)
        return list(topics_of(tmp_path / "topics").items())

    return read_content


@pytest.mark.parametrize("kind", FILES)
def test_every_format_reads_the_same_however_it_is_saved(read, kind):
    found = {way: dict(read(save(FILES[kind]))) for way, save in SAVED_AS.items()}
    assert found == dict.fromkeys(SAVED_AS, dict(TOPICS))


def test_a_header_row_is_skipped_with_a_warning(read, caplog):
    assert read("QID\tquery\n" + FILES["tsv"]) == TOPICS
    assert "topics, line 1 looks like a header" in caplog.text


def test_a_spreadsheets_quotes_stay_and_draw_a_warning(read, caplog):
    assert read('"1"\t"x y"\n') == [('"1"', '"x y"')]
    assert "topics, line 1: quotes count" in caplog.text


def test_a_repeated_qid_names_both_lines(read, caplog):
    assert dict(read("1\tx\n\n1\ty\n")) == {"1": "y"}
    assert "topics, line 3 repeats the id 1 of line 1" in caplog.text


def test_empty_queries_and_further_columns(read):
    assert read("3\t\n4\tx\ty\n") == [("3", ""), ("4", "x")]


def test_ids_and_tokens_are_opaque(read):
    topics = [("{a}", "' { \\ [SEP] NaN"), ("#1", "a\u2028b e\u0301"), ("007", "中 😀"), ("7", '"x'), ("<b>", "y")]
    assert read("".join(f"{qid}\t{query}\n" for qid, query in topics)) == sorted(topics)


def test_a_vector_is_a_query(read):
    assert read('{"id": "q", "contents": "words", "vector": {"x": 2, "y": 0.5}}') == [("q", {"x": 2, "y": 0.5})]


def test_raw_jsonl_keeps_the_files_order(tmp_path):
    (tmp_path / "topics").write_text('{"qid": 2, "query": "x", "title": "no"}\n{"query_id": "1", "query": "y"}\n')
    assert list(topics_of(tmp_path / "topics", "raw_jsonl").items()) == [("2", "x"), ("1", "y")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no topics"),
        ("qid\tquery\n", "has no topics"),
        ("{}", "has no topics"),
        ("1\tx\n2 y\n", "line 2: no tab"),
        ("1,x\n", "line 1: no tab"),
        ("1\tx\nq 2\ty\n", "line 2: 'q 2' cannot stand in a run"),
        ("\tx\n", "line 1: '' cannot stand in a run"),
        (b"1\tx\n2\t\xe9\n", "line 2: this is not UTF-8"),
        pytest.param(gzip.compress(b"1\tx\n" * 99)[:-9], "damaged or cut short", id="half a gzip"),
        ('{"id": 1, "title": "x"}\n\n{"id": 2,\n', "line 3: not valid JSON"),
        ('{"id": 1, "title": "x"\n{"id": 2}\n', "line 1: not valid JSON"),
        ('{"id": 1, "title": "x"}\n[]\n', "line 2: not a JSON object"),
        ('{"id": "\\ud800", "title": "x"}', "line 1: not valid JSON"),
        ('[{"id": 1, "title": "x"}]', "line 1: not a JSON object. Write one object on each line"),
        ('[\n{"id": 1, "title": "x"}\n]', "line 1: not a JSON object"),
        ('{"title": "x"}', "line 1: no id"),
        ('{"id": 1, "question": "x"}', "line 1: no query"),
        ('{"id": 1, "vector": {"x": NaN}}', "line 1: 'x' has the weight nan"),
        ('{"id": 1, "vector": {"x": -1}}', "line 1: 'x' has the weight -1"),
        ('{\n\n"1": {"title": "x"},\n"2": oops\n}', "line 4: not valid JSON"),
        ('{\n"1": "x"\n}', "topic '1': not an object"),
        ("<top>\n<num> 1\n<title> x\n<top>\n<num> 2\n<title> y\n</top>", "line 1: this topic is not closed"),
        ("<top>\n<title> x\n</top>", "line 1: a topic needs a <num>"),
    ],
)
def test_a_bad_file_names_its_fault(read, content, message):
    with pytest.raises(GpuSparseError, match=f"topics.* {message}"):
        read(content)


@settings(max_examples=400)
@given(
    st.sampled_from([*FILES.values(), '{"id": 1, "input": "x", "query": {"x": 1}}\n']),
    st.lists(st.tuples(st.integers(0, 99), st.integers(0, 9), st.text('\t\n\r {}[]":,\\<>/0\0é\u2028', max_size=3))),
    st.sampled_from(["default", "kilt", "raw_jsonl"]),
)
def test_a_damaged_file_gives_topics_or_a_clear_error(tmp_path, text, edits, topics_format):
    for start, length, insert in edits[:3]:
        text = text[:start] + insert + text[start + length :]
    (tmp_path / "topics").write_bytes(text.encode())
    try:
        topics, message = list(topics_of(tmp_path / "topics", topics_format).items()), ""
    except GpuSparseError as error:
        topics, message = [], str(error)
    assert topics or message.startswith(str(tmp_path))
    assert all(qid.split() == [qid] and isinstance(query, str | dict) for qid, query in topics)


@pytest.mark.parametrize("qids", [["007", "7", "9", "10", "1" * 20], ["-5", "007", "1" * 20, "7", "q1"]])
def test_runs_are_in_numeric_order_only_if_every_id_is_a_number(read, qids):
    assert [qid for qid, _ in read("".join(f"{qid}\tx\n" for qid in qids[::-1]))] == qids
