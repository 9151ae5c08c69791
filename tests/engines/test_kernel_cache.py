"""The cache of compiled kernels, which needs no GPU."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import gpusparse_pyserini
from gpusparse_pyserini._engines.gpu.runtime.cache import SOURCES, binaries
from gpusparse_pyserini._engines.gpu.runtime.calls import Variant
from gpusparse_pyserini._engines.gpu.runtime.compiler import Target
from support.commands import run_python

pytestmark = pytest.mark.slow

PACKAGE = Path(gpusparse_pyserini.__path__[0])
ARRANGE = Variant("filters.arrange_bits", ("*u8", "i32", "i32", "*i32", "i32", 128, 32, 128), ())
HOPPER = Target(90, 13)
GET_ONE = f"""
import sys
from gpusparse_pyserini._engines.gpu.runtime.cache import Target, Variant, binaries
print(*(len(each.cubin) for each in binaries([{ARRANGE}], {HOPPER}).values()), "triton" in sys.modules)
"""


@pytest.fixture
def kernels(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUSPARSE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/kernels"


def test_processes_share_the_cache_and_a_damaged_file_is_replaced(kernels, monkeypatch):
    with ThreadPoolExecutor(3) as threads:
        outputs = {done.stdout + done.stderr for done in threads.map(lambda _: run_python("-c", GET_ONE), range(3))}
    [path] = kernels.iterdir()
    with monkeypatch.context() as patch:
        patch.setattr("sys.executable", "false")  # so that nothing can be compiled
        binary = binaries([ARRANGE], HOPPER)[ARRANGE]
    assert (outputs, binary.cubin[:4], binary.threads) == ({f"{len(binary.cubin)} False\n"}, b"\x7fELF", 128)

    whole = path.read_bytes()
    path.write_bytes(whole[:-1])
    assert binaries([ARRANGE], HOPPER) == {ARRANGE: binary}
    assert path.read_bytes() == whole


def test_whatever_changes_a_kernel_gives_it_another_file(kernels, tmp_path):
    variants = [
        ARRANGE,
        ARRANGE._replace(options=(("num_warps", 2),)),
        ARRANGE._replace(arguments=(*ARRANGE.arguments[:-1], 64)),
    ]
    compiled = [*binaries(variants, HOPPER).values(), binaries([ARRANGE], Target(80, 13))[ARRANGE]]
    assert len(set(compiled)) == len(list(kernels.iterdir())) == 4

    edited = shutil.copytree(PACKAGE, tmp_path / "edited/gpusparse_pyserini")
    with (edited / "_engines/gpu/kernels/formats.py").open("a") as source:
        source.write("LANES = 64\n")
    assert run_python("-c", GET_ONE, cwd=edited.parent).returncode == 0
    assert len(list(kernels.iterdir())) == 5


def test_the_key_covers_every_module_that_a_kernel_imports():
    source = "".join(path.read_text() for path in PACKAGE.glob(SOURCES[0]))
    imports = re.findall(r"^from \.\.+([\w.]*) import (\w+)", source, re.MULTILINE)
    assert {f"{folder.replace('.', '/')}/{module}.py" for folder, module in imports} == set(SOURCES[3:])


def test_a_cache_that_cannot_be_written_costs_only_time(kernels, caplog):
    kernels.parent.touch()
    assert binaries([ARRANGE], HOPPER)[ARRANGE].threads == 128
    assert "Set GPUSPARSE_CACHE to a writable folder" in caplog.text
