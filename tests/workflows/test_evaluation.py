"""The eval command, on files small enough to score by eye."""

import gzip
import random

import pytest

from gpusparse_pyserini import GpuSparseError
from support.commands import call, run_python, spawn

pytest.importorskip("pytrec_eval")

QRELS = "q1 0 a 1\nq1 0 c 0\nq2 0 z 2\n"
RUN = "q1 Q0 a 1 5000.000000 x\nq1 Q0 b 2 5000.000000 x\n"


@pytest.fixture
def files(tmp_path):
    def files(qrels=QRELS, run=RUN):
        for name, text in [("qrels", qrels), ("run", run)]:
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "qrels", tmp_path / "run"

    return files


@pytest.fixture
def score(files, capsys):
    def score(flags, **texts):
        call("eval", *flags.split(), *files(**texts))
        return [tuple(line.split()) for line in capsys.readouterr().out.splitlines()]

    return score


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


def test_a_query_with_only_negative_grades_scores_zero(files):
    result = spawn("eval", "-m", "all_trec", "-q", *files(qrels="q1 0 a -2\nq1 0 b -7"))
    assert result.returncode == 0
    assert f"{'ndcg':22}\tq1\t0.0000" in result.stdout


SAVED = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "CRLF and blanks": lambda text: "\r\n" + text.replace("\n", " \r\n\r\n").rstrip(),
    "tabs": lambda text: text.replace(" ", "\t"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "header": lambda text: ("qid Q0 docid rank score tag\n" if "Q0" in text else "query_id iter doc_id rel\n") + text,
}


@pytest.mark.parametrize("saved", SAVED)
def test_files_as_people_save_them(score, saved):
    assert score("-c -q", qrels=SAVED[saved](QRELS), run=SAVED[saved](RUN)) == score("-c -q")


@pytest.mark.parametrize(
    "qrels", ["query-id\tcorpus-id\tscore\nq1\ta\t1\nq1\tc\t0\nq2\tz\t2\n", QRELS.replace("\n", ".0\n"), QRELS + QRELS]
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
        ("-m nDCG@10", {}, "Unknown measure 'nDCG@10'.* ndcg_cut.10"),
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
    script = (
        "import sys; from gpusparse_pyserini._commands.eval import main; main(sys.argv[1:]);"
        "print({'jnius', 'pyserini', 'torch', 'ir_datasets'} & {*sys.modules})"
    )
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
