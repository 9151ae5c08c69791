"""The kernel that arranges a filter's bits for the tiles."""

import triton
import triton.language as tl


@triton.jit
def arrange_bits(
    bits: tl.tensor,
    first_bit: tl.tensor,
    docs: tl.tensor,
    words: tl.tensor,
    tiles: tl.tensor,
    TILE: tl.constexpr,
    THREADS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """From a bit for each document in order, make `words`: int32 [tiles, THREADS], with the bits of a thread's slots.

    A thread has four neighbouring slots in each step of `bound_tiles`.
    """
    place, bit = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.arange(0, TILE // THREADS)[None, :]
    tile, thread = place % tiles, place // tiles
    doc = ((bit // 4 * THREADS + thread[:, None]) * 4 + bit % 4).to(tl.int64) * tiles + tile[:, None]
    byte = tl.load(bits + (first_bit + doc) // 8, doc < docs, 0).to(tl.int32)
    word = tl.sum((byte >> ((first_bit + doc) % 8).to(tl.int32) & 1) << bit, 1)
    tl.store(words + tile * THREADS + thread, word, thread < THREADS)
