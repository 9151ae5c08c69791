"""The eval command, on files small enough to score by eye."""

import random

import pytest

from gpusparse_pyserini import GpuSparseError
from support.commands import call, run_python, spawn
from support.judged import QRELS, RUN

pytest.importorskip("pytrec_eval")


def test_trec_eval_reverses_ties_and_ms_marco_keeps_them(score):
    assert score("-m recip_rank -m msmarco_mrr", qrels="q1 0 a 1") == [
        ("recip_rank", "all", "0.5000"),
        ("msmarco_mrr_10", "all", "1.0000"),
    ]


def test_ms_marcos_mrr_follows_ranks_to_its_cutoff_and_counts_every_judged_query(score):
    run = "".join(
        f"{qid}\t{docid}\t{rank}\n" for qid in "12" for rank, docid in reversed([*enumerate("abcdefghijk", 1)])
    )
    assert score("-q -m msmarco_mrr.10,100", qrels="1 0 d 1\n2 0 k 1\n3 0 a 1", run=run) == [
        ("msmarco_mrr_10", "1", "0.2500"),
        ("msmarco_mrr_100", "1", "0.2500"),
        ("msmarco_mrr_10", "2", "0.0000"),
        ("msmarco_mrr_100", "2", "0.0909"),
        ("msmarco_mrr_10", "all", f"{1 / 4 / 3:.4f}"),
        ("msmarco_mrr_100", "all", f"{(1 / 4 + 1 / 11) / 3:.4f}"),
    ]


@pytest.mark.parametrize(("flags", "mean", "note"), [("-c", "0.5000", "count as 0"), ("", "1.0000", "add -c")])
def test_missing_queries_are_counted(score, caplog, flags, mean, note):
    assert score(f"{flags} -m recall.10") == [("recall_10", "all", mean)]
    assert "lacks 1 of the 2 judged queries, such as q2" in caplog.text
    assert note in caplog.text


def test_a_repeated_measure_draws_the_form_that_gives_both(score, caplog):
    assert score("-m recall.1 -m recall.2") == [("recall_1", "all", "0.0000")]
    assert "-m recall.1,2" in caplog.text


@pytest.mark.parametrize(
    ("spelling", "usual"),
    [
        ("ndcg_cut_10", "ndcg_cut.10"),
        ("nDCG@10", "ndcg_cut.10"),
        ("NDCG", "ndcg"),
        ("R@1000 -m Recall@1 -m recall_5", "recall.1,5,1000"),
        ("R@1k", "recall.1000"),
        ("P_5 -m P@2", "P.2,5"),
        ("AP -m RR -m MAP@3 -m Success@1", "map -m recip_rank -m map_cut.3 -m success.1"),
        ("iprec_at_recall_0.50 -m Judged@2", "iprec_at_recall.0.5 -m judged.2"),
    ],
)
def test_measures_as_trec_eval_prints_them_and_as_papers_write_them(score, spelling, usual):
    assert score(f"-m {spelling}") == score(f"-m {usual}")


def test_rr_at_a_cutoff_is_recip_rank_within_it(score):
    assert score("-m RR@1 -m MRR@10") == [("recip_rank_1", "all", "0.0000"), ("recip_rank_10", "all", "0.5000")]


def test_docids_that_are_spelled_differently_are_shown(score, caplog):
    assert score("-m map", qrels="1 0 D1 1", run="1 Q0 d1 1 9.5 x") == [("map", "all", "0.0000")]
    assert "docids such as 'd1', and the qrels 'D1'" in caplog.text


@pytest.mark.parametrize(
    ("qrels", "run"),
    [
        ("1 a 1", "1 a 1\n1 b 2"),
        ("1 a 1", "1 a 90\n1 b 40"),
        ("1 a 1\n1 b 0\n1 c 1", "1 a 1"),
        ("1 a 1\n1 b 1", "1 a 7"),
    ],
)
def test_three_columns_in_the_wrong_order_draw_a_warning(score, caplog, qrels, run):
    score("-m map", qrels=qrels, run=run)
    assert "swapped" not in caplog.text
    score("-m map", qrels=run, run=qrels)
    assert "look swapped" in caplog.text


def test_a_cutoff_beyond_the_runs_depth_is_named(score, caplog):
    score("-m recall.10,100", run="".join(f"q1 {docid} {rank}\n" for rank, docid in enumerate("abcdefghij", 1)))
    assert "only 10 hits deep, so recall_100 can" in caplog.text


def test_a_query_with_only_negative_grades_scores_zero(files):
    result = spawn("eval", "-m", "all_trec", "-q", *files(qrels="q1 0 a -2\nq1 0 b -7"))
    assert result.returncode == 0
    assert f"{'ndcg':22}\tq1\t0.0000" in result.stdout


