"""A real SPLADE-v3 index and real queries."""

import hashlib
import shutil
from importlib.metadata import version

import pytest

from support.commands import call
from support.lucene import run_pyserini_search

PYSERINI_RUN_SHA256 = "722c4779ecc96e719af6a7f1fa6ad4603210fd7d25e3c528c20e95c46dbef6c8"


def arguments(data, index, output):
    return ["--index", index, "--topics", data / "nfcorpus/topics.splade-v3.tsv.gz", "--impact", "--output", output]


@pytest.mark.parametrize(
    "device", [pytest.param("cpu", marks=pytest.mark.pyserini), pytest.param("cuda", marks=pytest.mark.gpu)]
)
def test_the_run_is_pyserinis(shared_data, tmp_path, device):
    """A machine without Java can have a converted index in the place of the Lucene one."""
    run = tmp_path / "run.txt"
    call("search", *arguments(shared_data, shared_data / "nfcorpus/index.lucene9", run), "--device", device)
    assert hashlib.sha256(run.read_bytes()).hexdigest() == PYSERINI_RUN_SHA256


@pytest.mark.pyserini
def test_a_lucene_10_run_is_pyserinis(shared_data, tmp_path):
    if version("pyserini").startswith("1."):
        pytest.skip("needs Pyserini 2")
    index = shutil.copytree(shared_data / "nfcorpus/index.lucene10", tmp_path / "lucene")
    run_pyserini_search(*arguments(shared_data, index, tmp_path / "theirs"))
    call("search", *arguments(shared_data, index, tmp_path / "ours"))
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes() != b""
