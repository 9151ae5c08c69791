"""A real SPLADE-v3 index and real queries."""

import hashlib
import shutil

import pytest

from support.commands import call
from support.lucene import run_pyserini_search
from support.sources import NFCORPUS_RUN_SHA256


def arguments(data, index, output):
    return ["--index", index, "--topics", data / "nfcorpus/topics.splade-v3.tsv.gz", "--impact", "--output", output]


@pytest.mark.parametrize(
    "device", [pytest.param("cpu", marks=pytest.mark.pyserini), pytest.param("cuda", marks=pytest.mark.gpu)]
)
def test_the_run_is_pyserinis(shared_data, tmp_path, device):
    """A machine without Java can have a converted index in the place of the Lucene one."""
    run = tmp_path / "run.txt"
    call("search", *arguments(shared_data, shared_data / "nfcorpus/index.lucene9", run), "--device", device)
    assert hashlib.sha256(run.read_bytes()).hexdigest() == NFCORPUS_RUN_SHA256


@pytest.mark.pyserini
@pytest.mark.pyserini2
def test_a_lucene_10_run_is_pyserinis(shared_data, tmp_path):
    index = shutil.copytree(shared_data / "nfcorpus/index.lucene10", tmp_path / "lucene")
    run_pyserini_search(*arguments(shared_data, index, tmp_path / "theirs"))
    call("search", *arguments(shared_data, index, tmp_path / "ours"))
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes() != b""