@pytest.mark.parametrize(
    ("flags", "texts", "message"),
    [
        ("", {"run": "7 Q0 a 1 1 x"}, "no query in common .* such as 7, and the qrels q1, q2"),
        ("", {"run": RUN + "q1 Q0 a 3 1 x"}, "run, line 3: query q1 lists the document a twice"),
        ("", {"run": RUN + "q1 Q0 c 3 nan x"}, "run, line 3: cannot read"),
        ("", {"run": RUN + "q1 Q0 c 3 1,5 x"}, "run, line 3: cannot read"),
        ("", {"run": RUN + "q1 Q0 c"}, "run, line 3: cannot read"),
        ("", {"run": RUN + "q1 Q0 c\0 3 1 x"}, "run, line 3: it holds a NUL"),
        ("", {"run": "\n"}, "run has no hits"),
        ("", {"qrels": RUN, "run": QRELS}, "qrels, line 1: cannot read"),
        ("", {"qrels": QRELS + "q2 0 y 0.5"}, "qrels, line 4: .* whole numbers"),
        ("", {"qrels": QRELS + "q2 0 y 99999999999"}, "qrels, line 4: .* whole numbers"),
        ("", {"qrels": QRELS + "q2 0 7"}, "qrels, line 4: cannot read"),
        ("", {"qrels": QRELS + "q2 0 z 1"}, "qrels, line 4: .* both 2 and 1"),
        ("", {"qrels": ""}, "qrels has no judgments"),
        ("-remove-unjudged", {"qrels": "q1 0 z 1"}, "No hit in .* is judged"),
        ("-m nDGC@10", {}, "Unknown measure 'nDGC@10'.* ndcg_cut.10"),
        ("-m AP(rel=2)", {}, "Unknown measure .* with -l"),
        ("-m bpref@10", {}, "bpref takes no parameters"),
        ("", {"run": QRELS}, "run has the columns of qrels.* Give the qrels first"),
        ("", {"qrels": "q1 a 9.5"}, "qrels, line 1: .* If this is the run, give the qrels before it"),
        ("", {"qrels": "qid docid rank\nq1 a 1"}, "qrels has the columns qid, docid, rank"),
        ("", {"run": '{"q1": ["a", "b"]}'}, "query 'q1': write its documents as"),
        ("", {"run": '{"q1": {"a": 1, "a": 2}}'}, "lists the document a twice"),
        ("", {"run": '{"q1": {"a": null}}'}, "run, line 1: cannot read"),
        ("", {"run": "q1 Q0 c\n" + RUN}, "run, line 1: cannot read"),
        ("", {"run": b"PAR1\x15\0"}, "run is a Parquet file"),
        ("-m P.0", {}, "Cannot read the cutoffs"),
        ("-m P.", {}, "Cannot read the cutoffs"),
        ("-m map.10", {}, "map takes no parameters"),
    ],
)
def test_bad_input_is_named(score, flags, texts, message):
    with pytest.raises(GpuSparseError, match=message):
        score(flags, **texts)


def test_mangled_files_are_scored_or_refused(score):
    rng, outcomes = random.Random(0), set()
    pieces = [" ", "\n", "\t", "\0", "-", ".", "e99", "inf", "7", "q1", "é", "\u2028", "\x1c", ""]
    for _ in range(300):
        texts = {"qrels": QRELS, "run": RUN}
        for name in rng.choices(list(texts), k=2):
            at = rng.randrange(len(texts[name]))
            texts[name] = texts[name][:at] + rng.choice(pieces) + texts[name][at + rng.randint(0, 3) :]
        try:
            [(_, _, value), _] = score("-c -M 1 -m ndcg -m msmarco_mrr", **texts)
        except GpuSparseError:
            outcomes.add("refused")
        else:
            assert 0 <= float(value) <= 1
            outcomes.add("scored")
    assert outcomes == {"refused", "scored"}


def test_an_error_ends_the_command_without_a_traceback(files):
    result = spawn("eval", *files(run="7 Q0 a 1 1 x"))
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("Error: ")


def test_scoring_a_file_loads_no_java(files):
    script = """
import atexit, runpy, sys
atexit.register(lambda: print({"jnius", "pyserini", "torch", "ir_datasets", "pandas"} & {*sys.modules}))
runpy.run_module("gpusparse_pyserini.eval", run_name="__main__")
"""
    assert run_python("-c", script, "-m", "map", *files()).stdout.split() == ["map", "all", "0.5000", "set()"]


def test_a_search_is_not_started_if_it_cannot_be_scored(files, tmp_path):
    qrels, _ = files()
    (tmp_path / "topics.tsv").write_text("1\tx")
    flags = ["--index", tmp_path / "no-such-index", "--topics", tmp_path / "topics.tsv", "--impact", "--qrels", qrels]
    with pytest.raises(GpuSparseError, match="is not a file"):
        call("search", *flags, "--output", tmp_path)
    with pytest.raises(GpuSparseError, match="would replace the qrels"):
        call("search", *flags, "--output", qrels)


def test_ids_outside_ascii_are_printed_in_an_ascii_locale(files):
    done = spawn("eval", "-qn", "-m", "map", *files(qrels="é 0 b 1", run="é b 1"), env={"PYTHONIOENCODING": "ascii"})
    assert done.stdout.split() == ["map", "é", "1.0000"]
