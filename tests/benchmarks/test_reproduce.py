"""The table of published figures, and the script that runs it."""

import csv
import runpy
from importlib.metadata import version

import pytest

from gpusparse_pyserini import GpuSparseError
from support.commands import ROOT
from support.indexes import write_topics
from support.lucene import pyserini

pytest.importorskip("pytrec_eval")

SCRIPT = runpy.run_path(str(ROOT / "eval" / "reproduce.py"))
ROWS = SCRIPT["read_table"](SCRIPT["TABLE"])


@pytest.fixture
def reproduce(tmp_path, capsys):
    def reproduce(*arguments):
        status = SCRIPT["main"]([*map(str, arguments), "--runs", str(tmp_path / "runs"), "--device", "cpu"])
        lines = capsys.readouterr().out.splitlines()[2:]
        return status, [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]

    return reproduce


@pytest.mark.pyserini
@pytest.mark.parametrize(("row", "figure"), [("nfcorpus-guide", "0.3624"), ("nfcorpus-bm25", "0.3218")])
def test_nfcorpus_gets_the_published_figure(reproduce, shared_data, row, figure):
    assert reproduce(row, "--data", shared_data) == (0, [[row, "nDCG@10", figure, figure, "equal"]])


def test_rows_that_are_not_run_show_no_figure_of_ours(reproduce, caplog):
    status, lines = reproduce("--list")
    assert status == 0
    assert {(ours, verdict) for *_, ours, verdict in lines} == {("", "not run")}
    assert {measure for _, measure, *_ in lines} == SCRIPT["MEASURES"].keys()
    assert reproduce("nfcorpus-guide") == (1, [["nfcorpus-guide", "nDCG@10", "0.3624", "", "not run"]])
    assert "--data" in caplog.text
    with pytest.raises(GpuSparseError, match="No row is called dl91"):
        reproduce("dl91")


def test_a_figure_that_differs_fails(reproduce, toy_index, tmp_path):
    write_topics(tmp_path / "topics.tsv", {"1": {"y": 1}})
    (tmp_path / "qrels").write_text("1 0 b 1\n1 0 9 2\n")
    with (tmp_path / "table.csv").open("w") as file:
        figures = "MRR@10=0.3333 MAP=0.3338 R@1K=0.9994"
        csv.writer(file).writerows([ROWS[0], ["toy", toy_index, "DATA/topics.tsv", "", "DATA/qrels", 2, figures, ""]])
    status, lines = reproduce("t*", "--table", tmp_path / "table.csv", "--data", tmp_path)
    assert [line[-2:] for line in lines] == [["0.3333", "equal"], ["0.3333", "close"], ["1.0000", "DIFFERENT"]]
    assert status == 1


@pytest.mark.pyserini
def test_pyserini_knows_every_name_in_the_table():
    names, indexes = pyserini("search._base"), pyserini("prebuilt_index_info")
    rows = [row for row in ROWS if not row["index"].startswith("DATA/")]
    assert {row["index"] for row in rows} <= indexes.IMPACT_INDEX_INFO.keys() | indexes.TF_INDEX_INFO.keys()
    assert {row["qrels"] for row in rows} <= names.qrels_mapping.keys()
    if not version("pyserini").startswith("1."):  # 2.x dropped BEIR's encoded topics
        rows = [row for row in rows if not row["topics"].endswith(".test.splade-pp-ed")]
    assert {row["topics"] for row in rows} <= names.topics_mapping.keys()
