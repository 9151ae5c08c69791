"""Runs and qrels as people save them, read through the eval command."""

import csv
import io
import json
import operator
import random
import re
from itertools import product

import pytest

from gpusparse_pyserini import GpuSparseError, read_qrels
from support.judged import QRELS, RUN
from support.sources import PACKINGS

pytest.importorskip("pytrec_eval")

SAVED = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "CRLF and blanks": lambda text: "\r\n" + text.replace("\n", " \r\n\r\n").rstrip(),
    "tabs": lambda text: text.replace(" ", "\t"),
    **{name: lambda text, pack=pack: pack(text.encode()) for name, pack in PACKINGS.items()},
    "commas": lambda text: text.replace(" ", ", "),
    "semicolons and decimal commas": lambda text: text.replace(" ", ";").replace(".", ",") + ";;;\n",
    "quotes": lambda text: re.sub(r"(\S+)", r'"\1"', text),
    "aligned with tabs": lambda text: text.replace(" ", "\t\t"),
    "tabs and spaces": lambda text: text.replace(" ", "\t").replace("\t", " ", 1),
    "comments": lambda text: "# made on 1 May 2011\n#\n" + text.replace("\n", "\n#next query\n# q1 0 b 1\n"),
    "title": lambda text: "Results for the paper\n" + text,
    "title and header": lambda text: "Query results of 2011\n" + SAVED["header"](text),
    "header": lambda text: ("qid Q0 docid rank score tag\n" if "Q0" in text else "query_id iter doc_id rel\n") + text,
}


@pytest.mark.parametrize("saved", SAVED)
def test_files_as_people_save_them(score, saved):
    assert score("-c -q", qrels=SAVED[saved](QRELS), run=SAVED[saved](RUN)) == score("-c -q")


@pytest.mark.parametrize(
    "qrels",
    ["query-id\tcorpus-id\tscore\nq1\ta\t1\nq1\tc\t0\nq2\tz\t2\n", QRELS.replace("\n", ".0e+00\n"), QRELS + QRELS],
)
def test_other_spellings_of_qrels(score, qrels):
    assert score("-c -q", qrels=qrels) == score("-c -q")


def test_ids_are_opaque(score):
    run = "007 Q0 NaN 1 2 x\n007 Q0 #1 2 1 x\n7 Q0 null 1 1 x"
    assert score("-q -n -m map", qrels="007 0 #1 1\n7 0 null 1", run=run) == [
        ("map", "007", "0.5000"),
        ("map", "7", "1.0000"),
    ]


@pytest.mark.parametrize(
    ("run", "note"),
    [
        ("1\td1\t9.5\n1\td2\t3.5", "read as scores"),
        ("1 d2 -3\n1 d1 -1", "read as scores"),
        ("1 d1 90\n1 d2 40", "read as scores"),
        ("1 d2 40\n1 d1 90\n1 d3 5", "read as scores"),
        ("1 d1 1\n1 d2 2", "read as ranks"),
        ("1 d2 2\n1 d1 1", "read as ranks"),
        ("1 d1 3\n1 d2 7", "read as ranks"),
        ("qid docid score\n1 d1 2\n1 d2 1", "header row"),
        ("1 d1 1 9.5\n1 d2 2 3.5", ""),
        ("1 d1 1 9.5 tag\n1 d2 2 3.5 tag", ""),
        ("1 Q0 d1 1 9.5\n1 Q0 d2 2 3.5", ""),
        ("1\tQ0\td1\t1\t9.5\tmy run\n1\tQ0\td 2\t2\t3.5\tmy run", ""),
        ("1\td 2\t2\n1\td1\t1", "read as ranks"),
        (",qid,docid,docno,rank,score,query\n0,1,17,d1,0,9.5,a b\n1,1,4,d2,1,3.5,a b", "header row"),
        ('"qid" "docid" "score"\n"1" 1 "d1" 9.5\n"2" 1 "d2" 3.5', "header row"),
    ],
)
def test_the_columns_of_a_run(score, caplog, run, note):
    caplog.set_level("INFO")
    assert score("-m recip_rank", qrels="1 0 d1 1", run=run) == [("recip_rank", "all", "1.0000")]
    assert note in caplog.text


