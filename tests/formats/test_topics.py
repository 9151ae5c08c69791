"""Topics files as people save them."""

import csv
import gzip
import html
import io
import json
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusparse_pyserini import GpuSparseError
from support.commands import call, search_flags
from support.indexes import ENERGY, write_index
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


CLEAN = [
    "<top>\n<num> Number: 1 </num>\n<title> tidal </title>\n<querytime> Feb 2011 </querytime>\n</top>",
    "<top>\n<num> 1\n<title> tidal\n<description> wind\n</top>",
    "<top><num>1</num><title>tidal</title><desc>wind</desc></top>",
    "<TOP>\n<NUM> Number: 001\n<TITLE> Topic: tidal\n<DESC> wind\n</TOP>",
    "<top>\n<num> Number: MB001 </num>\n<query> tidal </query>\n<querytime> 2011 </querytime>\n</top>",
    "<top>\n<num> C001 </num>\n<EN-title> tidal </EN-title>\n<EN-desc> wind </EN-desc>\n</top>",
    "Our topics\n<!-- <top><num>2<title>wind</top> -->\n<top>\n<num> 1\n<title>\ntidal\n",
    "<DOC>\n<DOCNO> 1 </DOCNO>\n<TEXT>\ntidal\n</TEXT>\n</DOC>",
    '<topics><topic number="1"><query>tidal</query><description>wind</description></topic></topics>',
    '<?xml version="1.0"?>\n<web>\n<topic number="1">\n<query>tidal</query>\n<subtopic number="2"/></topic></web>',
    "<topics>\n\t<topic>\n\t\t<number>1</number>\n\t\t<title>&#116;idal</title>\n\t</topic>\n</topics>",
    '{"_id": "1", "title": "", "text": "tidal"}',
    '{"QID": 1, "Question": "tidal", "answers": ["wind"], "score": NaN}',
    '# exported today\n{"id": "1", "query": "tidal"}',
    '{"1": "tidal"}',
    '// exported today\n{"1": "tidal"}',
    '{"1": {"text": "tidal"}}',
    '[{"id": "1", "query": "tidal"}]',
    '"1"\t"tidal"',
    "number\tquery\n1\ttidal",
    "Query ID\tQuery Text\n1\ttidal\n\t\nQuery ID\tQuery Text",
    "qid\tlang\tquery\n1\ten\ttidal",
    "# qid\tlang\tquery\n1\ten\ttidal",
    "#\tlang\tquery\n1\ten\ttidal",
    "query\tqid\ntidal\t1",
    "_id\ttitle\ttext\n1\t\ttidal",
    "\tqid\tquery\n0\t1\ttidal",
    '"qid"\t"query"\n"7"\t1\t"tidal"',
    "qid,query\n1,tidal",
    "qid;query\n1;tidal\n;\n",
    "qid, query\n1, tidal,,",
    "1,tidal",
    '"1";"tidal"',
    "1:tidal",
    "# our topics, 2011\n#unfinished\nqid\tquery\n# the first\n1\ttidal",
]
WARNED = [
    ('{"id": "1", "title": "tidal", "vector": {"wind": 2}}', "`title` is taken as the query, and not `vector`"),
    ('{"id": 1, "qid": "q7", "query": "tidal"}', "`id` is taken as the id, and not `qid`"),
    ("qid\tquery\ttitle\n1\ttidal\twind", "`query` is taken as the query, and not `title`"),
    ("1\ttidal\ten", "has 3 columns, and the second is taken as the query"),
    ("qid\tquery\n1\ttidal\ten", "more columns than the header"),
    ("qid\tfrage\n1\ttidal", "line 1 looks like a header row"),
    ('1\t"tidal"', "quotes around every value"),
    ("Topics of 2011\nqid,query\n1,tidal", "line 1 is taken for a title"),
    ("2011 topics;\n;\nqid;query\n1;tidal", "line 1 is taken for a title"),
    ("Our topics\t\n1\ttidal", "line 1 is taken for a title"),
    ('{"1": "tidal", "remarks": "checked"}', "every key, such as 'remarks', is taken as a topic's id"),
    ("1:4:tidal", "id:priority:query"),
]


@pytest.fixture
def run_of(tmp_path, read):
    def run(content):
        read(content)
        call("search", *search_flags(write_index(tmp_path / "index", ENERGY), tmp_path / "topics", tmp_path / "run"))
        return (tmp_path / "run").read_text()

    return run


