"""Every kernel compiles for each generation of GPU. The interpreter, which runs them in CI, never sees their PTX.

As a script, this takes the compute capabilities to compile for.
"""

import os
import re
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from gpusparse_pyserini._engines.gpu import kernels
from gpusparse_pyserini._engines.gpu.load.building import Builder
from gpusparse_pyserini._engines.gpu.load.layout import lay_out
from gpusparse_pyserini._engines.gpu.load.shard import Shard
from gpusparse_pyserini._engines.gpu.runtime.buffer import NO_MEMORY
from gpusparse_pyserini._engines.gpu.runtime.calls import Constant, KernelCall
from gpusparse_pyserini._engines.gpu.runtime.compiler import Target, compile_variant, start_triton
from gpusparse_pyserini._engines.gpu.search.attempt import Attempt, RequestLimits
from gpusparse_pyserini._engines.gpu.search.sizes import Tuning, first_sizes, listed_sizes
from gpusparse_pyserini._index.opening import open_index
from gpusparse_pyserini._query.formula import BM25, IMPACT, QLD, scoring_of
from gpusparse_pyserini._query.similarity import Bm25
from support.commands import run_python
from support.texts import random_documents, write_text_index

# The most shared memory that a block may have, from the CUDA Programming Guide's table of compute capabilities.
SHARED_KILOBYTES = {70: 96, 75: 64, 80: 163, 86: 99, 87: 163, 89: 99, 90: 227, 100: 227, 120: 99}
TESTED = (70, 75, 86, 90, 100, 120)  # one of each generation
FOR_TEXT = (75, 86, 89, 100)  # the others get the variants of impact search, since both for each would take long


def calls_for(index, capability, is_text):
    """A call of every kernel. For text, they also have sparse lists, filters and listed documents."""
    tile = 16384 if SHARED_KILOBYTES[capability] > 128 else 8192
    tuning, layout = (
        Tuning(capability, tile, tile // 32),
        lay_out(index.segments[0], range(50), tile, 1 if is_text else 1000),
    )
    unallocated = SimpleNamespace(capability=capability, allocate=lambda size: NO_MEMORY.at(0, np.uint8, size))
    shard = Shard(replace(layout, holds_rows=False), unallocated.allocate(layout.nbytes), unallocated.allocate(16))
    scoring = scoring_of(index, index.parts[0], Bm25() if is_text else None)
    builder = Builder(index.segments[0], [layout], SimpleNamespace(gpu=unallocated), 1 << 20, scoring)

    words, shape = shard.parts["tie_ranks"], map(Constant, (tile, tuning.threads, 128))

    def attempt(queries, sizes, kind=BM25 if is_text else IMPACT):
        return Attempt(
            NO_MEMORY, shard, tuning, RequestLimits(queries, 1, 1, 1), sizes, kind, words if is_text else None
        ).calls

    return [
        *builder.kernel_calls(shard, with_rows=True),
        *attempt(64, first_sizes(10**7, 1000, 0, 4, True, tuning)),
        *attempt(1, first_sizes(10**7, 5000, 0, 1, False, tuning)),
        *attempt(1, listed_sizes(10, 100), QLD if is_text else IMPACT),
        KernelCall("refining.copy_rows", (1, 1), (shard.parts["rows"],) * 3, {}),
        KernelCall("filters.arrange_bits", (1, 1), (words.view(np.uint8), 0, 1, words, 1, *shape), {}),
    ]


def kernels_that_the_host_calls():
    modules = {path.stem for path in Path(kernels.__path__[0]).glob("*.py")}
    source = "".join(path.read_text() for path in Path(kernels.__path__[0]).parent.rglob("*.py"))
    return set(re.findall(rf'"((?:{"|".join(modules)})\.\w+)"', source))


def compile_all(folder, capability):
    index = open_index(write_text_index(folder, random_documents(0, 50)))
    calls = {call.variant(): call for call in calls_for(index, capability, capability in FOR_TEXT)}
    assert {variant.name for variant in calls} == kernels_that_the_host_calls()
    for variant, call in calls.items():
        compiled = compile_variant(variant, Target(capability, 12))
        # We pass the parameters ourselves, so we must know how this version of Triton lays them out.
        assert len(re.findall(r"^\s*\.param ", compiled.asm["ptx"], re.MULTILINE)) == len(call.parameters())
        assert not compiled.metadata.global_scratch_size
        assert compiled.metadata.shared + call.tile_bytes <= 1024 * SHARED_KILOBYTES[capability] // 2, call.name
        if call.name in ("tiles.bound_tiles", "refining.refine"):
            # Their warps loop on their own, where a barrier of Triton's would hang, and the tile is all ours.
            assert compiled.metadata.shared == 0
            assert len(re.findall(r"\bbar(?:rier)?\.sync", compiled.asm["ptx"])) == (2 if call.tile_bytes else 0)


@pytest.mark.slow
@pytest.mark.parametrize("capability", TESTED)
def test_the_kernels_compile(capability):
    """In a process of its own, since this one may have defined them for the interpreter."""
    result = run_python(__file__, capability, env={"PYTHONPATH": os.pathsep.join(sys.path)}, timeout=500)
    assert (result.returncode, result.stderr) == (0, "")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        start_triton({}, temporary, Target(0, 12))  # whose assembler writes what drivers for CUDA 12 and 13 both load
        for number in sys.argv[1:]:
            compile_all(Path(temporary, number), int(number))
