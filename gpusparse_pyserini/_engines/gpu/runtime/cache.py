"""Compiled kernels, from the cache on disk or else from child processes that run Triton."""

import importlib.util
import logging
import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import msgspec
import xxhash

from ...._util.atomic import replacing_file
from ...._util.child import in_new_python
from ...._util.cleanup import cleaning_up
from ...._util.devices import UnusableGpu
from ...._util.errors import FirstWarnings, GpuSparseError, brief_reason
from ...._util.machine import cache_folder, core_count
from ...._util.threads import side_by_side
from .calls import Variant
from .compiler import Binary, Target, binary_of, start_triton

_warn = FirstWarnings(logging.getLogger(__name__))

_PACKAGE = Path(__file__).parents[3]
# The files that a kernel's machine code depends on.
SOURCES = (
    "_engines/gpu/kernels/*.py",
    "_engines/gpu/runtime/calls.py",
    "_engines/gpu/runtime/compiler.py",
    "_index/segments/postings.py",
    "_query/formula.py",
    "_query/keys.py",
)
_ASSEMBLER_VARIABLES = ("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH")
_MOST_COMPILERS = 12  # each takes about 200 MB
_CHECKSUM_BYTES = 16


def binaries(variants: Collection[Variant], target: Target) -> dict[Variant, Binary]:
    """Any number of processes may do this at once: each file is written whole, and a damaged one is replaced."""
    paths = {variant: _path_of(variant, target) for variant in variants}
    found = {variant: binary for variant, path in paths.items() if (binary := _read(path))}
    if missing := [variant for variant in paths if variant not in found]:
        shares = [iter(missing)] * min(len(missing), core_count(), _MOST_COMPILERS)  # each takes the next in turn
        for compiled in side_by_side(partial(_compile, target), shares):
            found |= compiled
        for variant in missing:
            _write(paths[variant], found[variant])
    return found


def _compile(target: Target, variants: Iterator[Variant]) -> dict[Variant, Binary]:
    kept = {name: os.environ[name] for name in (*_ASSEMBLER_VARIABLES, "PATH", "LD_LIBRARY_PATH") if name in os.environ}
    try:
        scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        with cleaning_up(scratch.cleanup), in_new_python({"OPENBLAS_NUM_THREADS": "1"}) as in_child:
            in_child(partial(start_triton, kept, scratch.name, target))
            return {variant: in_child(partial(binary_of, variant, target)) for variant in variants}
    except (GpuSparseError, ImportError, OSError) as error:
        raise UnusableGpu(f"the kernels cannot be compiled: {brief_reason(error)}.") from error


def _path_of(variant: Variant, target: Target) -> Path:
    assemblers = [(path, _identity(Path(path))) for path in filter(None, map(os.environ.get, _ASSEMBLER_VARIABLES))]
    key = xxhash.xxh3_128_hexdigest(repr((_toolchain(), assemblers, variant, target)).encode())
    return cache_folder() / "kernels" / f"{variant.name}-{key}"


@cache
def _toolchain() -> str:
    """What identifies our kernels' source and the installed Triton, which is not imported."""
    if not (triton := importlib.util.find_spec("triton")) or not triton.origin:
        raise UnusableGpu("Triton is not installed. Run `pip install triton`.")
    sources = [Path(triton.origin), *(path for pattern in SOURCES for path in sorted(_PACKAGE.glob(pattern)))]
    text = xxhash.xxh3_128_hexdigest(b"".join(map(Path.read_bytes, sources)))  # Triton's first file has its version
    return f"{text} {_identity(Path(triton.origin).parent / '_C/libtriton.so')}"


def _identity(program: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        return program.stat().st_size, int(program.stat().st_mtime)
    return None


def _read(path: Path) -> Binary | None:
    with suppress(OSError):
        content = path.read_bytes()
        if content[:_CHECKSUM_BYTES] == xxhash.xxh3_128_digest(content[_CHECKSUM_BYTES:]):
            return msgspec.msgpack.decode(content[_CHECKSUM_BYTES:], type=Binary)
    return None


def _write(path: Path, binary: Binary) -> None:
    packed = msgspec.msgpack.encode(binary)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing_file(path) as new:
            new.write_bytes(xxhash.xxh3_128_digest(packed) + packed)
    except (GpuSparseError, OSError):
        problem = f"Cannot write to {path.parent}, so each start compiles the GPU's kernels again."
        _warn(problem, f"{problem} Set GPUSPARSE_CACHE to a writable folder.")