@pytest.mark.parametrize("content", CLEAN)
def test_an_ordinary_file_gives_the_clean_run(run_of, caplog, content):
    assert run_of(content) == "1 Q0 d3 1 90.000000 Anserini\n"
    assert not caplog.text


@pytest.mark.parametrize(("content", "warning"), WARNED)
def test_a_choice_that_could_be_wrong_is_named(run_of, caplog, content, warning):
    assert run_of(content) == "1 Q0 d3 1 90.000000 Anserini\n"
    assert warning in caplog.text


@pytest.mark.parametrize(
    "content",
    [
        '1\t{"tidal": 2}',
        "1\t{'tidal': 2}",
        '1\t"{""tidal"": 2}"',
        'qid,vector\n1,"{""tidal"": 2, ""title"": 0}"',
        '{"1": {"tidal": 2, "title": 0}}',
        '{"id": "1", "title": " ", "contents": "wind", "vector": {"tidal": 2}}',
    ],
)
def test_a_vector_in_any_form(run_of, content):
    assert run_of(content) == "1 Q0 d3 1 180.000000 Anserini\n"


@pytest.mark.parametrize(
    ("content", "topics"),
    [
        ('1\t" # null\n2\t" a "\n3\t{ " x " }\n4\t[ " y " ]', ['" # null', '" a "', '{ " x " }', '[ " y " ]']),
        ('1\t"new york"\n2\tx\n3\t"a, b"\n4\t"say ""hi"""', ['"new york"', "x", "a, b", 'say "hi"']),
        ('1,"a, b"\n2,"two\nlines"\n3,c # d', ["a, b", "two\nlines", "c # d"]),
        ("1:a, b: c\n2:d", ["a, b: c", "d"]),
        ("1\t\n2\tquery", ["", "query"]),
        ("<top>\n<num> 1\n<title> x\n<top>\n<num> 2\n<title> star wars: y < z", ["x", "star wars: y < z"]),
    ],
)
def test_what_is_text_stays_text(read, content, topics):
    assert read(content) == [(str(qid), query) for qid, query in enumerate(topics, 1)]


def test_dprs_questions_are_numbered_from_0(read):
    assert read("tidal\t[\"an answer\"]\nwho is it\t['me', 'you']") == [("0", "tidal"), ("1", "who is it")]


def delimited(topics, header=(), **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *topics.items()])
    return text.getvalue()


def each(template, topics, spell=str):
    return "".join(template.format(qid, spell(query)) for qid, query in topics.items())


WRITERS = [
    lambda topics: each("{}\t{}\n", topics),
    lambda topics: each("{}:{}\n", topics),
    lambda topics: each("<top>\n<num> Number: {}\n<title> {}\n<desc> other\n", topics),
    lambda topics: each("<DOC>\n<DOCNO>{}</DOCNO>\n{}\n</DOC>\n", topics),
    lambda topics: each('<topic number="{}"><query>{}</query></topic>', topics, html.escape),
    lambda topics: each('{{"_id": "{}", "title": "", "text": {}}}\n', topics, json.dumps),
    lambda topics: json.dumps([{"qid": int(qid), "query": query} for qid, query in topics.items()], indent=1),
    lambda topics: json.dumps({qid: {"title": query} for qid, query in topics.items()}),
    json.dumps,
    *(
        partial(delimited, header=header, delimiter=delimiter, quoting=quoting)
        for header in [(), ("QID", "Query")]
        for delimiter in "\t,;|"
        for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    ),
]
WORDS = ["tidal", "query", "id", "#", "a,b", "c;d", "it's", '5"', "2011", "é中😀", "r&b", "x|y", "null", "12:30"]


@settings(max_examples=40)
@given(
    topics=st.dictionaries(
        st.integers(1, 999).map(str), st.lists(st.sampled_from(WORDS), min_size=1, max_size=4).map(" ".join), min_size=1
    ),
    save=st.sampled_from(list(SAVED_AS.values())),
)
def test_any_topics_read_back_the_same_from_every_form(read, topics, save):
    for write in WRITERS:
        text = write(topics).replace("\r\n", "\n")
        assert dict(read(save(text))) == topics, text


