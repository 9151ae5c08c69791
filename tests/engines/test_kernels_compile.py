"""The kernels compile for real GPUs. The interpreter, which runs them in CI, never sees their PTX."""

import os
import re
import sys

import pytest

from support.commands import run_python

POINTERS = {
    "*i64": "vectors plan out keys candidates best banks shapes",
    "*i32": "offsets allowed_bits allowed_rows thresholds counts scratch docs samples tie_ranks list_starts",
    "*i16": "vector_tiles digits",
}


def assembly(kernel, capability=90, warps=4, **constants):
    import triton
    from triton.backends.compiler import GPUTarget

    from gpusparse_pyserini._engines.gpu.driver import Launch
    from gpusparse_pyserini._engines.gpu.toolchain import KERNEL_OPTIONS

    types = {name: kind for kind, names in POINTERS.items() for name in names.split()}
    signature = {name: "constexpr" if name in constants else types.get(name, "i32") for name in kernel.arg_names}
    source = triton.compiler.ASTSource(kernel, signature, constants)
    compiled = triton.compile(source, GPUTarget("cuda", capability, 32), {"num_warps": warps, **KERNEL_OPTIONS})
    # A CUDA graph passes the parameters itself, so it must know how this version of Triton lays them out.
    passed = Launch(compiled, (1, 1), (0,) * len(signature)).parameters()
    assert len(re.findall(r"^\s*\.param ", compiled.asm["ptx"], re.MULTILINE)) == len(passed)
    assert not compiled.metadata.global_scratch_size
    return compiled.asm["ptx"]


def compile_all():
    from gpusparse_pyserini._engines.gpu import dealing, scoring, selection
    from gpusparse_pyserini._engines.gpu.attempt import Tuning

    tuning = Tuning(ptx=90)
    shape = {"TILE": tuning.tile, "THREADS": tuning.threads, "LOADS": tuning.loads, "warps": tuning.threads // 32}
    for capability, sample in [(75, True), (90, False)]:
        assert "red.shared" in assembly(
            scoring.score_tiles, capability, SAMPLE=sample, PTX=capability, SPARSE=sample, **shape
        )
    assert ".f64" in assembly(scoring.rescore, DOCS=8, SPARSE=True)
    assert "atom." in assembly(dealing.deal_segments, ROWS=16)
    for kernel, constants in [
        (dealing.visit_postings, {"PLACE": True}),
        (selection.choose_thresholds, {}),
        (selection.keep_best, {"BOUNDED": True}),
        (selection.keep_all, {"BOUNDED": False}),
        (selection.order_keys, {}),
        (selection.sort_keys, {}),
    ]:
        assert ".entry" in assembly(kernel, BLOCK=64, **constants)


@pytest.mark.slow
def test_the_kernels_compile():
    """In a process of its own, since this one may have defined them for the interpreter."""
    result = run_python(__file__, env={"TRITON_INTERPRET": "0", "PYTHONPATH": os.pathsep.join(sys.path)})
    assert (result.returncode, result.stderr) == (0, "")


if __name__ == "__main__":
    compile_all()
