"""Topics and qrels by ir_datasets id or by Pyserini's name, all from local files."""

import os
from pathlib import Path

import pytest

from gpusparse_pyserini import GpuSparseError
from support.commands import call, spawn
from support.topics import topics_of

pytest.importorskip("pytrec_eval")

TREC_TOPIC = "<top>\n<num> Number: 301\n<title> x y\n<desc> Description:\nz\n<narr> Narrative:\nz\n</top>\n"


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ir_datasets")
    os.environ["IR_DATASETS_HOME"] = str(folder)
    ir_datasets = pytest.importorskip("ir_datasets")
    for name, text in [("queries", "1\tx x y\nq2\tz\n"), ("qrels", "1 0 b 2\n1 0 9 0\n"), ("trec", TREC_TOPIC)]:
        (folder / name).write_text(text)
    trec_topics = ir_datasets.formats.TrecQueries(ir_datasets.util.LocalDownload(folder / "trec"))
    for name, dataset in {
        "toy": ir_datasets.Dataset(),
        "toy/test": ir_datasets.create_dataset(queries_tsv=folder / "queries", qrels_trec=folder / "qrels"),
        "toy/trec": ir_datasets.Dataset(trec_topics),
        "toy/lost": ir_datasets.create_dataset(qrels_trec=folder / "absent"),
    }.items():
        ir_datasets.registry.register(name, dataset)


def mean_precision(qrels, run, capsys):
    Path("run").write_text(run)
    call("eval", "-m", "map", qrels, "run")
    return float(capsys.readouterr().out.split()[-1])


def test_topics_of_a_data_set(datasets):
    assert topics_of("toy/test") == {"1": "x x y", "q2": "z"}
    assert topics_of("toy/trec") == {"301": "x y"}


def test_a_run_is_scored_against_a_data_set(datasets, tmp_path, capsys):
    (tmp_path / "run").write_text("1 Q0 9 1 2 x\n1 Q0 b 2 1 x\n")
    call("eval", "-l", 2, "-m", "map", "toy/test", tmp_path / "run")
    assert capsys.readouterr().out.split() == ["map", "all", "0.5000"]


def test_an_id_serves_as_topics_and_qrels(datasets, toy_index, tmp_path, capsys):
    named = ["--index", toy_index, "--topics", "toy/test", "--device", "cpu"]
    call("search", *named, "--qrels", "toy/test", "--impact", "--output", tmp_path / "run")
    assert (tmp_path / "run").read_text("utf-8").endswith("q2 Q0 é 1 300.000000 Anserini\n")
    assert f"{'map':22}\tall\t0.5000" in capsys.readouterr().out
    assert call("verify", *named) == 0


@pytest.mark.parametrize("name", ["msmarco-passage", "beir/nfcorpus"])
def test_real_ids_are_known_without_a_download(datasets, name):
    """These have parts with qrels, and none of their own."""
    with pytest.raises(GpuSparseError, match=f"{name} has no qrels. Give one of {name}/"):
        call("eval", name, "run")


def test_a_file_wins_over_an_id_and_a_folder_does_not(datasets, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "toy/test").mkdir(parents=True)
    (tmp_path / "toy/trec").write_text("5 0 a 1")
    assert mean_precision("toy/test", "1 Q0 9 1 2 x\n1 Q0 b 2 1 x", capsys) == 0.5
    assert mean_precision("toy/trec", "5 Q0 a 1 2 x", capsys) == 1


def test_data_sets_that_cannot_serve_are_explained(datasets):
    with pytest.raises(GpuSparseError, match="toy has no queries. Give one of toy/test, toy/trec"):
        topics_of("toy")
    with pytest.raises(GpuSparseError, match="cannot read the qrels of toy/lost"):
        call("eval", "toy/lost", "run")
    with pytest.raises(GpuSparseError, match="Found no qrels called toy/typo"):
        call("eval", "toy/typo", "run")


def test_pyserinis_name_for_qrels(tmp_path):
    cache = tmp_path / ".cache/pyserini"
    (cache / "topics-and-qrels").mkdir(parents=True)
    (cache / "topics-and-qrels/qrels.dl19-passage.txt").write_text("1 Q0 b 1\n")
    (tmp_path / "run").write_text("1 Q0 a 1 2 x\n1 Q0 b 2 1 x\n")
    env = {"HOME": str(tmp_path), "PYSERINI_CACHE": str(cache)}
    result = spawn("eval.trec_eval", "-m", "map", "dl19-passage", tmp_path / "run", env=env)
    assert result.stdout.split() == ["map", "all", "0.5000"], result.stderr


@pytest.mark.pyserini
def test_an_unknown_name_lists_the_forms(datasets):
    with pytest.raises(GpuSparseError, match="Found no qrels called dl19-pasage. Give a file, one of Pyserini's"):
        call("eval", "dl19-pasage", "run")
