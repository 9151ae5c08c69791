"""The search command on converted indexes, with no Java: its messages, and where it differs from Pyserini's."""

import re
import tracemalloc

import pytest

from gpusparse_pyserini import GpuSparseError
from gpusparse_pyserini._search.scheduler import BatchSizes, Room
from support.commands import call, search_flags, spawn
from support.indexes import TOY, write_index, write_topics


@pytest.fixture
def search(tmp_path):
    """Returns the run's qid, docid and rank columns."""

    def run(topics, *flags, collection=TOY, **limits):
        (tmp_path / "topics").write_text(topics, "utf-8")
        paths = ["--index", write_index(tmp_path / "index", collection), "--topics", tmp_path / "topics"]
        call("search", *paths, "--output", tmp_path / "run", "--impact", "--device", "cpu", *flags, **limits)
        lines = [line.split() for line in (tmp_path / "run").read_text("utf-8").splitlines()]
        return [f"{qid} {docid} {rank}" for qid, _, docid, rank, _, _ in lines]

    return run


def test_qids_stay_as_written(search):
    assert search("7\tz\n007\ty\n", "--hits", 1) == ["007 b 1", "7 é 1"]


def test_queries_without_hits_are_counted(search, caplog):
    assert search("1\t\n2\tzzz\n3\tz\n") == ["3 é 1"]
    assert "2 of 3 queries have no hits" in caplog.text


def test_each_stage_is_timed(search, caplog):
    caplog.set_level("INFO", "gpusparse_pyserini")
    search("1\tx")
    assert re.findall(r"(\w+) [\d.]+ s", caplog.messages[-1]) == ["loading", "encoding", "searching", "writing"]


def test_ids_of_mixed_kinds_are_in_string_order(search):
    qids = ["q1", "-5", "007", "7", "1" * 20]
    assert search("".join(f"{qid}\tz\n" for qid in qids)) == [f"{qid} é 1" for qid in sorted(qids)]


def test_vectors_as_topics_keep_their_fractions(search):
    topics = '{"id": 1, "vector": {"x": 1, "y": 0.9}}'
    assert search(topics, "--hits", 1) == search(topics, "--hits", 1, "--fractional-weights") == ["1 b 1"]
    assert search(topics, "--hits", 1, "--no-fractional-weights") == ["1 é 1"]


@pytest.mark.parametrize("batch_size", [1, 64])
def test_the_query_is_removed_at_any_batch_size(search, batch_size):
    collection = [("7", {"x": 2}), ("8", {"x": 1}), ("9", {"y": 1})]
    assert search("7\tx", "--remove-query", "--batch-size", batch_size, collection=collection) == ["7 8 1"]


def test_repeated_docids_stay_unless_removed(search):
    collection = [("d1", {"x": 3}), ("d1", {"x": 2}), ("d2", {"x": 1}), ("d3", {"y": 1})]
    assert search("1\tx", collection=collection) == ["1 d1 1", "1 d1 2", "1 d2 3"]
    assert search("1\tx", "--remove-duplicates", collection=collection) == ["1 d1 1", "1 d2 2"]


def test_the_run_is_the_same_in_any_number_of_pieces(search):
    topics = "".join(f"{qid}\t{'xyz'[qid % 3]}\n" for qid in [*range(12, 0, -1), 5])
    whole = search(topics, "--remove-query")
    assert search(topics, "--remove-query", sizes=BatchSizes(job=Room(99, 9), encoding=Room(5, 99))) == whole != []


def test_long_topics_are_not_all_held_at_once(toy_index, tmp_path):
    sizes = BatchSizes(encoding=Room(2048, 2048, characters=1 << 20))
    flags = search_flags(toy_index, tmp_path / "topics", tmp_path / "run")
    (tmp_path / "topics").write_text("".join(f"{qid}\t{'x ' * 100_000}\n" for qid in range(400)))
    call("search", *flags, sizes=sizes)  # compiles
    tracemalloc.start()
    try:
        call("search", *flags, sizes=sizes)
        assert tracemalloc.get_traced_memory()[1] < (tmp_path / "topics").stat().st_size / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("run_format", ["trec", "msmarco"])
