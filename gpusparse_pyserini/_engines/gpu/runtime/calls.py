"""A kernel's call as the host describes it, without importing Triton."""

from typing import Any, NamedTuple

from .buffer import Buffer

POINTER_ALIGNMENT = 16  # bytes, which every kernel is compiled to rely on

_TRITON_TYPES = {"u1": "u8", "i2": "i16", "i4": "i32", "i8": "i64", "f2": "fp16", "f8": "fp64"}
_SCRATCH_POINTERS = [0, 0]  # which Triton appends to a kernel's own parameters, and ours never use


class Constant(NamedTuple):
    """The argument of a `tl.constexpr` parameter, which is compiled into the kernel."""

    value: int


class Variant(NamedTuple):
    """What a call contributes to a kernel's machine code."""

    name: str
    arguments: tuple[str | int | None, ...]  # Triton's name for each one's type, or a constant's value
    options: tuple[tuple[str, int], ...]


class KernelCall(NamedTuple):
    name: str  # of a function in kernels/, as "module.function"
    grid: tuple[int, int]
    arguments: tuple[Any, ...]  # each a Buffer, an integer, a Constant or None
    options: dict[str, int]  # Triton's, such as num_warps
    tile_bytes: int = 0  # of shared memory, for a kernel in which Triton uses none
    gives_way: bool = False  # whether, in a graph, the kernels of other streams go before its waiting programs

    def variant(self) -> Variant:
        return Variant(self.name, tuple(map(_compiled_part, self.arguments)), tuple(self.options.items()))

    def parameters(self) -> list[int]:
        """The addresses and integers that the machine code takes."""
        passed = (each for each in self.arguments if each is not None and type(each) is not Constant)
        return [each.address if type(each) is Buffer else each for each in passed] + _SCRATCH_POINTERS


class Copy(NamedTuple):
    """A copy of all of `source` to the start of `target`. One is in a GPU's memory, and the other in the host's."""

    target: Buffer
    source: Buffer


def _compiled_part(argument: Any) -> str | int | None:
    if type(argument) is Buffer:
        assert not argument.address % POINTER_ALIGNMENT
        return f"*{_TRITON_TYPES[argument.dtype.str[1:]]}"
    if argument is None or type(argument) is Constant:
        return argument and argument.value
    return "i32" if -(2**31) <= argument < 2**31 else "i64"
