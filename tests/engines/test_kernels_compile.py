"""The kernels compile for real GPUs. The interpreter, which runs them in CI, never sees their PTX.

The test takes the GPUs with the most and the least shared memory. As a script with --all, it takes every supported one.
"""

import os
import re
import sys
import tempfile
from itertools import product
from pathlib import Path

import pytest

from support.commands import run_python
from support.texts import random_documents, write_text_index

# The most shared memory that a block may have, from the CUDA Programming Guide's table of compute capabilities.
SHARED_KILOBYTES = {70: 96, 75: 64, 80: 163, 86: 99, 87: 163, 89: 99, 90: 227, 100: 227, 120: 99}


def compiled_for(call, capability):
    import torch
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.runtime.jit import mangle_type

    from gpusparse_pyserini._engines.gpu.runtime.driver import Launch
    from gpusparse_pyserini._engines.gpu.runtime.toolchain import KERNEL_OPTIONS

    named = list(zip(call.kernel.params, call.arguments, strict=True))
    constants = {each.name: value for each, value in named if each.is_constexpr or value is None}
    signature = {each.name: "constexpr" if each.name in constants else mangle_type(value) for each, value in named}
    aligned = {(each.num,): [["tt.divisibility", 16]] for each, value in named if torch.is_tensor(value)}
    source = triton.compiler.ASTSource(call.kernel, signature, constants, aligned)
    compiled = triton.compile(source, GPUTarget("cuda", capability, 32), {**call.options, **KERNEL_OPTIONS})
    # We pass some kernels' parameters ourselves, so we must know how this version of Triton lays them out.
    passed = Launch(compiled, call.grid, call.arguments).parameters()
    assert len(re.findall(r"^\s*\.param ", compiled.asm["ptx"], re.MULTILINE)) == len(passed)
    assert not compiled.metadata.global_scratch_size
    return compiled


def calls_for(index, capability, tile, is_usual):
    """The kernels of a usual search, or those of the others: sparse lists, filters, one query, listed ones, text."""
    import torch

    from gpusparse_pyserini._engines.gpu.kernels.refining import copy_rows
    from gpusparse_pyserini._engines.gpu.load.building import GPU_BLOCKS, Builder
    from gpusparse_pyserini._engines.gpu.load.layout import lay_out
    from gpusparse_pyserini._engines.gpu.load.shard import Shard
    from gpusparse_pyserini._engines.gpu.runtime.toolchain import KernelCall
    from gpusparse_pyserini._engines.gpu.search.attempt import Attempt, RequestLimits
    from gpusparse_pyserini._engines.gpu.search.sizes import Tuning, first_sizes, listed_sizes
    from gpusparse_pyserini._query.formula import BM25, IMPACT, QLD
    from gpusparse_pyserini._query.similarity import Bm25

    tuning = Tuning(capability, tile, tile // 32)
    layout = lay_out(index, range(index.num_docs), tile, 1000 if is_usual else 1)
    shard = Shard(layout, torch.empty(layout.nbytes, dtype=torch.uint8))
    sizes = first_sizes(10**7, 1000, 0, 4 if is_usual else 1, False, tuning)
    builder = Builder(index, [layout], shard.buffer.device, 1 << 20, None if is_usual else Bm25(), GPU_BLOCKS)
    if is_usual:
        return (
            builder.kernel_calls(shard, True) + Attempt(shard, tuning, RequestLimits(64, 1, 1, 1), sizes, IMPACT).calls
        )
    filtered = Attempt(shard, tuning, RequestLimits(1, 1, 1, 1), sizes, BM25, torch.empty(1, dtype=torch.int32))
    listed = Attempt(shard, tuning, RequestLimits(1, 1, 1, 1), listed_sizes(10, 100), QLD)
    copying = KernelCall(copy_rows, (1, 1), (shard.parts["rows"],) * 3, {})
    return [*filtered.calls, *listed.calls, copying, *builder.kernel_calls(shard, False)[1:]]


def compile_all(folder, capabilities):
    from gpusparse_pyserini._index.index import open_index

    index = open_index(write_text_index(folder, random_documents(0, 50)))
    for capability, is_usual in (
        [(90, True), (75, False)] if capabilities is None else product(capabilities, [True, False])
    ):
        tile = 16384 if SHARED_KILOBYTES[capability] > 128 else 8192
        for call in calls_for(index, capability, tile, is_usual):
            compiled = compiled_for(call, capability)
            assert compiled.metadata.shared + call.tile_bytes <= 1024 * SHARED_KILOBYTES[capability] // 2, call.kernel
            if call.kernel.__name__ in ("bound_tiles", "refine"):
                # Their warps loop on their own, where a barrier of Triton's would hang, and the tile is all ours.
                assert compiled.metadata.shared == 0
                assert len(re.findall(r"\bbar(?:rier)?\.sync", compiled.asm["ptx"])) == (2 if call.tile_bytes else 0)


@pytest.mark.slow
def test_the_kernels_compile():
    """In a process of its own, since this one may have defined them for the interpreter."""
    result = run_python(__file__, env={"TRITON_INTERPRET": "0", "PYTHONPATH": os.pathsep.join(sys.path)}, timeout=600)
    assert (result.returncode, result.stderr) == (0, "")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        compile_all(Path(temporary), SHARED_KILOBYTES if "--all" in sys.argv else None)
