"""The benchmarks run from end to end, on the CPU where there is no GPU, and notice wrong answers."""

import gzip
import importlib
import json
import runpy
import shutil
import sys

import pytest

from gpusparse_pyserini import convert_index
from gpusparse_pyserini._index.opening import open_index
from support.commands import ROOT, run_python
from support.indexes import as_text, random_queries
from support.sources import content_of

pytestmark = pytest.mark.slow

WRONG_SCORES = """
_Searcher = __getattr__("GpuImpactSearcher")
_score = _Searcher.score
_Searcher.score = lambda *arguments: [scores + 1 for scores in _score(*arguments)]
"""


@pytest.fixture(autouse=True)
def in_the_root(monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.syspath_prepend(ROOT)


@pytest.fixture
def run_script(monkeypatch):
    """Run a script as `python -m` does, but in this process, which has imported torch already."""

    def run_script(name, *flags):
        monkeypatch.setattr(sys, "argv", [name, *map(str, flags)])
        monkeypatch.delitem(sys.modules, f"eval.{name}", raising=False)
        runpy.run_module(f"eval.{name}", run_name="__main__")

    return run_script


@pytest.fixture(scope="module")
def work_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("benchmarks")


@pytest.fixture
def output(tmp_path):
    return tmp_path / "rows.json"


@pytest.fixture
def small(work_dir, output):
    """The flags for two queries and small synthetic collections, which the tests share."""
    lines = "".join(f"{qid}\t{as_text(query)}\n" for qid, query in enumerate(random_queries(0, 2)))
    for name in importlib.import_module("eval.synthetic.vectors").TOPICS_FILES.values():
        (work_dir / name).write_bytes(gzip.compress(lines.encode()))
    return ["--topics-dir", work_dir, "--work-dir", work_dir, "--output", output, "--docs", 1100]


def rows_of(output):
    return json.loads(output.read_text())["rows"]


def test_every_script_finds_the_names_that_it_imports():
    """Some need data or packages that no test has, and so are never run here."""
    pytest.importorskip("sentence_transformers")
    for path in (ROOT / "eval").glob("*/*.py"):
        assert importlib.import_module(f"eval.{path.parent.name}.{path.stem}").__file__ == str(path)


def test_a_searcher_in_memory_is_timed(run_script, output):
    run_script("search.in_memory", "--docs", 300, "--output", output)
    assert rows_of(output)[-1]["job"] == "1000 queries as dicts"


@pytest.mark.pyserini
def test_indexing_for_bm25_is_timed(run_script, output, tmp_path):
    run_script("indexing.bm25", "--docs", 300, "--output", output, "--work-dir", tmp_path, "--repeats", 1)
    assert rows_of(output)[-1]["job"] == "export --vectors"


@pytest.mark.pyserini
def test_a_given_corpus_is_indexed_and_its_first_result_is_timed(run_script, output, tmp_path):
    corpus = tmp_path / "corpus.jsonl"
    corpus.write_text("".join(json.dumps({"id": str(n), "contents": f"memory {n}"}) + "\n" for n in range(9)))
    run_script("indexing.bm25", "--corpus", corpus, "--output", output, "--work-dir", tmp_path, "--repeats", 1)
    assert [row["docs"] for row in rows_of(output)] == [9, 9, 9]
    run_script("indexing.first_result", "--index", tmp_path / "bm25", "--output", output, "--repeats", 1)
    assert [row["system"] for row in rows_of(output)] == ["ours"]


def test_every_baseline_is_timed_on_the_chosen_collection(run_script, small, output, work_dir):
    run_script("search.engine", *small, "--collections", "topical")
    rows = rows_of(output)
    assert {row["collection"] for row in rows} == {"topical"}
    systems = [row["system"] for row in rows if (row["batch"], row["k"]) == (2, 1000)]
    assert systems == ["ours", "chunked", "scatter-add", "doc-parallel", "index_add_", "cuSPARSE", "dense"]
    assert (work_dir / "topical-1100").is_dir()


def test_the_report_compares_with_the_fastest_baseline_of_each_case(run_script, output, tmp_path, capsys):
    times = {1: {"ours": 2, "chunked": 30, "scatter-add": 20}, 500: {"ours": 2, "chunked": 8, "scatter-add": 20}}
    case = {"collection": "independent", "docs": 9, "queries": "splade-pp", "k": 1000}
    rows = [
        case | {"batch": batch, "system": system, "us_per_query": dict.fromkeys(["median", "min", "max"], time)}
        for batch, systems in (times | {6980: {"ours": 1}}).items()
        for system, time in systems.items()
    ]
    output.write_text(json.dumps({"machine": {"gpu": "none"}, "rows": rows}))
    run_script("search.report", output, tmp_path / "plot.png")
    table = [[cell.strip() for cell in line.split("|")[1:-1]] for line in capsys.readouterr().out.strip().splitlines()]
    assert table[0][3:6] == ["ours", "chunked", "scatter-add"]
    assert [row[-1] for row in table[2:]] == ["10.0", "4.0", ""]
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_the_current_version_is_timed_alone(run_script, small, output):
    run_script("search.against_release", *small, "--seconds", 0)
    rows = {row["case"]: row for row in rows_of(output)}
    assert not any("release" in row for row in rows.values())
    kinds = ["", ", each query excludes its top 10", ", RM3", ", Rocchio", ", fractional weights"]
    cases = [*(f"search_arrays{kind}" for kind in kinds), "batch_search", "search, k=10", "BM25: batch_search"]
    assert len({rows[case]["current_digest"] for case in cases}) == len(cases)
    assert rows["retrieve, all queries"]["current_digest"] == rows["batch_search"]["current_digest"]


def test_a_release_with_other_answers_is_named_and_still_saved(run_script, small, output, tmp_path, capsys):
    package = shutil.copytree(ROOT / "gpusparse_pyserini", tmp_path / "gpusparse_pyserini")
    with (package / "__init__.py").open("a") as source:
        source.write(WRONG_SCORES)
    with pytest.raises(SystemExit, match="^The versions disagree on: score$"):
        run_script("search.against_release", *small, "--seconds", 0, "--release", tmp_path)
    rows = rows_of(output)
    alone = [row["case"] for row in rows if "release" not in row]
    assert alone == ["the engine alone", "BM25: the engine alone"]
    for row in (row for row in rows if "release" in row):
        assert row["ratio"] == pytest.approx(row["current"]["median"] / row["release"]["median"], abs=1e-3, rel=2e-3)
    assert capsys.readouterr().out.count(" ±") == 2 * len(rows) - len(alone)


def test_a_release_that_is_missing_or_broken_is_named(run_script, small, tmp_path):
    with pytest.raises(SystemExit, match="does not hold the package"):
        run_script("search.against_release", *small, "--release", tmp_path)
    (tmp_path / "gpusparse_pyserini").mkdir()
    (tmp_path / "gpusparse_pyserini/__init__.py").touch()
    with pytest.raises(SystemExit, match="The release version failed"):
        run_script("search.against_release", *small, "--release", tmp_path)


def test_text_search_is_timed_on_both_engines(run_script, work_dir, output):
    flags = ["--work-dir", work_dir, "--output", output, "--docs", 1100, "--batch", 2]
    run_script("search.text", *flags, "--command-queries")
    assert [row["engine"] for row in rows_of(output) if row["measure"] == "QLD"] == ["gpu", "cpu"]


def test_updates_are_timed(run_script, small, output):
    run_script("indexing.updates", *small, "--sizes", 1100, "--updates", 10)
    assert [row["kind"] for row in rows_of(output) if row["measure"] == "updated"] == ["SPLADE", "BM25"]


def test_filters_on_fields_are_timed(run_script, small, output):
    run_script("search.where", *small)
    assert rows_of(output)[-1]["case"] == "each query one of 100 tenants"


def test_the_largest_index_is_built_and_checked(run_script, work_dir, output):
    run_script("search.largest", "--work-dir", work_dir, "--output", output, "--docs", 1100)
    assert rows_of(output)[1]["docs"] == 1100


def test_fetching_is_timed(run_script, output, tmp_path):
    (corpus := tmp_path / "corpus.jsonl").write_text('{"id": "a", "contents": "memory"}')
    run_script("indexing.storage", "--corpus", corpus, "--output", output)
    assert rows_of(output)[-1]["measure"] == "a fetch by docid"


def test_a_copy_in_format_3_holds_the_same_index(tmp_path):
    convert_index({"a": "solar wind wind", "b": "wind"}, tmp_path / "index", bm25=True)
    copy = importlib.import_module("eval.common.format3").copy_for(tmp_path, tmp_path / "index")
    assert (open_index(copy).manifest.version, content_of(copy)) == (3, content_of(tmp_path / "index"))


def test_the_server_is_timed_and_held_under_load(small, output):
    """In a process of its own, since the benchmark forks its clients."""
    result = run_python("-m", "eval.serving.rates", *small, "--seconds", 0.02, "--hold", 0.2, "--batch", 2)
    assert result.returncode == 0, result.stderr
    *timed, held = rows_of(output)
    assert [(row["clients"], row["errors"]) for row in timed] == [(1, 0), (4, 0), (1, 0), (64, 0), (64, 0)]
    assert (held["errors"], len(held["anonymous_mb"])) == (0, 10)


def test_the_server_is_timed_during_updates(small, output):
    result = run_python("-m", "eval.serving.updates", *small, "--seconds", 0.02, "--rounds", 1)
    assert result.returncode == 0, result.stderr
    assert [(row["commits"], row["errors"]) for row in rows_of(output) if "commits" in row] == [(2, 0), (2, 0)]
