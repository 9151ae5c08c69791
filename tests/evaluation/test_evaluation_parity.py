"""The eval command against the trec_eval binary, line for line."""

import random
import re

import pytest

from gpusparse_pyserini.eval import trec_eval as our_module
from support.commands import call, spawn
from support.lucene import java_home, pyserini
from support.trec_eval import extract_trec_eval

pytest.importorskip("pytrec_eval")
pytestmark = pytest.mark.pyserini

FLAGS = [
    "",
    "-c",
    "-c -M 10 -m recip_rank",
    "-c -l 2 -m map -m recall.1000 -m num_rel",
    "-c -M 10 -l 2 -q -m ndcg_cut.10 -m recall.1000",
    "-q -m all_trec",
    "-cq -M3 -l2 -m all_trec",
    "-n -q -m set",
    "-J -c -q -M 4 -m all_trec",
    "-m P.30,7 -m success.2 -m iprec_at_recall.0.5,.25 -m Rprec_mult.1 -m map_cut.3",
    "-m recall.5 -m recall.10 -m P -m P.7",
    "-m P.7 -m official",
    # The measures for which trec_eval's code is not shown the unjudged hits at the end.
    *(
        f"{flags} -m official -m recall -m infAP -m gm_bpref -m Rprec_mult -m 11pt_avg -m binG -m ndcg -m ndcg_cut "
        "-m map_cut -m relative_P -m success -m set_recall -m num_nonrel_judged_ret"
        for flags in ("-q", "-q -M 7 -l 2", "-q -J -M 9")
    ),
]
DOCIDS = [*map(str, range(40)), "é", "B", "b", "～", "😀", "a\u00a0b"]
TIED_SCORES = ["300.000000", "300.000001", "299", "33.000000", "32.999996", "3.000000", "2.999999", "0", "-1e-6"]


@pytest.fixture(scope="module")
def trec_eval(tmp_path_factory):
    return extract_trec_eval(tmp_path_factory.mktemp("binary"))


@pytest.fixture
def check(trec_eval, capsys):
    def check(flags, qrels, run):
        capsys.readouterr()
        call("eval", *flags.split(), qrels, run)
        expected = re.sub(r"relstring .*\n", "", trec_eval(*flags.split(), qrels, run))  # text, not a measure
        assert capsys.readouterr().out.split("\n") == expected.split("\n") != [""]

    return check


def write_tied_run(folder, seed):
    """Lines in no order, queries that either file lacks, and scores that tie only as float32."""
    rng = random.Random(seed)
    qrels = [
        f"{qid} 0 {docid} {rng.choice([0, 0, 1, 1, 2, 3, -1]) if rank else rng.randint(0, 1)}\n"
        for qid in range(16)
        for rank, docid in enumerate(rng.sample(DOCIDS, rng.randint(1, 25 if qid % 2 else 3)))
    ]
    run = [
        f"{qid} Q0 {docid} {rank} {rng.choice(TIED_SCORES)} tag{qid}\n"
        for qid in range(3, 19)
        for rank, docid in enumerate(rng.sample(DOCIDS, rng.randint(1, len(DOCIDS))), 1)
    ]
    for name, lines in [("qrels", qrels), ("run", run)]:
        (folder / name).write_text("".join(rng.sample(lines, len(lines))), "utf-8")
    return folder / "qrels", folder / "run"


@pytest.mark.parametrize("flags", FLAGS)
def test_runs_full_of_ties(check, tmp_path, flags):
    for seed in range(12):
        check(flags, *write_tied_run(tmp_path, seed))


def test_rr_at_10_is_recip_rank_with_a_depth_of_10(trec_eval, tmp_path, capsys):
    files = write_tied_run(tmp_path, 3)
    call("eval", "-c", "-q", "-m", "RR@10", *files)
    expected = trec_eval("-c", "-q", "-M", 10, "-m", "recip_rank", *files)
    assert capsys.readouterr().out.split() == expected.replace("recip_rank", "recip_rank_10").split()


@pytest.fixture(scope="module")
def nfcorpus_run(shared_data, tmp_path_factory):
    run, data = tmp_path_factory.mktemp("nfcorpus") / "run", shared_data / "nfcorpus"
    topics = data / "topics.splade-v3.tsv.gz"
    call("search", "--index", data / "index.lucene9", "--topics", topics, "--impact", "--output", run)
    return run


@pytest.mark.parametrize("flags", ["-c -q -m all_trec", "-c -M 10 -l 2 -q -m official -m ndcg_cut.10 -m recall.1000"])
def test_the_nfcorpus_run(check, shared_data, nfcorpus_run, flags):
    check(flags, shared_data / "nfcorpus/qrels.txt", nfcorpus_run)


@pytest.mark.parametrize(
    ("words", "keywords", "is_msmarco"),
    [
        ("name -c -m judged.10,3 -m map", {}, False),
        ("name -M 5 -remove-unjudged -m map -m num_q", {}, False),
        ("name -c -M 10", {}, True),
        ("-m judged.5 -c -q -l 2 -m ndcg_cut.10 -m P.5", {"return_per_query_results": True}, False),
        ("-c -q -m recall.5,100", {"query_id": "7"}, False),
        ("name -m judged.5", {}, False),
    ],
)
def test_what_pyserini_adds_to_trec_eval(tmp_path, capsys, monkeypatch, words, keywords, is_msmarco):
    qrels, run = write_tied_run(tmp_path, 0)
    for path in (qrels, run):  # pandas would split at the no-break space
        path.write_text(path.read_text("utf-8").replace("\u00a0", ""), "utf-8")
    if is_msmarco:
        run.write_text(re.sub(r" Q0 (\S+) (\S+) .*", r"\t\1\t\2", run.read_text("utf-8")), "utf-8")
    monkeypatch.setenv("PATH", str(java_home() / "bin"), prepend=":")
    ours, theirs = (
        (module.trec_eval([*words.split(), str(qrels), str(run)], **keywords), capsys.readouterr().out)
        for module in (our_module, pyserini("eval.trec_eval"))
    )
    assert ours == theirs
    if is_msmarco:
        assert spawn("eval.trec_eval", *words.split()[1:], qrels, run).stdout == theirs[1]


@pytest.mark.parametrize(
    ("words", "error", "message"),
    [
        ("name -q -N 5", ValueError, "-N/--Number_docs_in_coll: this flag of trec_eval is not supported"),
        ("name -q -m relstring", ValueError, "Unknown measure 'relstring'"),
        ("name -m map", AssertionError, "need -q"),
    ],
)
def test_the_function_refuses_by_name(tmp_path, words, error, message):
    with pytest.raises(error, match=message):
        our_module.trec_eval([*words.split(), *write_tied_run(tmp_path, 0)], "7")
