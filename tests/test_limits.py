"""Input past the limits in docs/limits.md is refused, in bounded memory."""

import gzip
import sys

import pytest

from gpusparse_pyserini._building.convert import convert_index
from gpusparse_pyserini._core.batch import MAX_QUERY_TERMS
from gpusparse_pyserini._formats.text import read_lines
from gpusparse_pyserini._formats.topics import read_topics
from gpusparse_pyserini._searchers.impact import GpuImpactSearcher
from gpusparse_pyserini._util.errors import GpuSparseError
from support.commands import run_python
from support.indexes import TOY, write_index
from support.sources import as_jsonl, mutations


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's memory cap")
def test_a_gzip_bomb_is_refused_by_every_reader_under_a_1_gb_cap(tmp_path):
    (tmp_path / "bomb").write_bytes(gzip.compress(b"1\tx " * (1 << 22)) * 256)  # 4 GB on one line
    script = """
import os, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))
from pathlib import Path
from gpusparse_pyserini import GpuImpactSearcher, GpuSparseError, convert_index
from gpusparse_pyserini._workflows.inputs import load_qrels
from gpusparse_pyserini._formats.run_reader import read_run
from gpusparse_pyserini._workflows.inputs import open_topics

os.chdir(sys.argv[1])
for read in [
    open_topics,
    load_qrels,
    lambda name: read_run(Path(name)),
    lambda name: convert_index(name, "index"),
    lambda name: GpuImpactSearcher("index", name),
]:
    try:
        read("bomb")
    except GpuSparseError as error:
        print(error)
"""
    few_threads = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}  # each reserves addresses, which the cap counts
    done = run_python("-c", script, tmp_path, env=few_threads)
    assert done.stdout.count("bomb, line 1: longer than the limit of 67,108,864 characters") == 5, done.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1\tx\n2\t" + "x" * 99, "line 2: longer than the limit of 100 characters"),
        ("1\tx\n\ufeff2\t" + "x" * 200, "line 2: longer than the limit of 100 characters"),
        ("1\tx\n" + "\n" * 11, "line 2: the blank lines from here go past 100 characters or 10 lines"),
        ((" " * 60 + "\n") * 2, "line 1: the blank lines from here"),
        ("\n{\n" + "1\n" * 10, "line 2: what starts here is not closed within 100 characters or 10 lines"),
        ("{\n" + ("1" * 60 + "\n") * 2, "line 1: what starts here is not closed"),
        ("<top>\n" + "x\n" * 10, "line 1: what starts here is not closed"),
    ],
    ids=range(7),
)
def test_each_limit_on_text_names_itself(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr("gpusparse_pyserini._formats.text.MAX_LINE_CHARACTERS", 100)
    monkeypatch.setattr("gpusparse_pyserini._formats.text.MAX_RECORD_LINES", 10)
    (tmp_path / "topics").write_text(content, "utf-8")
    with pytest.raises(GpuSparseError, match=message):
        list(read_topics(tmp_path / "topics"))
    (tmp_path / "topics").write_text("\n" * 10 + "1\t" + "x" * 98 + "\n" * 11)
    assert list(read_topics(tmp_path / "topics")) == [("1", "x" * 98)]


def test_a_topic_full_of_tags_is_refused_without_backtracking(tmp_path):
    (tmp_path / "topics").write_text("<top>\n" + "<num><DOCNO>" * 200_000 + "\n</top>")
    with pytest.raises(GpuSparseError, match="a topic needs a <num> and a <title>"):
        list(read_topics(tmp_path / "topics"))


def test_repeated_ids_do_not_flood_the_log(tmp_path, caplog):
    (tmp_path / "topics").write_text("1\tx\n" * 1000)
    assert len(list(read_topics(tmp_path / "topics"))) == 1000
    assert len(caplog.messages) == 11
    assert caplog.messages[-1].endswith("has 989 more repeated ids.")


def test_a_query_may_have_as_many_terms_as_the_limit_and_no_more(tmp_path):
    query = {f"t{number}": 1 for number in range(MAX_QUERY_TERMS + 1)}
    (tmp_path / "vectors").write_text(as_jsonl([("a", query), ("b", {"x": 1})]))
    convert_index(tmp_path / "vectors", tmp_path / "index")
    searcher = GpuImpactSearcher(tmp_path / "index", device="cpu")
    with pytest.raises(GpuSparseError, match="262,145 indexed terms. Prune it to 262,144 or fewer"):
        searcher.search(query)
    query.popitem()
    assert searcher.search(query)[0].score == MAX_QUERY_TERMS


def test_k_has_no_limit(tmp_path):
    collection = [(str(number), {"x": number}) for number in range(1, 60_000)] + [("alone", {"y": 1})]
    searcher = GpuImpactSearcher(write_index(tmp_path / "index", collection), device="cpu")
    assert [hit.score for hit in searcher.search("x", 50_000)] == list(range(59_999, 9_999, -1))
    assert [hit.docid for hit in searcher.search("y", 10**30)] == ["alone"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_lines_in_any_encoding_are_read_and_mangled_ones_are_text_or_refused(tmp_path, encoding, pack):
    lines = [*as_jsonl(TOY).splitlines(), "a\u2028b\x85c\x0c😀"]
    content = pack("\r\n".join(lines).encode(encoding))
    (tmp_path / "file").write_bytes(content)
    assert list(read_lines(tmp_path / "file")) == list(enumerate(lines, 1))
    errors = []
    for mangled in mutations(content, 40):
        (tmp_path / "file").write_bytes(mangled)
        try:
            assert all(line.encode().strip() for _, line in read_lines(tmp_path / "file"))
        except GpuSparseError as error:
            errors.append(str(error))
    assert errors
    assert all(error.startswith(f"{tmp_path}/file, ") for error in errors)