def test_a_repeated_qid_names_both_lines(read, caplog):
    assert dict(read("1\tx\n\n1\ty\n")) == {"1": "y"}
    assert "topics, line 3 repeats the id 1 of line 1" in caplog.text
    assert dict(read('{"2": "x", "2": "y"}')) == {"2": "y"}
    assert "repeats the id 2" in caplog.text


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
        ("\tx\n2\ty\n", "line 1: cannot read"),
        ('Our topics\n{"1": "x", "2": "y"}', "line 1: .* is not a JSON object"),
        ("1 x\n", "line 1: no tab"),
        ("1 x\n2\ty\n", "line 1: cannot read"),
        ("solar, wind\nwaves, tides\n", "line 1: no tab"),
        ("1,x\n2\ty\n", "line 2: no comma"),
        ("1,tidal, wind\n", "line 1: a further comma could be part of the query"),
        ("qid;query\n1;tidal; wind\n", "line 2: a further semicolon"),
        ('1,"tidal" wind\n', "line 1: its quotes do not pair up"),
        ("lang\tqid\tquery\nen\t1\n", "line 2: no tab before the query"),
        ("1\tx\nqid\tquery\n2\ty\n", "line 2 is a header row below other rows"),
        ('1\t["tidal", "wind"]\n', "line 1: the query is a list"),
        ('1\t{"tidal": 2\n', "line 1: the query starts as a vector"),
        ('1\t{"tidal": -2}\n', "line 1: 'tidal' has the weight -2"),
        ("1\t{4: 1.0}\n", "line 1: its vector has token numbers"),
        ('{"id": "1", "indices": [4], "values": [1.0]}', "line 1: its vector has token numbers.* tokenizer"),
        ('{"id": "1", "vector": {"indices": [4], "values": [1.0]}}', "line 1: its vector has token numbers"),
        ('{"id": "1", "vector": [0.1, 0.2]}', "line 1: no query"),
        ('{"vector": {"tidal": 1}}', "line 1: no id"),
        ('{"nummer": "1", "frage": "x"}\n{"nummer": "2", "frage": "y"}', "line 2: no id"),
        ('{"qid": {"0": "1"}, "query": {"0": "tidal"}}', "line 1: no id"),
        ('{"all": [{"id": "1", "query": "x"}]}', "topic 'all': no query"),
        ('<topic number="1"><query>r & b</query></topic>', "line 1: this topic is not valid XML"),
        ('<topic number="1"><description>x</description></topic>', "line 1: no number or no query"),
        ("<top>\n<num> 1\n<title> x\n</top>\n<num> 2\n<title> y\n</top>", "line 5: this topic has no <top>"),
        ("<top>\n<num> 1\n<title> x\n<num> 2\n<title> y\n</top>", "line 1: a topic needs a <num>"),
        (b"PAR1\x15\x04\x15", "is a Parquet file"),
        (b"PK\x03\x04\x14\0", "is a spreadsheet's own file"),
        ("1\tx\nq 2\ty\n", "line 2: 'q 2' cannot stand in a run"),
        ("\tx\n", "line 1: '' cannot stand in a run"),
        (b"1\tx\n2\t\xe9\n", "line 2: this is not UTF-8"),
        pytest.param(gzip.compress(b"1\tx\n" * 99)[:-9], "damaged or cut short", id="half a gzip"),
        ('{"id": 1, "title": "x"}\n\n{"id": 2,\n', "line 3: not valid JSON"),
        ('{"id": 1, "title": "x"\n{"id": 2}\n', "line 1: not valid JSON"),
        ('{"id": 1, "title": "x"}\n["y"]\n', "line 2: .* is not a JSON object"),
        ('{"title": "x"}', "line 1: no id"),
        ('{"id": 1, "answer": "x"}', "line 1: no query"),
        ('{"id": 1, "vector": {"x": NaN}}', "line 1: 'x' has the weight nan"),
        ('{"id": 1, "vector": {"x": -1}}', "line 1: 'x' has the weight -1"),
        ('{\n\n"1": {"title": "x"},\n"2": oops\n}', "line 4: not valid JSON"),
        ("<top>\n<title> x\n</top>", "line 1: a topic needs a <num>"),
    ],
)
def test_a_bad_file_names_its_fault(read, content, message):
    with pytest.raises(GpuSparseError, match=f"topics.* ?{message}"):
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


def test_a_query_in_the_first_column_may_start_with_a_hash(tmp_path):
    (tmp_path / "topics").write_text("query,id\n# Solar,q1\n# a comment\nwind,q2\n")
    assert topics_of(tmp_path / "topics") == {"q1": "# Solar", "q2": "wind"}
