"""The GPU benchmarks run from end to end, on the CPU where there is no GPU, and notice wrong answers."""

import gzip
import json
import runpy
import shutil

import pytest

from support.commands import ROOT, run_python
from support.indexes import as_text, random_queries

pytestmark = pytest.mark.slow

WRONG_SCORES = """
from ._pyserini.impact import GpuImpactSearcher as _Searcher
_score = _Searcher.score
_Searcher.score = lambda *arguments: [scores + 1 for scores in _score(*arguments)]
"""


@pytest.fixture(scope="module")
def run_script(tmp_path_factory):
    """A function that runs a script on small synthetic collections, and returns the process and its results file."""
    folder = tmp_path_factory.mktemp("benchmarks")
    lines = "".join(f"{qid}\t{as_text(query)}\n" for qid, query in enumerate(random_queries(0, 2)))
    for name in runpy.run_path(str(ROOT / "eval/synthetic.py"))["TOPICS_FILES"].values():
        (folder / name).write_bytes(gzip.compress(lines.encode()))

    def run_script(script, *flags):
        output = folder / f"{script}.json"
        places = ["--topics-dir", folder, "--work-dir", folder, "--output", output]
        return run_python(ROOT / f"eval/{script}.py", *places, "--docs", 1100, *flags), output

    return run_script


def rows_of(output):
    return json.loads(output.read_text())["rows"]


@pytest.mark.parametrize(
    ("script", "last_job"),
    [("in_memory", "1000 queries as dicts"), pytest.param("building", "export --vectors", marks=pytest.mark.pyserini)],
)
def test_the_benchmarks_of_building_run_to_their_end(tmp_path, script, last_job):
    flags = ["--work-dir", tmp_path, "--repeats", 1] if script == "building" else []
    result = run_python(ROOT / f"eval/{script}.py", "--docs", 300, "--output", tmp_path / "rows.json", *flags)
    assert result.returncode == 0, result.stderr
    assert rows_of(tmp_path / "rows.json")[-1]["job"] == last_job


def test_every_baseline_is_timed_on_the_chosen_collection(run_script):
    result, output = run_script("gpu_engine", "--collections", "topical")
    assert result.returncode == 0, result.stderr
    rows = rows_of(output)
    assert {row["collection"] for row in rows} == {"topical"}
    systems = [row["system"] for row in rows if (row["batch"], row["k"]) == (2, 1000)]
    assert systems == ["ours", "chunked", "scatter-add", "doc-parallel", "index_add_", "cuSPARSE", "dense"]
    assert (output.parent / "topical-1100").is_dir()


def test_the_report_compares_with_the_fastest_baseline_of_each_case(tmp_path):
    times = {1: {"ours": 2, "chunked": 30, "scatter-add": 20}, 500: {"ours": 2, "chunked": 8, "scatter-add": 20}}
    case = {"collection": "independent", "docs": 9, "queries": "splade-pp", "k": 1000}
    rows = [
        case | {"batch": batch, "system": system, "us_per_query": dict.fromkeys(["median", "min", "max"], time)}
        for batch, systems in (times | {6980: {"ours": 1}}).items()
        for system, time in systems.items()
    ]
    (tmp_path / "gpu.json").write_text(json.dumps({"machine": {"gpu": "none"}, "rows": rows}))
    result = run_python(ROOT / "eval/gpu_report.py", tmp_path / "gpu.json", tmp_path / "plot.png")
    assert result.returncode == 0, result.stderr
    table = [[cell.strip() for cell in line.split("|")[1:-1]] for line in result.stdout.strip().splitlines()]
    assert table[0][3:6] == ["ours", "chunked", "scatter-add"]
    assert [row[-1] for row in table[2:]] == ["10.0", "4.0", ""]
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_the_current_version_is_timed_alone(run_script):
    result, output = run_script("against_release")
    assert result.returncode == 0, result.stderr
    rows = {row["case"]: row for row in rows_of(output)}
    assert not any("release" in row for row in rows.values())
    kinds = ["no filter", "each query excludes its top 10", "RM3, batch 500", "Rocchio, batch 500"]
    assert len({rows[f"search_arrays, {kind}"]["current_digest"] for kind in kinds}) == len(kinds)
    whole, fractional = (rows[f"engine, {kind}, batch 500"] for kind in ("splade-pp", "fractional weights"))
    assert whole["current_digest"] != fractional["current_digest"]


def test_a_release_with_other_answers_is_named_and_still_saved(run_script, tmp_path):
    package = shutil.copytree(ROOT / "gpusparse_pyserini", tmp_path / "gpusparse_pyserini")
    with (package / "__init__.py").open("a") as source:
        source.write(WRONG_SCORES)
    result, output = run_script("against_release", "--release", tmp_path)
    assert result.returncode == 1
    assert result.stderr.count("disagree") == 1
    assert result.stderr.endswith("The versions disagree on: score, each query's hits\n")
    assert all("current" in row and "release" in row for row in rows_of(output))


def test_text_search_is_timed_on_both_engines(tmp_path):
    flags = ["--work-dir", tmp_path, "--output", tmp_path / "text.json", "--docs", 500, "--batch", 2]
    result = run_python(ROOT / "eval/gpu_text.py", *flags, "--command-queries")
    assert result.returncode == 0, result.stderr
    assert [row["engine"] for row in rows_of(tmp_path / "text.json") if row["measure"] == "QLD"] == ["gpu", "cpu"]


def test_the_server_is_timed_and_held_under_load(run_script):
    result, output = run_script("serving", "--seconds", 0.02, "--hold", 0.5, "--batch", 2)
    assert result.returncode == 0, result.stderr
    *timed, held = rows_of(output)
    assert [(row["clients"], row["errors"]) for row in timed] == [(1, 0), (4, 0), (1, 0), (64, 0), (64, 0)]
    assert (held["errors"], len(held["resident_mb"])) == (0, 10)


def test_a_folder_without_the_package_is_refused(run_script, tmp_path):
    result, _ = run_script("against_release", "--release", tmp_path)
    assert result.returncode == 1
    assert "does not hold the package" in result.stderr
