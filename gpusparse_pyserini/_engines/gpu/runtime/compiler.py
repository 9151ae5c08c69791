"""Compiling a kernel with Triton. This runs in a child process, which needs no GPU, no torch and no C compiler."""

import importlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ...._util.errors import GpuSparseError
from .calls import POINTER_ALIGNMENT, Variant

_KERNELS = f"{__package__.rpartition('.')[0]}.kernels"
_OPTIONS = {"enable_fp_fusion": False}  # a fused multiply-add would round differently from Lucene
_WARP_THREADS = 32
_REASON_CHARACTERS = 400  # a message may quote all of a kernel's source first


class Target(NamedTuple):
    capability: int  # as 90 for 9.0
    cuda_major: int  # of the driver


class Binary(NamedTuple):
    cubin: bytes
    threads: int  # in each program
    shared_bytes: int


def kernel_named(name: str) -> Any:
    module, _, function = name.partition(".")
    return getattr(importlib.import_module(f"{_KERNELS}.{module}"), function)


def compile_variant(variant: Variant, target: Target) -> Any:
    """Triton's CompiledKernel."""
    import triton
    from triton.backends.compiler import GPUTarget

    kernel = kernel_named(variant.name)
    named = dict(zip(kernel.arg_names, variant.arguments, strict=True))
    constants = {name: part for name, part in named.items() if not isinstance(part, str)}
    assert all(each.name in constants for each in kernel.params if each.is_constexpr), "a Constant is missing"
    signature = {name: "constexpr" if name in constants else part for name, part in named.items()}
    pointers = [number for number, part in enumerate(variant.arguments) if str(part).startswith("*")]
    aligned = {(number,): [["tt.divisibility", POINTER_ALIGNMENT]] for number in pointers}
    source = triton.compiler.ASTSource(kernel, signature, constants, aligned)
    return triton.compile(source, GPUTarget("cuda", target.capability, _WARP_THREADS), dict(variant.options) | _OPTIONS)


def binary_of(variant: Variant, target: Target) -> Binary:
    try:
        compiled = compile_variant(variant, target)
    except Exception as error:  # Triton's have no common base, and not all can be pickled
        reason = " ".join(str(error).split())[-_REASON_CHARACTERS:]
        raise GpuSparseError(f"Triton failed for compute capability {target.capability / 10}: {reason}") from None
    return Binary(compiled.asm["cubin"], compiled.metadata.num_warps * _WARP_THREADS, compiled.metadata.shared)


def start_triton(environment: Mapping[str, str], scratch: str, target: Target) -> None:
    """Import Triton with only these variables, so that no other setting of the user's changes a kernel."""
    os.environ.clear()
    os.environ.update(environment, TRITON_CACHE_DIR=scratch, TMPDIR=scratch)
    import triton.runtime.cache

    # Triton would hash hundreds of megabytes of its own files, for a cache that is deleted afterwards.
    triton.runtime.cache.triton_key = str
    if target.cuda_major < 13:  # which cannot load the code of CUDA 13's assembler, Triton's choice for newer GPUs
        ptxas = Path(triton.__file__).parent / "backends/nvidia/bin/ptxas"
        os.environ.setdefault("TRITON_PTXAS_BLACKWELL_PATH", str(ptxas))
