"""Input past the limits in docs/limits.md is refused, in bounded memory."""

import gzip
import json
import resource
from functools import partial

import pytest

from gpusparse_pyserini import GpuSparseError
from gpusparse_pyserini._formats.json_objects import read_objects
from gpusparse_pyserini._formats.text import TextLimits, lines_of, open_binary
from support.commands import spawn
from support.sources import PACKINGS, mutations
from support.topics import topics_of


@pytest.mark.parametrize(
    "command",
    [
        "search --index ./index --impact --topics bomb",
        "search --index ./index --impact --topics small --encoder bomb",
        "eval bomb small",
        "eval small bomb",
        "convert --vectors bomb --output index",
    ],
)
@pytest.mark.slow
def test_a_gzip_bomb_is_refused_by_every_reader_under_a_1_gb_cap(tmp_path, command):
    (tmp_path / "bomb").write_bytes(gzip.compress(b"1\tx " * (1 << 22)) * 256)  # 4 GB on one line
    (tmp_path / "small").write_text("1\ta\t1\n")
    few_threads = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}  # each reserves addresses, which the cap counts
    cap = partial(resource.setrlimit, resource.RLIMIT_AS, (10**9, 10**9))
    done = spawn(*command.split(), cwd=tmp_path, env=few_threads, preexec_fn=cap)
    assert "Error: bomb, line 1: longer than the limit of 67,108,864 characters" in done.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1\tx\n2\t" + "x" * 99, "line 2: longer than the limit of 100 characters"),
        ("1\tx\n\ufeff2\t" + "x" * 200, "line 2: longer than the limit of 100 characters"),
        ("1\tx\n" + "\n" * 11, "line 2: the blank lines from here go past 100 characters or 10 lines"),
        ((" " * 60 + "\n") * 2, "line 1: the blank lines from here"),
        ('\n{"a": [\n' + "1,\n" * 10, "line 2: what starts here is not closed within 100 characters or 10 lines"),
        ('{"a": [\n' + ("1" * 60 + ",\n") * 2, "line 1: what starts here is not closed"),
    ],
    ids=range(6),
)
def test_each_limit_on_text_names_itself(tmp_path, content, message):
    def read(text):
        (path := tmp_path / "file").write_text(text, "utf-8")
        with open_binary(path) as file:
            lines = lines_of(path, file, limits=limits)
            return list(read_objects(path, lines, json.loads, "", limits) if "{" in text else lines)

    limits = TextLimits(characters=100, lines=10)
    with pytest.raises(GpuSparseError, match=message):
        read(content)
    assert read("\n" * 10 + "x" * 100 + "\n" * 11) == [(11, "x" * 100)]


@pytest.mark.parametrize("start", ["1\t", "<top>\n<num>1\n<title>\n", '{"a": [\n'])
def test_topics_past_the_real_limit_are_refused(tmp_path, start):
    half = '"' + "x" * (32 << 20) + '",' + "\n" * ("\n" in start)
    (tmp_path / "topics").write_text(start + half * 2 + "1")
    with pytest.raises(GpuSparseError, match="line 1: .* 67,108,864 characters"):
        topics_of(tmp_path / "topics")


def test_a_topic_full_of_tags_is_refused_without_backtracking(tmp_path):
    (tmp_path / "topics").write_text("<top>\n" + "<num><DOCNO>" * 200_000 + "\n</top>")
    with pytest.raises(GpuSparseError, match="a topic needs a <num> and a <title>"):
        topics_of(tmp_path / "topics")


def test_repeated_ids_do_not_flood_the_log(tmp_path, caplog):
    (tmp_path / "topics").write_text("1\tx\n" * 1000)
    assert topics_of(tmp_path / "topics") == {"1": "x"}
    assert len(caplog.messages) == 11
    assert caplog.messages[-1].endswith("has 989 more repeated ids.")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("packing", PACKINGS)
def test_any_encoding_and_packing_is_read_and_a_mangled_file_is_read_or_refused(tmp_path, encoding, packing):
    topics = {"1": "é x", "2": "a\u2028b\x85c\x0c😀", "3": "y"}
    content = PACKINGS[packing]("\r\n".join(map("\t".join, topics.items())).encode(encoding))
    path = tmp_path / "file.gz"  # the name counts for nothing
    path.write_bytes(content)
    assert topics_of(path) == topics
    errors = []
    for mangled in mutations(content, 40):
        path.write_bytes(mangled)
        try:
            json.dumps(topics_of(path), ensure_ascii=False).encode()  # fails on half a character
        except GpuSparseError as error:
            errors.append(str(error))
    assert errors
    assert all(error.startswith(str(path)) for error in errors)