def test_qrels_print_the_runs_measures(toy_index, tmp_path, capsys, run_format):
    pytest.importorskip("pytrec_eval")
    (tmp_path / "qrels").write_text("1 0 é 1\n2 0 b 1", "utf-8")
    topics = write_topics(tmp_path / "topics.tsv", {"1": {"x": 1}, "2": {"unknown": 1}})
    flags = ["--output", tmp_path / "run", "--output-format", run_format, "--qrels", tmp_path / "qrels"]
    call("search", "--index", toy_index, "--topics", topics, "--impact", "--device", "cpu", *flags)
    names = ["map", "recip_rank", "recall_100", "recall_1000", "ndcg_cut_10", "msmarco_mrr_10"]
    assert capsys.readouterr().out == "".join(f"{name:22}\tall\t0.5000\n" for name in names)


def test_measures_deeper_than_the_hits_get_a_note(search, tmp_path, caplog):
    pytest.importorskip("pytrec_eval")
    (tmp_path / "qrels").write_text("1 0 50 1")
    collection = [(str(number), {"x": 1 + number}) for number in range(99)] + TOY
    search("1\tx", "--hits", 10, "--qrels", tmp_path / "qrels", collection=collection)
    assert "only 10 hits deep, so recall_100, recall_1000 can see no further" in caplog.text


def test_bad_qrels_show_before_the_index_is_opened(search):
    pytest.importorskip("pytrec_eval")
    with pytest.raises(GpuSparseError, match="no qrels called /no/such/qrels.txt"):
        search("1\tx", "--qrels", "/no/such/qrels.txt", "--index", "/no/such/index")


def test_a_failure_keeps_the_earlier_run(search, tmp_path):
    search("1\tz")
    with pytest.raises(GpuSparseError, match="'d 2' would break the columns"):
        search("1\tx", collection=[("d 2", {"x": 1}), ("d3", {"y": 1})])
    assert (tmp_path / "run").read_text("utf-8") == "1 Q0 é 1 300.000000 Anserini\n"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--k1 0.9 --b 0.4", "--k1 is for BM25"),
        ("--fields title=1 body=2", "--fields is for BM25"),
        ("--language zh", "--language is for BM25"),
        ("--dense --hnsw", "--dense is for dense search"),
        ("--de", "--dense is for dense search"),
        ("--topics-format mbeir", "mbeir is for dense search"),
        ("--rm3-py", "Use --rm3"),
        ("--encoder a --onnx-encoder b", "not both"),
        ("--pretokenized --tokenizer a", "not both"),
        ("--qrels q.txt --output-format kilt", "cannot score a KILT run"),
        ("--prcl lr", "needs a vectorizer"),
        ("--encoder my-model", "Unknown query encoder"),
        ("--index /no/such/index", "/no/such/index does not exist"),
        ("--topics missing.tsv", "Cannot read missing.tsv"),
    ],
)
def test_a_refusal_is_one_line_and_writes_nothing(search, tmp_path, flags, message):
    with pytest.raises(GpuSparseError, match=f"^[^\n]*{message}[^\n]*$"):
        search("1\tx", *flags.split())
    assert not list(tmp_path.glob("*run*"))


def test_a_refusal_exits_with_an_error_and_no_traceback():
    result = spawn("search", "--index", "a", "--topics", "b", "--encoder", "c")
    assert result.returncode == 1
    assert result.stderr == "Error: --encoder is for impact search. Add --impact, or leave it out for BM25.\n"


@pytest.mark.slow
def test_text_outside_ascii_survives_an_ascii_locale_and_a_pipe(tmp_path):
    terms = ["中", "😀", "é", "e\u0301"]
    index = write_index(tmp_path / "index", [(f"文書{number}", {term: 1}) for number, term in enumerate(terms)])
    result = spawn(
        "search",
        *["--index", index, "--topics", "/dev/stdin", "--output", "/dev/stdout", "--output-format", "msmarco"],
        *["--impact", "--device", "cpu"],
        env={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
        input="".join(f"{number}\t{term}\n" for number, term in enumerate(terms)),
    )
    assert result.stdout == "".join(f"{number}\t文書{number}\t1\n" for number in range(4))
