"""Where a run goes: files, compressed files and streams."""

import bz2
import errno
import gzip
import lzma
import shlex
import subprocess
import sys

import pytest

from gpusparse_pyserini import GpuSparseError
from gpusparse_pyserini._search.pipeline import Pipeline
from support.commands import call, search_flags
from support.indexes import write_topics

RUN = "1 Q0 é 1 300.000000 Anserini\n"


@pytest.fixture
def topics(tmp_path):
    return write_topics(tmp_path / "topics.tsv", {"1": {"z": 1}})


@pytest.mark.parametrize(
    ("output", "redirect"), [("/dev/stdout", ">>"), ("-", ">"), ("/dev/fd/1", ">"), ("link", ">>")]
)
@pytest.mark.slow
def test_a_redirected_stream_keeps_what_came_before_and_after(toy_index, topics, tmp_path, output, redirect):
    (tmp_path / "log").write_text("earlier\n")
    (tmp_path / "link").symlink_to("/proc/self/fd/1")
    command = shlex.join(
        map(str, [sys.executable, "-m", "gpusparse_pyserini.search", *search_flags(toy_index, topics, output)])
    )
    subprocess.run(f"(echo before; {command}; echo after) {redirect} log", shell=True, cwd=tmp_path, check=True)
    assert (tmp_path / "log").read_text("utf-8") == "earlier\n" * (redirect == ">>") + f"before\n{RUN}after\n"
    assert not (tmp_path / "-").exists()


@pytest.mark.parametrize(
    ("ending", "unpack"), [("gz", gzip.decompress), ("bz2", bz2.decompress), ("xz", lzma.decompress)]
)
def test_a_name_chooses_the_compression_and_the_run_can_be_scored(toy_index, topics, tmp_path, capsys, ending, unpack):
    pytest.importorskip("pytrec_eval")
    (tmp_path / "qrels").write_text("1 0 é 1", "utf-8")
    call("search", *search_flags(toy_index, topics, tmp_path / f"run.{ending}"), "--qrels", tmp_path / "qrels")
    assert unpack((tmp_path / f"run.{ending}").read_bytes()).decode() == RUN
    assert capsys.readouterr().out.split()[:3] == ["map", "all", "1.0000"]


def test_a_full_device_is_named(toy_index, topics):
    with pytest.raises(GpuSparseError, match="Cannot write /dev/full: No space"):
        call("search", *search_flags(toy_index, topics, "/dev/full"))


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EMFILE])
def test_a_failure_that_is_not_the_outputs_keeps_its_own_cause(toy_index, topics, tmp_path, monkeypatch, number):
    def fail(*arguments, **options):
        raise OSError(number, "its own cause")

    monkeypatch.setattr(Pipeline, "search", fail)
    with pytest.raises(OSError, match="its own cause"):
        call("search", *search_flags(toy_index, topics, tmp_path / "run"))
    assert not list(tmp_path.glob("*run*"))
