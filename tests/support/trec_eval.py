"""The trec_eval binary that Pyserini runs, taken from Anserini's jar."""

import platform
import subprocess
import zipfile

import pytest

from gpusparse_pyserini._java.jvm import find_anserini_jar


def extract_trec_eval(folder):
    """A function that runs the binary and returns what it prints."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        pytest.skip("needs Linux on x86-64")
    binary = folder / "trec_eval"
    with zipfile.ZipFile(find_anserini_jar()) as jar:
        binary.write_bytes(jar.read("trec_eval/trec_eval-linux-amd64"))
    binary.chmod(0o755)
    return lambda *arguments: subprocess.check_output([binary, *map(str, arguments)], encoding="utf-8")