@pytest.mark.parametrize(
    ("run", "warning"),
    [
        ("1 d1 9.5 1\n1 d2 3.5 2", "in each other's columns"),
        ("1 Q0 d1 90 1 x\n1 Q0 d2 40 2 x", "in each other's columns"),
        ("1 Q0 d1 1 0.1 x\n1 Q0 d2 2 0.7 x", "If they are distances"),
        ("1 d1 2\n1 d2 1", "read as ranks. If that is wrong, add the header"),
    ],
)
def test_a_run_that_is_scored_against_its_own_order_draws_a_warning(score, caplog, run, warning):
    assert score("-m recip_rank", qrels="1 0 d1 1", run=run) == [("recip_rank", "all", "0.5000")]
    assert warning in caplog.text


def test_beirs_quoted_docids(score):
    qrels = 'query-id\tcorpus-id\tscore\n1\t"""Heroes""_(album)"\t1\n1\tParis,_Texas\t1'
    assert score("-m map", qrels=qrels, run='1 "Heroes"_(album) 1\n1 Paris,_Texas 2') == [("map", "all", "1.0000")]


def test_a_short_row_of_qrels_is_refused_far_below_their_header(tmp_path):
    (tmp_path / "qrels").write_text("qid\tdocid\trel\n" + "# a comment\n" * 100 + "q1\td1\n")
    with pytest.raises(GpuSparseError, match="qrels, line 102: cannot read 'q1 d1'"):
        read_qrels(tmp_path / "qrels")


def tables(rows, names):
    """The rows with every separator and quoting, with their header and without it."""
    for delimiter, quoting, header in product("\t ,;|", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL], [[], [names]]):
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(header + rows)
        yield text.getvalue()


def json_forms(nested, name):
    yield json.dumps(nested)
    yield json.dumps(nested, indent=2)
    records = [
        {"query_id": qid, "doc_id": docid, name: value} for qid in nested for docid, value in nested[qid].items()
    ]
    yield "\n".join(map(json.dumps, records))


@pytest.mark.parametrize("seed", range(6))
def test_any_judgments_and_hits_read_back_the_same_from_every_form(score, seed):
    rng = random.Random(seed)
    docids = ["7", "007", "0", "d,1", "a;b", "é中", "#x", "it's", "doc", "NaN", "1e3", "x|y"]
    qids = rng.sample(["1", "02", "q3", "#4", "5.1"], 3)
    grades = {qid: {docid: rng.randint(0, 3) for docid in rng.sample(docids, 6)} for qid in qids}
    scores = {qid: {docid: 20.5 - rank for rank, docid in enumerate(rng.sample(docids, 8))} for qid in qids}
    judgments = [[qid, "0", docid, grade] for qid in qids for docid, grade in grades[qid].items()]
    hits = [[qid, "Q0", docid, int(21.5 - value), value, "x"] for qid in qids for docid, value in scores[qid].items()]
    clean = {
        name: "".join(" ".join(map(str, row)) + "\n" for row in rows)
        for name, rows in [("qrels", judgments), ("run", hits)]
    }

    def forms(rows, names, *choices):
        for columns in choices:
            pick = operator.itemgetter(*columns)
            yield from tables([list(pick(row)) for row in rows], pick(names))

    flags = "-q -m num_ret -m num_rel -m ndcg -m map -m msmarco_mrr"
    expected = score(flags, **clean)
    for qrels in [
        *forms(judgments, ["Topic", "iter", "DocNo", "Rel"], range(4), [0, 2, 3]),
        *json_forms(grades, "relevance"),
    ]:
        assert score(flags, qrels=qrels, run=clean["run"]) == expected, qrels
    names = ["qid", "Q0", "docid", "rank", "score", "tag"]
    for run in [
        *forms(hits, names, range(6), range(5), [0, 2, 3, 4], [0, 2, 3], [0, 2, 4]),
        *json_forms(scores, "score"),
    ]:
        assert score(flags, qrels=clean["qrels"], run=run) == expected, run
